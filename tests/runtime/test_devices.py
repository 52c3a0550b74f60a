import os
from pathlib import Path

import numpy as np
import pytest
import torch

from graphtraj import Forecaster, Nowcaster, Tracker
from graphtraj.nowcasting import simulate_rain
from graphtraj.nowcasting.networks import render
from graphtraj.runtime.devices import Hardware
from graphtraj.runtime.errors import InputError
from graphtraj.runtime.jobs import Job, shared_results
from tests.helpers import walkers
from tests.runtime.replicas import TRAINERS

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("pipeline", [Tracker, Forecaster, Nowcaster])
@pytest.mark.parametrize(
    ("device", "message"), [("gpu", "must be cpu"), ("cuda:99", "sees . GPUs")]
)
def test_a_device_that_is_not_there(pipeline, device, message):
    with pytest.raises(InputError, match=message):
        pipeline.load(device=device)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"nodes": 2}, "need a launcher"),
        ({"devices": 0}, "at least one"),
        ({"precision": 16}, "bf16"),
    ],
)
def test_hardware_that_cannot_be(options, message):
    with pytest.raises(InputError, match=message):
        Hardware(**options)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
@pytest.mark.parametrize("name", TRAINERS)
def test_training_in_bfloat16(name, device):
    exact, mixed = (
        torch.nn.utils.parameters_to_vector(
            TRAINERS[name](hardware=Hardware(device, precision=precision)).network.parameters()
        )
        for precision in ("32", "bf16")
    )
    assert mixed.dtype == torch.float32 and mixed.is_cpu
    assert 0 < (mixed - exact).norm() < 0.2 * exact.norm()


def test_a_straight_front_has_a_motion_in_bfloat16(nowcaster):
    place = torch.arange(96.0)
    rain = torch.stack(
        [20 * (place[:, None] + place - 60 - 3 * t).div(4).sigmoid() for t in range(6)]
    )
    given, pixels = (rain[None], 3, *torch.tensor([[5.0], [1.0]])), place[::4]
    exact = render(nowcaster.network.plan(*given), pixels, pixels)
    with torch.autocast("cpu", torch.bfloat16):
        mixed = render(nowcaster.network.plan(*given), pixels, pixels)
    assert (mixed - exact).norm() < 0.05 * exact.norm()


@needs_gpu
def test_pipelines_give_the_same_on_a_gpu():
    boxes, frame, _ = walkers(range(50))
    history, rain = (
        np.random.default_rng(0).normal(0, 0.3, (5, 8, 2)).cumsum(1),
        simulate_rain(6, 64),
    )

    def results(device):
        return [
            *(Tracker.load(name, device).track(boxes, frame).boxes for name in (None, "mpntrack")),
            Forecaster.load(device=device).predict(history).paths,
            Nowcaster.load(device=device).predict(rain.context(5)),
        ]

    torch.testing.assert_close(results("cuda"), results("cpu"), atol=0.05, rtol=0.01)


def test_kept_results_are_reused_until_an_input_or_a_setting_changes(tmp_path):
    calls, source = [], tmp_path / "input"
    source.touch()

    def results(setting):
        job = Job(lambda: calls.append(setting) or len(calls), [source, Path("missing"), None])
        return shared_results({"one": job}, tmp_path / "kept", setting)["one"]

    assert [results("a"), results("a"), results("b"), results("a")] == [1, 1, 2, 1]
    os.utime(source, (5, 5))
    assert results("a") == 3
