"""Tracks a whole video, a stretch at a time, so that working memory does not grow with it."""

import numpy as np

from graphtraj.runtime.progress import with_progress
from graphtraj.tracking.hierarchy.linking import MEMORY
from graphtraj.tracking.hierarchy.window import Window
from graphtraj.tracking.records import Detections, Tracks

BOXES_AT_ONCE = 100_000


def _stretches(frame: np.ndarray, ahead: int) -> list[tuple[int, int]]:
    """The last frame of each stretch, and the rows that it needs: those up to `ahead` beyond it."""
    stretches: list[tuple[int, int]] = []
    start = stop = 0
    while stop < len(frame):
        # In a dense video, looking ahead must not be most of the work.
        last = max(frame[min(start + BOXES_AT_ONCE, len(frame) - 1)], frame[start] + ahead)
        start, stop = np.searchsorted(frame, [last, last + ahead], "right")
        stretches.append((int(last if stop < len(frame) else frame[-1]), stop))
    return stretches


def track_whole(
    window: Window, detections: Detections, rows: np.ndarray, progress: str | None
) -> Tracks:
    """Track the `rows` of `detections`, which are in the order of `usable_rows`."""
    ahead = max(window.frames_in(MEMORY), window.options.most_filled + 1)
    parts, added = [], 0
    for last, stop in with_progress(_stretches(detections.frame[rows], ahead), progress):
        window.add(detections[rows[added:stop]], rows[added:stop])
        window.link_all()
        parts.append(window.report(last))
        added = stop
    return Tracks.joined(parts)
