"""The nowcasting models by name, behind the calls of `DriftRNN`."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from graphtraj.models import DriftRNN, PredRNN
from graphtraj.models.rain_features import as_roots
from graphtraj.nowcasting.recipes import OPTIONS
from graphtraj.ops.geometry import sampled
from graphtraj.runtime.settings import ModelSettings

MODELS: dict[str, type[Module]] = {**dict.fromkeys(OPTIONS, PredRNN), "default": DriftRNN}


@dataclass(frozen=True)
class Settings(ModelSettings):
    """A nowcaster's. `trained_on` has digests of frames."""

    models = MODELS


def as_frames(rain: Tensor) -> Tensor:
    """What a plain `PredRNN` reads of mm/h [B, T, H, W]: square roots, and 0 where not seen."""
    return as_roots(rain)[0].unsqueeze(2)


def plan(network: Any, rain: Tensor, horizon: int, step_minutes: Tensor, pixel_km: Tensor) -> Any:
    """As `DriftRNN.plan`."""
    if isinstance(network, PredRNN):
        return network(as_frames(rain), horizon)[:, :, 0]
    return network.plan(rain, horizon, step_minutes, pixel_km)


def render(planned: Any, rows: Tensor, columns: Tensor) -> Tensor:
    """As `DriftRNN.render`."""
    if not isinstance(planned, Tensor):
        return DriftRNN.render(planned, rows.to(planned.cells), columns.to(planned.cells))
    y, x = torch.meshgrid(rows.to(planned), columns.to(planned), indexing="ij")
    shape = len(planned), -1, -1
    return sampled(planned, x.expand(shape), y.expand(shape), "border")
