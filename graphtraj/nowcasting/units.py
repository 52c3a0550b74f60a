"""From what a file stores to mm/h."""

import math
import re
from dataclasses import dataclass, field
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np

from graphtraj.nowcasting.limits import check_scale
from graphtraj.runtime.errors import InputError

MARSHALL_PALMER = 200.0, 1.6
_ASK = "give --unit: mm/h, dBZ, or an accumulation such as mm/5min"
_MILLIMETRES = {"mm": 1.0, "kgm-2": 1.0, "kg/m2": 1.0, "cm": 10.0, "m": 1000.0, "in": 25.4}
_MINUTES = {"s": 1 / 60, "sec": 1 / 60, "min": 1.0, "h": 60.0, "hr": 60.0, "d": 1440.0}
_MINUTES |= {"second": 1 / 60, "minute": 1.0, "hour": 60.0, "day": 1440.0}
_DEPTH, _TIME = "|".join(_MILLIMETRES), "|".join(_MINUTES)
_UNIT = re.compile(rf"({_DEPTH})(?:(?:/|per)([1-9][\d]*(?:\.\d+)?)?({_TIME})s?|({_TIME})-1)?")
_FILL = 1e6  # larger values are NetCDF's default fill, or the like
# Interpolation leaves values a little below 0 mm/h, and bias correction a few further down.
_OFTEN_BELOW, _RARELY_BELOW, _RARELY = -0.5, -5, 1e-3
_STRONGEST_ECHO = 100  # dBZ


class NotRainError(InputError):
    """Neither a file nor the hints say that it holds rain. Beside radar files, it is a stray."""


@dataclass(frozen=True)
class Hints:
    """What files may leave unsaid. Each is an option of the commands, and none is guessed."""

    unit: str | None = None
    """Such as `"mm/h"`, `"dBZ"` or `"mm/5min"`."""
    gain: float | None = None
    offset: float = 0.0
    """A value is `gain * stored + offset`, in a file that has no scale of its own."""
    nodata: float | None = None
    """The stored value that means no coverage."""
    zr: tuple[float, float] | None = None
    """a and b of Z = a R^b. By default the file's, or else Marshall and Palmer's."""
    step_minutes: float | None = None
    pixel_km: float | None = None
    start: np.datetime64 | str | None = None
    """The first frame's time, in UTC."""
    time_format: str | None = None
    """Of the time in the files' paths, as for `strptime`."""
    variable: str | None = None
    """Of a NetCDF or .npz file, or an ODIM quantity."""
    importer: str | None = None
    """The name of one of pysteps' importers."""
    importer_options: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in ("step_minutes", "pixel_km"):
            if (value := getattr(self, name)) is not None:
                check_scale(name, value)
        if self.zr is not None and np.shape(self.zr) != (2,):
            raise InputError(f"zr must be the two numbers a and b of Z = a R^b, not {self.zr!r}")
        for name, value in [("gain", self.gain), *(("zr", value) for value in self.zr or ())]:
            if value is not None and not (isinstance(value, Real) and 0 < float(value) < math.inf):
                raise InputError(f"{name} must be a number above 0, not {value!r}")
        if not isinstance(self.offset, Real) or not math.isfinite(self.offset):
            raise InputError(f"offset must be a number, not {self.offset!r}")
        if not isinstance(self.nodata, Real | None):
            raise InputError(f"nodata must be a number, not {self.nodata!r}")
        if self.unit is not None and not kind_of_unit(self.unit):
            raise InputError(f"the unit {self.unit!r} is unknown; {_ASK}")


def too_negative(rain: np.ndarray) -> np.ndarray:
    """Where mm/h must be a fill value, or another unit."""
    is_below = rain < _OFTEN_BELOW
    return is_below if np.count_nonzero(is_below) > _RARELY * rain.size else rain < _RARELY_BELOW


def _plain(unit: str) -> str:
    unit = unit.lower().replace("⁻", "-").replace("¹", "1").replace("²", "2")
    return re.sub(r"[\s^*()·]|\.(?!\d)", "", unit)


@lru_cache(maxsize=64)
def kind_of_unit(unit: str) -> str | None:
    """`"rate"`, `"amount"` or `"echo"`, if the unit is known."""
    if match := _UNIT.fullmatch(_plain(unit)):
        return "rate" if match[3] or match[4] else "amount"
    return "echo" if _plain(unit) == "dbz" else None


@lru_cache(maxsize=64)
def _factor(unit: str, minutes: float | None) -> float | None:
    """From a rate, or from an amount that fell in `minutes`, to mm/h."""
    if not (match := _UNIT.fullmatch(_plain(unit))):
        return None
    depth, count, per, inverse = match.groups()
    if per or inverse:
        minutes = float(count or 1) * _MINUTES[per or inverse]
    return 60 * _MILLIMETRES[depth] / minutes if minutes and minutes > 0 else None


@dataclass(frozen=True)
class Unit:
    """Calling it converts a frame of the file `name`."""

    name: str
    hints: Hints
    factor: float | None
    """To mm/h, or None for dBZ."""
    zr: tuple[float, float]

    def __call__(self, values: np.ndarray, stored: np.ndarray | None = None) -> np.ndarray:
        """mm/h in float32, with NaN for no coverage, from the file's `values`, which it may have
        `stored` as other numbers. An echo of up to 0 dBZ is no rain."""
        gain, offset, nodata = self.hints.gain or 1, self.hints.offset, self.hints.nodata
        is_scaled, is_masked = gain != 1 or offset != 0, np.ma.getmask(values)
        # Arithmetic is in float64 and rounded once, or levels such as 6 x 0.05 would cross `WET`.
        # It is in place: a large frame is half a gigabyte.
        with np.errstate(over="ignore"):
            values = np.array(values, np.float64 if is_scaled or self.factor != 1 else np.float32)
        if is_masked is not np.ma.nomask:
            values[is_masked] = np.nan
        values[values > _FILL] = np.nan
        if nodata is not None:
            least, most = sorted((nodata * (1 - 1e-6), nodata * (1 + 1e-6)))
            for numbers in (values,) if stored is None else (values, stored):
                values[(numbers >= least) & (numbers <= most)] = np.nan
        if is_scaled:
            values *= gain
            values += offset
        if self.factor is not None:
            rain = values
            if values.dtype != np.float32:
                rain = np.multiply(values, self.factor, out=np.empty(values.shape, np.float32))
            if (rain < 0).any():
                self._refuse(values, too_negative(rain), "no amount of rain")
                rain.clip(min=0, out=rain)
            return rain
        is_absurd = (values > _STRONGEST_ECHO) | (values < -_STRONGEST_ECHO)
        self._refuse(values, is_absurd & np.isfinite(values), "no echo in dBZ")
        (a, b), has_echo = self.zr, values > 0
        rain = np.where(np.isnan(values), np.float32(np.nan), np.float32(0))
        rain[has_echo] = (10 ** (values[has_echo] / 10) / a) ** (1 / b)
        return rain

    def _refuse(self, values: np.ndarray, is_bad: np.ndarray, problem: str) -> None:
        if is_bad.any():
            row, column = np.unravel_index(is_bad.argmax(), is_bad.shape)
            raise InputError(
                f"{self.name}: {values[row, column]:g} at row {row}, column {column} is {problem}. "
                "If it means no coverage, give --nodata; else check the unit and the scale"
            )


def settle_unit(
    name: str,
    hints: Hints,
    stated: str | None = None,
    minutes: float | None = None,
    zr: tuple[float, float] | None = None,
    is_scaled: bool = False,
) -> Unit:
    """The unit of the file `name`. It may have `stated` one, with the `minutes` that it accumulates
    and a Z-R relation, and `is_scaled` if it has a gain of its own."""
    if is_scaled and (hints.gain is not None or hints.offset):
        raise InputError(f"{name} has a scale of its own; leave out --gain and --offset")
    units = [unit for unit in (stated, hints.unit) if unit and kind_of_unit(unit)]
    if not units:
        found = f"has the unknown unit {stated!r}" if stated else "does not give its unit"
        raise NotRainError(f"{name} {found}; {_ASK}")
    echoes = {kind_of_unit(unit) == "echo" for unit in units}
    factors = [factor for unit in units if (factor := _factor(unit, minutes))]
    if len(echoes) > 1 or max(factors, default=1) > 1.01 * min(factors, default=1):
        raise InputError(f"{name} says that it is in {stated}, which is not --unit {hints.unit}")
    if not factors and echoes != {True}:
        raise InputError(
            f"{name} holds {units[0]} over an unknown time; give it, as --unit mm/5min"
        )
    return Unit(name, hints, factors[0] if factors else None, hints.zr or zr or MARSHALL_PALMER)
