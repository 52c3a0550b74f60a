"""Reductions of rows into groups, and their gradient."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.compiler import is_compiling

from graphtraj.ops import reference
from graphtraj.ops.backends import needs_plain_gradient, wants_gradient
from graphtraj.ops.checks import check_ptr
from graphtraj.ops.gpu.grouping import check_once, grouping
from graphtraj.ops.gpu.launch import (
    MEAN,
    MIN,
    REDUCTIONS,
    Pointer,
    Scalar,
    follow,
    launch,
    load_rows,
    own_tile,
    row_tiles,
    store_rows,
)
from graphtraj.ops.gpu.segments import reduce_segments
from graphtraj.ops.opaque import opaque, quick_apply


@triton.jit
def _spread(
    grad: Pointer,
    index: Pointer,
    extra: Pointer,
    out: Pointer,
    length: Scalar,
    size: Scalar,
    width: Scalar,
    REDUCE: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    rows, columns = own_tile(width, ROWS, COLUMNS)
    groups, has_group = follow(index, rows, rows < length, size)
    values = load_rows(grad, groups, has_group, columns, width)
    if REDUCE == MEAN:
        values /= tl.load(extra + groups, has_group, 1).to(tl.float32)[:, None]
    if REDUCE >= MIN:
        inside = has_group[:, None] & (columns < width)[None, :]
        winner = tl.load(extra + groups[:, None] * width + columns[None, :], inside, -1)
        values = tl.where(winner == rows[:, None], values, 0.0)
    store_rows(out, rows, rows < length, columns, width, values)


def _allocate(src: Tensor, _: Tensor, size: int, reduce: str, __: bool) -> list[Tensor]:
    extra = {"sum": (0,), "mean": (size,)}.get(reduce, (size, src.shape[1]))
    return [src.new_empty(size, src.shape[1]), src.new_empty(extra, dtype=torch.int64)]


@opaque(_allocate)
def gpu_reduce(src: Tensor, index: Tensor, size: int, reduce: str, is_ptr: bool) -> list[Tensor]:
    """The result, and a mean's group sizes or an extreme's winners."""
    if is_ptr:
        check_once([index], ("ptr", len(src)), lambda: check_ptr(index, len(src)))
        ptr, order = index, None
    else:
        (groups := grouping(index, size)).check("index")
        ptr, order = groups.rows
    out, winner = reduce_segments(src, ptr, order, reduce)
    return [
        out,
        ptr.diff() if reduce == "mean" else ptr.new_empty(0) if reduce == "sum" else winner,
    ]


@opaque(lambda grad, index, *_: grad.new_empty(index.shape[0], grad.shape[1]))
def gpu_spread(grad: Tensor, index: Tensor, extra: Tensor, reduce: str) -> Tensor:
    """The adjoint of `gpu_reduce`. A row whose group does not exist gets 0."""
    out = grad.new_empty(len(index), grad.shape[1])
    programs, shape = row_tiles(*out.shape)
    sizes = len(out), *grad.shape
    launch(_spread, programs, grad, index, extra, out, *sizes, REDUCE=REDUCTIONS[reduce], **shape)
    return out


class _Reduce(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, src: Tensor, index: Tensor, size: int, reduce: str, is_ptr: bool) -> Any:
        if not (is_ptr or is_compiling()):
            ctx.held = grouping(index, size)
        out, extra = gpu_reduce(src, index, size, reduce, is_ptr)
        ctx.save_for_backward(index, extra)
        ctx.mark_non_differentiable(extra)
        ctx.settings = src.shape[0], reduce, is_ptr
        return out, extra

    @staticmethod
    def backward(ctx: Any, grad: Tensor, _: Any) -> Any:
        (index, extra), (length, reduce, is_ptr) = ctx.saved_tensors, ctx.settings
        if needs_plain_gradient(grad):
            extra = None if reduce == "sum" else extra
            found = reference.spread_rows(grad, index, 0, length, reduce, is_ptr, extra)
        else:
            index = reference.index_of_segments(index, length) if is_ptr else index
            found = gpu_spread(grad, index, extra, reduce)
        return found, None, None, None, None


_record = quick_apply(_Reduce)


def as_matrix(src: Tensor, dim: int) -> Tensor:
    """[rows along `dim`, everything else]."""
    if src.dim() == 2 and dim == 0:
        return src
    return src.movedim(dim, 0).reshape(src.shape[dim], -1)


def shaped_as(matrix: Tensor, src: Tensor, dim: int) -> Tensor:
    """The reverse of `as_matrix`, for any number of rows."""
    if src.dim() == 2 and dim == 0:
        return matrix
    others = src.movedim(dim, 0).shape[1:]
    return matrix.view(matrix.shape[0], *others).movedim(0, dim).contiguous()


def reduce(
    src: Tensor, index: Tensor, dim: int, size: int, reduce: str, is_ptr: bool
) -> tuple[Tensor, Tensor | None]:
    run = _record if wants_gradient([src]) else gpu_reduce
    out, extra = run(as_matrix(src, dim), index, size, reduce, is_ptr)
    winner = shaped_as(extra, src, dim) if reduce in ("min", "max") else None
    return shaped_as(out, src, dim), winner
