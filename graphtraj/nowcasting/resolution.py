"""The networks work on pixels of about 1 km or more, to which finer ones are averaged."""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from graphtraj.models.rain_features import HEAVIEST, IMPOSSIBLE


def pooling_factor(pixel_km: float) -> int:
    return max(int(1 / pixel_km + 0.55), 1)


def pooled(rain: Tensor, factor: int) -> Tensor:
    """Means over squares of what was seen of `rain` [T, H, W], and NaN where that is nothing."""
    is_seen = rain.abs() <= IMPOSSIBLE
    values = rain.clamp(0, HEAVIEST)
    if factor == 1:
        return values.masked_fill_(~is_seen, torch.nan)
    sums = torch.stack([values.where(is_seen, 0), is_seen.to(rain.dtype)])
    total, count = avg_pool2d(sums, [min(factor, side) for side in rain.shape[1:]], ceil_mode=True)
    return total / count
