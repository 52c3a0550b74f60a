"""CF NetCDF, with one frame or many."""

import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from graphtraj.nowcasting.formats import cf_time
from graphtraj.nowcasting.projections import pixel_size
from graphtraj.nowcasting.records import Frame, Grid, Variable, check_size
from graphtraj.nowcasting.units import Hints, Unit, kind_of_unit, settle_unit
from graphtraj.runtime.errors import InputError, import_extra

_RAIN = re.compile(r"(?<![a-z])(precip|rain|prcp)")
_ABOUT_RAIN = re.compile(r"(?<![a-z])(err|uncert|quality|type|flag|prob|std)")
_POSITION = re.compile(r"degrees?_?(north|east|n|e)?", re.IGNORECASE)
_RAW_TIMES = {"decode_times": False, "decode_timedelta": False}  # `cf_time` reads them


def _open(path: Path, **options: Any) -> Any:
    import_extra("netCDF4", "radar")
    options |= _RAW_TIMES | {"cache": False}
    return import_extra("xarray", "radar").open_dataset(path, engine="netcdf4", **options)


def _rank(field: Any) -> int:
    """Rain rates come first, then amounts, then echoes, then all that may be something else."""
    attrs, units = field.attrs, str(field.attrs.get("units", ""))
    names = f"{field.name} {attrs.get('standard_name')} {attrs.get('long_name')}".lower()
    kind, is_rain = kind_of_unit(units), bool(_RAIN.search(names))
    if _ABOUT_RAIN.search(names):
        return 5
    if kind == "rate" and (is_rain or units.lower().startswith(("mm", "kg"))):  # not wind
        return 0
    return 1 if kind == "amount" and is_rain else 2 if kind == "echo" else 3 if is_rain else 4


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
        raise InputError(f"{path} holds {names}; choose the rain with --variable")
    return chosen[0]


def _is_about_grid(dataset: Any, field: Any) -> bool:
    bounds = (other.attrs.get("bounds") for other in dataset.variables.values())
    return field.name in bounds or bool(_POSITION.fullmatch(str(field.attrs.get("units", ""))))


def _grid(dataset: Any, frame: Any) -> Grid:
    coordinates = {
        str(name): Variable(
            axis.dims, axis.values, {k: v for k, v in axis.attrs.items() if k != "bounds"}
        )
        for name in dataset.variables
        if (axis := dataset[name]).ndim
        and axis.dtype.kind in "iuf"
        and set(axis.dims) <= set(frame.dims)
        and (name in frame.coords or _is_about_grid(dataset, axis))
    }
    has_axes = all(dim in coordinates for dim in frame.dims)
    pixel_km = pixel_size(*(coordinates[dim] for dim in frame.dims)) if has_axes else None
    mapping = dataset.variables.get(str(frame.attrs.get("grid_mapping")).partition(":")[0])
    attributes = {} if mapping is None else dict(mapping.attrs)
    return Grid(frame.shape, pixel_km, frame.dims, coordinates, attributes)


def _is_invalid(stored: Any, values: np.ndarray) -> np.ndarray:
    """What xarray leaves unmasked: NetCDF's default fill, and all beyond the valid range."""
    attrs, raw = stored.attrs, stored.values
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


def _read(path: Path, name: str, place: dict[str, int], unit: Unit) -> tuple[np.ndarray, Grid]:
    with _open(path, mask_and_scale=False, decode_coords=False) as raw:
        stored = raw[name].isel(place).load()
        dataset = import_extra("xarray", "radar").decode_cf(raw, **_RAW_TIMES)
        frame = dataset[name].isel(place).load()
        values = np.where(_is_invalid(stored, frame.values), np.nan, frame.values)
        return unit(values, stored.values), _grid(dataset, frame)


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
        check_size(path, *(rain.sizes[dim] for dim in space if dim not in extra))
        count, times, periods = rain.sizes[along[0]] if along else 1, None, None
        if time is not None and time.size == count:
            times, periods = cf_time.decode(time.values, time.attrs), cf_time.periods(dataset, time)
        elif along:
            _check_even(path, dataset[along[0]])
        is_scaled = bool({"scale_factor", "add_offset"} & rain.encoding.keys())

    frames = []
    for index in range(count):
        label = f"{path}, frame {index}" if count > 1 else str(path)
        minutes = None if periods is None else float(periods[index])
        unit = settle_unit(label, hints, stated and str(stated), minutes, is_scaled=is_scaled)
        place = dict.fromkeys(extra, 0) | dict.fromkeys(along, index)
        read = partial(_read, path, rain.name, place, unit)
        frames.append(Frame(label, read, None if times is None else times[index]))
    return frames
