"""Softmax within groups: a reduction for each group's maximum and sum, and then a pass by rows."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from graphtraj.ops import reference
from graphtraj.ops.autograd import differentiable, in_float32, like_terms
from graphtraj.ops.gpu.grouping import grouping
from graphtraj.ops.gpu.launch import (
    Pointer,
    Scalar,
    follow,
    launch,
    load_rows,
    own_tile,
    row_tiles,
    store_rows,
)
from graphtraj.ops.gpu.reduction import as_matrix, shaped_as
from graphtraj.ops.gpu.segments import reduce_segments
from graphtraj.ops.opaque import opaque


@triton.jit
def _normalise(
    values: Pointer,
    index: Pointer,
    shift: Pointer,
    total: Pointer,
    y: Pointer,
    out: Pointer,
    size: Scalar,
    length: Scalar,
    width: Scalar,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """`exp(values - shift[g]) / total[g]` or, given `y`, `y * (values - shift[g])`."""
    rows, columns = own_tile(width, ROWS, COLUMNS)
    groups, is_row = follow(index, rows, rows < length, size)
    found = load_rows(values, rows, is_row, columns, width)
    found -= load_rows(shift, groups, is_row, columns, width)
    if y is None:
        found = tl.exp(found) / load_rows(total, groups, is_row, columns, width)
    else:
        found *= load_rows(y, rows, is_row, columns, width)
    store_rows(out, rows, rows < length, columns, width, found)


def _by_rows(values: Tensor, index: Tensor, size: int, *terms: Tensor | None) -> list[Tensor]:
    out, (programs, shape) = values.new_empty(values.shape), row_tiles(*values.shape)
    launch(_normalise, programs, values, index, *terms, out, size, *values.shape, **shape)
    return [out]


@opaque(like_terms)
def gpu_softmax(terms: list[Tensor], graph: list[Tensor], size: int) -> list[Tensor]:
    (src,), (index,) = terms, graph
    (groups := grouping(index, size)).check("index")
    top, total = reduce_segments(src, *groups.rows, "softmax", dtype=torch.float32)
    return _by_rows(src, index, size, top, total, None)


@opaque(like_terms)
def gpu_softmax_backward(
    terms: list[Tensor], graph: list[Tensor], saved: list[Tensor], size: int
) -> list[Tensor]:
    """y * (grad - sum(y * grad))."""
    (grad, y), (index,) = saved, graph
    pull, _ = reduce_segments(grad, *grouping(index, size).rows, weight=y, dtype=torch.float32)
    return _by_rows(grad, index, size, pull, None, y)


_apply = differentiable(
    in_float32(lambda terms, graph, size: reference.softmax(terms[0], graph[0], 0, size)),
    gpu_softmax,
    gpu_softmax_backward,
    lambda _, graph, size: grouping(graph[0], size),
    keeps_result=True,
)


def softmax(src: Tensor, index: Tensor, dim: int, size: int) -> Tensor:
    return shaped_as(_apply([as_matrix(src, dim)], [index], size), src, dim)
