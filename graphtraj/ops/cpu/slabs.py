"""Sums of gradients that do not depend on the number of threads.

A backward pass adds its parameters' gradients to slabs, whose number follows the input alone.
"""

import torch
from torch import Tensor

from graphtraj.ops.cpu.rows import DIRECT, SUM
from graphtraj.ops.cpu.unsorted import reduce_unsorted

SLABS = 16  # at most


def add_rows(total: Tensor, index: Tensor, rows: Tensor, count: int, threads: int) -> None:
    """`total[index[i]] += rows[i]` for the first `count` rows, in order."""
    size, width = total.shape
    launch = reduce_unsorted(total.dtype, width, SUM, False, DIRECT)
    operands = (rows, None, None, count, count, width), (total, None, None, size)
    launch(threads, threads, *operands[0], *operands[1], index, 1, threads, False)


def sum_slabs(total: Tensor, slabs: Tensor) -> None:
    """Write the sum of `slabs` [S, W] to `total` [1, W]. torch's own sum may split them among
    threads, which changes the rounding."""
    count = slabs.shape[0]
    add_rows(total.zero_(), torch.zeros(count, dtype=torch.int64, device="cpu"), slabs, count, 1)
