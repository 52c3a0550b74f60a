import numpy as np
import pytest
from pytest import approx
from scipy.ndimage import uniform_filter

from graphtraj.nowcasting import Radar, read_radar, simulate_rain
from graphtraj.nowcasting.evaluation import evaluate_nowcaster
from graphtraj.nowcasting.metrics import Scores


def test_by_hand():
    scores, nan = Scores(2, [1, 50], 1), np.nan
    scores.add(0, np.array([[1, 3, nan, 9, 0]]), np.array([[2, 0, 4, nan, 0]]))
    scores.add(1, np.array([[5.0]]), np.array([[5.0]]))
    pooled = scores.summary()
    assert (pooled["mae"], pooled["rmse"]) == approx((8 / 5, (26 / 5) ** 0.5))
    expected = {"csi": 2 / 4, "pod": 2 / 3, "far": 1 / 3, "bias": 1, "fss": 2 / 3}
    assert pooled["thresholds"]["1"] == approx(expected)
    assert set(pooled["thresholds"]["50"].values()) == {None}  # no events: undefined, not 0
    assert scores.summary(slice(1))["thresholds"]["1"]["csi"] == approx(1 / 3)


@pytest.mark.peers
@pytest.mark.parametrize("window", [1, 7, 16])
def test_against_pysteps(window):
    from pysteps.verification import detcatscores, detcontscores, spatialscores

    rain = np.nan_to_num(simulate_rain(4, 96).read(range(4)))
    scores, pairs = Scores(2, [1], window), (rain[:2], rain[2:])
    fractions = spatialscores.fss_init(1, window)
    for lead, pair in enumerate(zip(*pairs, strict=True)):
        scores.add(lead, *pair)
        spatialscores.fss_accum(fractions, *pair)
    theirs = detcatscores.det_cat_fct(*pairs, 1, ["CSI", "POD", "FAR", "BIAS"])
    theirs |= detcontscores.det_cont_fct(*pairs, ["MAE", "RMSE"])
    theirs["FSS"] = spatialscores.fss_compute(fractions)
    ours = scores.summary()
    ours |= ours.pop("thresholds")["1"]
    assert ours == approx({name.lower(): float(value) for name, value in theirs.items()}, rel=1e-5)


def test_the_protocol_and_the_shipped_weights(real_data, nowcaster):
    found = evaluate_nowcaster(nowcaster, read_radar(real_data / "radar/val/bom-20180616"))
    ours, persistence, _ = (
        [*(scores["csi"] for scores in method["thresholds"].values()), method["rmse"]]
        for method in found["methods"].values()
    )
    assert persistence == approx([0.398, 0.132, 2.174], abs=5e-4)
    assert ours[0] > 0.513 and ours[1] > 0.283 and ours[2] < 1.71  # S-PROG's


@pytest.mark.parametrize("window", [2, 5, 16, 40])
def test_fss_against_scipy_with_windows_beyond_the_grid(window):
    events = np.random.default_rng(0).random((2, 7, 30)) < [[[0.9]], [[0.3]]]
    scores = Scores(1, [1], window)
    scores.add(0, *events.astype(float))
    a, b = (uniform_filter(e.astype(float), window, mode="constant") for e in events)
    expected = 1 - ((a - b) ** 2).sum() / (a**2 + b**2).sum()
    assert scores.summary()["thresholds"]["1"]["fss"] == approx(expected)


def test_a_dry_sequence_has_no_csi_and_each_frame_is_read_once(nowcaster, monkeypatch):
    steps, read = [], Radar.read
    monkeypatch.setattr(Radar, "read", lambda radar, some: steps.extend(some) or read(radar, some))
    found = evaluate_nowcaster(nowcaster, Radar.from_array(np.zeros((30, 9, 9)), 5, 1))
    assert found["cases"] == 3 and steps == list(range(30))
    for method in found["methods"].values():
        assert method["rmse"] == 0 and method["thresholds"]["1"]["csi"] is None


def test_outages_and_clutter_are_not_scored(nowcaster):
    rain = simulate_rain(20, 64).read(range(20)) + 1
    damaged, missing = rain.copy(), rain.copy()
    damaged[7], damaged[6, 30, 30], damaged[10] = 0, 8000, np.nan
    missing[7], missing[6, 30, 30], missing[10] = np.nan, np.nan, np.nan
    found, expected = (
        evaluate_nowcaster(nowcaster, Radar.from_array(r, 5, 1), 2) for r in (damaged, missing)
    )
    assert found == expected and found["cases"] == 2
