import numpy as np
import pytest

from graphtraj.runtime.errors import InputError
from graphtraj.tracking import Detections, Tracker, Tracks, simulate_crowd
from graphtraj.tracking.boxes import as_corners
from graphtraj.tracking.metrics import score_tracks
from graphtraj.tracking.replay import replay
from tests.helpers import assert_tracks_are_the_people, walkers


@pytest.fixture
def tracker(tracker):
    return Tracker(tracker.network)


@pytest.mark.parametrize("delay", [0, 1, 7, 12, 50])
def test_each_update_gives_the_frame_that_is_due(tracker, delay):
    boxes, frame, _ = walkers(range(1, 41))
    tracker.start(10, delay)
    for now in range(1, 41):
        tracks = tracker.update(boxes[frame == now])
        assert tracks.frame.tolist() == [now - delay] * (3 if now > delay else 0)
        assert sorted(zip(tracks.row, tracks.id, strict=True)) in ([], [(0, 1), (1, 2), (2, 3)])
    assert tracker.flush().frame.tolist() == frame[frame > 40 - delay].tolist()


def test_flush_ends_a_video(tracker):
    boxes, frame, person = walkers(range(1, 11))
    assert len(tracker.flush()) == 0
    for _ in range(2):
        assert_tracks_are_the_people(replay(tracker, Detections(frame, boxes)), person)


@pytest.mark.parametrize(("delay", "filled"), [(0, 0), (4, 4), (12, 8), (40, 8)])
def test_a_gap_keeps_its_identity_and_is_filled_within_the_delay(tracker, delay, filled):
    boxes, frame, person = walkers(range(90))
    seen = (frame < 40) | (frame >= 48)
    tracks = replay(tracker.start(30, delay), Detections(frame[seen], boxes[seen]))
    assert_tracks_are_the_people(tracks, person[seen])
    assert tracks.filled.sum() == 3 * filled


@pytest.mark.parametrize("delay", [None, 0, 5, 30])
@pytest.mark.parametrize("slow_from", [0, 60])
def test_a_detector_that_skips_frames(tracker, delay, slow_from):
    rows = simulate_crowd(20, 300, misses=0, false_boxes=0).detections
    rows = rows[(rows.frame < slow_from) | (rows.frame % 8 == 0)]
    tracks = (
        tracker.track_detections(rows) if delay is None else replay(tracker.start(30, delay), rows)
    )
    assert (~tracks.between(90, 300).filled).sum() > 0.9 * len(rows.between(90, 300))
    assert tracks.id.max() < 30


def test_later_frames_do_not_change_earlier_results(tracker):
    rows = simulate_crowd(15, 60).detections
    whole, start = (
        replay(tracker.start(30, 5), part).between(1, 35) for part in (rows, rows.between(1, 40))
    )
    np.testing.assert_array_equal(whole.boxes, start.boxes)


def test_a_delay_buys_accuracy(tracker):
    video = simulate_crowd(25, 100, fps=15, misses=0.2, seed=1)
    none, short, long = (
        score_tracks([video], [replay(tracker.start(15, delay), video.detections)])["all"]["HOTA"]
        for delay in (0, 4, 30)
    )
    assert 60 < none < short - 3 < long


@pytest.mark.parametrize("delay", [0, 10])
def test_memory_is_flat(tracker, delay):
    boxes, frame, _ = walkers(range(200))
    tracker.start(5, delay)
    held = []
    for now in range(200):
        tracker.update(boxes[frame == now], embedding=np.eye(3))
        window = tracker.stream._window
        held.append(len(window.boxes) + len(window._looks.rows) + len(window._tracklets.rows))
    assert max(held[100:]) <= max(held[:100])


def test_a_bad_frame_is_named_and_leaves_the_stream_whole(tracker):
    box = [[10, 10, 40, 100]]
    tracker.update(box, [0.9])
    with pytest.raises(InputError, match="frame 2, row 0: the score is not finite"):
        tracker.update(box, [np.nan])
    with pytest.raises(
        InputError, match="frame 2 has boxes alone, but the frames before had scores"
    ):
        tracker.update(box)
    tracks = Tracks.joined([tracker.update([]), tracker.update(box, [0.9])])
    assert (tracks.frame.tolist(), tracks.id.tolist()) == ([3], [1])
    with pytest.raises(InputError, match="delay must be a whole number"):
        tracker.start(delay=0.5)


@pytest.mark.peers
@pytest.mark.parametrize("delay", [0, 3])
def test_supervision_goes_in_and_comes_out(tracker, delay):
    sv = pytest.importorskip("supervision", reason="needs `make peers`")
    boxes, frame, _ = walkers(range(1, 21))
    tracker.start(30, delay)
    results = []
    for now in range(1, 21):
        given = sv.Detections(
            as_corners(boxes[frame == now])[::-1],
            confidence=np.array([0.7, 0.8, 0.9]),
            class_id=np.array([5, 0, 0]),
            data={"class_name": np.array(["bus", "person", "person"])},
        )
        results.append(tracker.update(sv.Detections.empty() if now == 10 else given))
        assert given.tracker_id is None
    last = results[-1]
    assert last.tracker_id.tolist() == [1, 2, 3] and last.confidence.tolist() == [0.9, 0.8, 0.7]
    assert last["class_name"].tolist() == ["person", "person", "bus"]
    np.testing.assert_allclose(last.xyxy, as_corners(boxes[frame == 20 - delay]), atol=0.01)
    assert results[9 + delay].data["filled"].tolist() == [True] * (3 if delay else 0)
    rest = tracker.flush()
    assert len(rest) == 3 * delay
    assert len(sv.Detections.merge([*results, rest])["class_name"]) == (60 if delay else 57)
