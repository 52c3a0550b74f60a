"""CF NetCDF, with one frame or many."""

import math
import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from graphtraj.nowcasting.formats import cf_time
from graphtraj.nowcasting.formats.blocks import Block, kept_block
from graphtraj.nowcasting.formats.cf_variables import (
    SCALES,
    Stored,
    open_netcdf,
    valid_values,
    variables_of,
)
from graphtraj.nowcasting.limits import check_size
from graphtraj.nowcasting.projections import pixel_size
from graphtraj.nowcasting.records import Frame, Grid, Variable
from graphtraj.nowcasting.units import Hints, NotRainError, Unit, kind_of_unit, settle_unit
from graphtraj.runtime.errors import InputError

_RAIN = re.compile(r"(?<![a-z])(precip|rain|prcp)")
_ABOUT_RAIN = re.compile(r"(?<![a-z])(err|uncert|quality|type|flag|prob|std)")
_POSITION = re.compile(r"degrees?_?(north|east|n|e)?", re.IGNORECASE)
# Values that are unpacked at once: enough to outweigh opening the file, and at most.
_LEAST_BLOCK, _MOST_BLOCK = 1 << 19, 1 << 26
_OTHER = 4  # the rank of a field that nothing marks as rain


def _check_whole(path: Path) -> None:
    """NetCDF's library reads zeros, which are no rain, past the end of a cut classic file."""
    with path.open("rb") as file:
        if (version := file.read(4)) in (b"CDF\x01", b"CDF\x02"):
            from scipy.io import netcdf_file

            file.seek(0)
            netcdf_file(file, mmap=True).close()
    if version == b"CDF\x05":  # which SciPy does not read
        with open_netcdf(path) as file:
            sizes = (math.prod(v.shape) * v.dtype.itemsize for v in file.variables.values())
            if sum(sizes) > path.stat().st_size:
                raise EOFError("it is shorter than its variables")


def _rank(field: Stored) -> int:
    """Rain rates come first, then amounts, then echoes, then all that may be something else."""
    attrs, units = field.attrs, str(field.attrs.get("units", ""))
    names = f"{field.name} {attrs.get('standard_name')} {attrs.get('long_name')}".lower()
    kind, is_rain = kind_of_unit(units), bool(_RAIN.search(names))
    if _ABOUT_RAIN.search(names):
        return _OTHER + 1
    if kind == "rate" and (is_rain or units.lower().startswith(("mm", "kg"))):  # not wind
        return 0
    return 1 if kind == "amount" and is_rain else 2 if kind == "echo" else 3 if is_rain else _OTHER


def _choose_rain(path: Path, fields: list[Stored], hints: Hints) -> Stored:
    named = [field for field in fields if hints.variable in (None, field.name)]
    chosen = [field for field in named if _rank(field) == min(map(_rank, named))]
    if len(chosen) != 1:
        names = ", ".join(field.name for field in fields) or "no field"
        kind = InputError if min(map(_rank, fields), default=_OTHER) < _OTHER else NotRainError
        raise kind(f"{path} holds {names}; choose the rain with --variable")
    return chosen[0]


def _about_grid(file: Any, variables: dict[str, Stored]) -> set[str]:
    """The names of coordinates and of their bounds."""
    names = set(str(getattr(file, "coordinates", "")).split())
    for name, found in variables.items():
        names.update(str(found.attrs.get("coordinates", "")).split())
        names.add(str(found.attrs.get("bounds", "")))
        if name in found.dims or _POSITION.fullmatch(str(found.attrs.get("units", ""))):
            names.add(name)
    return names


def _grid(file: Any, rain: str, dims: tuple[str, ...]) -> Grid:
    variables = variables_of(file)
    field, about_grid = variables[rain], _about_grid(file, variables)
    coordinates = {
        name: Variable(
            axis.dims, axis.values, {k: v for k, v in axis.meaning.items() if k != "bounds"}
        )
        for name, axis in variables.items()
        if name in about_grid and axis.is_numeric and axis.dims and set(axis.dims) <= set(dims)
    }
    has_axes = all(dim in coordinates for dim in dims)
    pixel_km = pixel_size(*(coordinates[dim] for dim in dims)) if has_axes else None
    mapping = variables.get(str(field.attrs.get("grid_mapping")).partition(":")[0])
    shape = tuple(field.sizes[dim] for dim in dims)
    return Grid(shape, pixel_km, dims, coordinates, {} if mapping is None else mapping.meaning)


def _unpack(
    path: Path, rain: str, along: str | None, space: tuple[str, ...], length: int, number: int
) -> Block:
    """Block `number` of `length` frames as they are stored, [length, H, W]."""
    with open_netcdf(path) as file:
        field, grid = file.variables[rain], _grid(file, rain, space)
        dims, frames = field.dimensions, slice(number * length, (number + 1) * length)
        stored = field[tuple(frames if dim == along else slice(None) for dim in dims)]
    return np.moveaxis(stored, dims.index(along) if along else 0, 0).reshape(-1, *grid.shape), grid


def _block_length(rain: Stored, along: str | None, pixels: int) -> int:
    """In frames. Reading one unpacks all those that were compressed with it."""
    chunks = rain.source.chunking()
    together = chunks[rain.dims.index(along)] if along and isinstance(chunks, list) else 1
    length = together * max(_LEAST_BLOCK // (together * pixels), 1)
    return max(min(length, _MOST_BLOCK // pixels), 1)


def _check_even(path: Path, axis: Stored) -> None:
    """Times that cannot be read as dates must at least hide no gap."""
    steps = np.diff(axis.values) if axis.is_numeric else np.zeros(axis.size - 1)
    if len(steps) and not (steps.min() > 0 and steps.max() < 1.25 * steps.min()):
        raise InputError(
            f"{path}: {axis.name} cannot be read as dates, and does not rise in even steps; "
            "give it units such as 'minutes since 2024-05-01 12:00'"
        )


def netcdf_frames(path: Path, hints: Hints) -> list[Frame]:
    """The field whose name and unit are those of rain. Its two dimensions keep their order."""
    _check_whole(path)
    with open_netcdf(path) as file:
        variables = variables_of(file)
        about_grid = _about_grid(file, variables)
        fields = [v for v in variables.values() if v.is_numeric and len(v.dims) > 1]
        rain = _choose_rain(path, [v for v in fields if v.name not in about_grid], hints)
        time, times = cf_time.valid_time(variables, rain)
        timed = [dim for dim in rain.dims if time is not None and dim in time.dims]
        along = next(iter(timed or (d for d in rain.dims if d.lower() in ("t", "time"))), None)
        others = [dim for dim in rain.dims if dim != along]
        extra = [dim for dim in others if rain.sizes[dim] == 1][: len(others) - 2]
        if len(space := tuple(dim for dim in others if dim not in extra)) != 2:
            raise InputError(
                f"{path}: {rain.name} has the dimensions {', '.join(rain.dims)}, "
                "but must have two in space, and may have one in time"
            )
        height, width = (rain.sizes[dim] for dim in space)
        count, periods = rain.sizes[along] if along else 1, None
        check_size(path, height, width, count)
        if time is not None and time.size == count:
            periods = cf_time.periods(variables, time, times)
        else:
            times = None
            if along in variables:
                _check_even(path, variables[along])
        length = _block_length(rain, along, height * width)

    attrs, is_stray = rain.attrs, time is None and _rank(rain) >= _OTHER  # such as the terrain
    stated, is_scaled = attrs.get("units"), any(name in attrs for name in SCALES)
    unpack = partial(_unpack, path, rain.name, along, space, length)

    def read(index: int, unit: Unit) -> Block:
        number, place = divmod(index, length)
        block, grid = kept_block(unpack, number) if min(length, count) > 1 else unpack(number)
        return unit(valid_values(block[place], attrs), block[place]), grid

    frames = []
    for index in range(count):
        label = f"{path}, frame {index}" if count > 1 else str(path)
        minutes = None if periods is None else float(periods[index])
        try:
            unit = settle_unit(label, hints, stated and str(stated), minutes, is_scaled=is_scaled)
        except InputError as error:
            raise (NotRainError if is_stray else InputError)(str(error)) from None
        when = None if times is None else times[index]
        frames.append(Frame(label, partial(read, index, unit), when, (height, width)))
    return frames
