"""Softmax within groups: one pass over a group for its maximum and its sum, and one to write."""

import triton
import triton.language as tl
from torch import Tensor

from graphtraj.ops import reference
from graphtraj.ops.autograd import differentiable, in_float32, like_terms
from graphtraj.ops.gpu.grouping import grouping
from graphtraj.ops.gpu.launch import Block, Pointer, Scalar, follow, launch, own_tile, tiles
from graphtraj.ops.gpu.reduction import as_matrix, shaped_as
from graphtraj.ops.gpu.segments import piece_bounds, tile_shape
from graphtraj.ops.opaque import opaque


@triton.jit
def _cells(
    order: Pointer, places: Block, stop: Block, columns: Block, length: Scalar, width: Scalar
) -> Block:
    rows, is_row = follow(order, places, places < stop[:, None], length)
    inside = is_row[:, :, None] & (columns < width)[None, None, :]
    return rows[:, :, None] * width + columns[None, None, :], inside


@triton.jit
def _softmax(
    src: Pointer,
    grad: Pointer,
    ptr: Pointer,
    order: Pointer,
    out: Pointer,
    size: Scalar,
    length: Scalar,
    width: Scalar,
    GROUPS: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """y, or with `grad` the gradient y * (grad - sum(y * grad))."""
    groups, columns = own_tile(width, GROUPS, COLUMNS)
    start, stop = piece_bounds(ptr, groups, groups < size, length, 1)
    places, longest = start[:, None] + tl.arange(0, ROWS)[None, :], tl.max(stop - start)
    top = tl.full((GROUPS, COLUMNS), -3.4028234e38, tl.float32)  # finite, so that -inf gives 0
    total, pull = tl.zeros((GROUPS, COLUMNS), tl.float32), tl.zeros((GROUPS, COLUMNS), tl.float32)
    done = tl.zeros((), tl.int64)
    while done < longest:
        cells, inside = _cells(order, places + done, stop, columns, length, width)
        values = tl.where(inside, tl.load(src + cells, inside, 0.0).to(tl.float32), float("-inf"))
        higher = tl.maximum(top, tl.max(values, 1))
        shrink, terms = tl.exp(top - higher), tl.exp(values - higher[:, None, :])
        top, total = higher, total * shrink + tl.sum(terms, 1)
        if grad is not None:
            pull = pull * shrink + tl.sum(
                terms * tl.load(grad + cells, inside, 0.0).to(tl.float32), 1
            )
        done += ROWS
    done = tl.zeros((), tl.int64)
    while done < longest:
        cells, inside = _cells(order, places + done, stop, columns, length, width)
        values = tl.load(src + cells, inside, 0.0).to(tl.float32)
        result = tl.exp(values - top[:, None, :]) / total[:, None, :]
        if grad is not None:
            result *= tl.load(grad + cells, inside, 0.0).to(tl.float32) - (pull / total)[:, None, :]
        tl.store(out + cells, result.to(out.dtype.element_ty), inside)
        done += ROWS


def _run(src: Tensor, grad: Tensor | None, index: Tensor, size: int) -> list[Tensor]:
    groups, out = grouping(index, size), src.new_empty(src.shape)
    if grad is None:
        groups.check("index")
    shape = tile_shape(len(src), size, src.shape[1])
    programs = tiles(size, shape["GROUPS"], src.shape[1], shape["COLUMNS"])
    launch(_softmax, programs, src, grad, *groups.rows, out, size, *src.shape, **shape)
    return [out]


@opaque(like_terms)
def gpu_softmax(terms: list[Tensor], graph: list[Tensor], size: int) -> list[Tensor]:
    return _run(terms[0], None, graph[0], size)


@opaque(like_terms)
def gpu_softmax_backward(
    terms: list[Tensor], graph: list[Tensor], saved: list[Tensor], size: int
) -> list[Tensor]:
    return _run(terms[0], saved[0], graph[0], size)


_apply = differentiable(
    in_float32(lambda terms, graph, size: reference.softmax(terms[0], graph[0], 0, size)),
    gpu_softmax,
    gpu_softmax_backward,
    lambda _, graph, size: grouping(graph[0], size),
)


def softmax(src: Tensor, index: Tensor, dim: int, size: int) -> Tensor:
    return shaped_as(_apply([as_matrix(src, dim)], [index], size), src, dim)
