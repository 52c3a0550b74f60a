"""The sizes that nowcasting takes. They are checked before anything of that size is made."""

import math
from numbers import Integral, Real
from typing import Any

from graphtraj.runtime.errors import InputError

MOST_PIXELS, LONGEST_SIDE = 1 << 27, 1 << 16  # of a frame
MOST_FRAMES = 250_000  # in one file
MOST_VALUES = 1 << 30  # in a nowcast, or in an array that can only be unpacked whole
LONGEST_HORIZON = 96
MOST_BATCH_PIXELS = 1 << 24  # of the crops of one step of training
MOST_WEIGHTS, LARGEST_ARGUMENT = 1 << 28, 1024  # of a network
_SCALES = {"step_minutes": (0.5, 60), "pixel_km": (0.02, 20)}


def check_size(name: object, height: int, width: int, frames: int = 1) -> None:
    """Before a file is read: a small one can unpack to more than the memory holds."""
    if min(height, width) < 1 or max(height, width) > LONGEST_SIDE or height * width > MOST_PIXELS:
        raise InputError(
            f"{name} has {height} x {width} pixels; "
            f"a frame may have 1 to {MOST_PIXELS:,}, and {LONGEST_SIDE:,} to a side"
        )
    if not 0 <= frames <= MOST_FRAMES:
        raise InputError(f"{name} has {frames:,} frames; a file may have up to {MOST_FRAMES:,}")


def check_scale(name: str, value: Any) -> None:
    least, most = _SCALES[name]
    if not isinstance(value, Real) or not least <= float(value) <= most:
        raise InputError(f"{name} must be from {least} to {most}, not {value!r}")


def check_horizon(name: object, shape: tuple[int, ...], horizon: Any) -> None:
    if not isinstance(horizon, Integral) or not 1 <= int(horizon) <= LONGEST_HORIZON:
        raise InputError(f"horizon must be from 1 to {LONGEST_HORIZON} steps, not {horizon!r}")
    if int(horizon) * math.prod(shape) > MOST_VALUES:
        raise InputError(
            f"{name}: {horizon} steps of {shape[0]} x {shape[1]} pixels are more than the "
            f"{MOST_VALUES:,} values that a nowcast may have; crop the grid, or forecast up to "
            f"{MOST_VALUES // math.prod(shape)} steps"
        )


def check_request(
    name: str, shape: tuple[int, ...], horizon: Any, step_minutes: Any, pixel_km: Any
) -> None:
    """Whether `horizon` steps can be forecast from the sequence `name`, of frames of `shape`."""
    check_size(name, *shape)
    check_horizon(name, shape, horizon)
    try:
        check_scale("step_minutes", step_minutes)
        check_scale("pixel_km", pixel_km)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
