"""Time and memory of competing implementations, measured the same way for all."""

import gc
import os
import random
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from time import perf_counter

import numpy as np
import torch

Run = Callable[[], object]

os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # the profiler would announce every start and stop

_SHORTEST_SAMPLE = 1e-3  # seconds; quicker calls are repeated within a sample
_HOPELESS = 2.5  # a peer this many times slower than the best peer is not sampled further


@dataclass(frozen=True)
class Timing:
    """Seconds for one call: the median of the samples, and their quartiles."""

    median: float
    low: float
    high: float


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
            if finished >= 2:
                best = min(np.median(samples[name]) for name in runs if name != ours)
                active = [n for n in active if n == ours or min(samples[n]) < _HOPELESS * best]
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


def memory_bandwidth() -> float:
    """Bytes a second, read and written, of the faster of a 512 MB copy and a 512 MB sum."""
    source = torch.ones(1 << 27)
    target = source.clone()
    copying = min(_sample(lambda: target.copy_(source), 1) for _ in range(5))
    reading = min(_sample(source.sum, 1) for _ in range(5))
    return max(2 * source.nbytes / copying, source.nbytes / reading)
