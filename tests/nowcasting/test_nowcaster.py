from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from graphtraj import Nowcaster, ops
from graphtraj.models.optical_flow import estimate_motion
from graphtraj.models.rain_features import halve, with_margin
from graphtraj.nowcasting import simulate_rain, tiles
from graphtraj.nowcasting.baselines import extrapolation
from graphtraj.runtime.errors import InputError


def blob(frames, height=96, width=128, velocity=(1, 3), size=7.0):
    t, y, x = np.ogrid[:frames, :height, :width]
    squares = (y - 30 - velocity[0] * t) ** 2 + (x - 25 - velocity[1] * t) ** 2
    return (12 * np.exp(-squares / (2 * size**2))).astype(np.float32)


def centre(frame):
    return np.array([np.average(axis, weights=frame) for axis in np.indices(frame.shape)])


def showers(frames=6, size=128):
    return np.nan_to_num(simulate_rain(frames, size).read(range(frames)))


def rmse(a, b):
    return np.sqrt(np.mean((a - b) ** 2))


def test_a_blob_keeps_moving_and_beats_persistence(nowcaster):
    rain = blob(16)
    for method in (nowcaster.predict, extrapolation):
        forecast = method(rain[:10], 6)
        assert forecast.shape == (6, 96, 128) and forecast.dtype == np.float32
        assert_allclose(centre(forecast[-1]), centre(rain[-1]), atol=2.5)
        assert rmse(forecast, rain[10:]) < 0.5 * rmse(rain[9], rain[10:])
    changed = rain[:6] * np.float32([3, 1, 1, 1, 1, 1])[:, None, None]
    assert abs(nowcaster.predict(changed) - nowcaster.predict(rain[:6])).max() > 0.01


@pytest.mark.parametrize("velocity", [(0, 0), (2, -1), (-9, 6), (5, 24)])
def test_motion_of_a_field_that_only_drifts(velocity):
    field = torch.from_numpy(showers(2, 256)[0])
    rain = torch.stack([field.roll([t * v for v in velocity], (0, 1)) for t in range(4)])
    found = estimate_motion(halve(*with_margin(rain[None]))).main[0, :, 6:-6, 6:-6]
    assert_allclose(found.flatten(1).median(1).values, velocity[::-1], atol=0.15)


def test_the_kernels_give_what_plain_torch_does(nowcaster):
    with ops.backend("reference"):
        expected = nowcaster.predict(showers())
    assert_allclose(nowcaster.predict(torch.from_numpy(showers()).double()), expected, atol=2e-3)


def test_no_rain_makes_none(nowcaster):
    assert not nowcaster.predict(np.zeros((6, 40, 50))).any()
    with pytest.warns(UserWarning, match="has none either"):
        assert np.isnan(nowcaster.predict(np.full((6, 40, 50), np.nan))).all()


def test_an_outage_is_told_from_a_shower_that_ends(nowcaster):
    widespread, shower = showers() + 1, blob(6, size=3)
    widespread[4:], shower[4:] = 0, 0
    with pytest.warns(UserWarning, match="0, 1 steps before"):
        assert nowcaster.predict(widespread).mean() > 0.5
    assert nowcaster.predict(shower).max() < 0.1


@pytest.mark.filterwarnings("ignore:the last frame")
@pytest.mark.parametrize("frame", [0, 3, 5])
def test_a_blank_frame_is_a_missing_one_and_does_little_harm(nowcaster, frame):
    rain = blob(12)
    missing, blank = rain[:6].copy(), rain[:6].copy()
    missing[frame], blank[frame] = np.nan, 0
    with pytest.warns(UserWarning, match="blank frame"):
        forecast = nowcaster.predict(blank, 6)
    assert_array_equal(forecast, nowcaster.predict(missing, 6))
    assert_allclose(centre(forecast[-1]), centre(rain[-1]), atol=2.5)


def test_no_coverage_stays_apart_from_no_rain_and_clutter_stays_small(nowcaster):
    rain = showers()
    rain[:, :9], rain[:, :, -20:], rain[5, 60:80, :30] = np.nan, np.nan, np.nan
    clean = nowcaster.predict(rain)
    rain[:, 50, 50], rain[4, 70, 70] = 8000, np.inf
    before, forecast = rain.copy(), nowcaster.predict(rain)
    assert_array_equal(rain, before)
    assert_array_equal(np.isfinite(forecast), np.broadcast_to(np.isfinite(rain[0]), forecast.shape))
    assert np.nanmax(abs(forecast - clean)) < 1 and np.nanmin(forecast) == 0
    assert_array_equal(nowcaster.predict(np.ma.masked_invalid(rain)), forecast)
    rain[4:, 100:] = np.nan  # a radar that has dropped out
    assert np.isnan(nowcaster.predict(rain)[:, 100:]).all()


@pytest.mark.parametrize("shape", [(2, 1, 1), (3, 37, 5), (9, 45, 71)])
@pytest.mark.parametrize("pixel_km", [0.25, 1, 4])
def test_any_size(nowcaster, shape, pixel_km):
    forecast = nowcaster.predict(np.full(shape, 2.0), 3, 10, pixel_km)
    assert forecast.shape == (3, *shape[1:]) and np.isfinite(forecast).all()


def test_finer_pixels_give_the_same_nowcast(nowcaster):
    rain = showers()
    fine = nowcaster.predict(rain.repeat(3, 1).repeat(3, 2), pixel_km=1 / 3)
    assert_allclose(fine[:, 1::3, 1::3], nowcaster.predict(rain), atol=5e-3)


def test_a_long_horizon_stays_sane(nowcaster):
    rain = showers()
    forecast = nowcaster.predict(rain, 96)
    assert_allclose(forecast[:12], nowcaster.predict(rain), atol=1e-4)
    assert forecast.max() < 2 * rain.max() and forecast.mean((1, 2)).max() < 3 * rain.mean()


def test_tiles_leave_no_seams(nowcaster, monkeypatch):
    rain = np.concatenate([showers(6, 256)[:, 96:160]] * 4, axis=2)
    whole = nowcaster.predict(rain, 6)
    monkeypatch.setattr(tiles, "TILE", 640)
    assert len(list(tiles.spans(1024, 1, 30, 1))) == 3
    assert abs(nowcaster.predict(rain, 6) - whole).max() < 0.02 * whole.max()


@pytest.mark.parametrize(("size", "factor"), [(1, 1), (2305, 1), (7001, 1), (9999, 3)])
def test_the_tiles_weights_sum_to_one(size, factor):
    total = torch.zeros(size)
    for span in tiles.spans(size, factor, 600, 1):
        total[span.written] += span.weights
        assert span.read.stop - span.read.start <= (tiles.TILE + 8) * factor
    assert_allclose(total, 1, atol=1e-6)


def test_mistakes_are_named(nowcaster):
    rain, gappy = blob(4), blob(4)
    gappy[::2] = np.nan
    for arguments, message in [
        ((rain[0],), r"shape \[T, H, W\]"),
        ((rain[:1],), "at least 2 frames"),
        ((rain - 32,), "not dBZ"),
        ((rain + 2000,), "Check its unit"),
        ((gappy,), "two frames in a row"),
        ((rain, 0), "horizon"),
        ((rain, 2.5), "horizon"),
        ((rain, 12, 300), "step_minutes"),
        ((rain, 12, 5, 1000), "pixel_km"),
        ((np.broadcast_to(np.float32(0), (2, 4000, 4000)), 96), "crop the grid"),
    ]:
        with pytest.raises(InputError, match=message):
            nowcaster.predict(*arguments)


def test_a_model_file_of_format_1_still_gives_its_nowcast():
    forecast = Nowcaster.load(Path(__file__).with_name("format-1.safetensors")).predict(blob(6), 4)
    assert_allclose(
        [forecast.mean(), forecast.max(), *centre(forecast[-1])],
        [0.26536, 11.546, 38.973, 51.805],
        rtol=1e-3,
    )
