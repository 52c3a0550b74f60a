"""Other trackers to compare with."""

from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from graphtraj.runtime.errors import import_extra
from graphtraj.tracking.boxes import as_corners, best_pairs, frame_slices, iou
from graphtraj.tracking.gaps import fill_gaps
from graphtraj.tracking.metrics import Track
from graphtraj.tracking.records import Detections, Tracks

_PATIENCE = 20  # frames, of the overlap tracker
PEERS = {
    "SORT": "SORTTracker",
    "ByteTrack": "ByteTrackTracker",
    "OC-SORT": "OCSORTTracker",
    "BoT-SORT": "BoTSORTTracker",
}


def _as_tracks(detections: Detections, rows: np.ndarray, identity: np.ndarray) -> Tracks:
    tracks = Tracks(detections.frame[rows], detections.boxes[rows], identity, rows)
    return tracks[identity >= 0]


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
        latest = latest[frame[current.start] - frame[latest] <= _PATIENCE]
        new, old = best_pairs(iou(boxes[current], boxes[latest]), 0.3)
        identity[current.start + new] = identity[latest[old]]
        latest = np.concatenate([np.delete(latest, old), np.arange(current.start, current.stop)])
    return _as_tracks(detections, rows, np.where(np.bincount(identity)[identity] > 2, identity, -1))


def new_peer(name: str, fps: float) -> Any:
    """One of the trackers of the `trackers` package, with its defaults."""
    return getattr(import_extra("trackers", "peers"), PEERS[name])(frame_rate=fps)


def peer_frames(detections: Detections, fps: float) -> list[Any]:
    """A `supervision.Detections` for each frame, with the `row` of each box among its data."""
    supervision = import_extra("supervision", "peers")
    score, order = _probabilities(detections), detections.usable_rows()
    # These trackers do worse on the flood of junk from a detector that has no threshold of its own.
    if (score < 0.1).sum() > 0.1 * len(score):
        order = order[score[order] >= 0.1]
    corners, frame, frames = as_corners(detections.boxes), detections.frame[order], []
    for current in frame_slices(frame):
        blank = frame[current.start] - frame[current.start - 1] - 1 if current.start else 0
        # After five seconds, every track is forgotten.
        frames += [supervision.Detections.empty() for _ in range(min(blank, int(5 * fps)))]
        rows = order[current]
        frames.append(
            supervision.Detections(corners[rows], confidence=score[rows], data={"row": rows})
        )
    return frames


def track_with_peer(name: str, detections: Detections, fps: float) -> Tracks:
    """Run a `new_peer`, without images."""
    tracker, identity = new_peer(name, fps), np.full(len(detections), -1)
    for tracked in map(tracker.update, peer_frames(detections, fps)):
        if len(tracked):
            identity[tracked.data["row"]] = tracked.tracker_id
    order = detections.usable_rows()
    return _as_tracks(detections, order, identity[order])


def available_baselines(max_gap: float = 0, most_frames: int | None = None) -> dict[str, Track]:
    """The overlap tracker and, if the `peers` extra is installed, four well-known ones. Their gaps
    of up to `max_gap` seconds, and of at most `most_frames`, are filled."""

    def filled(track: Track, detections: Detections, fps: float) -> Tracks:
        longest = (
            int(max_gap * fps) if most_frames is None else min(int(max_gap * fps), most_frames)
        )
        return fill_gaps(track(detections, fps), longest)

    trackers: dict[str, Track] = {"overlap": track_by_overlap}
    if find_spec("trackers"):
        trackers |= {name: partial(track_with_peer, name) for name in PEERS}
    return {name: partial(filled, track) for name, track in trackers.items()}
