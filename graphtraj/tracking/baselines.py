"""Other trackers to compare with. Each has its gaps of up to 20 frames filled."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec

import numpy as np

from graphtraj.runtime.errors import import_extra
from graphtraj.tracking.boxes import best_pairs, frame_slices, iou
from graphtraj.tracking.gaps import fill_gaps
from graphtraj.tracking.records import Detections, Tracks

Baseline = Callable[[Detections, float], Tracks]

_GAP = 20  # frames
_PEERS = {
    "SORT": "SORTTracker",
    "ByteTrack": "ByteTrackTracker",
    "OC-SORT": "OCSORTTracker",
    "BoT-SORT": "BoTSORTTracker",
}


def _as_tracks(detections: Detections, rows: np.ndarray, identity: np.ndarray) -> Tracks:
    tracks = Tracks(detections.frame[rows], detections.boxes[rows], identity, rows)
    return fill_gaps(tracks[identity >= 0], _GAP)


def _probabilities(detections: Detections) -> np.ndarray:
    """The scores if they are probabilities, which these trackers need; else all 1."""
    score = detections.score
    if score is not None and ((score >= 0) & (score <= 1)).all() and (score % 1).any():
        return score
    return np.ones(len(detections))


def track_by_overlap(detections: Detections, fps: float) -> Tracks:
    """Each box of score 0.5 or more continues the recent track whose last box it overlaps most."""
    rows = detections.usable_rows()
    rows = rows[_probabilities(detections)[rows] >= 0.5]
    frame, boxes = detections.frame[rows], detections.boxes[rows]
    identity, latest = np.arange(len(rows)), np.empty(0, np.int64)
    for current in frame_slices(frame):
        latest = latest[frame[current.start] - frame[latest] <= _GAP]
        new, old = best_pairs(iou(boxes[current], boxes[latest]), 0.3)
        identity[current.start + new] = identity[latest[old]]
        latest = np.concatenate([np.delete(latest, old), np.arange(current.start, current.stop)])
    return _as_tracks(detections, rows, np.where(np.bincount(identity)[identity] > 2, identity, -1))


def track_with_peer(name: str, detections: Detections, fps: float) -> Tracks:
    """One of the trackers of the `trackers` package, with its defaults and without images."""
    supervision, trackers = import_extra("supervision", "peers"), import_extra("trackers", "peers")
    tracker = getattr(trackers, _PEERS[name])(frame_rate=fps)
    score, order = _probabilities(detections), detections.usable_rows()
    # These trackers do worse on the flood of junk from a detector that has no threshold of its own.
    if (score < 0.1).sum() > 0.1 * len(score):
        order = order[score[order] >= 0.1]
    corners = np.hstack(
        [detections.boxes[:, :2], detections.boxes[:, :2] + detections.boxes[:, 2:]]
    )
    identity, frame = np.full(len(detections), -1), detections.frame[order]
    for current in frame_slices(frame):
        blank = frame[current.start] - frame[current.start - 1] - 1 if current.start else 0
        for _ in range(min(blank, int(5 * fps))):  # by then it has forgotten every track
            tracker.update(supervision.Detections.empty())
        rows = order[current]
        tracked = tracker.update(
            supervision.Detections(corners[rows], confidence=score[rows], data={"row": rows})
        )
        if len(tracked):
            identity[tracked.data["row"]] = tracked.tracker_id
    return _as_tracks(detections, order, identity[order])


def available_baselines() -> dict[str, Baseline]:
    """The overlap tracker and, if the `peers` extra is installed, four well-known ones."""
    peers = _PEERS if find_spec("trackers") else {}
    return {"overlap": track_by_overlap} | {name: partial(track_with_peer, name) for name in peers}
