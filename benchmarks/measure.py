"""Time and memory of competing implementations, measured the same way for all."""

import ctypes
import gc
import os
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import torch

from graphtraj.ops.linear import wide_linear

Run = Callable[[], object]

os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # the profiler would announce every start and stop

_SHORTEST_SAMPLE = 1e-3  # seconds; quicker calls are repeated within a sample
HOPELESS = 2.5  # a peer this many times slower than the best peer is not sampled further


@dataclass(frozen=True)
class Timing:
    """Seconds for one call: the median of the samples, and their quartiles."""

    median: float
    low: float
    high: float


def check_same(found: Sequence[Any], expected: Sequence[Any], tolerance: float, peer: str) -> None:
    """Raise unless each of our tensors is as a `peer`'s, within a share of that one's norm."""
    for ours, theirs in zip(found, expected, strict=True):
        if ours.shape != theirs.shape or not (ours - theirs).norm() <= tolerance * theirs.norm():
            raise AssertionError(f"graphtraj and {peer} give different results")


def _wait() -> None:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()


def _sample(run: Run, calls: int) -> float:
    _wait()
    start = perf_counter()
    for _ in range(calls):
        run()
    _wait()
    return (perf_counter() - start) / calls


def time_interleaved(runs: Mapping[str, Run], ours: str, rounds: int) -> dict[str, Timing]:
    """Time warmed-up `runs` in `rounds` rounds, each in a fresh random order."""
    order = random.Random(0)
    samples: dict[str, list[float]] = {name: [] for name in runs}
    calls, active = dict.fromkeys(runs, 1), list(runs)
    gc.disable()
    try:
        for finished in range(1, rounds + 1):
            order.shuffle(active)
            for name in active:
                seconds = _sample(runs[name], calls[name])
                if calls[name] == 1 and seconds < _SHORTEST_SAMPLE / 2:
                    calls[name] = int(_SHORTEST_SAMPLE / seconds)
                    seconds = _sample(runs[name], calls[name])
                samples[name].append(seconds)
            if finished >= 2 and len(runs) > 1:
                best = min(np.median(samples[name]) for name in runs if name != ours)
                active = [n for n in active if n == ours or min(samples[n]) < HOPELESS * best]
    finally:
        gc.enable()
    return {name: Timing(*np.quantile(s, [0.5, 0.25, 0.75])) for name, s in samples.items()}


def peak_bytes(run: Run, device: str = "cpu") -> int:
    """The most memory that torch's allocator held during one call, beyond what it held before."""
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        run()
        return torch.cuda.max_memory_allocated() - before
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        run()
    assert profile.kineto_results is not None
    events = [event for event in profile.kineto_results.events() if event.name() == "[memory]"]
    changes = [event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())]
    return int(np.cumsum([0, *changes]).max())


def _resident(field: str) -> int:
    return 1024 * int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0])


def call_once(run: Run) -> tuple[Any, float, int]:
    """The result of a call, its seconds, and the most bytes by which it grew the process. Unlike
    `peak_bytes` this sees NumPy's memory too, but only on Linux, and not that of small calls."""
    ctypes.CDLL(None).malloc_trim(0)  # or memory that was freed before would be used unseen
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, start = _resident("VmRSS"), perf_counter()
    result = run()
    return result, perf_counter() - start, max(_resident("VmHWM") - before, 0)


def arithmetic_limit() -> float:
    """Float32 operations a second of a large matrix product, by the faster of torch's libraries."""
    x, weight, bias = torch.ones(4096, 1024), torch.ones(1024, 1024), torch.ones(1024)
    products = [partial(f, x, weight, bias) for f in (torch.nn.functional.linear, wide_linear)]
    return 2 * x.numel() * len(weight) / min(_sample(run, 1) for run in 3 * products)


def memory_bandwidth() -> float:
    """Bytes a second, read and written, of the faster of a 512 MB copy and a 512 MB sum."""
    source = torch.ones(1 << 27)
    target = source.clone()
    copying = min(_sample(lambda: target.copy_(source), 1) for _ in range(5))
    reading = min(_sample(source.sum, 1) for _ in range(5))
    return max(2 * source.nbytes / copying, source.nbytes / reading)
