"""How much the neighbours in each sector of an agent's circle change its forecast."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch

from graphtraj.forecasting.forecaster import Forecaster
from graphtraj.forecasting.records import OBSERVED, Forecast
from graphtraj.forecasting.validation import as_history
from graphtraj.models import SocialCircleBackbone
from graphtraj.models.motion import displacements, heading_of
from graphtraj.ops.geometry import polar, sector_of
from graphtraj.runtime.devices import device_of
from graphtraj.runtime.errors import InputError


class Influence(NamedTuple):
    forecast: Forecast
    """The agent's own, with everyone there."""
    heading: float
    """Where the first sector begins, in radians. They follow anticlockwise."""
    neighbours: np.ndarray
    """How many there are in each sector."""
    change: np.ndarray
    """Mean distance, in metres, from each future to the nearest one without those neighbours."""


def sector_influence(forecaster: Forecaster, history: Any, agent: int) -> Influence:
    """Forecast row `agent` of one scene's `history` [N, 8, 2] again without each sector in turn.

    The sectors are the model's own or, if it has no circle, eight from the agent's heading.
    """
    history, _ = as_history(history, None)
    if (
        history.shape[1] != OBSERVED
        or np.isnan(history[:, -1]).any()
        or not 0 <= agent < len(history)
    ):
        raise InputError(
            f"history must have {OBSERVED} steps, the last without NaN, and a row {agent}"
        )
    # The agent goes first, so that it draws the same noise each time.
    history = np.concatenate([history[[agent]], np.delete(history, agent, axis=0)])
    network = forecaster.network
    scene = torch.as_tensor(history, device=device_of(network))
    heading, sectors = heading_of(displacements(scene[:1]).sum(1)), 8
    if isinstance(network, SocialCircleBackbone) and network.circle is not None:
        heading, sectors = network.observe(scene).heading[:1], network.circle.sectors
        heading = heading + network.circle.swap_axes * math.pi / 2
    sector = sector_of(polar(scene[1:, -1] - scene[0, -1], heading)[1], sectors).cpu().numpy()

    def forecast_without(left_out: int) -> Forecast:
        kept = history[np.append(True, sector != left_out)]
        return forecaster.predict_scenes(kept, np.zeros(len(kept), int), np.zeros(1, int))

    forecast = forecast_without(-1)
    others = np.concatenate([forecast_without(number).paths for number in range(sectors)])
    apart = np.linalg.norm(forecast.paths[:, :, None] - others[:, None], axis=4).mean(3)
    return Influence(
        forecast, float(heading), np.bincount(sector, minlength=sectors), apart.min(2).mean(1)
    )
