"""Which steps of PredRNN's training read the true frame, and which read the model's own."""

import math

import torch
from torch import Tensor


def _draw(batch_size: int, context: int, horizon: int, early: float, late: float) -> Tensor:
    chances = torch.tensor([1.0] + [early] * (context - 1) + [late] * (horizon - 1))
    return torch.rand(batch_size, len(chances)) < chances


def scheduled_sampling(
    iteration: float, batch_size: int, context: int, horizon: int, until: float = 50_000
) -> Tensor:
    """`reads_truth` of `PredRNN.rollout`: the context is true, and the chance of a true frame
    after it falls from 1 to 0 at iteration `until`."""
    return _draw(batch_size, context, horizon, 1, 1 - iteration / until)


def reverse_scheduled_sampling(
    iteration: float, batch_size: int, context: int, horizon: int, until: float = 50_000
) -> Tensor:
    """PredRNN-V2's `reads_truth`. Every chance is 0.5 for the first half of `until` iterations.
    Over the second, the context's rises exponentially to 1, and the later ones fall to 0."""
    progress = max(2 * iteration / until - 1, 0)
    early = 1 - 0.5 * math.exp(-10 * progress) if progress < 1 else 1
    return _draw(batch_size, context, horizon, early, 0.5 * (1 - progress))
