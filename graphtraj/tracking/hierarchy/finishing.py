"""From tracklets to the boxes that users get."""

from dataclasses import replace

import numpy as np

from graphtraj.tracking.boxes import match_in_frames
from graphtraj.tracking.gaps import boxes_in_gaps
from graphtraj.tracking.hierarchy.sightings import take
from graphtraj.tracking.hierarchy.smoothing import Smoother, describe
from graphtraj.tracking.hierarchy.tracklets import Tracklets
from graphtraj.tracking.records import Tracks

_LEAST_IOU = 0.5  # between a spare box and the place where a track should be


def as_tracks(boxes: np.ndarray, rows: np.ndarray) -> Tracks:
    """The sightings `rows`, as they were given. `row` counts sightings, not the input."""
    own = take(boxes, rows)
    sides = np.stack([own[name] for name in ("left", "top", "width", "height")], axis=1)
    return Tracks(own["frame"], sides, own["id"], rows, own["category"])


def smoothed(
    tracks: Tracks,
    boxes: np.ndarray,
    tracklets: Tracklets,
    is_given: np.ndarray,
    smoother: Smoother,
) -> Tracks:
    """`tracks`, which are those of the tracklets' rows that `is_given` marks, corrected."""
    moves = smoother(*describe(boxes, tracklets, is_given)).numpy()
    moves[:, :2] -= moves[:, 2:] / 2
    return replace(tracks, boxes=tracks.boxes + moves * tracks.boxes[:, [2, 3, 2, 3]])


def bridged(
    boxes: np.ndarray, tracklets: Tracklets, first: int, stop: int, most_frames: int
) -> Tracklets:
    """With the spare boxes among the rows from `first` to `stop` that lie on the way across a gap:
    mostly weak ones, of an object that is partly hidden."""
    rows, owner = tracklets.rows, tracklets.spread(np.arange(len(tracklets)))
    is_gap = (np.diff(boxes["frame"][rows]) > 1) & (rows[1:] >= first) & (rows[:-1] < stop)
    before = np.flatnonzero(is_gap & (np.diff(owner) == 0))
    if len(before) == 0:
        return tracklets
    ends = np.concatenate([before, before + 1])
    ends_as_tracks = replace(as_tracks(boxes, rows[ends]), id=owner[ends])
    gaps = np.arange(len(before))
    expected = boxes_in_gaps(ends_as_tracks, gaps, gaps + len(gaps), most_frames)
    is_spare = np.ones(len(boxes), bool)
    is_spare[rows] = False
    spare = as_tracks(boxes, first + np.flatnonzero(is_spare[first:stop]))
    partner = match_in_frames(expected, spare, _LEAST_IOU)
    owner = np.concatenate([owner, expected.id[partner >= 0]])
    rows = np.concatenate([rows, spare.row[partner[partner >= 0]]])
    ptr = np.concatenate([[0], np.bincount(owner).cumsum()])
    return Tracklets(rows[np.argsort(owner << 32 | rows, kind="stable")], ptr, tracklets.scene)
