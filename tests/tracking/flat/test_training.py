import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from torch_geometric.loader import DataLoader

from graphtraj.runtime.errors import InputError
from graphtraj.tracking import Tracker, simulate_crowd
from graphtraj.tracking.boxes import iou
from graphtraj.tracking.flat import augmentation, training
from graphtraj.tracking.flat.datasets import TrackingWindows
from graphtraj.tracking.flat.losses import link_loss
from graphtraj.tracking.flat.recipes import Recipe
from graphtraj.tracking.flat.settings import Settings
from graphtraj.tracking.flat.training import train_mpntrack
from graphtraj.tracking.hierarchy.training import Recipe as Climbing
from graphtraj.tracking.hierarchy.training import train_tracker
from graphtraj.tracking.metrics import score_tracks
from tests.helpers import with_embeddings

SMALL = Settings(window=8, max_frame_distance=5, k=10, network={"aggr": "max", "num_steps": 3})


def test_loss_is_weighted_and_summed_over_steps():
    labels = torch.tensor([1.0, 0, 0, 0])
    assert link_loss(torch.zeros(11, 4), labels) == pytest.approx(11 * (3 + 3) / 4 * math.log(2))
    assert link_loss(torch.zeros(1, 4), labels, 5.0) == pytest.approx((5 + 3) / 4 * math.log(2))
    assert link_loss(torch.zeros(1, 4), 0 * labels) == pytest.approx(math.log(2))
    assert link_loss(torch.zeros(2, 0), labels[:0]) == 0


def test_augmentations_stay_within_the_papers_bounds():
    rng, boxes = np.random.default_rng(0), np.tile([5.0, 6, 40, 100], (2000, 1))
    assert 0.8 <= iou(boxes[:1], augmentation.shift_sides(rng, boxes)).min() < 0.86
    kept = [augmentation.surviving(rng, np.arange(4000) % 400).mean() for _ in range(200)]
    assert np.mean(kept) == pytest.approx(0.925 * 0.85, abs=0.02)
    assert {augmentation.vary_step(rng, 4) for _ in range(200)} == {2, 3, 4, 5, 6}
    assert {augmentation.vary_step(rng, 1) for _ in range(20)} == {1}


def test_windows_are_the_same_in_workers():
    windows = TrackingWindows([simulate_crowd(8, 60)], SMALL, length=4)
    here, there = (next(iter(DataLoader(windows, 4, num_workers=count))) for count in (0, 1))
    assert_close(there.to_dict(), here.to_dict())
    assert here.edge_label.sum() > 20
    assert not torch.equal(windows[0].x[:5], windows[1].x[:5])


@pytest.mark.parametrize("reciprocal", [True, False])
def test_a_dense_window_keeps_to_the_edge_budget(reciprocal):
    windows = TrackingWindows(
        [simulate_crowd(400, 30)], Settings(reciprocal=reciprocal), 3, max_edges=5000
    )
    assert all(1000 < graph.num_edges <= 5000 and graph.edge_label.any() for graph in windows)


@pytest.mark.parametrize("width", [None, 128, 512])
def test_own_boxes_train_and_track(width, tmp_path):
    videos = [simulate_crowd(8, 100, seed=seed) for seed in range(2)]
    seen, unseen = (with_embeddings(video, width) if width else video for video in videos)
    train_mpntrack([seen], Recipe(2, 150, 1, learning_rate=0.01), SMALL).save(tmp_path / "model")
    tracker, rows = Tracker.load(tmp_path / "model"), unseen.detections
    tracks = tracker.track(rows.boxes, rows.frame, rows.score, embedding=rows.embedding)
    assert score_tracks([unseen], [tracks])["all"]["IDF1"] > 75
    if width:
        with pytest.raises(
            InputError, match=f"need embeddings of {width} values, but there are none"
        ):
            tracker.track(rows.boxes, rows.frame)
        with pytest.raises(InputError, match="embeddings of one width, or none"):
            train_mpntrack([seen, videos[0]])


def test_a_resumed_run_ends_as_an_unbroken_one(tmp_path, monkeypatch):
    videos, recipe, checkpoint = (
        [simulate_crowd(5, 60)],
        Recipe(3, 4, 2, validation=0),
        tmp_path / "run.ckpt",
    )
    unbroken = train_mpntrack(videos, recipe, SMALL)
    steps, step = [], training.FlatLoop.training_step

    def counted(module, *batch):
        steps.append(module.global_step)
        if len(steps) == 4:
            raise OSError("power cut")
        return step(module, *batch)

    monkeypatch.setattr(training.FlatLoop, "training_step", counted)
    with pytest.raises(OSError, match="power cut"):
        train_mpntrack(videos, recipe, SMALL, checkpoint=checkpoint)
    with pytest.raises(InputError, match="add --resume"):
        train_mpntrack(videos, recipe, SMALL, checkpoint=checkpoint)
    with pytest.raises(InputError, match="different seed"):
        train_mpntrack(videos, replace(recipe, seed=1), SMALL, checkpoint=checkpoint, resume=True)
    with pytest.raises(InputError, match="different data"):
        train_mpntrack(
            [replace(videos[0], fps=5)], recipe, SMALL, checkpoint=checkpoint, resume=True
        )
    with pytest.raises(InputError, match=r"different .*method"):
        train_tracker(videos, Climbing(simulated=0), checkpoint=checkpoint, resume=True)
    resumed = train_mpntrack(videos, recipe, SMALL, checkpoint=checkpoint, resume=True)
    assert steps == [0, 1, 2, 3, 2, 3, 4, 5]
    assert_close(resumed.network.state_dict(), unbroken.network.state_dict(), rtol=0, atol=0)


def test_bad_settings_are_named():
    with pytest.raises(InputError, match="depth"):
        train_mpntrack([simulate_crowd(5, 60)], settings=replace(SMALL, network={"depth": 3}))
    with pytest.raises(ValueError, match="rank_by must be"):
        replace(SMALL, rank_by="colour")


def test_nothing_to_train_on():
    with pytest.raises(InputError, match="nothing to train on"):
        train_mpntrack([simulate_crowd(5, 1)])
    video = simulate_crowd(5, 20)
    with pytest.raises(InputError, match="nothing to train on"):
        train_mpntrack(
            [replace(video, labels=replace(video.labels, id=-np.ones_like(video.labels.id)))]
        )
