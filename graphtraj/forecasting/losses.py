"""The losses of the forecasting models."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from graphtraj import ops

_LIKELIEST, _CLASSIFICATION = 0.2, 0.05  # weights in `fan_loss`
_SOFTNESS = 0.3  # with 0, the closest path would take all, and the likeliest be 4% further off


def distances(paths: Tensor, truth: Tensor) -> Tensor:
    """From each of `paths` [M, K, T, 2] to the `truth` [M, T, 2] at each step, [M, K, T]."""
    return ((paths - truth.unsqueeze(1)).float().square().sum(3) + 1e-8).sqrt()


def best_of_k_loss(paths: Tensor, truth: Tensor, relaxation: float = 0.0) -> Tensor:
    """SocialCircle's loss: the least mean distance among an agent's K paths, averaged over agents.

    `relaxation` adds so much of the mean over all K, which draws in paths that would never win.
    """
    errors = distances(paths, truth).mean(2)
    return errors.amin(1).mean() + relaxation * errors.mean()


def fan_loss(
    paths: Tensor, logits: Tensor, truth: Tensor, pace: Tensor, relaxation: float = 0.0
) -> Tensor:
    """`best_of_k_loss`, the least FDE, the likeliest path's ADE, and the cross-entropy of the
    `logits` [M, K]. Their target shares each outcome among the paths that came close to it.

    Errors are relative to a `pace` [M] of over a metre a step, or cyclists would drown the rest.
    """
    errors = distances(paths, truth) / pace.float().clamp(min=1).view(-1, 1, 1)
    average = errors.mean(2)
    best = average.amin(1).mean() + relaxation * average.mean() + errors[..., -1].amin(1).mean()
    likeliest = average.gather(1, logits.argmax(1, keepdim=True)).mean()
    shares = (-average / (_SOFTNESS * average.mean(1, keepdim=True))).detach().softmax(1)
    return best + _LIKELIEST * likeliest + _CLASSIFICATION * cross_entropy(logits, shares)


def scene_errors(moves: Tensor, truth: Tensor, batch: Tensor) -> Tensor:
    """Σ ‖Δ̂ᵏ - Δ‖² / (agents · T) for each scene and sample, [S, K], from the displacements
    [N, K, T, 2] and [N, T, 2], and the scenes [N], numbered from 0."""
    errors = (moves - truth.unsqueeze(1)).flatten(2).square().sum(2) / moves.shape[2]
    return ops.scatter(errors, batch, reduce="mean")


def variety_loss(moves: Tensor, truth: Tensor, batch: Tensor) -> Tensor:
    """Social GAN's: the sum over the scenes of their least `scene_errors`."""
    return scene_errors(moves, truth, batch).amin(1).sum()


def adversarial_loss(logits: Tensor, is_real: bool) -> Tensor:
    """Binary cross-entropy against one smoothed label for the batch: U(0.7, 1) or U(0, 0.3)."""
    smoothing = 0.3 * torch.rand((), device=logits.device)
    label = 1 - smoothing if is_real else smoothing
    return binary_cross_entropy_with_logits(logits, label.expand_as(logits))
