"""Gives a stream's tracks back as `supervision.Detections`, without importing that package."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from graphtraj.tracking.boxes import as_corners, frame_slices
from graphtraj.tracking.records import Tracks


def is_supervision(boxes: Any) -> bool:
    return all(hasattr(boxes, name) for name in ("xyxy", "confidence", "class_id", "tracker_id"))


def as_supervision(tracks: Tracks, given: Sequence[Any], first_frame: int) -> Any:
    """`tracks` with `tracker_id`, and with `frame`, `row` and `filled` among their `data`.

    `given` are the inputs from `first_frame` on. A filled box has the confidence 0. Masks and other
    data are kept if the result is of one frame and has no filled box.
    """
    own = {"frame": tracks.frame, "row": tracks.row, "filled": tracks.filled}
    if len(tracks) == 0 or (tracks.frame[0] == tracks.frame[-1] and not tracks.filled.any()):
        found = given[tracks.frame[0] - first_frame if len(tracks) else -1][tracks.row]
        found.xyxy, found.data = as_corners(tracks.boxes), found.data | own
        found.tracker_id = tracks.id
        return found
    confidence = np.zeros(len(tracks), np.float32)
    for rows in frame_slices(tracks.frame):
        scores = given[tracks.frame[rows.start] - first_frame].confidence
        confidence[rows] = np.append([] if scores is None else scores, 0)[
            tracks.row[rows] if scores is not None else -1
        ]
    return type(given[-1])(
        as_corners(tracks.boxes),
        confidence=confidence,
        class_id=tracks.category,
        tracker_id=tracks.id,
        data=own,
    )
