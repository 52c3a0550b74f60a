"""Rows by their group: a stable counting sort, and the runs of a sorted index."""

import torch
from torch import Tensor

from graphtraj.ops.checks import check_index
from graphtraj.ops.cpu.kernel import Part, kernel, outside
from graphtraj.ops.cpu.memory import empty
from graphtraj.ops.cpu.simd import Indices
from graphtraj.ops.opaque import opaque


@kernel
def _counting_sort(
    part: Part, index: Indices, length: int, ptr: Indices, size: int, order: Indices
) -> bool:
    for group in range(size + 1):
        ptr[group] = 0
    for row in range(length):
        if outside(index[row], size):
            return False
        ptr[index[row]] += 1
    for group in range(size):
        ptr[group + 1] += ptr[group]
    for row in range(length - 1, -1, -1):
        ptr[index[row]] -= 1
        order[ptr[index[row]]] = row
    return True


def _allocate(index: Tensor, size: int) -> list[Tensor]:
    return [empty(size + 1, dtype=torch.int64), empty(index.shape[0], dtype=torch.int64)]


@opaque(_allocate)
def sort_rows(index: Tensor, size: int) -> list[Tensor]:
    """`ptr` [size + 1] and `order` [E], where group g has the rows `order[ptr[g]:ptr[g + 1]]`."""
    index = index.contiguous()
    ptr, order = _allocate(index, size)
    if not _counting_sort(torch.float32, 1)(1, 1, index, len(index), ptr, size, order):
        check_index(index, size)
    return [ptr, order]


@kernel
def _bound_runs(part: Part, index: Indices, length: int, start: Indices, stop: Indices) -> bool:
    first = 0
    for row in range(1, length + 1):
        if row < length and index[row] < index[first]:
            return False
        if row == length or index[row] > index[first]:
            for member in range(first, row):
                start[member], stop[member] = first, row
            first = row
    return True


def run_bounds(index: Tensor) -> list[Tensor] | None:
    """The start and the stop of each row's run of equal values, if `index` is sorted."""
    bounds = [torch.empty_like(index), torch.empty_like(index)]
    return bounds if _bound_runs(torch.float32, 1)(1, 1, index, len(index), *bounds) else None
