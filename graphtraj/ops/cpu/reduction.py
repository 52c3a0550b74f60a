"""Reductions of rows into groups on the CPU: which kernel runs, and the gradients."""

from functools import cached_property, lru_cache
from math import prod
from typing import Any

import torch
from torch import Tensor

from graphtraj.ops import reference
from graphtraj.ops.backends import needs_plain_gradient
from graphtraj.ops.checks import check_index, check_ptr
from graphtraj.ops.cpu.kernel import Launch
from graphtraj.ops.cpu.memory import empty
from graphtraj.ops.cpu.rows import CACHED_ELEMENTS, DIRECT, GATHERED, REDUCTIONS, WEIGHTED
from graphtraj.ops.cpu.segments import reduce_by_ptr, reduce_by_sorted_index
from graphtraj.ops.cpu.spread import spread_by_index, spread_by_segment
from graphtraj.ops.cpu.threads import part_count, thread_count
from graphtraj.ops.cpu.unsorted import merge_chunks, reduce_unsorted
from graphtraj.ops.opaque import opaque, quick_apply
from graphtraj.ops.reference import resized

_CHUNK_WORK = 1 << 14  # elements
_MOST_CHUNKS = 16
_MOST_PARTIAL = 1 << 23  # elements in all chunks; more would not stay in the cache
_CACHE_LINE = 16  # elements
_SHORTEST_RUN = 6  # rows, on average
_PLANS_KEPT = 1024


def layout(shape: torch.Size, dim: int) -> tuple[int, int, int]:
    """A shape as [batches, rows, width] around `dim`."""
    return prod(shape[:dim]), shape[dim], prod(shape[dim + 1 :])


def _result_shapes(
    shape: torch.Size, dim: int, size: int, reduce: str, winners: bool
) -> tuple[tuple[int, ...], tuple[int, ...] | None]:
    """The shapes of a reduction, and of what its gradient needs."""
    out = resized(shape, dim, size)
    return out, out[: dim + 1] if reduce == "mean" else out if winners else None


@lru_cache(_PLANS_KEPT)
class _Plan:
    """All of a reduction that its shapes decide. Working it out outlasts a small kernel."""

    def __init__(
        self,
        shape: torch.Size,
        dtype: torch.dtype,
        dim: int,
        size: int,
        reduce: str,
        is_ptr: bool,
        winners: bool,
        reading: int,
        edges: int,
        threads: int,
    ) -> None:
        self.batches, stored, self.width = layout(shape, dim)
        self.length = stored if reading == DIRECT else edges
        self.size, self.reduce, self.winners, self.dtype = size, reduce, winners, dtype
        self.out_shape, self.extra_shape = _result_shapes(shape, dim, size, reduce, winners)
        self.threads = min(threads, thread_count(self.batches * self.length * self.width))
        self.is_empty = self.batches * self.length * self.width == 0
        self.variant = dtype, self.width, REDUCTIONS[reduce], winners, reading
        self.operands = (..., ..., ..., self.length, stored, self.width, ..., ..., ..., size, ...)
        self.chunks = self._chunk_count()
        # Finding runs pays only if they hold more than a few narrow rows.
        self.seeks_runs = is_ptr or self.width >= _CACHE_LINE or self.length >= _SHORTEST_RUN * size
        pieces = part_count(self.threads, self.batches)
        in_order = (reduce_by_ptr if is_ptr else reduce_by_sorted_index)(*self.variant)
        self.in_order = in_order.prepare(
            self.threads, self.batches * pieces, *self.operands, pieces
        )

    def _chunk_count(self) -> int:
        """Into how many chunks to cut unsorted rows. This must not depend on the thread count."""
        rows_per_group = 4 if self.width <= _CACHE_LINE else 256
        most = min(
            self.length // (rows_per_group * self.size + 1),
            self.length * self.width // _CHUNK_WORK,
            _MOST_CHUNKS if self.batches == 1 else 1,
            _MOST_PARTIAL // (self.size * self.width + 1),
        )
        return 1 << most.bit_length() - 1 if most else 1

    @cached_property
    def _any_order(self) -> Launch:
        slabs = self.batches * self.chunks
        # With one column, scanning the index is all the work, until the result outgrows the cache.
        is_scan = self.width == 1 and self.size <= 4 * CACHED_ELEMENTS
        owners = 1 if is_scan and self.reduce == "sum" else -(-self.threads // slabs)
        arguments = (*self.operands, self.chunks, owners, True)
        return reduce_unsorted(*self.variant).prepare(self.threads, slabs * owners, *arguments)

    @cached_property
    def _merge(self) -> Launch:
        threads = min(self.threads, thread_count(self.chunks * self.size * self.width))
        groups = (..., ..., ..., self.size)
        arguments = (*groups, *groups, self.chunks, self.width, self.length)
        return merge_chunks(*self.variant[:-1]).prepare(threads, threads, *arguments)

    def any_order(
        self, rows: tuple[Tensor | None, ...], out: Tensor, extra: Tensor | None, index: Tensor
    ) -> bool:
        members = extra
        if self.reduce in ("min", "max"):
            members = empty(self.batches, self.size, dtype=torch.int32)
        if self.chunks == 1:
            return self._any_order(*rows, out, extra, members, index)
        shape = self.chunks, self.size, self.width
        partial = (
            empty(*shape, dtype=self.dtype),
            empty(*shape, dtype=torch.int32) if self.winners else None,
            None if members is None else empty(*shape[:2], dtype=torch.int32),
        )
        return self._any_order(*rows, *partial, index) and self._merge(
            *partial, out, extra, members
        )


def _fake_results(
    src: Tensor,
    index: Tensor,
    dim: int,
    size: int,
    reduce: str,
    is_ptr: bool,
    winners: bool,
    *_: Any,
) -> list[Tensor]:
    out, extra = _result_shapes(src.shape, dim, size, reduce, winners)
    return [
        src.new_empty(out),
        *([] if extra is None else [src.new_empty(extra, dtype=torch.int32)]),
    ]


@opaque(_fake_results)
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
    src, index, dtype, reading, edges = src.contiguous(), index.contiguous(), src.dtype, DIRECT, 0
    if source is not None:
        source, edges, reading = source.contiguous(), source.shape[0], GATHERED
        if weight is not None:
            weight, reading = weight.contiguous(), WEIGHTED
    plan = _Plan(
        src.shape, dtype, dim, size, reduce, is_ptr, winners, reading, edges, thread_count()
    )
    out = empty(*plan.out_shape, dtype=dtype)
    extra = None if plan.extra_shape is None else empty(*plan.extra_shape, dtype=torch.int32)
    results = [out] if extra is None else [out, extra]
    if plan.is_empty:  # only compiled code gets here, as it may not know its sizes in advance
        return [result.zero_() for result in results]
    # Trying costs nothing: an index in random order fails within a few rows.
    done = plan.seeks_runs and plan.in_order(src, source, weight, out, extra, extra, index)
    if not done and (is_ptr or not plan.any_order((src, source, weight), out, extra, index)):
        if source is not None:
            check_index(source, src.shape[0], "edge_index[0]")
        _explain_failure(
            index, plan.length, size, is_ptr, "index" if source is None else "edge_index[1]"
        )
    return results


def _explain_failure(index: Tensor, length: int, size: int, is_ptr: bool, name: str) -> None:
    check_ptr(index, length) if is_ptr else check_index(index, size, name)
    raise RuntimeError(f"{name} changed while it was being read")


@lru_cache(_PLANS_KEPT)
def _plan_spread(
    shape: torch.Size,
    dtype: torch.dtype,
    dim: int,
    length: int,
    reduce: str,
    is_ptr: bool,
    threads: int,
) -> tuple[tuple[int, ...], Launch]:
    batches, size, width = layout(shape, dim)
    threads = min(threads, thread_count(batches * length * width))
    pieces = part_count(threads, batches)
    spread = (spread_by_segment if is_ptr else spread_by_index)(dtype, width, REDUCTIONS[reduce])
    arguments = (..., ..., ..., size, ..., ..., length, width, pieces)
    return resized(shape, dim, length), spread.prepare(threads, batches * pieces, *arguments)


@opaque(lambda values, _, dim, length, *__: values.new_empty(resized(values.shape, dim, length)))
def spread_rows(
    values: Tensor,
    index: Tensor,
    dim: int,
    length: int,
    reduce: str,
    is_ptr: bool,
    extra: Tensor | None,
) -> Tensor:
    """The adjoint of `reduce_rows`, given its second result as `extra`."""
    values, index, dtype = values.contiguous(), index.contiguous(), values.dtype
    shape, launch = _plan_spread(values.shape, dtype, dim, length, reduce, is_ptr, thread_count())
    out = empty(*shape, dtype=dtype)
    if not launch(values, extra, extra, index, out):
        _explain_failure(index, length, values.shape[dim], is_ptr, "index")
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
        (index, *extra), (dim, length, reduce, is_ptr) = ctx.saved_tensors, ctx.settings
        spread = reference.spread_rows if needs_plain_gradient(grad) else spread_rows
        rows = spread(grad, index, dim, length, reduce, is_ptr, extra[0] if extra else None)
        return rows, None, None


_apply = quick_apply(_Reduce)


def reduce(
    src: Tensor, index: Tensor, dim: int, size: int, reduce: str, is_ptr: bool, want_winner: bool
) -> tuple[Tensor, Tensor | None]:
    """As `reference.reduce`, for a 1-D `index`."""
    if src.requires_grad and torch.is_grad_enabled():
        result = _apply(src, index, (dim, size, reduce, is_ptr, want_winner))
        return (result[0], result[1].long()) if want_winner else (result, None)
    results = reduce_rows(src, index, dim, size, reduce, is_ptr, want_winner, None, None)
    return results[0], results[1].long() if want_winner else None
