"""Scatter, segment and gather-scatter reductions on the CPU: which kernel runs, and the gradients."""

from math import prod
from typing import Any

import torch
from torch import Tensor

from graphtraj.ops import reference
from graphtraj.ops.checks import check_index, check_ptr
from graphtraj.ops.cpu.memory import empty
from graphtraj.ops.cpu.rows import DIRECT, GATHERED, MEAN, REDUCTIONS, SUM, WEIGHTED
from graphtraj.ops.cpu.segments import find_segments, reduce_segments
from graphtraj.ops.cpu.spread import spread_by_index, spread_by_segment
from graphtraj.ops.cpu.threads import thread_count
from graphtraj.ops.cpu.unsorted import merge_chunks, reduce_unsorted
from graphtraj.ops.opaque import opaque

_WORTH_CHECKING_ORDER = 2048  # rows
_INDEX_BLOCK = 1 << 14  # rows of an index that stay in the cache between two passes
_CHUNK_WORK = 1 << 14  # elements
_MOST_CHUNKS = 16
_CACHE_LINE = 16  # elements


def _layout(shape: torch.Size, dim: int) -> tuple[int, int, int]:
    """A shape as [batches, rows, width] around `dim`."""
    if dim == 0 and len(shape) == 2:
        return 1, shape[0], shape[1]
    return prod(shape[:dim]), shape[dim], prod(shape[dim + 1 :])


def _pieces(threads: int, batches: int) -> int:
    """Several parts for each thread, so that one that is held up does not hold up the rest."""
    return 1 if threads == 1 else -(-8 * threads // batches)


def _chunk_count(length: int, size: int, width: int) -> int:
    """Into how many chunks to cut unsorted rows. This must not depend on the number of threads."""
    rows_per_group = 4 if width <= _CACHE_LINE else 256
    most = min(length // (rows_per_group * size + 1), length * width // _CHUNK_WORK, _MOST_CHUNKS)
    return 1 << most.bit_length() - 1 if most else 1


def _segments_of(index: Tensor, length: int, size: int) -> Tensor | None:
    """The boundaries of `index`, if it is sorted and in range."""
    ptr = empty(size + 1, dtype=torch.int64)
    launch, parts = find_segments(torch.float32, 1), -(-length // _INDEX_BLOCK)
    return ptr if launch(thread_count(length), parts, index, length, ptr, size) else None


def _allocate(
    src: Tensor,
    index: Tensor,
    dim: int,
    size: int,
    reduce: str,
    is_ptr: bool,
    winners: bool,
    *_: Tensor | None,
) -> list[Tensor]:
    shape = list(src.shape)
    shape[dim] = size
    out = empty(*shape, dtype=src.dtype)
    if reduce == "mean":
        return [out, empty(*shape[: dim + 1], dtype=torch.int32)]
    return [out, empty(*shape, dtype=torch.int32)] if winners else [out]


@opaque(_allocate)
def reduce_rows(
    src: Tensor,
    index: Tensor,
    dim: int,
    size: int,
    reduce: str,
    is_ptr: bool,
    winners: bool,
    source: Tensor | None,
    weight: Tensor | None,
) -> list[Tensor]:
    """Reduce `src` along `dim` into `size` groups, by a 1-D `index` or, with `is_ptr`, boundaries.

    With `source`, row i is `src[source[i]]`, times `weight[i]` if there is one. Returns the result,
    then what the gradient needs: the groups' sizes for a mean, or the `winners` of a min or max.
    """
    src, index = src.contiguous(), index.contiguous()
    batches, stored, width = _layout(src.shape, dim)
    length, reading = stored, DIRECT
    if source is not None:
        source, length, reading = source.contiguous(), source.shape[0], GATHERED
        if weight is not None:
            weight, reading = weight.contiguous(), WEIGHTED
    results = _allocate(src, index, dim, size, reduce, is_ptr, winners)
    out, extra, how, dtype = results[0], results[-1], REDUCTIONS[reduce], src.dtype
    rows, threads = (src, source, weight, length, stored, width), thread_count(batches * length * width)

    ptr = index if is_ptr else None
    if not is_ptr and length >= _WORTH_CHECKING_ORDER:
        ptr = _segments_of(index, length, size)
    if ptr is not None:
        pieces = _pieces(threads, batches)
        launch = reduce_segments(dtype, width, how, winners, reading)
        done = launch(threads, batches * pieces, *rows, out, extra, extra, size, ptr, pieces)
    else:
        members = extra if how <= MEAN else empty(batches * size, dtype=torch.int32)
        groups = partial = (out, extra, members, size)
        chunks = _chunk_count(length, size, width) if batches == 1 else 1
        if chunks > 1:
            partial = (
                empty(chunks, size, width, dtype=dtype),
                empty(chunks, size, width, dtype=torch.int32) if winners else extra,
                empty(chunks, size, dtype=torch.int32) if how != SUM else extra,
                size,
            )
        slabs = batches * chunks
        owners = -(-threads // slabs)
        launch = reduce_unsorted(dtype, width, how, winners, reading)
        done = launch(threads, slabs * owners, *rows, *partial, index, chunks, owners, True)
        if done and chunks > 1:
            threads = thread_count(chunks * size * width)
            merge = merge_chunks(dtype, width, how, winners)
            merge(threads, threads, *partial, *groups, chunks, width, length)

    if not done:
        if source is not None:
            check_index(source, stored, "edge_index[0]")
            check_index(index, size, "edge_index[1]")
        (check_ptr(index, length) if is_ptr else check_index(index, size))
    return results


def _allocate_rows(values: Tensor, index: Tensor, dim: int, length: int, *_: Any) -> Tensor:
    shape = list(values.shape)
    shape[dim] = length
    return empty(*shape, dtype=values.dtype)


@opaque(_allocate_rows)
def spread_rows(
    values: Tensor,
    index: Tensor,
    dim: int,
    length: int,
    reduce: str,
    is_ptr: bool,
    extra: Tensor | None,
) -> Tensor:
    """The adjoint of `reduce_rows`, given its second result as `extra`. For sums, `values[index]`."""
    values, index = values.contiguous(), index.contiguous()
    batches, size, width = _layout(values.shape, dim)
    out = _allocate_rows(values, index, dim, length)
    threads = thread_count(batches * length * width)
    pieces = _pieces(threads, batches)
    spread = spread_by_segment if is_ptr else spread_by_index
    launch = spread(values.dtype, width, REDUCTIONS[reduce])
    if not launch(
        threads, batches * pieces, values, extra, extra, size, index, out, length, width, pieces
    ):
        (check_ptr(index, length) if is_ptr else check_index(index, size))
    return out


class _Reduce(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, src: Tensor, index: Tensor, settings: tuple[Any, ...]) -> Any:
        dim, size, reduce, is_ptr, want_winner = settings
        winners = reduce == "min" or reduce == "max"
        out, *extra = reduce_rows(src, index, dim, size, reduce, is_ptr, winners, None, None)
        ctx.save_for_backward(index, *extra)
        ctx.settings = dim, src.shape[dim], reduce, is_ptr
        return (out, extra[0]) if want_winner else out

    @staticmethod
    def backward(ctx: Any, grad: Tensor, *_: Tensor) -> Any:
        index, *extra = ctx.saved_tensors
        # With gradients on, the caller wants to differentiate this result in turn.
        spread = reference.spread_rows if torch.is_grad_enabled() else spread_rows
        return spread(grad, index, *ctx.settings, extra[0] if extra else None), None, None


def reduce(
    src: Tensor, index: Tensor, dim: int, size: int, reduce: str, is_ptr: bool, want_winner: bool
) -> tuple[Tensor, Tensor | None]:
    """As `reference.reduce`, for a 1-D `index`."""
    if src.requires_grad and torch.is_grad_enabled():
        result = _Reduce.apply(src, index, (dim, size, reduce, is_ptr, want_winner))
        return (result[0], result[1].long()) if want_winner else (result, None)
    results = reduce_rows(src, index, dim, size, reduce, is_ptr, want_winner, None, None)
    return results[0], results[1].long() if want_winner else None
