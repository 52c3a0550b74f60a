"""Plays stored detections to a tracker frame by frame, to see what a live stream would give."""

from dataclasses import replace

import numpy as np

from graphtraj.tracking.records import Detections, Tracks
from graphtraj.tracking.tracker import Tracker

_LONGEST_PAUSE = 100  # seconds without boxes that are played: by then everything is forgotten


def replay(tracker: Tracker, detections: Detections) -> Tracks:
    """Call `update` for each frame and then `flush`, on a tracker that `start` has set up.
    Frames and rows are numbered as in `detections`."""
    if len(detections) == 0:
        return tracker.track_detections(detections)
    order = np.argsort(detections.frame, kind="stable")
    detections = detections[order]
    frames, number = np.unique(detections.frame, return_inverse=True)
    longest = int(_LONGEST_PAUSE * tracker.stream.options.fps) + 1
    played = np.diff(frames, prepend=frames[0] - 1).clip(max=longest).cumsum()
    starts, parts = np.searchsorted(played[number], np.arange(played[-1] + 2)), []
    for frame in range(1, played[-1] + 1):
        now = detections[starts[frame] : starts[frame + 1]]
        parts.append(
            tracker.update(
                now.boxes,
                now.score,
                embedding=now.embedding,
                category=now.category,
                box_format="ltwh",
            )
        )
    tracks = Tracks.joined([*parts, tracker.flush()])
    last = np.searchsorted(played, tracks.frame, "right") - 1
    row = np.where(tracks.filled, -1, order[starts[tracks.frame] + tracks.row])
    return replace(tracks, frame=tracks.frame + (frames - played)[last], row=row)
