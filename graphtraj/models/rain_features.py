"""What `DriftRNN` reads of the radar frames: features of cells, and a pyramid of pixels."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, pad

from graphtraj.models.fields import CELL, blur, blur_round, resized, shifted, smooth
from graphtraj.models.optical_flow import Motion, averaged, estimate_motion, moved_on

HEAVIEST = 200.0  # mm/h; more is hail or clutter, and is read as this
IMPOSSIBLE = 1000.0  # mm/h; more is read as not seen

FEATURES = 9
SURROUNDINGS = 7  # the feature that is the mean rain around a cell
BANDS = 5
LEVELS = BANDS + 3
_FILL = 0.03  # the coverage at which a level takes half of its value from the next coarser one
_RADIUS = 4.0  # of the surroundings, in cells


class Observed(NamedTuple):
    """Frames with a margin of at least one cell, whose rain is the square root of mm/h."""

    motion: Motion
    features: Tensor
    """Of each frame's cells, [B, T, FEATURES, h, w]. The first two are rain and coverage."""
    pyramid: Tensor
    """Of the last frame, [B, H, W, LEVELS]: five bands of scales from single pixels up, how it
    differs from the frame before at two scales, and the rest that the bands leave."""


def as_roots(rain: Tensor) -> tuple[Tensor, Tensor]:
    """The square root of mm/h with 0 where not seen, and the coverage as 0 or 1."""
    is_seen = rain.abs() <= IMPOSSIBLE
    return rain.where(is_seen, 0).clamp_(0, HEAVIEST).sqrt_(), is_seen.to(rain.dtype)


def with_margin(rain: Tensor) -> tuple[Tensor, Tensor]:
    """`as_roots`, within a margin of one cell that was not seen, and in whole cells."""
    height, width = rain.shape[-2:]
    margins = CELL, CELL + -width % CELL, CELL, CELL + -height % CELL
    return as_roots(pad(rain, margins, value=torch.nan))


def halve(roots: Tensor, seen: Tensor) -> Tensor:
    """What `estimate_motion` takes."""
    rows = (field[..., ::2, :] + field[..., 1::2, :] for field in (roots, seen))
    return torch.cat([pairs[..., ::2] + pairs[..., 1::2] for pairs in rows], dim=1).mul_(0.25)


def surroundings(rain: Tensor, seen: Tensor) -> Tensor:
    """The mean rain around each cell. It reaches into what was not seen, and fades there."""
    return smooth(rain, _RADIUS) / (smooth(seen, _RADIUS) + _FILL)


def _features(halved: Tensor, velocity: Tensor) -> Tensor:
    frames = averaged(halved)
    before, after, weight = moved_on(frames, velocity, 2)
    change = pad(weight * (after - before), (0, 0, 0, 0, 1, 0))
    roots, seen = halved.chunk(2, dim=1)
    fields = roots, seen, roots.square(), roots.clamp(max=0.5), (roots - 1.5).relu(), change
    rain, seen, square, wet, heavy, growth, unrest = (
        avg_pool2d(field, CELL // 2) for field in (*fields, change.abs())
    )
    texture = (square - rain.square()).relu().sqrt()
    ratios = growth / (rain + 0.3), unrest / (rain + 0.3)
    around = surroundings(rain, seen), 4 * smooth(growth, _RADIUS)
    return torch.stack(
        [rain, seen, 2 * texture, 2 * wet, heavy.log1p(), *(2 * r for r in ratios), *around], dim=2
    )


def _pyramid(roots: Tensor, seen: Tensor, velocity: Tensor, around: Tensor) -> Tensor:
    last = torch.stack([roots[:, -1], seen[:, -1]], dim=1)
    before = torch.stack([roots[:, -2], seen[:, -2]], dim=1)
    before = shifted(before, resized(velocity, CELL), "zeros")
    change = blur(last[:, :1] * before[:, 1:] - before[:, :1] * last[:, 1:], 2)
    levels = [last + before * (1 - last[:, 1:])]  # the frame before fills holes in the last
    for number in range(BANDS):
        levels.append(blur_round(levels[-1], number))
    del levels[1]  # too like the pixels themselves

    coarser = rest = resized(around, CELL)
    bands: list[Tensor] = []
    for level in reversed(levels):
        band = (level[:, :1] - level[:, 1:] * coarser) / (level[:, 1:] + _FILL * (1 - level[:, 1:]))
        bands.insert(0, band)
        coarser = coarser + band
    changes = change, blur_round(blur_round(change, 2), 3)
    return torch.stack([level[:, 0] for level in (*bands, *changes, rest)], dim=3)


@torch.no_grad()
def observe(rain: Tensor) -> Observed:
    """From frames [B, T, H, W] in mm/h, with NaN where not seen. T is at least 2."""
    roots, seen = with_margin(rain)
    halved = halve(roots, seen)
    motion = estimate_motion(halved)
    features = _features(halved, motion.main)
    # Cells, too, fill their holes from the frame before.
    last = features[:, -1, :2]
    last = last + shifted(features[:, -2, :2], motion.main / CELL, "zeros") * (1 - last[:, 1:])
    around = surroundings(last[:, :1], last[:, 1:])
    return Observed(motion, features, _pyramid(roots, seen, motion.of_small_features, around))
