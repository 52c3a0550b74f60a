from dataclasses import replace

import numpy as np
import pytest
from torch.testing import assert_close

from graphtraj.runtime.errors import InputError
from graphtraj.tracking import Tracker, simulate_crowd
from graphtraj.tracking.boxes import iou
from graphtraj.tracking.hierarchy.datasets import ClipBatches
from graphtraj.tracking.hierarchy.loops import HierarchyLoop
from graphtraj.tracking.hierarchy.losses import link_targets
from graphtraj.tracking.hierarchy.tracklets import Tracklets
from graphtraj.tracking.hierarchy.training import Recipe, train_tracker
from graphtraj.tracking.truth import label_detections
from tests.helpers import with_embeddings


def test_detections_inherit_identities_and_labels_can_stand_in():
    video = simulate_crowd(6, 30, misses=0, jitter=0.01, false_boxes=2)
    detections, labels = label_detections(video)
    overlap = iou(detections.boxes, video.labels.boxes)
    overlap *= detections.frame[:, None] == video.labels.frame
    expected = np.where(overlap.max(1) >= 0.5, video.labels.id[overlap.argmax(1)], -1)
    np.testing.assert_array_equal(labels.id, expected)
    assert 0 < (labels.id < 0).sum() < (labels.id >= 0).sum()
    hidden = replace(video.labels, visibility=np.where(video.labels.frame > 10, 0.1, 1))
    assert label_detections(replace(video, detections=None, labels=hidden))[0].frame.max() == 10


def test_a_dense_clip_keeps_to_its_budget():
    batches = ClipBatches([simulate_crowd(300, 30)], clips=3, most_boxes=500)
    for number in range(20):
        batch = batches[number]
        assert np.bincount(batch.scene).max() <= 500 < len(batch.boxes)
        assert (np.diff(batch.boxes["time"]) >= 0).all()
        assert (batch.boxes["width"] > 0).all()


def test_a_link_that_skips_boxes_is_worth_less():
    batch = ClipBatches(
        [simulate_crowd(1, 60, speed=0, misses=0, false_boxes=0)], (), 1, augmented=False
    )[0]
    tracklets = Tracklets(np.arange(60), np.array([0, 20, 40, 60]), np.zeros(3, int))
    links = np.array([[0, 0, 1], [1, 2, 2]])
    target, _ = link_targets(batch, tracklets, links)
    assert target[0] == target[2] == 1 and 0.6 < target[1] < 0.7
    other = batch._replace(identity=np.repeat([0, 1, 0], 20))
    assert link_targets(other, tracklets, links)[0].tolist() == [0, 1, 0]


def test_a_resumed_run_ends_as_an_unbroken_one(tmp_path, monkeypatch):
    videos, checkpoint = [with_embeddings(simulate_crowd(5, 100), 128)], tmp_path / "run.ckpt"
    recipe, learn = Recipe(2, 2, batch_size=1, simulated=1), HierarchyLoop.learn
    train_tracker(videos, recipe).save(tmp_path / "unbroken")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(HierarchyLoop, "learn", lambda *a: 1 / 0 if a[1] == 3 else learn(*a))
        train_tracker(videos, recipe, checkpoint=checkpoint)
    resumed = train_tracker(videos, recipe, checkpoint=checkpoint, resume=True).network.state_dict()
    assert_close(resumed, Tracker.load(tmp_path / "unbroken").network.state_dict(), rtol=0, atol=0)


def test_bad_recipes_and_data_are_named():
    with pytest.raises(InputError, match="nothing to train on"):
        train_tracker([simulate_crowd(5, 1)], Recipe(simulated=0))
    with pytest.raises(InputError, match="most_boxes must be a whole number above 0"):
        Recipe(most_boxes=0)
    with pytest.raises(InputError, match="cannot be built"):
        train_tracker([simulate_crowd(5, 9)], options={"depth": 3})
