"""From tracklets to the boxes that users get: smoothed, and with their gaps filled."""

from dataclasses import replace

import numpy as np

from graphtraj.tracking.boxes import match_in_frames
from graphtraj.tracking.gaps import fill_gaps
from graphtraj.tracking.hierarchy.sightings import take
from graphtraj.tracking.hierarchy.smoothing import Smoother, describe
from graphtraj.tracking.hierarchy.tracklets import Tracklets
from graphtraj.tracking.records import Tracks

_LEAST_IOU = 0.5  # between a spare box and the place where a track should be


def _corners_and_sizes(boxes: np.ndarray) -> np.ndarray:
    return np.stack([boxes[name] for name in ("left", "top", "width", "height")], axis=1)


def as_tracks(boxes: np.ndarray, rows: np.ndarray) -> Tracks:
    """The sightings `rows`, as they were given. `row` counts sightings, not the input."""
    own = take(boxes, rows)
    return Tracks(own["frame"], _corners_and_sizes(own), own["id"], rows, own["category"])


def smoothed(boxes: np.ndarray, tracklets: Tracklets, smoother: Smoother) -> Tracks:
    tracks, moves = as_tracks(boxes, tracklets.rows), smoother(*describe(boxes, tracklets)).numpy()
    moves[:, :2] -= moves[:, 2:] / 2
    return replace(tracks, boxes=tracks.boxes + moves * tracks.boxes[:, [2, 3, 2, 3]])


def filled(boxes: np.ndarray, tracks: Tracks, most_frames: int) -> Tracks:
    """With gaps filled along straight lines in the scene, however the camera has moved."""
    tracks = fill_gaps(_panned(boxes, tracks, -CAM), most_frames)
    return _panned(boxes, tracks, CAM)


CAM = 1


def _panned(boxes: np.ndarray, tracks: Tracks, sign: int) -> Tracks:
    moved = tracks.boxes.copy()
    for column, name in enumerate(("camera_x", "camera_y")):
        moved[:, column] += sign * np.interp(tracks.frame, boxes["frame"], boxes[name])
    return replace(tracks, boxes=moved)


def bridged(boxes: np.ndarray, tracklets: Tracklets, most_frames: int) -> Tracklets:
    """With the boxes of no tracklet that lie on the way across a gap: mostly weak ones, of an
    object that is partly hidden."""
    tracks = replace(
        as_tracks(boxes, tracklets.rows), id=tracklets.spread(np.arange(len(tracklets)))
    )
    expected = filled(boxes, tracks, most_frames)
    expected = expected[expected.row < 0]
    is_spare = np.ones(len(boxes), bool)
    is_spare[tracklets.rows] = False
    spare = as_tracks(boxes, np.flatnonzero(is_spare))
    assert expected.category is not None
    assert spare.category is not None
    partner = match_in_frames(
        *(expected.frame, expected.boxes, spare.frame, spare.boxes),
        _LEAST_IOU,
        (expected.category, spare.category),
    )
    owner = np.concatenate([tracks.id, expected.id[partner >= 0]])
    rows = np.concatenate([tracks.row, spare.row[partner[partner >= 0]]])
    ptr = np.concatenate([[0], np.bincount(owner).cumsum()])
    return Tracklets(rows[np.argsort(owner << 32 | rows, kind="stable")], ptr, tracklets.scene)
