"""Softmax within groups on the CPU: two reductions, each combined with the rows in one pass."""

from typing import Any

import torch
from torch import Tensor

from graphtraj.ops import reference
from graphtraj.ops.backends import needs_plain_gradient
from graphtraj.ops.cpu.kernel import Constant, Part, Width, kernel, outside, share
from graphtraj.ops.cpu.memory import empty
from graphtraj.ops.cpu.reduction import layout, reduce_rows
from graphtraj.ops.cpu.simd import Indices, Values, lanes, load, store
from graphtraj.ops.cpu.threads import part_count, thread_count
from graphtraj.ops.cpu.vectors import prefetch_row
from graphtraj.ops.opaque import opaque, quick_apply

# What becomes of `out`, given `rows` and the `total` of each row's group.
_SHIFT, _NORMALISE, _CENTRE = range(3)  # rows - total; out / total; out - rows * total
_ROWS_AHEAD = 8


@kernel
def _combine_rows(
    part: Part,
    step: Constant,
    out: Values,
    rows: Values,
    totals: Values,
    index: Indices,
    length: int,
    size: int,
    width: Width,
    pieces: int,
) -> bool:
    batch, piece = divmod(part.number, pieces)
    totals = totals + batch * size * width
    start, stop = share(length, piece, pieces)
    for row in range(start, stop):
        if outside(index[row], size):
            return False
        if lanes(out) >= 16:
            prefetch_row(totals + index[min(row + _ROWS_AHEAD, stop - 1)] * width, width)
        for column in range(0, width, lanes(out)):
            at, count = (batch * length + row) * width + column, width - column
            total = load(totals + (index[row] * width + column), count)
            if step == _SHIFT:
                store(out + at, count, load(rows + at, count) - total)
            elif step == _NORMALISE:
                store(out + at, count, load(out + at, count) / total)
            else:
                store(out + at, count, load(out + at, count) - load(rows + at, count) * total)
    return True


def _combine(step: int, out: Tensor, rows: Tensor, index: Tensor, dim: int, size: int) -> None:
    reduced, reduce = (rows, "max") if step == _SHIFT else (out, "sum")
    (totals,) = reduce_rows(reduced, index, dim, size, reduce, False, False, None, None)
    (batches, length, width), threads = layout(out.shape, dim), thread_count(out.numel())
    pieces = part_count(threads, batches)
    launch = _combine_rows(out.dtype, width, step)
    launch(threads, batches * pieces, out, rows, totals, index, length, size, width, pieces)


@opaque(lambda src, *_: src.new_empty(src.shape))
def softmax_forward(src: Tensor, index: Tensor, dim: int, size: int) -> Tensor:
    src, index, out = src.contiguous(), index.contiguous(), empty(*src.shape, dtype=src.dtype)
    _combine(_SHIFT, out, src, index, dim, size)
    _combine(_NORMALISE, out.exp_(), src, index, dim, size)
    return out


@opaque(lambda grad, *_: grad.new_empty(grad.shape))
def softmax_backward(grad: Tensor, out: Tensor, index: Tensor, dim: int, size: int) -> Tensor:
    weighted = torch.mul(grad, out, out=empty(*out.shape, dtype=out.dtype))
    _combine(_CENTRE, weighted, out.contiguous(), index.contiguous(), dim, size)
    return weighted


class _Softmax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, src: Tensor, index: Tensor, dim: int, size: int) -> Tensor:
        out = softmax_forward(src, index, dim, size)
        ctx.save_for_backward(out, index)
        ctx.settings = dim, size
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        (out, index), (dim, size) = ctx.saved_tensors, ctx.settings
        if needs_plain_gradient(grad):
            total = reference.group_total(grad * out, index, dim, size, "sum")
            return out * (grad - total), None, None, None
        return softmax_backward(grad, out, index, dim, size), None, None, None


_apply = quick_apply(_Softmax)


def softmax(src: Tensor, index: Tensor, dim: int, size: int) -> Tensor:
    """As `reference.softmax`, for a 1-D `index`."""
    if src.requires_grad and torch.is_grad_enabled():
        return _apply(src, index, dim, size)
    return softmax_forward(src, index, dim, size)
