"""Writes a nowcast as CF NetCDF."""

from pathlib import Path
from typing import Any

import numpy as np

from graphtraj.nowcasting.formats.detection import OUR_MARK
from graphtraj.nowcasting.records import Radar
from graphtraj.runtime.errors import import_extra
from graphtraj.runtime.files import atomic_path

_RAIN = {
    "standard_name": "lwe_precipitation_rate",
    "long_name": "forecast precipitation rate",
    "units": "mm h-1",
    "comment": "Missing values have no radar coverage.",
}
_TIMES = {"units": "seconds since 1970-01-01 00:00:00", "calendar": "standard", "dtype": "int64"}


def write_nowcast(
    path: str | Path, forecast: np.ndarray, radar: Radar, last: int | None = None
) -> None:
    """Write `forecast` [horizon, H, W] on the grid of `radar`, from its step `last`, by default
    its newest. Where the frames have no times, `forecast_period` takes the place of `time`."""
    import_extra("netCDF4", "radar")
    xarray, grid = import_extra("xarray", "radar"), radar.grid
    issued = radar.frames[radar.last if last is None else last].time
    minutes, axis = radar.step_minutes * np.arange(1.0, len(forecast) + 1), "forecast_period"
    coordinates: dict[str, Any] = {
        name: (found.dims, found.values, found.attrs) for name, found in grid.coordinates.items()
    }
    encoding: dict[str, Any] = {name: {"_FillValue": None} for name in (*coordinates, axis)}
    if issued is not None:
        times = {
            "time": issued + np.rint(60 * minutes).astype("m8[s]"),
            "forecast_reference_time": issued,
        }
        for name, values in times.items():
            dims = ("time",) * np.ndim(values)
            coordinates[name] = dims, np.asarray(values, "M8[ns]"), {"standard_name": name}
            encoding[name] = _TIMES
    along = axis if issued is None else "time"
    coordinates[axis] = along, minutes, {"standard_name": axis, "units": "minutes"}

    mapping = {"grid_mapping": "crs"} if grid.mapping else {}
    fields: dict[str, Any] = {
        "precipitation_rate": ((along, *grid.dims), forecast, _RAIN | mapping)
    }
    if mapping:
        fields["crs"] = (), np.int8(0), grid.mapping
    encoding["precipitation_rate"] = {"zlib": True, "complevel": 1, "chunksizes": (1, *grid.shape)}
    dataset = xarray.Dataset(fields, coordinates, {"Conventions": "CF-1.9", "source": OUR_MARK})
    with atomic_path(Path(path)) as scratch:
        dataset.to_netcdf(scratch, engine="netcdf4", encoding=encoding)
