"""Gives a stream's tracks back as `supervision.Detections`, without importing that package."""

from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np

from graphtraj.tracking.boxes import as_corners
from graphtraj.tracking.records import Tracks


def is_supervision(boxes: Any) -> bool:
    return all(hasattr(boxes, name) for name in ("xyxy", "confidence", "class_id", "tracker_id"))


class SupervisionLog:
    """Keeps a stream's inputs until their tracks are due.

    Args:
        most_filled: The longest gap that is filled, in frames.
    """

    def __init__(self, most_filled: int) -> None:
        self._most_filled = most_filled
        self._given: dict[int, Any] = {}  # by frame
        self._latest: dict[int, tuple[int, int]] = {}  # the frame and row of each id's last box
        self._newest: Any = None

    def add(self, frame: int, given: Any) -> None:
        if given is not None:
            self._newest = self._given[frame] = given[np.arange(len(given))]  # a copy

    def answer(self, tracks: Tracks, through: int) -> Any:
        """`tracks`, which end at the frame `through`, in the kind of the inputs.

        Each box keeps what its input had, and gains `tracker_id`, and `frame`, `row` and `filled`
        among its `data`. A filled box has the data of the one before it, no mask and no confidence.
        """
        if self._newest is None:
            return tracks
        sources = []
        for frame, row, identity in np.column_stack([tracks.frame, tracks.row, tracks.id]).tolist():
            if row >= 0:
                self._latest[identity] = frame, row
            sources.append(self._latest.get(identity))
        # A track's start may have been held back, and a box filled in after it has nothing to copy.
        tracks = tracks[np.array([source is not None for source in sources], bool)]
        parts = [
            self._given[frame][[row for _, row in run]]
            for frame, run in groupby(filter(None, sources), itemgetter(0))
        ]
        found = type(self._newest).merge(parts) if parts else self._newest[tracks.row]
        found.xyxy, found.tracker_id = as_corners(tracks.boxes), tracks.id
        found.data = found.data | {
            "frame": tracks.frame,
            "row": tracks.row,
            "filled": tracks.filled,
        }
        if found.confidence is not None:
            found.confidence[tracks.filled] = 0
        if isinstance(found.mask, np.ndarray):
            found.mask[tracks.filled] = False

        oldest = through - self._most_filled
        while self._given and next(iter(self._given)) < oldest:
            del self._given[next(iter(self._given))]
        self._latest = {one: source for one, source in self._latest.items() if source[0] >= oldest}
        return found
