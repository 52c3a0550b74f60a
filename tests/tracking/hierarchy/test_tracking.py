"""What the hierarchical tracker adds to the flat one."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from graphtraj.tracking import Detections, Tracker, read_videos, simulate_crowd
from graphtraj.tracking.hierarchy import offline
from graphtraj.tracking.metrics import score_tracks
from graphtraj.tracking.replay import replay
from tests.helpers import (
    assert_no_identity_twice_in_a_frame,
    assert_tracks_are_the_people,
    evaluate_trackers,
    walkers,
    with_embeddings,
)


def scores(tracker, video, **options):
    tracks = tracker.track_detections(video.detections, video.fps, **options)
    return score_tracks([video], [tracks])["all"]


def test_an_identity_outlasts_three_seconds_of_occlusion(tracker):
    boxes, frame, person = walkers(range(300), speed=2)
    seen = (person != 1) | (frame < 100) | (frame >= 190)
    assert_tracks_are_the_people(tracker.track(boxes[seen], frame[seen]), person[seen])


def test_weak_boxes_bridge_an_occlusion_but_start_no_track(tracker):
    video = simulate_crowd(15, 150, false_boxes=5, misses=0, seed=3)
    rows, labels = video.detections, video.labels
    boxes, frame, _ = walkers(range(1, 151), people=1, speed=2)
    boxes += np.random.default_rng(0).normal([0, -150, 0, 0], 1, boxes.shape)
    score = np.where((frame > 60) & (frame < 80), 0.1, 0.9)
    tracks = tracker.track_detections(Detections.joined([Detections(frame, boxes, score), rows]))
    ours = tracks[(tracks.row >= 0) & (tracks.row < 150)]
    assert len(set(ours.id)) == 1 and (score[ours.row] == 0.1).sum() >= 17
    sizes = np.sort(np.bincount(tracks.id))[::-1]
    assert sizes[len(set(labels.id)) + 1 :].sum() < 0.02 * 5 * 150  # of the false boxes


def test_smoothing_helps_and_can_be_left_out(tracker):
    video = simulate_crowd(15, 150, jitter=0.04, seed=2)
    assert scores(tracker, video)["HOTA"] > scores(tracker, video, smooth=False)["HOTA"] + 3
    tracks = tracker.track_detections(video.detections, smooth=False, max_gap=0)
    np.testing.assert_array_equal(tracks.boxes, video.detections.boxes[tracks.row])


def test_a_shaking_camera_costs_little(tracker):
    video = simulate_crowd(25, 150, seed=4)
    shift = np.pad(np.random.default_rng(0).normal(0, 12, (151, 2)).cumsum(0), [(0, 0), (0, 2)])
    detections, labels = (
        replace(rows, boxes=rows.boxes + shift[rows.frame])
        for rows in (video.detections, video.labels)
    )
    shaken = replace(video, detections=detections, labels=labels)
    assert scores(tracker, shaken)["IDF1"] > scores(tracker, video)["IDF1"] - 4


@pytest.mark.parametrize("width", [16, 512])
def test_real_embeddings_help_and_random_ones_do_no_harm(tracker, width):
    video = simulate_crowd(60, 150, fps=10, speed=2, wander=1.5, misses=0.3, jitter=0.04, seed=5)
    plain = scores(tracker, video)
    assert scores(tracker, with_embeddings(video, width))["IDF1"] > plain["IDF1"] + 5
    assert scores(tracker, with_embeddings(video, width, 1e6))["HOTA"] > plain["HOTA"] - 0.5


def test_embeddings_that_are_all_alike_change_nothing(tracker):
    rows = simulate_crowd(20, 90).detections
    expected = tracker.track_detections(rows)
    for value in (0, 7):
        found = tracker.track_detections(
            replace(rows, embedding=np.full((len(rows), 8), value, "f4"))
        )
        np.testing.assert_array_equal([found.id, found.row], [expected.id, expected.row])


def test_in_a_crowd_the_work_is_linear_and_the_graphs_do_not_grow(tracker, monkeypatch):
    monkeypatch.setattr(offline, "BOXES_AT_ONCE", 15_000)
    clip = simulate_crowd(330, 30, fps=5).detections
    assert len(clip) > 200 * 30

    def links_of_each_graph(frames):
        counts, rows = [], np.tile(np.arange(len(clip)), frames // 30)
        frame = clip.frame[rows] + 30 * (np.arange(len(rows)) // len(clip))
        with tracker.network.register_forward_pre_hook(
            lambda _, inputs: counts.append(inputs[0].links.shape[1])
        ):
            tracker.track(clip.boxes[rows], frame, clip.score[rows], fps=5)
        return counts

    short, long = links_of_each_graph(120), links_of_each_graph(600)
    assert 4 < sum(long) / sum(short) < 7.5  # each stretch but the last also looks ahead
    assert max(long) < 1.5 * max(short)


def test_a_long_video_is_tracked_in_stretches_with_no_break_at_the_joins(tracker, monkeypatch):
    monkeypatch.setattr(offline, "BOXES_AT_ONCE", 200)
    boxes, frame, person = walkers(range(900), speed=2)
    seen = (frame + 25 * person) % 75 > 15  # some gap lies across every join
    held, add = [], offline.Window.add
    monkeypatch.setattr(
        offline.Window, "add", lambda w, *a: (add(w, *a), held.append(len(w.boxes)))
    )
    tracks = tracker.track(boxes[seen], frame[seen], fps=10)
    assert_tracks_are_the_people(tracks, person[seen])
    assert_no_identity_twice_in_a_frame(tracks)
    assert all((np.diff(tracks.frame[tracks.id == one]) == 1).all() for one in (1, 2, 3))
    assert len(held) > 8 and max(held) < 650


@pytest.mark.parametrize("seed", range(6))
def test_any_boxes_give_consistent_tracks(tracker, seed):
    rng = np.random.default_rng(seed)
    rows = simulate_crowd(
        int(rng.integers(2, 40)), 60, jitter=rng.uniform(0, 0.1), seed=seed
    ).detections
    rows = replace(rows, category=(rng.random(len(rows)) < 0.1).astype(int))
    rows = rows[rng.permutation(len(rows))]
    streamed = replay(tracker.start(10, delay=[0, 1, 4, 12, 25, 99][seed]), rows)
    for tracks in (tracker.track_detections(rows, 10), streamed):
        given = tracks[~tracks.filled]
        assert_no_identity_twice_in_a_frame(tracks)
        assert 50 < len(given) == len(set(given.row))
        np.testing.assert_array_equal(given.frame, rows.frame[given.row])
        np.testing.assert_array_equal(given.category, rows.category[given.row])
        assert len(set(zip(tracks.id, tracks.category, strict=True))) == len(set(tracks.id))
        assert (tracks.boxes[:, 2:] > 0).all()


def test_a_model_file_of_format_1_still_opens():
    stored = Tracker.load(Path(__file__).with_name("format-1.safetensors"))
    boxes, frame, person = walkers(range(40))
    seen = (frame < 15) | (frame > 20)
    assert_tracks_are_the_people(stored.track(boxes[seen], frame[seen]), person[seen])


@pytest.mark.parametrize(("detector", "least"), [("FRCNN", 54.5), ("SDP", 60.0)])
def test_accuracy_on_mot17(tracker, real_data, detector, least):
    videos = [video.halves()[1] for video in read_videos(real_data / "mot" / f"MOT17-{detector}")]
    found = evaluate_trackers({"ours": tracker.track_detections}, videos)
    assert found["ours"]["all"]["HOTA"] >= least
