"""Helpers of kernels that treat a run of elements, a vector at a time."""

from typing import Any

from graphtraj.ops.cpu.kernel import inlined
from graphtraj.ops.cpu.simd import (
    Values,
    lanes,
    load,
    prefetch,
    store,
    with_lanes,
)


@inlined
def fill(values: Any, size: int, scalar: Any) -> None:
    wide = with_lanes(values, 16)
    for at in range(0, size, 16):
        store(wide + at, size - at, scalar)


@inlined
def copy(target: Any, values: Any, size: int) -> None:
    for at in range(0, size, lanes(values)):
        store(target + at, size - at, load(values + at, size - at))


@inlined
def add(total: Values, count: int, vector: Any) -> None:
    """Add up to `count` lanes of `vector` to the elements at `total`."""
    store(total, count, load(total, count) + vector)


@inlined
def add_row(total: Values, row: Values, width: int) -> None:
    for at in range(0, width, lanes(row)):
        add(total + at, width - at, load(row + at, width - at))


@inlined
def divide(values: Values, size: int, members: int) -> None:
    for at in range(0, size, lanes(values)):
        store(values + at, size - at, load(values + at, size - at) / max(members, 1))


@inlined
def prefetch_row(values: Any, width: int) -> None:
    """Ask for the start of a row. The hardware follows on from there."""
    prefetch(values)
    for at in range(16, min(width, 256) if lanes(values) >= 16 else 0, 16):
        prefetch(values + at)
