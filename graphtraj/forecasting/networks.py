"""The forecasting models by name, behind one call."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from graphtraj import ops
from graphtraj.models import MSN, EV2Net, FanNet, SocialGAN, TrajectoryTransformer, V2Net
from graphtraj.models.motion import displacements
from graphtraj.runtime.settings import ModelSettings

MODELS: dict[str, type[Module]] = {
    "default": FanNet,
    "social-gan": SocialGAN,
    "transformer": TrajectoryTransformer,
    "msn": MSN,
    "v2net": V2Net,
    "ev2net": EV2Net,
}
PACES = 0.1, 0.3  # metres a step, between standing, strolling and walking
_SOFTNESS = 0.3  # of the mean distance between futures
_ROWS_AT_ONCE = 20_000  # futures; this bounds the working memory


@dataclass(frozen=True)
class Settings(ModelSettings):
    """A forecaster's. `trained_on` has a digest of each recording."""

    priors: list[list[float]] = field(default_factory=list)
    """For each `pace_class`, how often each style of a backbone came closest in training."""

    models = MODELS


def futures(
    network: Any, history: Tensor, batch: Tensor, targets: Tensor
) -> tuple[Tensor, Tensor | None]:
    """The targets' futures [M, K, 12, 2], and their logits [M, K] if the model gives any."""
    if isinstance(network, FanNet):
        return network(history, batch, targets)
    if isinstance(network, SocialGAN):
        context, noise = network.encode(history, batch), network.draw_noise(batch)
        pieces = noise.split(max(_ROWS_AT_ONCE // len(batch), 1), dim=1)
        moves = torch.cat([network.decode(context, history, batch, z)[targets] for z in pieces], 1)
        offsets = _most_central_first(moves.cumsum(2), batch[targets])
        return history[targets, None, -1:] + offsets, None
    seen = network.observe(history, batch, targets)
    size = _ROWS_AT_ONCE // (20 if network.second_stage is None else 400)
    parts = (seen.of(slice(at, at + size)) for at in range(0, len(targets), size))
    return torch.cat([network.futures(part) for part in parts]), None


def likeliest_first(
    paths: Tensor, logits: Tensor | None, history: Tensor, priors: Sequence[Sequence[float]]
) -> tuple[Tensor, Tensor]:
    """What `futures` gave for targets with this `history`, as paths and falling probabilities.
    Without logits, those follow from the `priors`, or else are equal."""
    if logits is None and priors:
        prior = paths.new_tensor(priors)[pace_class(history)]
        spread = (_end_distances(paths) * prior.unsqueeze(1)).sum(2)
        logits = prior.log() - spread / (_SOFTNESS * (spread * prior).sum(1, keepdim=True) + 1e-9)
    logits = paths.new_zeros(paths.shape[:2]) if logits is None else logits
    probability, order = logits.double().softmax(1).sort(descending=True, stable=True)
    return _in_order(paths, order), probability


def pace_class(history: Tensor) -> Tensor:
    """How many of `PACES` each agent exceeds, [N]. One style serves all who stand, and so wins
    often, but says nothing of a walker."""
    pace = displacements(history)[:, -3:].mean(1).norm(dim=1)
    return torch.bucketize(pace, pace.new_tensor(PACES))


def _end_distances(paths: Tensor) -> Tensor:
    """Between the ends of each agent's futures, [M, K, K]."""
    return (paths[:, :, None, -1] - paths[:, None, :, -1]).norm(dim=3)


def _in_order(paths: Tensor, order: Tensor) -> Tensor:
    return paths[torch.arange(len(paths), device=paths.device).unsqueeze(1), order]


def _most_central_first(paths: Tensor, batch: Tensor) -> Tensor:
    """Orders Social GAN's samples scene by scene, since sample k is one future of a whole scene."""
    scene = batch.unique(return_inverse=True)[1]
    spread = ops.scatter(_end_distances(paths).sum(2), scene)
    return _in_order(paths, spread.argsort(stable=True)[scene])
