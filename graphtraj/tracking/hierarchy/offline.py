"""Tracks a whole video, a stretch at a time, so that working memory does not grow with it."""

import numpy as np

from graphtraj.runtime.progress import with_progress
from graphtraj.tracking.clock import Clock
from graphtraj.tracking.hierarchy.linking import MEMORY
from graphtraj.tracking.hierarchy.window import Options, Window
from graphtraj.tracking.records import Detections, Tracks

BOXES_AT_ONCE = 100_000


def _stretches(frame: np.ndarray, options: Options) -> list[tuple[int, int]]:
    """The last frame of each stretch, and the rows that it needs, with those of its look ahead."""
    time = Clock(options.fps).advance(frame)[0]

    def rows_beyond(row: int) -> int:
        by_gap = np.searchsorted(frame, frame[row] + options.most_filled + 1, "right")
        return int(max(np.searchsorted(time, time[row] + MEMORY, "right"), by_gap))

    stretches: list[tuple[int, int]] = []
    start = stop = 0
    while stop < len(frame):
        # In a dense video, looking ahead must not be most of the work.
        last = min(max(start + BOXES_AT_ONCE, rows_beyond(start)), len(frame) - 1)
        start, stop = int(np.searchsorted(frame, frame[last], "right")), rows_beyond(last)
        stretches.append((int(frame[last if stop < len(frame) else -1]), stop))
    return stretches


def track_whole(
    window: Window, detections: Detections, rows: np.ndarray, progress: str | None
) -> Tracks:
    """Track the `rows` of `detections`, which are in the order of `usable_rows`."""
    parts, added = [], 0
    for last, stop in with_progress(_stretches(detections.frame[rows], window.options), progress):
        window.add(detections[rows[added:stop]], rows[added:stop])
        window.link_all()
        parts.append(window.report(last))
        added = stop
    return Tracks.joined(parts)
