"""Whole paths from a few keypoints. Positions are relative to the last observed one."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor


def fill_keypoints(keypoints: Tensor, steps: Sequence[int], velocity: Tensor | None) -> Tensor:
    """The path [..., steps[-1] + 1, 2] that meets `keypoints` [..., P, 2] at the 0-based `steps`.

    A segment of n steps and displacement D, entered at velocity v, has the constant acceleration
    a = 2 (D - n v) / (n (n + 1)). The first is entered at `velocity` [..., 2]. With None, the
    segments are straight lines.
    """
    start, pieces = torch.zeros_like(keypoints[..., :1, :]), []
    entry = None if velocity is None else velocity.unsqueeze(-2)
    for end, (before, last) in zip(keypoints.split(1, -2), pairwise([-1, *steps]), strict=True):
        n = last - before
        t = torch.arange(1, n + 1, dtype=keypoints.dtype, device=keypoints.device).unsqueeze(1)
        if entry is None:
            pieces.append(start + (end - start) * t / n)
        else:
            acceleration = 2 * (end - start - n * entry) / (n * (n + 1))
            pieces.append(start + entry * t + acceleration * t * (t + 1) / 2)
            entry = entry + n * acceleration
        start = end
    return torch.cat(pieces, dim=-2)
