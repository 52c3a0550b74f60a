"""The two-layer MLP over edges on the CPU: buffers for its kernels, and its gradients."""

from typing import Any

import torch
from torch import Tensor

from graphtraj.ops import reference
from graphtraj.ops.backends import needs_plain_gradient
from graphtraj.ops.checks import check_index
from graphtraj.ops.cpu import edge_tiles
from graphtraj.ops.cpu.edge_tiles import PER_EDGE, TILE
from graphtraj.ops.cpu.matmul import PADDING
from graphtraj.ops.cpu.memory import empty
from graphtraj.ops.cpu.rows import DIRECT, REDUCTIONS, SUM
from graphtraj.ops.cpu.simd import REGISTER_BYTES
from graphtraj.ops.cpu.threads import part_count, thread_count
from graphtraj.ops.cpu.unsorted import reduce_unsorted
from graphtraj.ops.opaque import opaque

# The backward pass takes the edges in waves of `_SLABS` runs. Each run adds to its own slab of
# parameter gradients, whichever thread takes it, so the sums do not depend on the thread count.
_RUN = 10 * TILE
_SLABS = 32

# `terms`, `graph`, `targets` and `reduce` are as in `reference.edge_mlp` throughout.


def _padded(size: int) -> int:
    return -(-size // PADDING) * PADDING


def _register_width(dtype: torch.dtype) -> int:
    return REGISTER_BYTES // dtype.itemsize


def _pad(matrix: Tensor, transpose: bool) -> tuple[Tensor, int]:
    """A padded copy of `matrix` or of its transpose, as the fields of a `Matrix`."""
    (rows, columns), (stride, step) = matrix.shape, matrix.stride()
    if transpose:
        rows, columns, stride, step = columns, rows, step, stride
    width = _padded(columns)
    out = empty(rows, width, dtype=matrix.dtype)
    edge_tiles.pad(matrix.dtype, PADDING)(1, 1, out, width, matrix, stride, step, rows, columns)
    return out, width


class _Job:
    """What both kernels take, flattened."""

    def __init__(self, terms: list[Tensor], graph: list[Tensor], targets: int, reduce: str) -> None:
        source_term, target_term, left, right = (term.contiguous() for term in terms[:4])
        inner, outer, bias = terms[4:]
        self.edge_index = graph[0].contiguous()
        self.ptr, order = [part.contiguous() for part in graph[1:]] or (None, None)
        self.sources, self.targets, self.length = len(source_term), targets, len(left)
        self.reduce = REDUCTIONS.get(reduce, PER_EDGE)
        self.has_target_term = target_term.numel() > 0
        channels, hidden = outer.shape
        self.widths = _padded(inner.shape[1]), _padded(hidden), _padded(channels)
        self.threads = thread_count(self.length * sum(self.widths))
        self.scratch = outer.new_zeros(self.threads, TILE, sum(self.widths))
        self.arguments = (
            *(*self.edge_index.unbind(), self.ptr, order, self.length),
            *(source_term, target_term, left, right, self.sources, targets),
            *(left.shape[1], right.shape[1], self.has_target_term),
            *(*_pad(inner, transpose=True), *_pad(outer, transpose=True)),
            *(_pad(bias.unsqueeze(0), transpose=False)[0], 0, hidden, channels),
        )

    def explain_failure(self) -> None:
        check_index(self.edge_index[0], self.sources, "edge_index[0]")
        check_index(self.edge_index[1], self.targets, "edge_index[1]")
        raise ValueError("`incoming` does not group these edges by their target, edge_index[1]")


def _allocate(terms: list[Tensor], graph: list[Tensor], targets: int, reduce: str) -> list[Tensor]:
    shape = targets if reduce else graph[0].shape[1], terms[-1].shape[0]
    out = empty(*shape, dtype=terms[0].dtype)
    return [out, empty(*shape, dtype=torch.int32)] if reduce == "max" else [out]


@opaque(_allocate)
def edge_mlp_forward(
    terms: list[Tensor], graph: list[Tensor], targets: int, reduce: str
) -> list[Tensor]:
    """The result and, for a maximum, the edges that won."""
    job, results = _Job(terms, graph, targets, reduce), _allocate(terms, graph, targets, reduce)
    out = (results[0], results[-1], None, targets)
    dtype = terms[0].dtype
    launch = edge_tiles.forward(dtype, _register_width(dtype), job.reduce)
    if not launch(job.threads, part_count(job.threads), *job.arguments, *out, job.scratch):
        job.explain_failure()
    return results


def _fake_gradients(grad: list[Tensor], terms: list[Tensor], *_: Any) -> list[Tensor]:
    return [term.new_empty(term.shape) for term in terms]


@opaque(_fake_gradients)
def edge_mlp_backward(
    grad: list[Tensor], terms: list[Tensor], graph: list[Tensor], targets: int, reduce: str
) -> list[Tensor]:
    """The gradient of each term. `grad` is the result's gradient and, for a maximum, the winners."""
    job, dtype = _Job(terms, graph, targets, reduce), terms[0].dtype
    source_term, target_term, left, right, inner, outer, bias = terms
    features, hidden, channels = job.widths
    start, stop = (0, job.length) if job.ptr is None else (int(job.ptr[0]), int(job.ptr[-1]))
    if not 0 <= start <= stop <= job.length:
        job.explain_failure()

    grad_edges = [empty(*block.shape, dtype=dtype) for block in (left, right)]
    if stop - start < job.length:
        torch._foreach_zero_(grad_edges)
    grad_nodes = [outer.new_zeros(len(term), hidden) for term in (source_term, target_term)]
    slabs = min(-(-(stop - start) // _RUN), _SLABS)
    parameters = outer.new_zeros(slabs, features * hidden + hidden * channels + channels)
    grad_hidden = empty(slabs * _RUN, hidden, dtype=dtype)
    ends = empty(2, slabs * _RUN, dtype=torch.int64).unbind()
    arguments = (
        *job.arguments,
        *(*_pad(inner, transpose=False), *_pad(outer, transpose=False)),
        *(outer.new_zeros(max(job.widths)), 0),
        *(grad[0].contiguous(), grad[-1].contiguous(), None, targets),
        *(*grad_edges, grad_hidden, hidden, *ends, parameters, parameters.shape[1]),
        job.scratch,
    )

    differentiate = edge_tiles.backward(dtype, _register_width(dtype), job.reduce)
    add_rows = reduce_unsorted(dtype, hidden, SUM, False, DIRECT)
    for wave in range(start, stop, _SLABS * _RUN):
        count = min(stop - wave, _SLABS * _RUN)
        if not differentiate(job.threads, -(-count // _RUN), *arguments, wave, wave + count, _RUN):
            job.explain_failure()
        rows = (grad_hidden, None, None, count, count, hidden)
        for grad_term, nodes in zip(grad_nodes[: 1 + job.has_target_term], ends, strict=False):
            groups = (grad_term, None, None, len(grad_term))
            add_rows(job.threads, job.threads, *rows, *groups, nodes, 1, job.threads, False)

    # torch's own sum may split the slabs among threads, which changes the rounding.
    summed = empty(parameters.shape[1], dtype=dtype)
    rows, one_group = (parameters, None, None, slabs, slabs, len(summed)), (summed, None, None, 1)
    add_slabs = reduce_unsorted(dtype, len(summed), SUM, False, DIRECT)
    add_slabs(1, 1, *rows, *one_group, torch.zeros(slabs, dtype=torch.int64, device="cpu"), 1, 1, True)
    grad_inner, grad_outer, grad_bias = summed.split([features * hidden, hidden * channels, channels])
    padded = [
        *grad_nodes,
        *grad_edges,
        grad_inner.view(features, hidden).t(),
        grad_outer.view(hidden, channels).t(),
        grad_bias,
    ]
    return [_unpad(gradient, term.shape) for gradient, term in zip(padded, terms, strict=True)]


def _unpad(gradient: Tensor, shape: torch.Size) -> Tensor:
    if gradient.shape == shape and gradient._base is None:
        return gradient
    return gradient.as_strided(shape, gradient.stride()).clone(memory_format=torch.contiguous_format)


class _EdgeMLP(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, targets: int, reduce: str, *tensors: Tensor) -> Tensor:
        out, *winner = edge_mlp_forward(list(tensors[:7]), list(tensors[7:]), targets, reduce)
        ctx.save_for_backward(*tensors, *winner)
        ctx.settings = len(tensors), targets, reduce
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        saved, (count, targets, reduce) = list(ctx.saved_tensors), ctx.settings
        terms, graph, winner = saved[:7], saved[7:count], saved[count:]
        if needs_plain_gradient(grad):
            grads = _differentiable_gradients(grad, terms, graph, targets, reduce)
        else:
            grads = edge_mlp_backward([grad, *winner], terms, graph, targets, reduce)
        return None, None, *grads, *[None] * len(graph)


def _differentiable_gradients(
    grad: Tensor, terms: list[Tensor], graph: list[Tensor], targets: int, reduce: str
) -> Any:
    """The same gradients from the plain definition, for second derivatives."""
    _, pullback = torch.func.vjp(  # type: ignore[misc]
        lambda *terms: reference.edge_mlp(list(terms), graph, targets, reduce), *terms
    )
    return pullback(grad)


def edge_mlp(terms: list[Tensor], graph: list[Tensor], targets: int, reduce: str) -> Tensor:
    """As `reference.edge_mlp`."""
    if torch.is_grad_enabled() and any(term.requires_grad for term in terms):
        return _EdgeMLP.apply(targets, reduce, *terms, *graph)
    return edge_mlp_forward(terms, graph, targets, reduce)[0]
