"""The parts of a level's graph, against plain formulas."""

import numpy as np
import pytest
import torch

from graphtraj.tracking import Detections, simulate_crowd
from graphtraj.tracking.hierarchy import ends
from graphtraj.tracking.hierarchy.graphs import Level, build_graph, squash
from graphtraj.tracking.hierarchy.scores import calibrate
from graphtraj.tracking.hierarchy.sightings import as_sightings, observe
from graphtraj.tracking.hierarchy.tracklets import Tracklets
from tests.helpers import walkers


def sightings(detections, fps=30):
    detections = detections[detections.usable_rows()]
    boxes = as_sightings(detections, detections.frame / fps, 1 / fps)
    observe(boxes)
    return boxes


def graph_of(boxes, gap=1.0):
    tracklets = Tracklets.of_single(np.arange(len(boxes))).plainly_merged(boxes)
    seen, level = boxes["time"][[0, -1]][None], Level(gap, 1, 0.5, 3, 0)
    return tracklets, build_graph(boxes, tracklets, level, seen, np.array([-np.inf]))


@pytest.mark.parametrize("shake", [3, 25])
def test_the_camera_is_found_from_the_boxes(shake):
    rows = simulate_crowd(30, 40, speed=0, jitter=0.005).detections
    moves = np.random.default_rng(0).normal(0, shake, (41, 2))
    boxes = sightings(
        Detections(rows.frame, rows.boxes + np.pad(moves, [(0, 0), (0, 2)])[rows.frame], rows.score)
    )
    found = np.column_stack([boxes["camera_x"], boxes["camera_y"]])
    np.testing.assert_allclose(found, moves[boxes["frame"]] - moves[1], atol=1.5)


def test_one_object_moves_no_camera():
    boxes, frame, _ = walkers(range(20), people=1)
    assert not sightings(Detections(frame, boxes))["camera_x"].any()


def test_a_flood_of_junk_does_not_shift_the_ranks():
    rng = np.random.default_rng(0)
    true, junk = rng.uniform(0.5, 1, 500), rng.uniform(0, 0.2, 3000)
    _, alone, _ = calibrate(true, np.full(500, 0.9))
    _, flooded, _ = calibrate(np.append(true, junk), np.repeat([0.9, 0.2], [500, 3000]))
    np.testing.assert_allclose(flooded[:500], alone, atol=0.01)
    assert flooded[500:].max() < 0.01


def test_an_ends_line_is_weighted_least_squares():
    time = np.arange(40) / 30
    left = 50 * time + np.random.default_rng(0).normal(0, 2, 40)
    boxes = sightings(
        Detections(np.arange(40), np.column_stack([left, np.tile([0, 40, 100], (40, 1))]))
    )
    line = ends.fit_ends(boxes, np.arange(40), np.array([0, 40]))[0, ends.TAIL, ends.MEDIUM]
    root = np.maximum(1 - (time[-1] - time) / ends.SPANS[ends.MEDIUM], 0)
    slope, value = np.polyfit(time - time[-1], left - left[-1], 1, w=root)
    assert (line["vx"], line["x"]) == pytest.approx((slope, value), rel=0.02, abs=0.1)


def test_links_go_forward_once_and_within_a_class():
    rows = simulate_crowd(40, 60, jitter=0.05).detections
    boxes = sightings(
        Detections(rows.frame, rows.boxes, rows.score, None, 1 * (rows.boxes[:, 3] > 150))
    )
    tracklets, graph = graph_of(boxes, gap=0.5)
    earlier, later = graph.links.numpy()
    start, end = boxes["time"][tracklets.heads], boxes["time"][tracklets.tails]
    assert 200 < len(earlier) == len(set(zip(earlier, later, strict=True))) <= 6 * len(tracklets)
    assert (start[earlier] < start[later]).all() and (end[earlier] < end[later]).all()
    assert (start[later] - end[earlier]).max() < 0.52
    category = boxes["category"][tracklets.heads]
    assert (category[earlier] == category[later]).all()
    assert graph.x.isfinite().all() and graph.link_attr.isfinite().all()


def test_features_have_no_unit_and_no_origin():
    rows = simulate_crowd(10, 40).detections
    moved = Detections(rows.frame + 1000, rows.boxes / 64 + [1e4, -1e4, 0, 0], rows.score)
    one, other = (graph_of(sightings(given))[1] for given in (rows, moved))
    assert torch.equal(one.links, other.links)
    for ours, theirs in [(one.x, other.x), (one.link_attr, other.link_attr)]:
        assert (ours - theirs).abs().mean() < 1e-4


def test_of_two_overlapping_parts_the_surer_keeps_the_shared_frames():
    frame = np.array([0, 1, 2, 2, 3, 3, 4, 5])
    boxes = as_sightings(Detections(frame, np.ones((8, 4))), frame / 30, 1 / 30)
    parts = Tracklets(np.array([0, 1, 2, 4, 3, 5, 6, 7]), np.array([0, 4, 8]), np.zeros(2, int))
    for surer, expected in [([2, 4], [0, 1, 2, 4, 6, 7]), ([3, 5], [0, 1, 3, 5, 6, 7])]:
        boxes["rank"] = np.isin(np.arange(8), surer)
        assert parts.merged(boxes, np.array([0]), np.array([1])).rows.tolist() == expected


def test_squash_is_near_a_logarithm():
    values = np.float32([-1e6, -3, -0.2, 0, 0.7, 1, 50])
    expected = np.sign(values) * np.log2(1 + np.abs(values)) / 2
    np.testing.assert_allclose(squash(values.copy()), expected, atol=0.044)
