"""Sums by sector or by grid cell on the CPU: buffers for the kernels, and the gradients."""

from typing import Any

import torch
from torch import Tensor

from graphtraj.ops import reference
from graphtraj.ops.autograd import differentiable, like_terms
from graphtraj.ops.cpu.bin_kernels import Layout, bins_backward, bins_forward, table_shape
from graphtraj.ops.cpu.memory import empty
from graphtraj.ops.cpu.slabs import SLABS, sum_slabs
from graphtraj.ops.cpu.threads import part_count, thread_count
from graphtraj.ops.opaque import opaque
from graphtraj.ops.senders import Senders, check_senders

# `terms`, `graph`, `bins` and `is_grid` are as in `reference.binned_sum` throughout.

_PAIRS_PER_SLAB_ROW, _LEAST_PAIRS = 4, 4096  # for which a further slab of gradients pays
_SERIES_TERMS = {torch.float32: 8, torch.float64: 20}


def _layout(x: Tensor, bins: int, is_grid: bool) -> Layout:
    return Layout(0 if is_grid else _SERIES_TERMS[x.dtype], x.shape[1], bins)


def _launch(
    body: Any,
    threads: int,
    parts: int,
    terms: list[Tensor],
    graph: list[Tensor],
    layout: Layout,
    *rest: Any,
) -> None:
    terms = [term.contiguous() for term in terms]
    sources, targets = terms[0].shape[0], terms[2].shape[0]
    arguments = layout.bins, *graph, graph[0].shape[0], sources, *terms, targets, *rest
    compiled = body(terms[0].dtype, layout.width, layout.series, layout.width)
    if not compiled(threads, parts, *arguments):
        check_senders(Senders(*graph), sources)


def _allocate(terms: list[Tensor], graph: list[Tensor], bins: int, is_grid: bool) -> list[Tensor]:
    x, _, centre, _ = terms
    return [empty(centre.shape[0], *table_shape(_layout(x, bins, is_grid)), dtype=x.dtype)]


@opaque(_allocate)
def binned_sum_forward(
    terms: list[Tensor], graph: list[Tensor], bins: int, is_grid: bool
) -> list[Tensor]:
    (out,) = _allocate(terms, graph, bins, is_grid)
    threads, layout = thread_count(8 * out.numel()), _layout(terms[0], bins, is_grid)
    _launch(bins_forward, threads, 4 * part_count(threads), terms, graph, layout, out)
    return [out]


@opaque(like_terms)
def binned_sum_backward(
    terms: list[Tensor], graph: list[Tensor], saved: list[Tensor], bins: int, is_grid: bool
) -> list[Tensor]:
    grads, layout = [grad.zero_() for grad in like_terms(terms)], _layout(terms[0], bins, is_grid)
    pairs = int((graph[2] - graph[1]).sum())
    parts = max(min(pairs // max(_PAIRS_PER_SLAB_ROW * len(terms[0]), _LEAST_PAIRS), SLABS), 1)
    slabs = [grad if parts == 1 else grad.new_zeros(parts, grad.numel()) for grad in grads[:2]]
    given = saved[0].contiguous(), *slabs, *grads[2:], 0
    _launch(bins_backward, thread_count(), parts, terms, graph, layout, *given)
    for grad, slab in zip(grads, slabs if parts > 1 else (), strict=False):
        if grad.numel():
            sum_slabs(grad.view(1, -1), slab)
    return grads


binned_sum = differentiable(reference.binned_sum, binned_sum_forward, binned_sum_backward)
