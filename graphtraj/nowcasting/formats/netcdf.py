"""CF NetCDF, with one frame or many."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from graphtraj.nowcasting.projections import pixel_size
from graphtraj.nowcasting.records import Frame, Grid, Variable
from graphtraj.nowcasting.units import Hints, is_known, settle_unit
from graphtraj.runtime.errors import InputError, import_extra

_RAIN_WORDS = "precip", "rain", "reflectivity"
_NOT_VALID_TIMES = "start", "begin", "reference", "creat"


def _open(path: Path) -> Any:
    import_extra("netCDF4", "radar")
    options = {
        "engine": "netcdf4",
        "decode_timedelta": False,
        "decode_coords": True,
        "cache": False,
    }
    return import_extra("xarray", "radar").open_dataset(path, **options)


def _choose_rain(path: Path, dataset: Any, hints: Hints) -> Any:
    fields = [
        field
        for field in dataset.data_vars.values()
        if field.ndim >= 2 and field.dtype.kind in "iuf" and not _is_about_grid(dataset, field)
    ]
    chosen = [field for field in fields if hints.variable in (None, field.name)]
    for is_likely in (_is_named_rain, lambda field: is_known(str(field.attrs.get("units", "")))):
        chosen = [field for field in chosen if is_likely(field)] or chosen
    if len(chosen) != 1:
        names = ", ".join(str(field.name) for field in fields) or "no field"
        raise InputError(f"{path} holds {names}; choose the rain with --variable")
    return chosen[0]


def _is_named_rain(field: Any) -> bool:
    names = field.name, field.attrs.get("standard_name"), field.attrs.get("long_name")
    return any(word in str(names).lower() for word in _RAIN_WORDS)


def _is_about_grid(dataset: Any, field: Any) -> bool:
    bounds = (other.attrs.get("bounds") for other in dataset.variables.values())
    return field.name in bounds or str(field.attrs.get("units", "")).startswith("degree")


def _times(path: Path, dataset: Any, rain: Any) -> Any:
    """The variable with the frames' times, if there is one."""
    times = [dataset[name] for name, found in dataset.variables.items() if found.dtype.kind == "M"]
    times = [
        time for time in times if time.ndim <= 1 and (time.size == 1 or time.dims[0] in rain.dims)
    ]
    for is_likely in (
        lambda time: time.size > 1,
        lambda time: not any(word in str(time.name).lower() for word in _NOT_VALID_TIMES),
        lambda time: time.attrs.get("standard_name") == "time",
        lambda time: time.name in ("time", "valid_time"),
    ):
        times = [time for time in times if is_likely(time)] or times
    if times and np.isnat(times[0].values).any():
        raise InputError(f"{path}: a value of {times[0].name} is missing")
    return times[0] if times else None


def _periods(dataset: Any, time: Any) -> np.ndarray | None:
    """The minutes that each frame accumulates."""
    if time is None:
        return None
    if (bounds := time.attrs.get("bounds")) in dataset.variables:
        start, end = dataset[bounds].values.reshape(-1, 2).T
    elif "start_time" in dataset.variables and dataset["start_time"].dtype.kind == "M":
        start, end = dataset["start_time"].values.ravel(), time.values.ravel()
    else:
        return None
    return (end - start) / np.timedelta64(1, "m") if start.shape == end.shape else None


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
    mapping = dataset.variables.get(frame.attrs.get("grid_mapping"))
    attributes = {} if mapping is None else dict(mapping.attrs)
    return Grid(frame.shape, pixel_km, frame.dims, coordinates, attributes)


def netcdf_frames(path: Path, hints: Hints) -> list[Frame]:
    """The field whose name or unit is that of rain. Its two dimensions keep their order."""
    with _open(path) as dataset:
        rain = _choose_rain(path, dataset, hints)
        time, name, stated = _times(path, dataset, rain), rain.name, rain.attrs.get("units")
        along = [dim for dim in rain.dims if time is not None and dim in time.dims]
        along = along or [dim for dim in rain.dims if str(dim).lower() in ("t", "time")]
        space = [dim for dim in rain.dims if dim not in along]
        extra = [dim for dim in space if rain.sizes[dim] == 1][: len(space) - 2]
        if len(space) - len(extra) != 2:
            raise InputError(
                f"{path}: {name} has the dimensions {', '.join(map(str, rain.dims))}, "
                "but must have two in space, and may have one in time"
            )
        count, periods = rain.sizes[along[0]] if along else 1, _periods(dataset, time)
        times = (
            time.values.astype("M8[s]").ravel() if time is not None and time.size == count else None
        )

    def read(index: int, unit: Any) -> tuple[np.ndarray, Grid]:
        with _open(path) as dataset:
            frame = dataset[name].isel(dict.fromkeys(extra, 0) | dict.fromkeys(along, index))
            return unit(frame.values), _grid(dataset, frame)

    frames = []
    for index in range(count):
        label = f"{path}, frame {index}" if count > 1 else str(path)
        minutes = None if periods is None or len(periods) != count else float(periods[index])
        unit = settle_unit(label, hints, stated and str(stated), minutes)
        frames.append(
            Frame(label, partial(read, index, unit), None if times is None else times[index])
        )
    return frames
