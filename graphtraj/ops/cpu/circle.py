"""SocialCircle's layers on the CPU: buffers for their kernels, and their gradients."""

from typing import Any

import torch
from torch import Tensor

from graphtraj.ops import reference
from graphtraj.ops.autograd import differentiable
from graphtraj.ops.cpu import circle_tiles
from graphtraj.ops.cpu.circle_tiles import TILE, Sizes, layers_size, widths
from graphtraj.ops.cpu.kernel import register_lanes
from graphtraj.ops.cpu.memory import empty
from graphtraj.ops.cpu.slabs import SLABS, sum_slabs
from graphtraj.ops.cpu.threads import part_count, thread_count
from graphtraj.ops.opaque import opaque

# `terms` are as in `reference.circle_mlp` throughout.


def _sizes(terms: list[Tensor]) -> Sizes:
    return Sizes(terms[0].shape[1], terms[1].shape[1], terms[3].shape[0], terms[7].shape[0])


def _launch(body: Any, parts: int | None, terms: list[Tensor], out: Tensor, *others: Any) -> None:
    sizes, rows, dtype = _sizes(terms), out.shape[0], out.dtype
    variant, threads = (dtype, register_lanes(dtype), *sizes), thread_count(4 * out.numel())
    workspace = empty(circle_tiles.workspace_size(sizes, threads), dtype=dtype)
    x, components, *layers = (term.contiguous() for term in terms)
    circle_tiles.circle_pack(*variant)(1, 1, workspace, *layers)
    parts = parts or min(part_count(threads), rows // TILE + 1)
    body(*variant)(threads, parts, x, components, out, rows, workspace, None, *others)


def _allocate(terms: list[Tensor], _: list[Tensor]) -> list[Tensor]:
    return [empty(terms[0].shape[0], terms[7].shape[0], dtype=terms[0].dtype)]


@opaque(_allocate)
def circle_mlp_forward(terms: list[Tensor], graph: list[Tensor]) -> list[Tensor]:
    results = _allocate(terms, graph)
    _launch(circle_tiles.circle_forward, None, terms, *results)
    return results


def _allocate_gradients(terms: list[Tensor], *_: Any) -> list[Tensor]:
    shapes = terms[0].shape, terms[1].shape, (1, layers_size(_sizes(terms)))
    return [empty(*shape, dtype=terms[0].dtype) for shape in shapes]


@opaque(_allocate_gradients)
def circle_mlp_backward(terms: list[Tensor], out: Tensor, grad: Tensor) -> list[Tensor]:
    """The gradients of x and of the components, and a slab with those of the parameters."""
    grad_x, grad_components, total = _allocate_gradients(terms)
    parts = min(out.shape[0] // (8 * TILE) + 1, SLABS)
    slabs = empty(parts, total.shape[1], dtype=out.dtype)
    _launch(
        circle_tiles.circle_backward,
        parts,
        terms,
        out,
        grad_x,
        grad_components,
        grad.contiguous(),
        slabs,
    )
    sum_slabs(total, slabs)
    return [grad_x, grad_components, total]


def _parameter_gradients(slab: Tensor, sizes: Sizes) -> list[Tensor]:
    x, components, hidden, out = widths(sizes)
    pieces = slab[0].split(
        [components * hidden, hidden * hidden, hidden * out, x * out, hidden, hidden, out]
    )
    first, second, of_circle, of_x, *biases = pieces
    fuse = torch.cat([of_x.view(x, out)[: sizes.x], of_circle.view(hidden, out)[: sizes.hidden]])
    return [
        first.view(components, hidden)[: sizes.components, : sizes.hidden].t(),
        biases[0][: sizes.hidden],
        second.view(hidden, hidden)[: sizes.hidden, : sizes.hidden].t(),
        biases[1][: sizes.hidden],
        fuse[:, : sizes.out].t(),
        biases[2][: sizes.out],
    ]


def _backward(terms: list[Tensor], _: list[Tensor], saved: list[Tensor]) -> list[Tensor]:
    grad, out = saved
    grad_x, grad_components, slab = circle_mlp_backward(terms, out, grad)
    return [grad_x, grad_components, *_parameter_gradients(slab, _sizes(terms))]


circle_mlp = differentiable(reference.circle_mlp, circle_mlp_forward, _backward, keeps_result=True)
