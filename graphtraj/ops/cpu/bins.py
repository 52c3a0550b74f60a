"""Sums by sector or by grid cell on the CPU: buffers for the kernels, and the gradients."""

from typing import Any

import torch
from torch import Tensor

from graphtraj.ops import reference
from graphtraj.ops.backends import needs_plain_gradient, wants_gradient
from graphtraj.ops.cpu.bin_kernels import Layout, bins_backward, bins_forward, table_shape
from graphtraj.ops.cpu.memory import empty
from graphtraj.ops.cpu.threads import part_count, thread_count
from graphtraj.ops.opaque import opaque, quick_apply
from graphtraj.ops.senders import Senders, check_senders

# `terms`, `graph`, `bins` and `is_grid` are as in `reference.binned_sum` throughout.

_SERIES_TERMS = {torch.float32: 8, torch.float64: 20}


def _layout(x: Tensor, bins: int, is_grid: bool) -> Layout:
    return Layout(0 if is_grid else _SERIES_TERMS[x.dtype], x.shape[1], bins)


def _launch(
    body: Any, threads: int, terms: list[Tensor], graph: list[Tensor], layout: Layout, *rest: Any
) -> None:
    terms = [term.contiguous() for term in terms]
    sources, targets = terms[0].shape[0], terms[2].shape[0]
    arguments = layout.bins, *graph, graph[0].shape[0], sources, *terms, targets, *rest
    compiled = body(terms[0].dtype, layout.width, layout.terms, layout.width)
    if not compiled(threads, part_count(threads), *arguments):
        check_senders(Senders(*graph), sources)


def _allocate(terms: list[Tensor], graph: list[Tensor], bins: int, is_grid: bool) -> Tensor:
    x, _, centre, _ = terms
    return empty(centre.shape[0], *table_shape(_layout(x, bins, is_grid)), dtype=x.dtype)


@opaque(_allocate)
def binned_sum_forward(
    terms: list[Tensor], graph: list[Tensor], bins: int, is_grid: bool
) -> Tensor:
    out = _allocate(terms, graph, bins, is_grid)
    threads = thread_count(8 * out.numel())
    _launch(bins_forward, threads, terms, graph, _layout(terms[0], bins, is_grid), out)
    return out


def _allocate_gradients(grad: Tensor, terms: list[Tensor], *_: Any) -> list[Tensor]:
    return [term.new_zeros(term.shape) for term in terms]


@opaque(_allocate_gradients)
def binned_sum_backward(
    grad: Tensor, terms: list[Tensor], graph: list[Tensor], bins: int, is_grid: bool
) -> list[Tensor]:
    grads, layout = _allocate_gradients(grad, terms), _layout(terms[0], bins, is_grid)
    _launch(bins_backward, 1, terms, graph, layout, grad.contiguous(), *grads, 0)
    return grads


class _BinnedSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, bins: int, is_grid: bool, *tensors: Tensor) -> Tensor:
        ctx.save_for_backward(*tensors)
        ctx.settings = bins, is_grid
        return binned_sum_forward(list(tensors[:4]), list(tensors[4:]), bins, is_grid)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        tensors = list(ctx.saved_tensors)
        arguments: Any = grad, tensors[:4], tensors[4:], *ctx.settings
        if needs_plain_gradient(grad):
            grads = reference.gradients(reference.binned_sum, *arguments)
        else:
            grads = binned_sum_backward(*arguments)
        return None, None, *grads, None, None, None


_apply = quick_apply(_BinnedSum)


def binned_sum(terms: list[Tensor], graph: list[Tensor], bins: int, is_grid: bool) -> Tensor:
    """As `reference.binned_sum`."""
    if wants_gradient(terms):
        return _apply(bins, is_grid, *(term.view_as(term) for term in terms), *graph)
    return binned_sum_forward(terms, graph, bins, is_grid)
