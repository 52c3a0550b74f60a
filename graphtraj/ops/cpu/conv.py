"""A convolution on the CPU: the work of its kernels cut into parts, and its gradients."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from graphtraj.ops import reference
from graphtraj.ops.backends import needs_plain_gradient, wants_gradient
from graphtraj.ops.cpu import conv_tiles
from graphtraj.ops.cpu.conv_tiles import BLOCK, DEPTH, PANEL, Layout, plane_sizes, room_size
from graphtraj.ops.cpu.kernel import register_lanes
from graphtraj.ops.cpu.memory import empty, scratch
from graphtraj.ops.cpu.slabs import SLABS, sum_slabs
from graphtraj.ops.cpu.threads import thread_count
from graphtraj.ops.cpu.winograd import TILE
from graphtraj.ops.opaque import opaque, quick_apply
from graphtraj.ops.reference import kernel_size

_SLAB_ELEMENTS = 1 << 21  # of all slabs of a gradient together
_LEAST_WORK = 1 << 16  # multiplications of a direct convolution
_LEAST_INPUTS = 4
_LEAST_CELLS = {3: 16, 5: 16, 7: 4096}  # for which it pays to transform a kernel of each size


def pays(x: Tensor, weight: Tensor) -> bool:
    """Whether the multiplications saved outweigh the transforms."""
    size, work = kernel_size(weight), x.numel() * weight.shape[0] * weight.shape[2]
    is_known = size in _LEAST_CELLS and x.shape[:3].numel() >= _LEAST_CELLS[size]
    return is_known and x.shape[3] >= _LEAST_INPUTS and work >= _LEAST_WORK


def _tile_count(x: Tensor) -> int:
    return x.shape[0] * -(-x.shape[1] // TILE) * -(-x.shape[2] // TILE)


def _launch(
    body: Any, size: int, pieces: int, chunks: int, x: Tensor, other: Tensor, *others: Any
) -> None:
    """Where the pieces and chunks are too few for the threads, each is split by panels."""
    tiles, threads = _tile_count(x), thread_count()
    groups = min(-(-threads // (pieces * chunks)), -(-other.shape[3] // PANEL))
    layout = Layout(
        tiles, pieces, groups, *plane_sizes(min(-(-tiles // pieces), BLOCK), x.shape[3])
    )
    threads = min(threads, parts := pieces * chunks * groups)
    rooms = scratch(threads * room_size(size, layout) * x.element_size())
    images = x.contiguous(), *x.shape[1:], other.contiguous(), *other.shape[1:]
    body(x.dtype, register_lanes(x.dtype), size)(threads, parts, *layout, *images, rooms, *others)


def _allocate(x: Tensor, weight: Tensor, bias: Tensor, _: bool) -> Tensor:
    return empty(*x.shape[:3], bias.shape[0], dtype=x.dtype)


@opaque(_allocate)
def winograd_conv(x: Tensor, weight: Tensor, bias: Tensor, adjoint: bool) -> Tensor:
    """The convolution or, with `adjoint`, the gradient of its input."""
    out, given = _allocate(x, weight, bias, adjoint), (weight.contiguous(), bias.contiguous())
    tiles, threads = _tile_count(x), thread_count()
    pieces = -(-tiles // (BLOCK if x.shape[3] > DEPTH // 2 else BLOCK // 2))
    # A further piece must transform the weights again, and a further group the patches.
    if pieces > 1 or out.shape[3] < 4 * tiles:
        pieces = min(-(-pieces // threads) * threads, -(-tiles // (BLOCK // 4)))
    _launch(conv_tiles.convolve, kernel_size(weight), pieces, 1, x, out, *given, adjoint)
    return out


def _allocate_gradient(x: Tensor, grad: Tensor, size: int) -> Tensor:
    return empty(size * size, x.shape[3], grad.shape[3], dtype=x.dtype)


@opaque(_allocate_gradient)
def winograd_weight_gradient(x: Tensor, grad: Tensor, size: int) -> Tensor:
    total = _allocate_gradient(x, grad, size)
    most = min(-(-_tile_count(x) // BLOCK), _SLAB_ELEMENTS // total.numel() + 1, SLABS)
    pieces = 1 << most.bit_length() - 1  # a power of two, as threads usually are
    slabs = total if pieces == 1 else empty(pieces, total.numel(), dtype=x.dtype)
    _launch(conv_tiles.weight_gradient, size, pieces, -(-x.shape[3] // DEPTH), x, grad, slabs)
    if pieces > 1:
        sum_slabs(total.view(1, -1), slabs)
    return total


class _Conv(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight, bias)
        return winograd_conv(x, weight, bias, False)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        x, weight, _ = terms = list(ctx.saved_tensors)
        if needs_plain_gradient(grad):
            return reference.gradients(reference.grid_conv, grad, terms)
        (wants_x, wants_weight, wants_bias), grad = ctx.needs_input_grad, grad.contiguous()
        return (
            winograd_conv(grad, weight, x.new_zeros(x.shape[3]), True) if wants_x else None,
            winograd_weight_gradient(x, grad, kernel_size(weight)) if wants_weight else None,
            grad.sum((0, 1, 2)) if wants_bias else None,
        )


_apply = quick_apply(_Conv)


def _in_squares(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """A kernel of 7 over cells is one of 5 over squares of 2 x 2 cells. That needs a third of the
    multiplications, and fills the vectors of a narrow layer."""
    batch, height, width, inputs = x.shape
    x = pad(x, (0, 0, 0, width % 2, 0, height % 2)) if height % 2 or width % 2 else x
    down, across = x.shape[1] // 2, x.shape[2] // 2
    x = x.reshape(batch, down, 2, across, -1).transpose(2, 3).flatten(3)
    # For each of a square's four receivers, the kernel lies in a frame of 10 x 10 senders.
    kernel, margins = weight.unflatten(0, (7, 7)), [(1, 2), (2, 1)]
    framed = [pad(kernel, (0, 0, 0, 0, *sides, *ends)) for ends in margins for sides in margins]
    squares = torch.stack(framed, dim=3).view(5, 2, 5, 2, -1).transpose(1, 2)
    out = grid_conv([x, squares.reshape(25, 4 * inputs, -1), bias.repeat(4)])
    out = out.unflatten(3, (2, -1)).transpose(2, 3).reshape(batch, 2 * down, 2 * across, -1)
    return out[:, :height, :width] if height % 2 or width % 2 else out


def grid_conv(terms: list[Tensor]) -> Tensor:
    """As `reference.grid_conv`."""
    x, weight, bias = terms
    if kernel_size(weight) == 7:
        return _in_squares(x, weight, bias)
    return _apply(*terms) if wants_gradient(terms) else winograd_conv(x, weight, bias, False)
