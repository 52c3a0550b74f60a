"""The forecasting models by name, behind one call."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from graphtraj import ops
from graphtraj.models import MSN, EV2Net, FanNet, SocialGAN, TrajectoryTransformer, V2Net
from graphtraj.runtime.errors import InputError

MODELS: dict[str, type[Module]] = {
    "default": FanNet,
    "social-gan": SocialGAN,
    "transformer": TrajectoryTransformer,
    "msn": MSN,
    "v2net": V2Net,
    "ev2net": EV2Net,
}
_ROWS_AT_ONCE = 20_000  # futures; this bounds the working memory


@dataclass(frozen=True)
class Settings:
    """What a forecaster's weights belong to. Stored in the model file."""

    model: str = "default"
    """One of `MODELS`."""
    network: dict[str, Any] = field(default_factory=dict)
    """Arguments of that model's class."""
    trained_on: list[str] = field(default_factory=list)
    """A digest of each recording that it was trained or validated on."""

    def build(self) -> Module:
        if self.model not in MODELS:
            raise InputError(f"the model must be one of {', '.join(MODELS)}, not {self.model!r}")
        try:
            return MODELS[self.model](**self.network)
        except (TypeError, ValueError, RuntimeError) as error:
            raise InputError(f"{self.model} cannot be built with {self.network}: {error}") from None


def weighted_futures(
    network: Module, history: Tensor, batch: Tensor, targets: Tensor
) -> tuple[Tensor, Tensor]:
    """The targets' futures [M, K, 12, 2], and their probabilities [M, K] in falling order.

    Models that give no probabilities have equal ones, with the most central future first. Social
    GAN's are ordered scene by scene, since its sample k is one future of a whole scene.
    """
    if isinstance(network, SocialGAN):
        context, noise = network.encode(history, batch), network.draw_noise(batch)
        pieces = noise.split(max(_ROWS_AT_ONCE // len(batch), 1), dim=1)
        moves = torch.cat([network.decode(context, history, batch, z)[targets] for z in pieces], 1)
        scene = batch[targets].unique(return_inverse=True)[1]
        paths = _most_central_first(history[targets, None, -1:] + moves.cumsum(2), scene)
    elif isinstance(network, FanNet):
        paths, logits = network(history, batch, targets)
        probability, order = logits.double().softmax(1).sort(descending=True, stable=True)
        return paths[torch.arange(len(paths)).unsqueeze(1), order], probability
    else:
        seen = network.observe(history, batch, targets)  # type: ignore[operator]
        size = _ROWS_AT_ONCE // (20 if network.second_stage is None else 400)
        parts = (seen.of(slice(at, at + size)) for at in range(0, len(targets), size))
        paths = torch.cat([network.futures(part) for part in parts])  # type: ignore[operator]
        paths = _most_central_first(paths, targets)
    return paths, paths.new_full(paths.shape[:2], 1 / paths.shape[1], dtype=torch.float64)


def _most_central_first(paths: Tensor, group: Tensor) -> Tensor:
    """Order the futures by how near their ends are to each other, summed over each `group` [M]."""
    ends = (paths[:, :, -1] - paths[:, :1, -1]).float()
    spread = ops.scatter((ends.unsqueeze(1) - ends.unsqueeze(2)).norm(dim=3).sum(2), group)
    return paths[torch.arange(len(paths)).unsqueeze(1), spread.argsort(stable=True)[group]]
