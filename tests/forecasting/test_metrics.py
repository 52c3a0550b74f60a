import numpy as np
import pytest

from graphtraj.forecasting.baselines import KMeansOffsets, constant_velocity
from graphtraj.forecasting.metrics import collides, score_paths


def test_best_of_k_per_agent_and_per_scene():
    paths = np.zeros((2, 2, 12, 2))
    paths[0, 1, :, 0] = paths[1, 0, :, 0] = 1
    scores = score_paths(paths, np.zeros((2, 12, 2)), np.array([4, 4]))
    assert (scores["ade_per_agent"], scores["fde_per_agent"]) == (0, 0)
    assert (scores["ade_per_scene"], scores["fde_per_scene"], scores["ade_likeliest"]) == (0.5,) * 3
    assert score_paths(paths, np.zeros((2, 12, 2)), np.array([4, 5]))["ade_per_scene"] == 0


def test_ade_and_fde_each_take_their_own_best():
    paths = np.zeros((1, 2, 12, 2))
    paths[0, 0, -1, 0], paths[0, 1, :-1, 0] = 6, 1
    scores = score_paths(paths, np.zeros((1, 12, 2)), np.zeros(1, int))
    assert (scores["ade_per_agent"], scores["fde_per_agent"], scores["fde_likeliest"]) == (
        0.5,
        0,
        6,
    )


def test_collisions_count_between_steps_and_only_within_a_scene():
    east = np.array([[0.0, 0], [1, 0]])
    paths = np.array([east, east[::-1], east + np.array([0, 0.3]), east])
    assert collides(paths, np.array([0, 0, 0, 1])).tolist() == [True, True, False, False]


def test_k_means_learns_offsets_along_the_heading():
    east = np.arange(8)[:, None] * [1.0, 0]
    history = np.array([east] * 3)
    future = constant_velocity(history)[:, 0] + np.array([[0, 1], [0, 1], [2, 0]])[:, None]
    paths = KMeansOffsets(history, future)(east[None, :, ::-1])
    assert paths[0, :, -1].ravel() == pytest.approx([-1, 19, 0, 21])
