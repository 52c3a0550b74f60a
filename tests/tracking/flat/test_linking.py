import numpy as np
import pytest
import torch

from graphtraj.runtime.errors import InputError
from graphtraj.tracking import Tracker, read_videos, simulate_crowd
from graphtraj.tracking.flat.network import LinkNetwork
from graphtraj.tracking.flat.settings import Settings
from graphtraj.tracking.metrics import score_tracks
from tests.helpers import assert_tracks_are_the_people, evaluate_trackers, walkers


@pytest.fixture(scope="module")
def tracker():
    return Tracker.load("mpntrack")


def test_it_does_not_stream(tracker):
    with pytest.raises(InputError, match="cannot stream"):
        tracker.update(np.ones((1, 4)))


def test_shipped_weights_say_that_they_ignore_embeddings(tracker):
    boxes, frame, person = walkers(range(9))
    with pytest.warns(UserWarning, match="trained without embeddings"):
        tracks = tracker.track(boxes, frame, embedding=np.ones((27, 512)))
    assert_tracks_are_the_people(tracks, person)


def test_graphs_do_not_grow_with_the_video(tracker):
    def graph_sizes(frames):
        sizes, (boxes, frame, _) = [], walkers(range(frames), people=4)
        with tracker.network.register_forward_pre_hook(
            lambda _, given: sizes.append(given[0].num_edges)
        ):
            tracker.track(boxes, frame)
        return sizes

    short, long = graph_sizes(300), graph_sizes(3000)
    assert max(long) == max(short)
    assert 9 < sum(long) / sum(short) < 12


def test_saving_and_loading(tmp_path):
    settings = Settings(k=9, network={"num_steps": 2, "edge_hidden": [7, 7], "batch_norm": True})
    saved = Tracker(LinkNetwork(settings))
    saved.save(tmp_path / "model")
    loaded = Tracker.load(tmp_path / "model")
    assert loaded.network.settings == settings
    torch.testing.assert_close(loaded.network.state_dict(), saved.network.state_dict())
    saved.settings = Settings()
    saved.save(tmp_path / "model")
    with pytest.raises(InputError, match="settings and weights disagree"):
        Tracker.load(tmp_path / "model")


@pytest.mark.parametrize("first", [0, 372, -5, 10**12])
@pytest.mark.parametrize("length", [2, 5, 151])
def test_boxes_are_kept_exactly(tracker, first, length):
    boxes, frame, _ = walkers(range(first, first + length))
    tracks = tracker.track(boxes, frame)
    np.testing.assert_array_equal(tracks.boxes, boxes[tracks.row])


def test_gaps_are_filled_exactly(tracker):
    boxes, frame, _ = walkers(range(100))
    seen = (frame < 40) | (frame >= 52)
    tracks = tracker.track(boxes[seen], frame[seen])
    np.testing.assert_allclose(tracks.boxes[np.lexsort([tracks.boxes[:, 1], tracks.frame])], boxes)


def test_only_the_order_of_scores_counts(tracker):
    video = simulate_crowd(20, 150, seed=1)
    rows = video.detections

    def hota(score):
        return score_tracks([video], [tracker.track(rows.boxes, rows.frame, score)])["all"]["HOTA"]

    assert hota(100 * rows.score) == hota(np.log(rows.score / (1 - rows.score))) == hota(rows.score)


def test_every_box_format_gives_the_same_boxes(tracker):
    rows = simulate_crowd(10, 40).detections
    expected = tracker.track(rows.boxes, rows.frame)
    corners = np.hstack([rows.boxes[:, :2], rows.boxes[:, :2] + rows.boxes[:, 2:]])
    centres = np.hstack([rows.boxes[:, :2] + rows.boxes[:, 2:] / 2, rows.boxes[:, 2:]])
    for boxes, box_format in [(corners, "xyxy"), (centres, "cxcywh")]:
        tracks = tracker.track(boxes, rows.frame, box_format=box_format)
        np.testing.assert_allclose(tracks.boxes, expected.boxes)


@pytest.mark.parametrize(("detector", "bytetrack"), [("FRCNN", 50.7), ("SDP", 55.0)])
def test_better_than_bytetrack_on_mot17(tracker, real_data, detector, bytetrack):
    videos = [video.halves()[1] for video in read_videos(real_data / "mot" / f"MOT17-{detector}")]
    scores = evaluate_trackers({"ours": tracker.track_detections}, videos)
    assert scores["ours"]["all"]["HOTA"] >= bytetrack
