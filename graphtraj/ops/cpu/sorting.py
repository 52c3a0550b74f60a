"""A stable counting sort of rows by their group."""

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
