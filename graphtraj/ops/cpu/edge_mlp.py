"""The two-layer MLP over edges on the CPU: buffers for its kernels, and its gradients."""

from typing import Any

import torch
from torch import Tensor

from graphtraj.ops import reference
from graphtraj.ops.autograd import differentiable
from graphtraj.ops.checks import UNGROUPED, check_index
from graphtraj.ops.cpu import edge_tiles
from graphtraj.ops.cpu.edge_tiles import PER_EDGE, RUN, Sizes
from graphtraj.ops.cpu.kernel import register_lanes
from graphtraj.ops.cpu.matmul import padded
from graphtraj.ops.cpu.memory import empty
from graphtraj.ops.cpu.rows import REDUCTIONS
from graphtraj.ops.cpu.slabs import SLABS, add_rows, sum_slabs
from graphtraj.ops.cpu.threads import part_count, thread_count
from graphtraj.ops.opaque import opaque

# `terms`, `graph`, `targets` and `reduce` are as in `reference.edge_mlp` throughout.


def _sizes(terms: list[Tensor]) -> Sizes:
    _, target_term, left, right, _, outer, _ = terms
    channels, hidden = outer.shape
    return Sizes(left.shape[1], right.shape[1], hidden, channels, target_term.shape[0] > 0)


def packed_weights(
    sizes: Sizes, threads: int, inner: Tensor, outer: Tensor, bias: Tensor
) -> Tensor:
    """A workspace for `threads`, with the weights laid out in it."""
    workspace = empty(edge_tiles.workspace_size(sizes, threads), dtype=outer.dtype)
    inner = inner if inner.stride(1) == 1 else inner.contiguous()
    layers = inner, inner.stride(0), outer.contiguous(), sizes.hidden, bias.contiguous()
    edge_tiles.pack(outer.dtype, register_lanes(outer.dtype), *sizes)(1, 1, workspace, *layers)
    return workspace


class _Job:
    """What both kernels take: contiguous inputs, and the weights laid out in a workspace."""

    def __init__(self, terms: list[Tensor], graph: list[Tensor], targets: int, reduce: str) -> None:
        source_term, _, left, _, inner, outer, bias = terms
        self.edge_index, *sorting = (part.contiguous() for part in graph)
        self.ptr: Tensor | None = sorting[0] if sorting else None
        order = sorting[1] if sorting else None
        self.length, self.sources, self.targets = left.shape[0], source_term.shape[0], targets
        self.sizes = _sizes(terms)
        channels, hidden = self.sizes.channels, self.sizes.hidden
        self.threads = thread_count(self.length * (hidden + channels))
        one_register = outer.dtype, register_lanes(outer.dtype)
        self.variant = *one_register, REDUCTIONS.get(reduce, PER_EDGE), *self.sizes
        workspace = packed_weights(self.sizes, self.threads, inner, outer, bias)
        self.arguments = (
            *(self.edge_index, self.ptr, order),
            *(term.contiguous() for term in terms[:4]),
            *(self.length, self.sources, targets, workspace),
        )

    def explain_failure(self) -> None:
        check_index(self.edge_index[0], self.sources, "edge_index[0]")
        check_index(self.edge_index[1], self.targets, "edge_index[1]")
        raise ValueError(UNGROUPED)


def _allocate(terms: list[Tensor], graph: list[Tensor], targets: int, reduce: str) -> list[Tensor]:
    edges, channels, dtype = graph[0].shape[1], terms[-1].shape[0], terms[0].dtype
    shape = targets if reduce else edges, channels
    vectors = -(-channels // register_lanes(dtype))
    passed = shape if reduce == "max" else (edges, vectors)
    return [empty(*shape, dtype=dtype), empty(*passed, dtype=torch.int32)]


@opaque(_allocate)
def edge_mlp_forward(
    terms: list[Tensor], graph: list[Tensor], targets: int, reduce: str
) -> list[Tensor]:
    """The result, and which outputs passed the last ReLU or won a maximum."""
    job, results = _Job(terms, graph, targets, reduce), _allocate(terms, graph, targets, reduce)
    launch, out = edge_tiles.forward(*job.variant), (*results, None, targets)
    if not launch(job.threads, part_count(job.threads), *job.arguments, *out):
        job.explain_failure()
    return results


def _allocate_gradients(grad: list[Tensor], terms: list[Tensor], *_: Any) -> list[Tensor]:
    sizes, dtype = _sizes(terms), terms[0].dtype
    return [
        *(empty(term.shape[0], padded(sizes.hidden), dtype=dtype).zero_() for term in terms[:2]),
        *(empty(*block.shape, dtype=dtype) for block in terms[2:4]),
        empty(1, edge_tiles.slab_size(sizes), dtype=dtype),
    ]


@opaque(_allocate_gradients)
def edge_mlp_backward(
    grad: list[Tensor], terms: list[Tensor], graph: list[Tensor], targets: int, reduce: str
) -> list[Tensor]:
    """The padded gradients of the node terms, those of the edge features, and one slab with those
    of the parameters. `grad` is the result's gradient, and the forward pass's second result."""
    job, results = _Job(terms, graph, targets, reduce), _allocate_gradients(grad, terms)
    *grad_nodes, grad_left, grad_right, grad_parameters = results
    first, last = 0, job.length
    if job.ptr is not None:
        first, last = int(job.ptr[0]), int(job.ptr[-1])
        if not 0 <= first <= last <= job.length:
            job.explain_failure()
        grad_left.zero_()
        grad_right.zero_()

    # A wave of runs is small, so that its hidden gradients are still cached when they are summed.
    runs, wave = -(-(last - first) // RUN), min(4 * job.threads, SLABS)
    slabs = grad_parameters.new_zeros(min(runs, SLABS), grad_parameters.shape[1])
    grad_hidden = grad_left.new_empty(wave * RUN, padded(job.sizes.hidden))
    ends = [job.edge_index.new_empty(wave * RUN) for _ in range(2)]
    given = [tensor.contiguous() for tensor in grad]
    arguments = (
        *job.arguments,
        *given,
        None,
        targets,
        grad_left,
        grad_right,
        grad_hidden,
        *ends,
        slabs,
    )
    differentiate = edge_tiles.backward(*job.variant)
    for run in range(0, runs, wave):
        if not differentiate(job.threads, min(wave, runs - run), *arguments, first, last, run):
            job.explain_failure()
        count = min(wave * RUN, last - first - run * RUN)
        for side in range(1 + job.sizes.has_target_term):
            add_rows(grad_nodes[side], ends[side], grad_hidden, count, job.threads)
    sum_slabs(grad_parameters, slabs)
    return results


def _unpadded(gradients: list[Tensor], terms: list[Tensor]) -> list[Tensor]:
    """The gradient of each term, as views of what `edge_mlp_backward` returns."""
    *nodes, left, right, slab = gradients
    sizes, (inner, outer, bias) = _sizes(terms), terms[4:]
    features, hidden, channels = edge_tiles.widths(sizes)
    return [
        *(gradient.narrow(1, 0, sizes.hidden) for gradient in nodes),
        left,
        right,
        slab.as_strided(inner.shape, (1, hidden)),
        slab.as_strided(outer.shape, (1, channels), features * hidden),
        slab.as_strided(bias.shape, (1,), (features + channels) * hidden),
    ]


def _backward(terms: list[Tensor], graph: list[Tensor], saved: list[Tensor], *settings: Any) -> Any:
    return _unpadded(edge_mlp_backward(saved, terms, graph, *settings), terms)


edge_mlp = differentiable(reference.edge_mlp, edge_mlp_forward, _backward)
