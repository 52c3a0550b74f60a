"""Softmax within groups on the CPU, from two reductions and work in place."""

from typing import Any

import torch
from torch import Tensor

from graphtraj.ops import reference
from graphtraj.ops.cpu.reduction import reduce_rows, spread_rows


def _group_total(src: Tensor, index: Tensor, dim: int, size: int, reduce: str) -> Tensor:
    """For each row, the reduction of its whole group."""
    (total,) = reduce_rows(src, index, dim, size, reduce, False, False, None, None)
    return spread_rows(total, index, dim, src.shape[dim], "sum", False, None)


class _Softmax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, src: Tensor, index: Tensor, dim: int, size: int) -> Tensor:
        out = _group_total(src, index, dim, size, "max").neg_().add_(src).exp_()
        out.div_(_group_total(out, index, dim, size, "sum"))
        ctx.save_for_backward(out, index)
        ctx.settings = dim, size
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        out, index = ctx.saved_tensors
        weighted = grad * out
        if torch.is_grad_enabled():
            total = reference.group_total(weighted, index, *ctx.settings, "sum")
            return weighted - out * total, None, None, None
        total = _group_total(weighted, index, *ctx.settings, "sum")
        return weighted.sub_(total.mul_(out)), None, None, None


def softmax(src: Tensor, index: Tensor, dim: int, size: int) -> Tensor:
    """As `reference.softmax`, for a 1-D `index`."""
    return _Softmax.apply(src, index, dim, size)
