"""Checks what a nowcast is asked to start from."""

import math
import warnings
from numbers import Integral, Real
from typing import Any

import numpy as np

from graphtraj.models.rain_features import IMPOSSIBLE
from graphtraj.nowcasting.outages import census, has_pair, outages
from graphtraj.nowcasting.records import CONTEXT
from graphtraj.nowcasting.units import too_negative
from graphtraj.runtime.arrays import as_array
from graphtraj.runtime.errors import InputError

LONGEST_HORIZON = 96
LARGEST_NOWCAST = 1 << 30  # values, or 4 GiB
_USUAL_STEPS, _USUAL_PIXELS = (0.5, 60), (0.02, 20)  # minutes and km


def check_request(shape: tuple[int, ...], horizon: Any, step_minutes: Any, pixel_km: Any) -> None:
    if not isinstance(horizon, Integral) or not 1 <= int(horizon) <= LONGEST_HORIZON:
        raise InputError(f"horizon must be from 1 to {LONGEST_HORIZON} steps, not {horizon!r}")
    for name, value, (least, most) in (
        ("step_minutes", step_minutes, _USUAL_STEPS),
        ("pixel_km", pixel_km, _USUAL_PIXELS),
    ):
        if not isinstance(value, Real) or not least <= float(value) <= most:
            raise InputError(f"{name} must be from {least} to {most}, not {value!r}")
    if int(horizon) * math.prod(shape) > LARGEST_NOWCAST:
        raise InputError(
            f"{horizon} steps of {shape[0]} x {shape[1]} pixels are more than the "
            f"{LARGEST_NOWCAST:,} values that a nowcast may have; crop the grid or forecast fewer"
        )


def as_context(rain: Any) -> np.ndarray:
    """The frames that are read, as float32 [T, H, W]."""
    frames = rain[-CONTEXT:] if getattr(rain, "ndim", 0) == 3 else rain
    if isinstance(frames, list | tuple) and any(map(np.ma.is_masked, frames)):
        frames = np.ma.array(frames)
    frames = as_array(frames, "rain", np.float32, ("T", "H", "W"))[-CONTEXT:]
    if len(frames) < 2 or not frames.size:
        raise InputError(f"rain must have at least 2 frames with pixels, not {list(frames.shape)}")
    if (is_negative := too_negative(frames)).any():
        frame, row, column = np.argwhere(is_negative)[0]
        raise InputError(
            f"rain[{frame - len(frames)}, {row}, {column}] is {frames[frame, row, column]:g}. "
            "Give mm/h, not dBZ, with NaN where there is no coverage"
        )
    if np.count_nonzero(frames[-1] > IMPOSSIBLE) > np.count_nonzero(frames[-1] <= IMPOSSIBLE):
        raise InputError(
            f"most of the last frame is above {IMPOSSIBLE:g} mm/h. Check its unit, and that it has "
            "NaN where there is no coverage"
        )
    return frames


def usable_frames(frames: np.ndarray) -> np.ndarray:
    """Which frames [T] hold an observation. Warns of what the caller may not know."""
    is_uncovered, is_blank = outages(map(census, frames))
    is_usable = ~(is_uncovered | is_blank)
    if is_usable.any() and not has_pair(is_usable):
        raise InputError(
            f"motion needs two frames in a row, but {np.count_nonzero(~is_usable)} of the "
            f"last {len(frames)} time steps are missing"
        )
    if is_blank.any():
        ages = ", ".join(map(str, np.flatnonzero(is_blank[::-1])))
        message = f"a blank frame among wet ones was read as missing: {ages} steps before the last"
        warnings.warn(message, stacklevel=3)
    if is_uncovered[-1]:
        late = is_usable[::-1].argmax()
        start = f"starts {late} steps before it" if is_usable.any() else "has none either"
        warnings.warn(f"the last frame has no coverage, so the nowcast {start}", stacklevel=3)
    return is_usable
