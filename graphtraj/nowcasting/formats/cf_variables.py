"""The variables of a NetCDF file, and what CF's attributes make of their stored numbers."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from graphtraj.runtime.errors import import_extra

_FILLS, SCALES = ("_FillValue", "missing_value"), ("scale_factor", "add_offset")
_STORAGE = *_FILLS, *SCALES, "_Unsigned", "coordinates"
_SIGNS = {"true": ("i", "u"), "false": ("u", "i")}  # by `_Unsigned`
_LONGEST_LIST = 1 << 23  # values of a variable that is no field


class Stored:
    """A variable of an open file. Its values are read when they are asked for."""

    def __init__(self, source: Any) -> None:
        self.source, self.name, self.attrs = source, source.name, vars(source)
        self.is_numeric = np.dtype(source.dtype).kind in "iuf" and self.attrs.get("dtype") != "bool"
        shape = source.shape
        # Classic files hold text as characters along a last dimension.
        self.is_spelt = source.dtype == "S1" and bool(shape and shape[-1])
        self.dims: tuple[str, ...] = source.dimensions[: len(shape) - self.is_spelt]
        self.sizes = dict(zip(self.dims, shape, strict=False))
        self.size = math.prod(shape[: len(self.dims)])
        self.is_vast = math.prod(shape) > _LONGEST_LIST

    @cached_property
    def values(self) -> np.ndarray:
        raw = np.asarray(self.source[...])
        if self.is_spelt:
            return raw.view(f"S{raw.shape[-1]}")[..., 0]
        return unpacked(raw, self.attrs) if self.is_numeric else raw

    @property
    def meaning(self) -> dict[str, Any]:
        """The attributes that still hold for `values`."""
        return {name: value for name, value in self.attrs.items() if name not in _STORAGE}


@contextmanager
def open_netcdf(path: Path) -> Iterator[Any]:
    """Its variables give what is stored. The library would mask more or less than CF means."""
    with import_extra("netCDF4", "radar").Dataset(path) as file:
        file.set_auto_maskandscale(False)
        file.set_auto_chartostring(False)
        yield file


def variables_of(file: Any) -> dict[str, Stored]:
    """Without those that are too long to be axes, and are no fields."""
    found = map(Stored, file.variables.values())
    return {v.name: v for v in found if not v.is_vast or (v.is_numeric and len(v.dims) > 1)}


def unpacked(raw: np.ndarray, attrs: dict[str, Any]) -> np.ndarray:
    """scale_factor * raw + add_offset, with NaN for the declared fill values."""
    values = numbers = raw
    if change := _SIGNS.get(str(attrs.get("_Unsigned"))):
        values = numbers = raw.view(raw.dtype.str.replace(*change))
    if scales := [np.asarray(attrs[name]).dtype for name in SCALES if name in attrs]:
        values = numbers.astype(np.result_type(np.float32, numbers.dtype, *scales))
        values *= attrs.get("scale_factor", 1)
        values += attrs.get("add_offset", 0)
    for fill in [fill for name in _FILLS if name in attrs for fill in np.array(attrs[name]).flat]:
        if fill == fill and (is_fill := (raw == fill) | (numbers == fill)).any():
            values = np.where(is_fill, np.float32(np.nan), values)
    return values


def valid_values(raw: np.ndarray, attrs: dict[str, Any]) -> np.ndarray:
    """As `unpacked`, with NaN also for NetCDF's default fill and beyond the valid range."""
    values, invalid = unpacked(raw, attrs), []
    if "_FillValue" not in attrs:
        invalid.append(raw == import_extra("netCDF4", "radar").default_fillvals[raw.dtype.str[1:]])
    least, most = attrs.get("valid_range", (attrs.get("valid_min"), attrs.get("valid_max")))
    for limit, is_beyond in ((least, np.less), (most, np.greater)):
        if limit is not None and not isinstance(limit, str) and "_Unsigned" not in attrs:
            # CF has limits as stored, but fractional ones for integers can only be as unpacked.
            is_unpacked = np.asarray(limit).dtype.kind == "f" and raw.dtype.kind != "f"
            invalid.append(is_beyond(values if is_unpacked else raw, limit))
    return np.where(np.any(invalid, 0), np.float32(np.nan), values) if invalid else values
