import numpy as np

from graphtraj.tracking import Detections, Tracks
from graphtraj.tracking.gaps import add_skipped_boxes, fill_gaps


def tracks_of(frame, lefts, identity):
    boxes = np.array([[left, 0, 10 + left / 10, 20] for left in lefts], float)
    return Tracks(np.array(frame), boxes, np.array(identity), np.arange(len(frame)))


def test_gaps_are_interpolated_within_each_track_up_to_a_limit():
    filled = fill_gaps(tracks_of([1, 1, 4, 9], [0, 500, 30, 500], [1, 2, 1, 2]), 2)
    assert list(zip(filled.frame, filled.id, filled.row, strict=True)) == [
        (1, 1, 0), (1, 2, 1), (2, 1, -1), (3, 1, -1), (4, 1, 2), (9, 2, 3),
    ]  # fmt: skip
    np.testing.assert_allclose(filled.boxes[2:4], [[10, 0, 11, 20], [20, 0, 12, 20]])


def test_skipped_frames_join_between_and_just_beyond_the_ends():
    skipped = tracks_of([1, 3, 5, 5, 7, 9], [-30, -10, 10, 300, 30, 50], [0] * 6)
    skipped = Detections(skipped.frame, skipped.boxes)
    tracks = add_skipped_boxes(tracks_of([4, 6], [0, 20], [1, 1]), skipped, np.arange(10, 16), 2)
    assert tracks.frame.tolist() == [3, 4, 5, 6, 7]
    assert tracks.row.tolist() == [11, 0, 12, 1, 14]
