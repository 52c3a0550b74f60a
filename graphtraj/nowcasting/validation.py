"""Checks what a nowcast is asked to start from."""

import warnings
from typing import Any

import numpy as np

from graphtraj.models.rain_features import IMPOSSIBLE
from graphtraj.nowcasting.limits import check_request
from graphtraj.nowcasting.outages import census, has_pair, outages
from graphtraj.nowcasting.records import CONTEXT
from graphtraj.nowcasting.units import too_negative
from graphtraj.runtime.arrays import as_array
from graphtraj.runtime.errors import InputError


def as_context(rain: Any, horizon: Any, step_minutes: Any, pixel_km: Any) -> np.ndarray:
    """The frames that are read, as float32 [T, H, W], if that nowcast can be made from them."""
    frames = rain
    if getattr(rain, "ndim", 0) == 3:  # before a memory map is read, or an array converted
        frames = rain[-CONTEXT:]
        check_request("rain", tuple(rain.shape[1:]), horizon, step_minutes, pixel_km)
    if isinstance(frames, list | tuple) and any(map(np.ma.is_masked, frames)):
        frames = np.ma.array(frames)
    frames = as_array(frames, "rain", np.float32, ("T", "H", "W"))[-CONTEXT:]
    if len(frames) < 2 or not frames.size:
        raise InputError(f"rain must have at least 2 frames with pixels, not {list(frames.shape)}")
    check_request("rain", frames.shape[1:], horizon, step_minutes, pixel_km)
    if (is_negative := too_negative(frames)).any():
        frame, row, column = np.unravel_index(is_negative.argmax(), frames.shape)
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
