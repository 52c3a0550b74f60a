"""Places in the plane, in plain torch: by angle, by grid cell, and between pixels."""

import math

import torch
from torch import Tensor
from torch.nn.functional import grid_sample


def polar(offset: Tensor, heading: Tensor | float) -> tuple[Tensor, Tensor]:
    """The length of each `offset` [E, 2], and its angle from `heading`, in [0, 2π]. Both are 0,
    with no gradient, for an offset of 0."""
    is_zero = (offset == 0).all(1)
    dx, dy = offset.masked_fill(is_zero.unsqueeze(1), 1).unbind(1)
    angle = (torch.atan2(dy, dx) - heading) % math.tau
    return torch.hypot(dx, dy).masked_fill(is_zero, 0), angle.masked_fill(is_zero, 0)


def sector_of(angle: Tensor, sectors: int) -> Tensor:
    """⌊angle · sectors / 2π⌋, for angles in [0, 2π]. One that rounding left just below the start of
    a sector, as on a diagonal, belongs to that sector."""
    turns = angle.detach().nan_to_num() * ((1 + 2 * torch.finfo(angle.dtype).eps) / math.tau)
    return (turns * sectors).long().clamp(0, sectors - 1)


def cell_of(offset: Tensor, is_self: Tensor, side: Tensor, cells: int) -> Tensor:
    """The cell of each `offset` [E, 2] in a square grid, or cells² for none."""
    dx, dy = offset.detach().double().unbind(1)
    inside = (dx.abs() < side / 2) & (dy.abs() < side / 2) & ~is_self
    column = ((dx / side + 0.5) * cells).long().clamp(max=cells - 1)
    row = ((0.5 - dy / side) * cells).long().clamp(max=cells - 1)
    return torch.where(inside, column + cells * row, cells * cells)


def sampled(images: Tensor, x: Tensor, y: Tensor, beyond: str) -> Tensor:
    """Bilinear values of `images` [B, C, H, W] at the columns `x` and rows `y`, [B, R, S].
    `beyond` the border are `"zeros"`, or the values at the `"border"`."""
    height, width = images.shape[2:]
    places = torch.stack([(x + 0.5) * (2 / width) - 1, (y + 0.5) * (2 / height) - 1], dim=-1)
    return grid_sample(images, places, padding_mode=beyond, align_corners=False)
