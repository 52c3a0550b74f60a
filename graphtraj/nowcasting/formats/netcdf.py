"""CF NetCDF, with one frame or many."""

import math
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from graphtraj.nowcasting.formats import cf_time
from graphtraj.nowcasting.formats.blocks import kept_block
from graphtraj.nowcasting.limits import check_size
from graphtraj.nowcasting.projections import pixel_size
from graphtraj.nowcasting.records import Frame, Grid, Variable
from graphtraj.nowcasting.units import Hints, NotRainError, Unit, kind_of_unit, settle_unit
from graphtraj.runtime.errors import InputError, import_extra

_RAIN = re.compile(r"(?<![a-z])(precip|rain|prcp)")
_ABOUT_RAIN = re.compile(r"(?<![a-z])(err|uncert|quality|type|flag|prob|std)")
_POSITION = re.compile(r"degrees?_?(north|east|n|e)?", re.IGNORECASE)
_RAW_TIMES = {"decode_times": False, "decode_timedelta": False}  # `cf_time` reads them
_LONGEST_LIST = 1 << 23  # values of a variable that is no field
_BLOCK = 1 << 26  # values that are unpacked at once
_OTHER = 4  # the rank of a field that nothing marks as rain


@contextmanager
def _open(path: Path, **options: Any) -> Iterator[Any]:
    """Without the variables that are too long to be axes: xarray would read them at once."""
    import_extra("netCDF4", "radar")
    xarray = import_extra("xarray", "radar")
    with closing(xarray.backends.NetCDF4DataStore.open(str(path))) as store:
        vast = [
            name
            for name, found in store.ds.variables.items()
            if math.prod(found.shape) > _LONGEST_LIST
            and (found.ndim < 2 or np.dtype(found.dtype).kind not in "iuf")
        ]
        options |= _RAW_TIMES | {"cache": False, "drop_variables": vast}
        yield xarray.open_dataset(store, engine="store", **options)


def _check_whole(path: Path) -> None:
    """NetCDF's library reads zeros, which are no rain, past the end of a cut classic file."""
    with path.open("rb") as file:
        if (version := file.read(4)) in (b"CDF\x01", b"CDF\x02"):
            from scipy.io import netcdf_file

            file.seek(0)
            netcdf_file(file, mmap=True).close()
    if version == b"CDF\x05":  # which SciPy does not read
        with _open(path, decode_cf=False) as dataset:
            if dataset.nbytes > path.stat().st_size:
                raise EOFError("it is shorter than its variables")


def _rank(field: Any) -> int:
    """Rain rates come first, then amounts, then echoes, then all that may be something else."""
    attrs, units = field.attrs, str(field.attrs.get("units", ""))
    names = f"{field.name} {attrs.get('standard_name')} {attrs.get('long_name')}".lower()
    kind, is_rain = kind_of_unit(units), bool(_RAIN.search(names))
    if _ABOUT_RAIN.search(names):
        return _OTHER + 1
    if kind == "rate" and (is_rain or units.lower().startswith(("mm", "kg"))):  # not wind
        return 0
    return 1 if kind == "amount" and is_rain else 2 if kind == "echo" else 3 if is_rain else _OTHER


def _choose_rain(path: Path, dataset: Any, hints: Hints) -> Any:
    fields = [
        field
        for field in dataset.data_vars.values()
        if field.ndim >= 2 and field.dtype.kind in "iuf" and not _is_about_grid(dataset, field)
    ]
    named = [field for field in fields if hints.variable in (None, field.name)]
    chosen = [field for field in named if _rank(field) == min(map(_rank, named))]
    if len(chosen) != 1:
        names = ", ".join(str(field.name) for field in fields) or "no field"
        kind = InputError if min(map(_rank, fields), default=_OTHER) < _OTHER else NotRainError
        raise kind(f"{path} holds {names}; choose the rain with --variable")
    return chosen[0]


def _is_about_grid(dataset: Any, field: Any) -> bool:
    bounds = (other.attrs.get("bounds") for other in dataset.variables.values())
    return field.name in bounds or bool(_POSITION.fullmatch(str(field.attrs.get("units", ""))))


def _grid(dataset: Any, frame: Any) -> Grid:
    coordinates = {
        str(name): Variable(
            axis.dims, axis.values, {k: v for k, v in axis.attrs.items() if k != "bounds"}
        )
        for name, axis in dataset.variables.items()
        if axis.ndim
        and axis.dtype.kind in "iuf"
        and set(axis.dims) <= set(frame.dims)
        and (name in frame.coords or _is_about_grid(dataset, dataset[name]))
    }
    has_axes = all(dim in coordinates for dim in frame.dims)
    pixel_km = pixel_size(*(coordinates[dim] for dim in frame.dims)) if has_axes else None
    mapping = dataset.variables.get(str(frame.attrs.get("grid_mapping")).partition(":")[0])
    attributes = {} if mapping is None else dict(mapping.attrs)
    return Grid(frame.shape, pixel_km, frame.dims, coordinates, attributes)


def _is_invalid(raw: np.ndarray, attrs: dict[str, Any], values: np.ndarray) -> np.ndarray:
    """What xarray leaves unmasked: NetCDF's default fill, and all beyond the valid range."""
    is_invalid = np.zeros(raw.shape, bool)
    if "_FillValue" not in attrs:
        is_invalid |= raw == import_extra("netCDF4", "radar").default_fillvals[raw.dtype.str[1:]]
    least, most = attrs.get("valid_range", (attrs.get("valid_min"), attrs.get("valid_max")))
    for limit, is_beyond in ((least, np.less), (most, np.greater)):
        if limit is not None and not isinstance(limit, str) and "_Unsigned" not in attrs:
            # CF has limits as stored, but fractional ones for integers can only be as unpacked.
            is_unpacked = np.asarray(limit).dtype.kind == "f" and raw.dtype.kind != "f"
            is_invalid |= is_beyond(values if is_unpacked else raw, limit)
    return is_invalid


def _unpack(
    path: Path, name: str, extra: list[str], along: list[str], length: int, number: int
) -> tuple[Any, Grid]:
    """Block `number` of `length` frames, as it is stored."""
    place: dict[str, Any] = dict.fromkeys(extra, 0)
    with _open(path, mask_and_scale=False, decode_coords=False) as raw:
        block = dict.fromkeys(along, slice(number * length, (number + 1) * length))
        stored = raw.variables[name].isel(place | block).load()
        dataset = import_extra("xarray", "radar").decode_cf(raw, **_RAW_TIMES)
        return stored, _grid(dataset, dataset[name].isel(place | dict.fromkeys(along, 0)))


def _decoded(stored: Any, unit: Unit) -> np.ndarray:
    xarray = import_extra("xarray", "radar")
    values = xarray.decode_cf(xarray.Dataset({"rain": stored}), **_RAW_TIMES).rain.values
    mask = _is_invalid(stored.values, stored.attrs, values)
    return unit(np.ma.array(values, mask=mask), stored.values)


def _check_even(path: Path, axis: Any) -> None:
    """Times that cannot be read as dates must at least hide no gap."""
    steps = np.diff(axis.values) if axis.dtype.kind in "iuf" else np.zeros(axis.size - 1)
    if len(steps) and not (steps.min() > 0 and steps.max() < 1.25 * steps.min()):
        raise InputError(
            f"{path}: {axis.name} cannot be read as dates, and does not rise in even steps; "
            "give it units such as 'minutes since 2024-05-01 12:00'"
        )


def netcdf_frames(path: Path, hints: Hints) -> list[Frame]:
    """The field whose name and unit are those of rain. Its two dimensions keep their order."""
    _check_whole(path)
    with _open(path) as dataset:
        rain = _choose_rain(path, dataset, hints)
        time, stated = cf_time.valid_time(dataset, rain), rain.attrs.get("units")
        along = [dim for dim in rain.dims if time is not None and dim in time.dims]
        along = along or [dim for dim in rain.dims if str(dim).lower() in ("t", "time")]
        space = [dim for dim in rain.dims if dim not in along]
        extra = [dim for dim in space if rain.sizes[dim] == 1][: len(space) - 2]
        if len(space) - len(extra) != 2:
            raise InputError(
                f"{path}: {rain.name} has the dimensions {', '.join(map(str, rain.dims))}, "
                "but must have two in space, and may have one in time"
            )
        height, width = (rain.sizes[dim] for dim in space if dim not in extra)
        count, times, periods = rain.sizes[along[0]] if along else 1, None, None
        check_size(path, height, width, count)
        if time is not None and time.size == count:
            times, periods = cf_time.decode(time.values, time.attrs), cf_time.periods(dataset, time)
        elif along:
            _check_even(path, dataset[along[0]])
        is_scaled = bool({"scale_factor", "add_offset"} & rain.encoding.keys())
        is_stray = time is None and _rank(rain) >= _OTHER  # such as the terrain
        chunks = rain.encoding.get("preferred_chunks", {})

    # Reading one frame unpacks all those that were compressed with it.
    length = max(min(chunks.get(along[0], 1), _BLOCK // (height * width)), 1) if along else 1
    unpack = partial(_unpack, path, rain.name, extra, along, length)

    def read(index: int, unit: Unit) -> tuple[np.ndarray, Grid]:
        stored, grid = kept_block(unpack, index // length) if length > 1 else unpack(index)
        return _decoded(stored.isel(dict.fromkeys(along, index % length)), unit), grid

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
