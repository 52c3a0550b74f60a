"""Scores nowcasters on a sequence of frames."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from graphtraj.models.rain_features import IMPOSSIBLE
from graphtraj.nowcasting import baselines
from graphtraj.nowcasting.limits import check_request
from graphtraj.nowcasting.metrics import Scores
from graphtraj.nowcasting.nowcaster import Nowcaster
from graphtraj.nowcasting.outages import census, outages
from graphtraj.nowcasting.records import CONTEXT, HORIZON, Radar, digest
from graphtraj.runtime.errors import InputError
from graphtraj.runtime.progress import with_progress

Method = Callable[[np.ndarray, int, float, float], np.ndarray]  # as `Nowcaster.predict`

BASELINES: dict[str, Method] = {
    "persistence": baselines.persistence,
    "extrapolation": baselines.extrapolation,
}


def _windows(radar: Radar, cases: Iterable[int], horizon: int) -> Iterator[list[np.ndarray]]:
    """Each case's context and what follows it, with NaN for outages and for clutter. The frames
    that cases share are read once."""

    def read(step: int) -> tuple[np.ndarray, Any]:
        (rain,) = radar.read([step])
        counted = census(rain)
        rain[rain > IMPOSSIBLE] = np.nan
        return rain, counted

    held: dict[int, tuple[np.ndarray, Any]] = {}
    missing = np.broadcast_to(np.float32(np.nan), radar.grid.shape)
    for last in cases:
        steps = range(last + 1 - CONTEXT, last + 1 + horizon)
        held = {step: held[step] for step in steps if step in held}
        held |= {step: read(step) for step in steps if step not in held}
        is_blank = outages(held[step][1] for step in steps)[1]
        yield [missing if blank else held[s][0] for s, blank in zip(steps, is_blank, strict=True)]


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
    check_request(radar.name, radar.grid.shape, horizon, radar.step_minutes, radar.pixel_km)
    if not all(0 < value < math.inf for value in (*thresholds, window_km)):
        raise InputError("thresholds and the window must be numbers above 0")
    final = radar.last - horizon
    cases = [step for step in radar.frames if step % CONTEXT == CONTEXT - 1 and step <= final]
    methods = {"graphtraj": nowcaster.predict, **others}
    window = max(round(min(window_km / radar.pixel_km, 2 * max(radar.grid.shape))), 1)
    scores = {name: Scores(horizon, thresholds, window) for name in methods}
    known, is_known, count = set(nowcaster.settings.trained_on), False, 0
    for rain in _windows(radar, with_progress(cases, progress), horizon):
        if not all(np.isfinite(frame).any() for frame in rain[CONTEXT - 2 : CONTEXT]):
            continue
        past, future = np.stack(rain[:CONTEXT]), rain[CONTEXT:]
        count += 1
        is_known |= digest(past[-1]) in known
        for name, method in methods.items():
            try:
                forecast = method(past, horizon, radar.step_minutes, radar.pixel_km)
            except InputError as error:
                raise InputError(f"{radar.name}: {error}") from None
            for lead, observed in enumerate(future):
                scores[name].add(lead, forecast[lead], observed)
            del forecast  # before the next one is made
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
