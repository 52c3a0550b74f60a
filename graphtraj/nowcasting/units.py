"""From what a file stores to mm/h."""

import math
import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from graphtraj.runtime.errors import InputError

MARSHALL_PALMER = 200.0, 1.6
_ASK = "give --unit: mm/h, dBZ, or an accumulation such as mm/5min"
_MILLIMETRES = {"mm": 1.0, "kgm-2": 1.0, "kg/m2": 1.0, "cm": 10.0, "m": 1000.0, "in": 25.4}
_MINUTES = {"s": 1 / 60, "sec": 1 / 60, "min": 1.0, "h": 60.0, "hr": 60.0, "d": 1440.0}
_MINUTES |= {"second": 1 / 60, "minute": 1.0, "hour": 60.0, "day": 1440.0}
_DEPTH, _TIME = "|".join(_MILLIMETRES), "|".join(_MINUTES)
_UNIT = re.compile(rf"({_DEPTH})(?:(?:/|per)([1-9][\d]*(?:\.\d+)?)?({_TIME})s?|({_TIME})-1)?")
_FILL = 1e6  # larger values are NetCDF's default fill, or the like
ROUNDING = -0.5  # mm/h; interpolation leaves values a little below 0
_STRONGEST_ECHO = 100  # dBZ


@dataclass(frozen=True)
class Hints:
    """What files may leave unsaid. Each is an option of the commands, and none is guessed."""

    unit: str | None = None
    """Such as `"mm/h"`, `"dBZ"` or `"mm/5min"`."""
    gain: float | None = None
    offset: float = 0.0
    """An array's or an image's value is `gain * stored + offset`."""
    nodata: float | None = None
    """The stored value that means no coverage."""
    zr: tuple[float, float] | None = None
    """a and b of Z = a R^b. By default the file's, or else Marshall and Palmer's."""
    step_minutes: float | None = None
    pixel_km: float | None = None
    start: np.datetime64 | None = None
    """The first frame's time, in UTC."""
    variable: str | None = None
    """Of a NetCDF or .npz file, or an ODIM quantity."""
    importer: str | None = None
    """The name of one of pysteps' importers."""
    importer_options: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        sizes = {"step_minutes": self.step_minutes, "pixel_km": self.pixel_km, "gain": self.gain}
        for name, value in [*sizes.items(), *(("zr", value) for value in self.zr or ())]:
            if value is not None and not 0 < value < math.inf:
                raise InputError(f"{name} must be a number above 0, not {value}")
        if not math.isfinite(self.offset):
            raise InputError(f"offset must be a number, not {self.offset}")
        if self.unit is not None and not is_known(self.unit):
            raise InputError(f"the unit {self.unit!r} is unknown; {_ASK}")


def _plain(unit: str) -> str:
    unit = unit.lower().replace("⁻", "-").replace("¹", "1").replace("²", "2")
    return re.sub(r"[\s^*()·]|\.(?!\d)", "", unit)


def is_known(unit: str) -> bool:
    return _plain(unit) == "dbz" or _UNIT.fullmatch(_plain(unit)) is not None


def _factor(unit: str | None, minutes: float | None) -> float | None:
    """To mm/h, infinite for dBZ, and None if the unit or an accumulation's length is unknown."""
    if _plain(unit or "") == "dbz":
        return math.inf
    if not (match := _UNIT.fullmatch(_plain(unit or ""))):
        return None
    depth, count, per, inverse = match.groups()
    if per or inverse:
        minutes = float(count or 1) * _MINUTES[per or inverse]
    return 60 * _MILLIMETRES[depth] / minutes if minutes and minutes > 0 else None


@dataclass(frozen=True)
class Unit:
    """Calling it converts a frame."""

    name: str
    """Of the file."""
    factor: float
    zr: tuple[float, float]
    nodata: float | None

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """mm/h in float32, with NaN for no coverage. An echo of up to 0 dBZ is no rain."""
        values = np.ma.filled(values.astype(np.float64), np.nan)
        values[(values > _FILL) | (values == self.nodata)] = np.nan
        if self.factor < math.inf:
            rain = values * self.factor
            self._refuse(values, rain < ROUNDING, "no amount of rain")
            return rain.clip(min=0).astype(np.float32)
        self._refuse(values, values > _STRONGEST_ECHO, "no echo in dBZ")
        self._refuse(values, np.isfinite(values) & (values < -_STRONGEST_ECHO), "no echo in dBZ")
        a, b = self.zr
        return np.where(values <= 0, 0, (10 ** (values / 10) / a) ** (1 / b)).astype(np.float32)

    def _refuse(self, values: np.ndarray, is_bad: np.ndarray, problem: str) -> None:
        if is_bad.any():
            row, column = np.argwhere(is_bad)[0]
            raise InputError(
                f"{self.name}: {values[row, column]:g} at row {row}, column {column} is {problem}. "
                "If it means no coverage, give --nodata; else check --unit, --gain and --offset"
            )


def settle_unit(
    name: str,
    hints: Hints,
    stated: str | None = None,
    minutes: float | None = None,
    zr: tuple[float, float] | None = None,
) -> Unit:
    """The unit of the file `name`, which may have `stated` one, the `minutes` that it accumulates,
    and a Z-R relation."""
    own, given = _factor(stated, minutes), _factor(hints.unit, minutes)
    # Of an accumulation over an unknown time, it is known at least that it is no echo.
    is_depth = not own and is_known(stated or "")
    if given and (
        not math.isclose(own or given, given, rel_tol=0.01) or (is_depth and math.isinf(given))
    ):
        raise InputError(f"{name} says that it is in {stated}, which is not --unit {hints.unit}")
    if not (factor := own or given):
        unit = hints.unit or stated
        if unit and is_known(unit):
            raise InputError(
                f"{name} holds {unit} over an unknown time; give it, as --unit mm/5min"
            )
        found = f"has the unknown unit {stated!r}" if stated else "does not give its unit"
        raise InputError(f"{name} {found}; {_ASK}")
    return Unit(name, factor, hints.zr or zr or MARSHALL_PALMER, hints.nodata)
