"""The local map that MSN reads, and that any SocialCircle backbone can take."""

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, affine_grid, grid_sample

from graphtraj import ops
from graphtraj.graphs import scene_edges
from graphtraj.models.motion import displacements, rotate

CELLS = 20  # along a side, after pooling
_SIDE = 10.0  # metres
_NEIGHBOURS = 16
_STEPS = range(-7, 13)


def social_map(history: Tensor, batch: Tensor | None, targets: Tensor, heading: Tensor) -> Tensor:
    """Where each target's neighbours would be, from 7 steps ago to 12 ahead, if they kept their
    velocity: log(1 + count) in cells of half a metre, [M, 20, 20], indexed [y, x] in its frame."""
    pos, velocity = history[:, -1].detach(), displacements(history.detach())[:, -3:].mean(1)
    source, target = scene_edges(pos, batch, k=_NEIGHBOURS, loop=False, targets=targets)
    steps = pos.new_tensor(_STEPS).unsqueeze(1)
    points = (pos[source] - pos[targets[target]]).unsqueeze(1) + velocity[source, None] * steps
    cell = (rotate(points, -heading[target]) * (CELLS / _SIDE) + CELLS / 2).floor()
    inside, (column, row) = ((cell >= 0) & (cell < CELLS)).all(2), cell.long().unbind(2)
    index = ((target.unsqueeze(1) * CELLS + row) * CELLS + column)[inside]
    counts = ops.scatter(pos.new_ones(len(index)), index, dim_size=len(targets) * CELLS**2)
    return counts.log1p().view(-1, CELLS, CELLS)


def turned_context(context: Tensor, heading: Tensor) -> Tensor:
    """Maps [M, H, W] of the 10 m around each target, indexed [y, x], pooled into its frame."""
    if context.dim() != 3 or len(context) != len(heading):
        raise ValueError(
            f"context must have shape [{len(heading)}, H, W], not {list(context.shape)}"
        )
    pooled = adaptive_avg_pool2d(context.unsqueeze(1).to(heading.dtype), CELLS)
    cos, sin, zero = heading.cos(), heading.sin(), torch.zeros_like(heading)
    turn = torch.stack([cos, -sin, zero, sin, cos, zero], dim=1).view(-1, 2, 3)
    grid = affine_grid(turn, list(pooled.shape), align_corners=False)
    return grid_sample(pooled, grid, align_corners=False).squeeze(1)
