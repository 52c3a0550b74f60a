"""The shipped forecaster, on scenes whose future is known."""

import argparse
import os
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from graphtraj import Forecaster
from graphtraj.forecasting import as_trajectories, simulate_walkers
from graphtraj.forecasting.evaluation import evaluate_forecaster
from graphtraj.forecasting.influence import sector_influence
from graphtraj.forecasting.windows import Windows
from graphtraj.runtime.errors import InputError
from graphtraj.tracking import Tracker

AHEAD = 0.4 * np.arange(1, 13)[:, None]


def straight(velocity, steps=8, dt=0.4):
    """A history that ends at the origin, [1, steps, 2]."""
    return (dt * np.arange(1 - steps, 1)[:, None] * np.array(velocity))[None]


@pytest.fixture(scope="module")
def crowd():
    windows = Windows([simulate_walkers()])
    history = windows[np.array([len(windows) // 2])].history
    return np.concatenate([history, np.full((1, 8, 2), 3.0)])  # and one who stands still


def test_shapes_order_and_repeatability(forecaster, crowd):
    state, forecast = torch.get_rng_state(), forecaster.predict(crowd)
    assert forecast.paths.shape == (len(crowd), 20, 12, 2)
    assert_allclose(forecast.probability.sum(1), 1)
    assert (np.diff(forecast.probability) <= 0).all() and (forecast.probability > 0).all()
    assert_array_equal(
        forecaster.predict(torch.tensor(crowd, requires_grad=True)).paths, forecast.paths
    )
    assert torch.get_rng_state().equal(state)
    assert forecaster.predict(np.empty((0, 8, 2))).paths.shape == (0, 20, 12, 2)
    assert Forecaster.weights_path(None).stat().st_size < 5e6


def test_the_best_future_is_far_closer_than_constant_velocity(forecaster):
    scores = evaluate_forecaster(forecaster, [simulate_walkers(40, 160)])
    assert scores["default"]["ade_per_agent"] < 0.6 * scores["constant velocity"]["ade_per_agent"]


def test_forecasts_shift_and_turn_with_the_scene(forecaster, crowd):
    paths, shift = forecaster.predict(crowd).paths, np.array([4.5e6, -6.1e6])
    assert_allclose(forecaster.predict(crowd + shift).paths - shift, paths, atol=1e-3, rtol=0)
    turn = np.array([[np.cos(2), np.sin(2)], [-np.sin(2), np.cos(2)]])
    assert_allclose(forecaster.predict(crowd @ turn).paths, paths @ turn, atol=1e-3, rtol=0)


def test_scenes_stay_apart_in_any_order(forecaster, crowd):
    batch = np.array(["b", "a"])[np.arange(len(crowd)) % 2]
    together = forecaster.predict(crowd, batch=batch).paths
    assert_allclose(together[::2], forecaster.predict(crowd[::2]).paths, atol=1e-4)
    assert np.abs(together - forecaster.predict(crowd).paths).max() > 0.05


@pytest.mark.parametrize("velocity", [(1.3, 0), (0, -0.7), (-4, 4), (0, 9)])
def test_a_lone_walker_or_cyclist_goes_on(forecaster, velocity):
    likeliest = forecaster.predict(straight(velocity)).paths[0, 0]
    assert np.linalg.norm(likeliest - AHEAD * velocity, axis=1).max() < 0.2 * 4.8 * np.hypot(
        *velocity
    )


@pytest.mark.parametrize("agents", [1, 2])
@pytest.mark.parametrize("steps", [1, 8])
def test_those_who_stand_on_one_spot(forecaster, agents, steps):
    paths = forecaster.predict(np.full((agents, steps, 2), 5.0)).paths
    assert np.isfinite(paths).all() and np.abs(paths[:, 0] - 5).max() < 0.4


@pytest.mark.parametrize("seen", [[6, 7], [0, 7], [0, 1], [1, 2, 5, 7], [2, 3, 4]])
def test_short_and_broken_histories(forecaster, seen):
    history = np.full((1, 8, 2), np.nan)
    history[:, seen] = straight((1, 0.6))[:, seen]
    assert (
        np.linalg.norm(forecaster.predict(history).paths[0, 0] - AHEAD * (1, 0.6), axis=1).max() < 1
    )


@pytest.mark.parametrize(("dt", "steps"), [(0.04, 200), (0.24, 13), (1.0, 4)])
def test_other_time_steps_are_resampled(forecaster, dt, steps):
    forecast = forecaster.predict(straight((1, 0.6), steps, dt), dt)
    assert_allclose(forecast.paths, forecaster.predict(straight((1, 0.6))).paths, atol=1e-3)
    assert_allclose(forecast.time, AHEAD[:, 0])


def test_a_history_shorter_than_one_step_still_has_a_velocity(forecaster):
    found = forecaster.predict(straight((1, 0.6), 6, 0.04), 0.04).paths
    assert_allclose(found, forecaster.predict(straight((1, 0.6), 2)).paths, atol=1e-3)


def test_the_noise_of_two_video_frames_is_no_sprint(forecaster):
    history = 0.03 * np.random.default_rng(0).standard_normal((50, 2, 2))
    ends = forecaster.predict(history, torch.tensor(0.04), np.arange(50)).paths[:, 0, -1]
    assert np.median(np.linalg.norm(ends, axis=1)) < 1.5


def test_a_masked_position_is_a_missed_one(forecaster):
    history = straight((1, 0.6))
    history[0, 3] = -999
    found = forecaster.predict(np.ma.masked_equal(history, -999), seed=np.int64(1)).paths
    assert_allclose(found, forecaster.predict(straight((1, 0.6))).paths, atol=1e-4)


def test_a_stray_row_off_the_beat_changes_nothing(forecaster):
    walkers = simulate_walkers()
    rows = [(-0.5, walkers.frame), (999, walkers.id), ([50, 50], walkers.position)]
    stray = as_trajectories(*(np.concatenate([[one], rest]) for one, rest in rows), 2.5)
    assert Windows([stray]).scored.sum() == Windows([walkers]).scored.sum()
    found, expected = (forecaster.predict_table(r).forecast.paths for r in (stray, walkers))
    assert_allclose(found[:-1], expected, atol=1e-4)


def test_times_in_seconds_with_rounding_or_jitter_act_as_frames(forecaster):
    walkers = simulate_walkers()
    timed = as_trajectories(walkers.frame * 0.4, walkers.id, walkers.position, 1)
    for frame in range(25, 45):
        present = forecaster.predict_table(timed, at=round(frame * 0.4, 1)).last.id
        assert_array_equal(present, np.sort(walkers.id[walkers.frame == frame]))
    jitter = np.random.default_rng(0).uniform(-0.004, 0.004, len(walkers))
    shaky = as_trajectories(timed.frame + jitter, walkers.id, walkers.position, 1)
    assert_array_equal(Windows([shaky]).scored, Windows([walkers]).scored)


def test_no_later_row_reaches_a_forecast(forecaster):
    walkers = simulate_walkers()
    spoiled = walkers[np.arange(len(walkers))]
    spoiled.position[spoiled.frame > 30] = np.nan
    results = [forecaster.predict_table(recording, at=30) for recording in (walkers, spoiled)]
    assert_array_equal(*(result.forecast.paths for result in results))
    assert_array_equal(results[0].last.id, np.sort(walkers.id[walkers.frame == 30]))

    (clean, blind) = (Windows([recording]) for recording in (walkers, spoiled))
    early = np.flatnonzero(clean.scenes <= 30)
    assert_array_equal(clean[early].history, blind[early].history)


def test_everyone_in_a_table_is_forecast_from_their_last_row(forecaster):
    walkers = simulate_walkers()
    last, forecast = forecaster.predict_table(
        walkers[np.random.default_rng(0).permutation(len(walkers))]
    )
    assert_array_equal(last.id, np.unique(walkers.id))
    first = last.frame.argmin()
    then = forecaster.predict_table(walkers, at=last.frame[first])
    assert_allclose(
        forecast.paths[first], then.forecast.paths[then.last.id == last.id[first]][0], atol=1e-4
    )


def test_a_gap_of_any_length_costs_nothing(forecaster):
    recording = as_trajectories(
        [0, 1, 2, 1e12, 1e12 + 1], [1] * 5, [[0, 0], [1, 0], [2, 0], [0, 0], [0, 0.5]], 2.5
    )
    assert_allclose(
        forecaster.predict_table(recording).forecast.paths,
        forecaster.predict([[[0, 0], [0, 0.5]]]).paths,
        atol=1e-4,
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.zeros((8, 2)),), r"shape \[N, T, 2\]"),
        ((np.full((1, 8, 2), np.inf),), "agent 0: a position is beyond"),
        ((np.full((1, 8, 2), np.nan),), "agent 0: its history has no position"),
        ((np.zeros((1, 8, 2)), 0), "dt must be from"),
        ((np.zeros((1, 8, 2)), 0.4, [0, 1]), r"batch must have shape \[1\]"),
        ((np.zeros((25_001, 1, 2)),), "the limit is 25,000"),
    ],
)
def test_bad_input(forecaster, arguments, message):
    with pytest.raises(InputError, match=message):
        forecaster.predict(*arguments)


def test_only_occupied_sectors_have_influence(forecaster):
    history = np.concatenate(
        [
            straight((-1, 0)) + np.array([3, 0.3]),
            straight((1, 0)),
            straight((1, 0)) + np.array([-0.1, -0.7]),
        ]
    )
    found = sector_influence(forecaster, history, 1)
    assert found.neighbours.tolist() == [1, 0, 0, 0, 0, 1, 0, 0]
    assert ((found.change > 0.01) == (found.neighbours > 0)).all()


def test_a_model_file_of_format_1_opens():
    forecaster = Forecaster.load(Path(__file__).with_name("format-1.safetensors"))
    assert_allclose(
        forecaster.predict(straight((1, 0.6))).paths[0, 0, -1], [4.7469, 2.7975], atol=1e-3
    )
    with pytest.raises(InputError, match="for the task 'track'"):
        Forecaster.load(Tracker.weights_path(None))


def original_checkpoint(**extras):
    nn = torch.nn
    modules = {
        "encoder": nn.ModuleDict({"spatial_embedding": nn.Linear(2, 4), "encoder": nn.LSTM(4, 6)}),
        "decoder": nn.ModuleDict(
            {
                "spatial_embedding": nn.Linear(2, 4),
                "decoder": nn.LSTM(4, 7),
                "hidden2pos": nn.Linear(7, 2),
            }
        ),
        "mlp_decoder_context": nn.Sequential(
            nn.Linear(6, 9), nn.ReLU(), nn.Linear(9, 4), nn.ReLU()
        ),
    }
    return {
        "args": {
            "pred_len": 8,
            "noise_dim": (3,),
            "noise_type": "uniform",
            "noise_mix_type": "global",
        },
        "g_state": nn.ModuleDict(modules).state_dict(),
        "g_best_state": None,
        "G_losses": defaultdict(list, {"G_total_loss": [1.5, 1.0]}),
        "norm_g": [torch.tensor(1.0)],
    } | extras


@pytest.mark.parametrize("as_zip", [False, True])
def test_an_original_checkpoint_imports(tmp_path, crowd, as_zip):
    checkpoint = original_checkpoint()
    torch.save(checkpoint, tmp_path / "eth_8_model.pt", _use_new_zipfile_serialization=as_zip)
    imported = Forecaster.load(tmp_path / "eth_8_model.pt")
    network = imported.network
    assert (network.noise_channels, network.noise_type, network.noise_per) == (
        3,
        "uniform",
        "scene",
    )
    assert network.head.weight.equal(checkpoint["g_state"]["decoder.hidden2pos.weight"])
    imported.save(tmp_path / "model")
    paths = Forecaster.load(tmp_path / "model").predict(crowd).paths
    assert paths.shape == (len(crowd), 20, 8, 2)
    assert_array_equal(paths, imported.predict(crowd).paths)
    assert not np.allclose(paths, imported.predict(crowd, seed=1).paths)


def test_a_checkpoint_never_runs_code(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    for extra in (MakesAFolder(), argparse.Namespace()):
        torch.save(original_checkpoint(counters=extra), tmp_path / "model.pt")
        with pytest.raises(InputError, match="could run code"):
            Forecaster.load(tmp_path / "model.pt")
    assert not (tmp_path / "ran").exists()
    torch.save([1, 2], tmp_path / "model.pt")
    with pytest.raises(InputError, match="nor a Social GAN checkpoint"):
        Forecaster.load(tmp_path / "model.pt")
