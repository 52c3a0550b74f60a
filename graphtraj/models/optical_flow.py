"""Dense motion of rain, by coarse-to-fine Lucas-Kanade over all pairs of successive frames."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, pad

from graphtraj.models.fields import CELL, blur, resized, shifted, smooth

# Each level: pixels to a sample, rounds of blurring, and iterations.
_LEVELS = (8, 3, 1), (8, 2, 2), (8, 1, 2), (4, 1, 2), (2, 1, 1)
_WINDOWS = 8.0, 2.5, 1.4  # standard deviations, in cells
_PRIOR = 2e-4  # how firmly a window follows the next wider one
_NOISE = 0.01  # the least variance of a residual
_MEMORY = 0.5  # weight of a pair, relative to the next later one
_COVERED = 0.8  # the share of a sample that must have been seen


class Motion(NamedTuple):
    """Velocities of the cells in pixels a step, to the right and downwards, each [B, 2, h, w].

    Small features and large ones move differently, and the large ones last longer.
    """

    main: Tensor
    of_small_features: Tensor
    of_large_features: Tensor
    of_surroundings: Tensor


def moved_on(frames: Tensor, velocity: Tensor, size: int) -> tuple[Tensor, Tensor, Tensor]:
    """Each frame but the last moved one step on, the frame that follows, and where both were seen.

    Args:
        frames: Values and their coverage, at `size` pixels to a sample, [B, 2, T, H, W].
        velocity: As in `Motion`.

    Returns:
        Three times [B, T - 1, H, W].
    """
    displacement = resized(velocity, CELL // size) / size
    moved = shifted(frames[:, :, :-1].flatten(1, 2), displacement, "zeros")
    (before, was_seen), (after, is_seen) = moved.chunk(2, dim=1), frames[:, :, 1:].unbind(1)
    return before, after, (torch.minimum(was_seen, is_seen) > _COVERED).to(frames.dtype)


def averaged(sums: Tensor) -> Tensor:
    """From blurred values and coverage, [B, 2T, H, W], the frames that `moved_on` takes."""
    values, seen = sums.chunk(2, dim=1)
    return torch.stack([values / seen.clamp(min=0.05), seen], dim=1)


def _equations(frames: Tensor, velocity: Tensor, size: int) -> Tensor:
    """Each cell's normal equations J v = b about `velocity`: [B, (Jxx, Jxy, Jyy, bx, by), h, w]."""
    before, after, weight = moved_on(frames, velocity, size)
    middle, residual = pad(before + after, (1, 1, 1, 1), mode="replicate"), before - after
    dx = (middle[..., 1:-1, 2:] - middle[..., 1:-1, :-2]) / (4 * size)
    dy = (middle[..., 2:, 1:-1] - middle[..., :-2, 1:-1]) / (4 * size)
    x, y = weight * dx, weight * dy
    products = weight * residual.square(), x * dx, x * dy, y * dy, x * residual, y * residual
    variance, *sums = (avg_pool2d(product, CELL // size) for product in products)
    # Where rain grows or decays, or the estimate is far off, a cell says less.
    age = torch.arange(before.shape[1], device=frames.device).flip(0).view(-1, 1, 1)
    trust = _MEMORY**age * (blur(variance, 1) + _NOISE).rsqrt()
    (xx, xy, yy, bx, by), (vx, vy) = ((term * trust).sum(1) for term in sums), velocity.unbind(1)
    return torch.stack([xx, xy, yy, bx + xx * vx + xy * vy, by + xy * vx + yy * vy], dim=1)


def _solve(equations: Tensor, prior: Tensor) -> Tensor:
    xx, xy, yy, bx, by = equations.unbind(1)
    weight = _PRIOR + 1e-3 * (xx + yy)  # a straight front says nothing of the motion along it
    xx, yy, bx, by = xx + weight, yy + weight, bx + weight * prior[:, 0], by + weight * prior[:, 1]
    return torch.stack([yy * bx - xy * by, xx * by - xy * bx], 1) / (xx * yy - xy * xy).unsqueeze(1)


def estimate_motion(halved: Tensor) -> Motion:
    """Where there is no rain, a window takes the velocity of the next wider one.

    Args:
        halved: Means over 2 x 2 pixels of T frames, with 0 where not seen, and then of their
            coverage: [B, 2T, H / 2, W / 2]. H and W are multiples of `CELL`.
    """
    sums = {2: halved}
    for size in (4, 8):
        sums[size] = avg_pool2d(sums[size // 2], 2)
    velocity = torch.zeros_like(sums[CELL][:, :2])
    found: dict[int, list[Tensor]] = {}
    for size, rounds, iterations in _LEVELS:
        frames = averaged(blur(sums[size], rounds))
        for _ in range(iterations):
            equations = _equations(frames, velocity, size)
            overall = equations.sum((2, 3), keepdim=True)
            velocity, found[size] = _solve(overall, torch.zeros_like(overall)), []
            for window in _WINDOWS:
                velocity = _solve(smooth(equations, window), velocity)
                found[size].append(velocity)
    return Motion(found[4][2], found[2][2], found[8][1], found[4][0])
