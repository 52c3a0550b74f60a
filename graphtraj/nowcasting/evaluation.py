"""Scores nowcasters on a sequence of frames."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from graphtraj.models.rain_features import IMPOSSIBLE
from graphtraj.nowcasting import baselines
from graphtraj.nowcasting.metrics import Scores
from graphtraj.nowcasting.nowcaster import Nowcaster
from graphtraj.nowcasting.outages import census, outages
from graphtraj.nowcasting.records import CONTEXT, HORIZON, Radar, digest
from graphtraj.nowcasting.validation import check_request
from graphtraj.runtime.errors import InputError
from graphtraj.runtime.progress import with_progress

Method = Callable[[np.ndarray, int, float, float], np.ndarray]  # as `Nowcaster.predict`

BASELINES: dict[str, Method] = {
    "persistence": baselines.persistence,
    "extrapolation": baselines.extrapolation,
}


def _observed(radar: Radar, last: int, horizon: int) -> np.ndarray:
    """The context and what follows it, with NaN for outages and for clutter."""
    rain = radar.read(range(last + 1 - CONTEXT, last + 1 + horizon))
    rain[outages(map(census, rain))[1]] = np.nan
    rain[rain > IMPOSSIBLE] = np.nan
    return rain


def evaluate_nowcaster(
    nowcaster: Nowcaster,
    radar: Radar,
    horizon: int = HORIZON,
    thresholds: Sequence[float] = (1, 4),
    window_km: float = 16,
    others: Mapping[str, Method] = BASELINES,
    progress: str | None = None,
) -> dict[str, Any]:
    """Scores beside those of the `others`, over nowcasts from steps 5, 11, 17, ...

    A case needs its last two inputs, and its whole horizon within the sequence. Frames that are
    missing from that horizon are not scored.

    Returns:
        `cases`, `step_minutes`, and `methods`: for each its `Scores.summary` over all leads, with
        a list of the same for each lead under `leads`.
    """
    check_request(radar.grid.shape, horizon, radar.step_minutes, radar.pixel_km)
    if not all(0 < value < math.inf for value in (*thresholds, window_km)):
        raise InputError("thresholds and the window must be numbers above 0")
    final = radar.last - horizon
    cases = [step for step in radar.frames if step % CONTEXT == CONTEXT - 1 and step <= final]
    methods = {"graphtraj": nowcaster.predict, **others}
    window = max(round(min(window_km / radar.pixel_km, 2 * max(radar.grid.shape))), 1)
    scores = {name: Scores(horizon, thresholds, window) for name in methods}
    known, is_known, count = set(nowcaster.settings.trained_on), False, 0
    for last in with_progress(cases, progress):
        rain = _observed(radar, last, horizon)
        past, future, is_usable = rain[:CONTEXT], rain[CONTEXT:], np.isfinite(rain).any((1, 2))
        if not is_usable[CONTEXT - 2 : CONTEXT].all():
            continue
        count += 1
        is_known |= digest(past[-1]) in known
        for name, method in methods.items():
            forecast = method(past, horizon, radar.step_minutes, radar.pixel_km)
            for lead, frames in enumerate(zip(forecast, future, strict=True)):
                scores[name].add(lead, *frames)
    if not count:
        raise InputError(
            f"{radar.name} has {len(radar.frames)} frames, "
            f"but scoring a horizon of {horizon} needs {CONTEXT + horizon} in a row"
        )
    if is_known:
        warnings.warn(
            f"the model was trained on {radar.name}, so its scores there are too good", stacklevel=2
        )
    leads = [slice(lead, lead + 1) for lead in range(horizon)]
    return {
        "cases": count,
        "step_minutes": radar.step_minutes,
        "methods": {
            name: sums.summary() | {"leads": [sums.summary(lead) for lead in leads]}
            for name, sums in scores.items()
        },
    }
