"""Measures a row: at each size and in each pass, a check and then times on each thread count."""

import sys
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from numba.core.event import install_recorder
from torch import Tensor

from benchmarks import measure
from benchmarks.measure import Run
from benchmarks.report import OURS
from benchmarks.sweep.inputs import Draw
from benchmarks.sweep.rows import BACKWARD, Case, Row

Record = dict[str, Any]

_SAMPLING_SECONDS, _MOST_ROUNDS = 0.25, 7  # of one case on one thread count
_QUICK = 0.05  # seconds, under which a single call says little
_PEER_SECONDS, _PEER_BYTES = 2.0, 3e9  # the most that a peer may be expected to need at tenfold


@dataclass(frozen=True)
class Plan:
    """`sizes` rise, and `threads` fall."""

    seed: int
    sizes: Sequence[str]
    threads: Sequence[int]


@cache
def machine_limits(threads: int) -> tuple[float, float]:
    """Bytes and operations a second."""
    torch.set_num_threads(threads)
    return measure.memory_bandwidth(), measure.arithmetic_limit()


def _tensors(result: Any) -> list[Tensor]:
    if isinstance(result, (list, tuple)):
        return [tensor for part in result for tensor in _tensors(part)]
    tensor = result.detach() if isinstance(result, Tensor) else torch.from_numpy(np.array(result))
    # NaN is no coverage, and some peers leave infinities in empty groups.
    return [(tensor if tensor.dtype == torch.float32 else tensor.double()).nan_to_num(0, 0, 0)]


def _backward(forward: Any, wanted: Sequence[Tensor], cotangent: list[Tensor]) -> Any:
    out = forward()
    if not cotangent:  # drawn once, for all contenders
        cotangent.append(torch.randn_like(out))
    return out, *torch.autograd.grad(out, wanted, cotangent, materialize_grads=True)


def _contenders(case: Case, training: bool) -> dict[str, Run]:
    runs, cotangent = {OURS: case.ours, **case.peers}, list[Tensor]()
    if not (training and case.wanted):
        return runs
    return {
        name: partial(_backward, run, case.peer_wanted.get(name, case.wanted), cotangent)
        for name, run in runs.items()
    }


def _first_warm_call(run: Run) -> tuple[Any, float, int]:
    """As `call_once`. A call is repeated if it was quick, or had to compile or import."""
    modules = len(sys.modules)
    with install_recorder("numba:compiler_lock") as compiled:
        found = measure.call_once(run)
    if found[1] > _QUICK and not compiled.buffer and len(sys.modules) == modules:
        return found
    del found
    return measure.call_once(run)


def _left_out(case: Case, large: Record) -> dict[str, str]:
    """The peers that do not go on to the tenfold size, and why."""
    if not (peer := large["peer"]):
        return {}
    growth, reasons = case.job / large["job"], dict.fromkeys(case.peers, "slower")
    if (size := growth * large["peer_bytes"]) > _PEER_BYTES:
        return reasons | {peer: f"would take {size / 1e9:.0f} GB"}
    if (seconds := growth * large["peer_seconds"]) > _PEER_SECONDS:
        return reasons | {peer: f"would take {seconds:.0f} s"}
    return {name: reason for name, reason in reasons.items() if name != peer}


def _compare(ours: list[Tensor], theirs: list[Tensor], tolerance: float, peer: str) -> None:
    """A gradient that is 0 in theory, as of a bias before a softmax, is all rounding errors."""
    noise = 1e-4 * tolerance * max(float(tensor.norm()) for tensor in theirs)
    for one, other in zip(ours, theirs, strict=True):
        if not max(float(one.norm()), float(other.norm())) < noise:
            measure.check_same([one], [other], tolerance, peer)


def _check(case: Case, runs: dict[str, Run]) -> tuple[dict[str, float], dict[str, int]]:
    """Call each contender, and compare its result with ours. Returns their seconds and bytes."""
    seconds, peaks, ours = {}, {}, []
    for name, run in runs.items():
        result, seconds[name], peaks[name] = _first_warm_call(run)
        if case.tolerance is not None and len(runs) > 1:
            found = _tensors(case.canonical(result))
            if name == OURS:
                ours = found
            else:
                shared = slice(1 if name in case.peer_wanted else None)
                _compare(ours[shared], found[shared], case.tolerance, name)
        del result
    return seconds, peaks


def _times(runs: dict[str, Run], once: dict[str, float], rounds: int | None, is_same: bool) -> Any:
    """Seconds of each contender. The check's call pays for fresh memory, so it counts only for a
    row that asks for no rounds, and then if the thread count `is_same`."""
    best = min((seconds for name, seconds in once.items() if name != OURS), default=0)
    hopeful = {
        n: runs[n] for n in runs if n == OURS or once[n] < max(measure.HOPELESS * best, _QUICK)
    }
    if rounds is None:
        rounds = min(int(_SAMPLING_SECONDS / sum(map(once.__getitem__, hopeful))), _MOST_ROUNDS)
        rounds = max(rounds, 3 if once[OURS] < _SAMPLING_SECONDS else 1)
    if rounds == 0 and is_same:
        return once
    return {n: t.median for n, t in measure.time_interleaved(hopeful, OURS, rounds or 1).items()}


def _measure(
    row: Row, draw: Draw, threads: Sequence[int], large: Record | None
) -> Iterator[Record]:
    torch.set_num_threads(threads[0])
    case = row.build(draw)
    left_out = _left_out(case, large) if large else {}
    runs = {n: run for n, run in _contenders(case, draw.training).items() if n not in left_out}
    with torch.set_grad_enabled(draw.training or not case.wanted):
        once, peaks = _check(case, runs)
        for count in threads:
            bandwidth, arithmetic = machine_limits(count) if case.moved else (1, 1)
            torch.set_num_threads(count)
            seconds = _times(runs, once, row.rounds, count == threads[0])
            peer = min(seconds.keys() - {OURS}, key=seconds.__getitem__, default=None)
            # Backward moves the same bytes again, and needs two products for each of forward's.
            least = {
                "bandwidth": case.moved * (1 + draw.training) / bandwidth,
                "arithmetic": case.flops * (1 + 2 * draw.training) / arithmetic,
            }
            yield {
                "threads": count,
                "drawn": draw.drawn,
                "job": case.job,
                "seconds": seconds[OURS],
                "bytes": peaks[OURS],
                "peer": peer,
                "peer_seconds": seconds.get(peer),
                "peer_bytes": peaks[peer] if peer else None,
                "contenders": seconds,
                "agrees": True if peer and case.tolerance is not None else None,
                "left_out": left_out,
                "limit": max(least, key=least.__getitem__) if case.moved else None,
                "limit_share": max(least.values()) / seconds[OURS],
                "notes": dict(case.notes),
            }


def measure_row(row: Row, plan: Plan) -> Iterator[Record]:
    """A record for each pass, size and thread count. An error is one too, and ends its pass."""
    sizes = [size for size in plan.sizes if size in (*row.sizes, "tiny")]
    threads = plan.threads if row.one_thread else plan.threads[:1]
    for kind in row.passes:
        large = None
        for size in sizes:
            place = {"pass": kind, "size": size}
            try:
                with TemporaryDirectory() as folder:
                    draw = Draw(plan.seed, row.name, size, kind == BACKWARD, Path(folder))
                    for record in _measure(row, draw, threads, large):
                        if size == "large":
                            large = large or record
                        yield place | record
            except Exception as error:
                traceback.print_exc()
                yield place | {"error": f"{type(error).__name__}: {error}"}
                break
