"""Runs a compiled function on torch's own threads.

A second pool, Numba's or Python's, would compete for the cores with torch's OpenMP workers, which
spin for a while after every torch op. Borrowing those workers takes about a microsecond.
"""

import ctypes
import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

_openmp_parallel = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
if _openmp_parallel is not None:
    _openmp_parallel.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint]
    _openmp_parallel.restype = None

# Below this many elements, waking other threads costs more than it saves.
_PARALLEL_WORK = 1 << 15

# OpenMP's workers do not survive a fork, and a child that waits for them hangs.
_forks: list[bool] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _forks.append(True))


def thread_count(work: int = _PARALLEL_WORK) -> int:
    """The threads to use for `work` elements: one, or all of torch's."""
    return 1 if work < _PARALLEL_WORK or _forks else torch.get_num_threads()


def part_count(threads: int, batches: int = 1) -> int:
    """Parts for each batch: several to a thread, so that one that is held up delays no other."""
    return 1 if threads == 1 else -(-8 * threads // max(batches, 1))


def run_on_threads(function: Any, argument: int, threads: int) -> None:
    """Call the ctypes `function(argument)` once on each of `threads` threads, and wait."""
    if _openmp_parallel is not None:
        _openmp_parallel(function, argument, threads, 0)
        return
    with ThreadPoolExecutor(threads - 1) as pool:
        for _ in range(threads - 1):
            pool.submit(function, argument)
        function(argument)
