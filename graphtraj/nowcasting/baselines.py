"""What a nowcaster must beat. Each is called as `Nowcaster.predict` is."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import Module
from torch.nn.functional import pad

from graphtraj.models.drift_rnn import Plan
from graphtraj.models.fields import trajectories
from graphtraj.models.optical_flow import estimate_motion
from graphtraj.models.rain_features import halve, with_margin
from graphtraj.nowcasting.networks import Settings
from graphtraj.nowcasting.nowcaster import Nowcaster


def persistence(rain: np.ndarray, horizon: int, *_: Any) -> np.ndarray:
    """The last frame stays as it is."""
    return np.broadcast_to(rain[-1], (horizon, *rain.shape[1:]))


class _Extrapolation(Module):
    def plan(self, rain: Tensor, horizon: int, *_: Tensor) -> Plan:
        roots, seen = with_margin(rain)
        paths = trajectories(estimate_motion(halve(roots, seen)).main, horizon).movedim(2, 4)
        no_offset = pad(paths, (0, 1))
        return Plan(roots[:, -1].unsqueeze(3), torch.cat([no_offset, no_offset[..., 2:] + 1], 4))


def extrapolation(rain: np.ndarray, *arguments: Any) -> np.ndarray:
    """The last frame moves with the default model's motion, and keeps its shape and strength."""
    return Nowcaster(Settings(), _Extrapolation()).predict(rain, *arguments)
