"""Both shipped trackers, in the situations that users meet."""

from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pytest
import torch

from graphtraj.runtime.errors import InputError
from graphtraj.tracking import Tracker, simulate_crowd
from graphtraj.tracking.metrics import score_tracks
from tests.helpers import assert_no_identity_twice_in_a_frame, assert_tracks_are_the_people, walkers


@pytest.fixture(scope="module", params=["hierarchy", "mpntrack"])
def tracker(request):
    return Tracker.load(request.param)


@pytest.mark.parametrize("first", [0, 372, -5, 10**12])
@pytest.mark.parametrize("length", [2, 5, 151])
def test_frame_numbers_are_kept(tracker, first, length):
    boxes, frame, person = walkers(range(first, first + length))
    tracks = tracker.track(boxes, frame)
    assert_tracks_are_the_people(tracks, person)
    np.testing.assert_array_equal(tracks.frame, frame[tracks.row])
    np.testing.assert_allclose(tracks.boxes, boxes[tracks.row], atol=0.01)


@pytest.mark.parametrize(
    ("fps", "every"), [(5, 1), (25, 1), (120, 1), (30, 3), (30, 10), (0.2, 1), (30, 100)]
)
def test_frame_rates_and_skipped_frames(tracker, fps, every):
    boxes, frame, person = walkers(range(1, 150 * every, every), speed=4 / every)
    assert_tracks_are_the_people(tracker.track(boxes, frame, fps=fps), person)


@pytest.mark.parametrize("speed", [0, 10, 20, 30])
def test_still_and_fast_objects(tracker, speed):
    boxes, frame, person = walkers(range(100), speed=speed)
    assert_tracks_are_the_people(tracker.track(boxes, frame), person)


@pytest.mark.parametrize("jitter", [0, 0.5, 2])
def test_a_detector_that_reports_everyone_twice(tracker, jitter):
    boxes, frame, _ = walkers(range(100))
    boxes = np.tile(boxes, (2, 1)) + np.random.default_rng(0).normal(0, jitter, (600, 4))
    tracks = tracker.track(boxes, np.tile(frame, 2))
    assert (np.bincount(tracks.id) >= 90).sum() == 3


def test_boxes_that_join_nothing_are_reported(tracker):
    corners = np.random.default_rng(0).uniform(0, 1e5, (50, 2))
    with pytest.warns(UserWarning, match="of the boxes joined a track"):
        tracker.track(np.hstack([corners, np.full((50, 2), 40)]), np.arange(50))


def test_a_model_file_of_format_1_still_opens():
    stored = Tracker.load(Path(__file__).with_name("format-1.safetensors"))
    boxes, frame, person = walkers(range(40))
    assert_tracks_are_the_people(stored.track(boxes, frame), person)


def test_boxes_in_any_unit_and_shape(tracker):
    boxes, frame, person = walkers(range(90))
    for changed in (boxes / 2000, boxes + np.array([5e6, -5e6, 0, 0]), boxes * [5, 1, 5, 1]):
        assert_tracks_are_the_people(tracker.track(changed, frame), person)


def test_frames_without_boxes_are_bridged(tracker):
    boxes, frame, person = walkers(range(100))
    seen = (frame < 40) | (frame >= 52)
    tracks = tracker.track(boxes[seen], frame[seen])
    assert_tracks_are_the_people(tracks, person[seen])
    np.testing.assert_allclose(
        tracks.boxes[np.lexsort([tracks.boxes[:, 1], tracks.frame])], boxes, atol=0.2
    )
    assert len(tracker.track(boxes[seen], frame[seen], max_gap=0)) == seen.sum()


def test_the_longest_gap_loses_no_frame_to_rounding():
    assert Tracker.load().start(25, 5, max_gap=1.16).stream.options.most_filled == 29


def test_a_huge_jump_in_frame_numbers_allocates_nothing(tracker):
    boxes, frame, _ = walkers(range(20))
    tracks = tracker.track(boxes, np.where(frame < 10, frame, frame + 10**12))
    assert (len(tracks), tracks.id.max()) == (60, 6)


def test_one_frame_and_no_rows(tracker):
    boxes, frame, person = walkers([7])
    assert_tracks_are_the_people(tracker.track(boxes, frame), person)
    empty = tracker.track([], [], [])
    assert (empty.frame.shape, empty.id.shape, empty.boxes.shape) == ((0,), (0,), (0, 4))


def test_boxes_without_area_are_left_out(tracker):
    boxes, frame, _ = walkers(range(20))
    boxes[30, 2] = 0
    assert 30 not in tracker.track(boxes, frame).row


def test_row_order_and_tensors_make_no_difference(tracker):
    rows = simulate_crowd(15, 80).detections
    expected, order = (
        tracker.track(rows.boxes, rows.frame, rows.score),
        np.random.default_rng(0).permutation(len(rows)),
    )
    rows = rows[order]
    found = tracker.track(
        torch.tensor(rows.boxes, requires_grad=True), torch.tensor(rows.frame), rows.score.tolist()
    )
    found = replace(found, row=np.where(found.row < 0, -1, order[found.row]))
    np.testing.assert_equal(asdict(found), asdict(expected))


@pytest.mark.parametrize("rounding", ["exact", "greedy"])
def test_tied_links_and_classes(tracker, rounding):
    boxes, frame, _ = walkers(range(150))
    boxes, frame = np.tile(boxes, (3, 1)), np.tile(frame, 3)
    boxes[: len(frame) // 3, 1] += 30  # as near to one copy as to the other
    category = np.repeat(["cat", "cat", "dog"], len(frame) // 3)
    category[frame > 100] = "dog"
    tracks = tracker.track(boxes, frame, category=category, rounding=rounding)
    assert len(tracks) > 200
    assert_no_identity_twice_in_a_frame(tracks)
    given = tracks[tracks.row >= 0]
    assert len(set(given.row)) == len(given)
    assert len(set(zip(given.id, category[given.row], strict=True))) == len(set(tracks.id))


def test_a_class_that_changes_ends_the_track(tracker):
    boxes, frame, _ = walkers(range(100), people=1)
    tracks = tracker.track(boxes, frame, category=frame >= 51)
    assert tracks.id.tolist() == (tracks.category + 1).tolist()
    assert len(tracks) == 100


def test_any_scale_of_scores(tracker):
    video = simulate_crowd(20, 150, seed=1)
    rows = video.detections

    def hota(score):
        return score_tracks([video], [tracker.track(rows.boxes, rows.frame, score)])["all"]["HOTA"]

    with_probabilities = hota(rows.score)
    assert with_probabilities > 80
    assert hota(100 * rows.score) == pytest.approx(with_probabilities, abs=0.01)
    assert hota(np.log(rows.score / (1 - rows.score))) > with_probabilities - 1
    for score in (rows.score > 0.5, -np.ones(len(rows)), None):
        assert hota(score) > with_probabilities - 3


def test_corners_and_sizes_are_not_confused(tracker):
    rows = simulate_crowd(10, 40).detections
    corners = np.hstack([rows.boxes[:, :2], rows.boxes[:, :2] + rows.boxes[:, 2:]])
    with pytest.raises(InputError, match="look like corners"):
        tracker.track(corners, rows.frame)
    with pytest.raises(InputError, match="If these are widths and heights"):
        tracker.track(rows.boxes, rows.frame, box_format="xyxy")
    expected = tracker.track(rows.boxes, rows.frame)
    centres = np.hstack([rows.boxes[:, :2] + rows.boxes[:, 2:] / 2, rows.boxes[:, 2:]])
    for boxes, box_format in [(corners, "xyxy"), (centres, "cxcywh")]:
        np.testing.assert_allclose(
            tracker.track(boxes, rows.frame, box_format=box_format).boxes, expected.boxes, atol=0.2
        )


def test_a_large_box_near_the_origin_is_not_taken_for_corners(tracker):
    boxes = np.random.default_rng(0).normal([20, 30, 300, 400], 2, (50, 4))
    assert tracker.track(boxes, np.arange(50)).id.tolist() == [1] * 50


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"boxes": np.ones((6, 5))}, r"boxes must have shape \[N, 4\]"),
        ({"boxes": [["a"] * 4]}, "array of numbers"),
        ({"boxes": np.full((6, 4), np.nan)}, "row 0: the box .nan"),
        ({"boxes": -np.ones((6, 4))}, "negative width"),
        ({"frame": np.arange(5)}, r"frame must have shape \[6\]"),
        ({"frame": np.arange(6) / 2}, "row 1: the frame is 0.5"),
        ({"score": [1, 1, np.inf, 1, 1, 1]}, "row 2: the score"),
        ({"embedding": np.ones((5, 8))}, r"embedding must have shape \[6, D\]"),
        ({"fps": 0}, "frame rate"),
        ({"fps": "fast"}, "frame rate must be a number"),
        ({"max_gap": None}, "max_gap must be a number"),
        ({"boxes": np.broadcast_to(np.float32(1), (10**12, 4))}, "the limit is 20,000,000"),
        ({"stride": 0}, "stride"),
        ({"max_gap": -1}, "max_gap"),
        ({"rounding": "best"}, "rounding"),
        ({"box_format": "xywh"}, "box format"),
        (
            {"boxes": np.ones((5001, 4)), "frame": np.ones(5001)},
            "5001 boxes, and the limit is 5000",
        ),
    ],
)
def test_bad_input_is_named(tracker, change, message):
    boxes, frame, _ = walkers(range(2))
    with pytest.raises(InputError, match=message):
        tracker.track(**{"boxes": boxes, "frame": frame} | change)
