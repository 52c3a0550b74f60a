from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from graphtraj import Nowcaster
from graphtraj.nowcasting import Radar, simulate_rain
from graphtraj.nowcasting.datasets import convert
from graphtraj.nowcasting.evaluation import evaluate_nowcaster
from graphtraj.nowcasting.loops import NowcastLoop
from graphtraj.nowcasting.losses import threshold_loss
from graphtraj.nowcasting.networks import MODELS
from graphtraj.nowcasting.recipes import Recipe
from graphtraj.nowcasting.sampling import TrainingCrops
from graphtraj.nowcasting.training import train_nowcaster
from graphtraj.runtime.errors import InputError

QUICK = Recipe(epochs=2, steps_per_epoch=2, batch_size=1, crop=24, validation=0)


@pytest.mark.parametrize("rate", [0.2, 9.0])
def test_the_loss_forecasts_rain_from_a_chance_well_below_a_half(rate):
    candidates = torch.linspace(-1, 4, 501).unsqueeze(1)
    best = []
    for wet in (20, 45):
        truth = rate**0.5 * (torch.arange(100) < wet)
        best.append(float(candidates[threshold_loss(candidates, truth).mean(1).argmin()].relu()))
    assert best[0] == 0 and (best[1] == pytest.approx(rate**0.5, abs=0.011))
    assert threshold_loss(candidates, truth).min() >= -1e-6


def test_crops_keep_time_in_order_and_gaps_as_gaps():
    steps = [*range(20), *range(22, 40)]
    radar = Radar.from_array(np.arange(1.0, 41)[:, None, None] * np.ones((1, 40, 40)), 5, 1)
    radar = replace(radar, frames={step: radar.frames[step] for step in steps})
    recipe = replace(QUICK, batch_size=50, intensity=0, damaged=0, enlarged=0, crop=16)
    crops = TrainingCrops([convert(radar, None, False)[0]], recipe)
    batch, strides = crops[3], set()
    for rain in np.concatenate([batch.past, batch.future], 1)[:, :, 8, 8]:
        strides.add(stride := rain[5] - rain[4])
        expected = rain[5] + stride * np.arange(-5, len(rain) - 5)
        np.testing.assert_array_equal(
            rain, np.where(np.isin(expected - 1, steps), expected, np.nan)
        )
    assert {-1, 1, 2} < strides
    np.testing.assert_array_equal(crops[3].past, batch.past)


def test_training_learns_that_rain_grows():
    def growing(seed):
        rain = simulate_rain(18, 128, seed).read(range(18))
        return Radar.from_array(rain * 1.2 ** np.arange(18.0)[:, None, None] / 4, 5, 1)

    recipe = replace(
        QUICK, epochs=1, steps_per_epoch=40, crop=64, learning_rate=0.03, far=0, backwards=0
    )
    trained = train_nowcaster([growing(0)], recipe=recipe, options={"hidden_channels": 4})
    ours, _, moved = evaluate_nowcaster(trained, growing(1))["methods"].values()
    assert ours["thresholds"]["1"]["csi"] > moved["thresholds"]["1"]["csi"] + 0.03
    with pytest.warns(UserWarning, match="was trained on"):
        evaluate_nowcaster(trained, growing(0))


@pytest.mark.parametrize("model", list(MODELS)[1:])
def test_every_plain_model_trains_and_is_stored(model, tmp_path):
    radar, options = simulate_rain(40, 32), {"hidden_channels": [4, 4]}
    trained = train_nowcaster([radar], model, replace(QUICK, epochs=1, validation=0.3), options)
    trained.save(tmp_path / "model")
    forecasts = [n.predict(radar.context(5)) for n in (trained, Nowcaster.load(tmp_path / "model"))]
    np.testing.assert_array_equal(*forecasts)
    assert np.isfinite(forecasts[0][:, 16, 16]).all() and np.nanmax(forecasts[0]) > 0


def test_a_broken_run_resumes_exactly_and_its_start_is_untouched(nowcaster, tmp_path, monkeypatch):
    events, checkpoint = [simulate_rain(12, 32)], tmp_path / "run.ckpt"
    unbroken, learn = train_nowcaster(events, nowcaster, QUICK), NowcastLoop.learn
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(NowcastLoop, "learn", lambda s, n, p: 1 / (n - 3) and learn(s, n, p))
        train_nowcaster(events, nowcaster, QUICK, checkpoint=checkpoint)
    with pytest.raises(InputError, match="different data"):
        train_nowcaster(
            [simulate_rain(12, 32, 1)], nowcaster, QUICK, checkpoint=checkpoint, resume=True
        )
    resumed = train_nowcaster(events, nowcaster, QUICK, checkpoint=checkpoint, resume=True)
    assert_close(resumed.network.state_dict(), unbroken.network.state_dict(), rtol=0, atol=0)
    assert_close(nowcaster.network.state_dict(), Nowcaster.load().network.state_dict())
    assert not torch.equal(resumed.network.head.bias, nowcaster.network.head.bias)
    assert [path.name for path in tmp_path.iterdir()] == ["run.ckpt"]


def test_a_dry_archive_is_refused():
    with pytest.raises(InputError, match="with rain"):
        train_nowcaster([Radar.from_array(np.zeros((20, 8, 8)), 5, 1)], recipe=QUICK)
