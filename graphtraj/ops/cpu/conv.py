"""A convolution on the CPU: waves of tiles for its kernels, and its gradients."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from graphtraj.ops import reference
from graphtraj.ops.backends import needs_plain_gradient, wants_gradient
from graphtraj.ops.cpu import conv_tiles
from graphtraj.ops.cpu.conv_tiles import BLOCK, DEPTH, PANEL, plane_size, room_size
from graphtraj.ops.cpu.kernel import register_lanes
from graphtraj.ops.cpu.matmul import padded
from graphtraj.ops.cpu.memory import empty
from graphtraj.ops.cpu.threads import part_count, thread_count
from graphtraj.ops.cpu.winograd import POINTS, TILE, patch_side
from graphtraj.ops.opaque import opaque, quick_apply
from graphtraj.ops.reference import kernel_size

_WAVE = 1 << 20  # elements of spectra, which then stay in the last cache
_LEAST_WORK = 1 << 23  # multiplications of a direct convolution
_LEAST_INPUTS = 4
_LEAST_CELLS = 4096  # for which it pays to lay out a kernel of 7 anew


def pays(x: Tensor, weight: Tensor) -> bool:
    """Whether the multiplications saved outweigh the transforms."""
    size, work = kernel_size(weight), x.numel() * weight.shape[0] * weight.shape[2]
    is_known = size in POINTS or (size == 7 and x.shape[:3].numel() >= _LEAST_CELLS)
    return is_known and x.shape[3] >= _LEAST_INPUTS and work >= _LEAST_WORK


def _waves(x: Tensor, other: Tensor, size: int) -> Iterator[tuple[int, Any]]:
    """Transforms the patches of `x` wave by wave. Yields the number of tiles, and a function
    that runs a kernel on them and on the images `other`."""
    (images, height, width, channels), dtype = x.shape, x.dtype
    x, other = x.contiguous(), other.contiguous()
    total, points = images * -(-height // TILE) * -(-width // TILE), patch_side(size) ** 2
    most = min(max(_WAVE // (points * padded(channels) * BLOCK), 1) * BLOCK, total)
    threads, lanes = thread_count(x.numel() + other.numel()), register_lanes(dtype)
    spectra = empty(-(-channels // DEPTH) * points * plane_size(most, channels), dtype=dtype)
    rooms = empty(threads, room_size(size), dtype=dtype)
    for first in range(0, total, most):
        wave = spectra, first, min(most, total - first), channels

        def run(body: Any, parts: int, *others: Any, on: Tensor = other, wave: Any = wave) -> None:
            body(dtype, lanes, size)(threads, parts, *wave, on, *on.shape[1:], rooms, *others)

        run(conv_tiles.transform_patches, part_count(threads), on=x)
        yield wave[2], run


def _allocate(x: Tensor, weight: Tensor, bias: Tensor, _: bool) -> Tensor:
    return empty(*x.shape[:3], bias.shape[0], dtype=x.dtype)


@opaque(_allocate)
def winograd_conv(x: Tensor, weight: Tensor, bias: Tensor, adjoint: bool) -> Tensor:
    """The convolution or, with `adjoint`, the gradient of its input."""
    out, given = _allocate(x, weight, bias, adjoint), (weight.contiguous(), bias.contiguous())
    block = BLOCK if x.shape[3] > DEPTH // 2 else BLOCK // 2
    for tiles, run in _waves(x, out, kernel_size(weight)):
        parts = -(-tiles // block) * -(-out.shape[3] // PANEL)
        run(conv_tiles.convolve, parts, *given, adjoint, block)
    return out


def _allocate_gradient(x: Tensor, grad: Tensor, size: int) -> Tensor:
    return empty(size * size, x.shape[3], grad.shape[3], dtype=x.dtype)


@opaque(_allocate_gradient)
def winograd_weight_gradient(x: Tensor, grad: Tensor, size: int) -> Tensor:
    total = _allocate_gradient(x, grad, size)
    parts = -(-x.shape[3] // DEPTH) * -(-grad.shape[3] // PANEL)
    for _, run in _waves(x, grad, size):
        run(conv_tiles.weight_gradient, parts, total)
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
    # By the offset of the squares, the sender's place and the receiver's: a row of `framed`.
    place, framed = torch.arange(2), pad(weight.unflatten(0, (7, 7)), (0, 0, 0, 0, 2, 2, 2, 2))
    offset = 2 * torch.arange(5).view(5, 1, 1) + place.view(2, 1) - place + 1
    rows = (11 * offset.view(5, 1, 2, 1, 2, 1) + offset.view(1, 5, 1, 2, 1, 2)).flatten()
    squares = framed.flatten(0, 1).index_select(0, rows).view(25, 4, 4, inputs, -1).transpose(2, 3)
    out = grid_conv([x, squares.reshape(25, 4 * inputs, -1), bias.repeat(4)])
    out = out.unflatten(3, (2, -1)).transpose(2, 3).reshape(batch, 2 * down, 2 * across, -1)
    return out[:, :height, :width] if height % 2 or width % 2 else out


def grid_conv(terms: list[Tensor]) -> Tensor:
    """As `reference.grid_conv`."""
    x, weight, bias = terms
    if kernel_size(weight) == 7:
        return _in_squares(x, weight, bias)
    return _apply(*terms) if wants_gradient(terms) else winograd_conv(x, weight, bias, False)
