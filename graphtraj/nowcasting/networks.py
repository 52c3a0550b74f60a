"""The nowcasting models by name, behind the calls of `DriftRNN`."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from graphtraj.models import DriftRNN, PredRNN
from graphtraj.models.rain_features import as_roots
from graphtraj.ops.reference import sampled
from graphtraj.runtime.errors import InputError
from graphtraj.runtime.settings import build

_SMALL = {"hidden_channels": [32, 32], "kernel_size": 3, "patch_size": 8}

# Each model's class, and its arguments. Model files store them, so they may change.
MODELS: dict[str, tuple[type[Module], dict[str, Any]]] = {
    "default": (DriftRNN, {"hidden_channels": 16, "num_layers": 2, "calibrate": True}),
    "predrnn": (PredRNN, _SMALL),
    "predrnn-v2": (PredRNN, _SMALL | {"decoupling": True}),
    "predrnn++": (PredRNN, _SMALL | {"cell": "causal"}),
    "convlstm": (PredRNN, _SMALL | {"cell": "convlstm"}),
}


@dataclass(frozen=True)
class Settings:
    """What a nowcaster's weights belong to. Stored in the model file."""

    model: str = "default"
    """One of `MODELS`."""
    network: dict[str, Any] = field(default_factory=dict)
    """Arguments of that model's class."""
    trained_on: list[str] = field(default_factory=list)
    """The digests of frames that it was trained or validated on."""

    def build(self) -> Any:
        return build(self.model, kind_of(self.model)[0], self.network)


def kind_of(model: str) -> tuple[type[Module], dict[str, Any]]:
    if model not in MODELS:
        raise InputError(f"the model must be one of {', '.join(MODELS)}, not {model!r}")
    return MODELS[model]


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
