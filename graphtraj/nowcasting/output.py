"""Writes a nowcast as CF NetCDF."""

import errno
import hashlib
import math
from pathlib import Path
from typing import Any

import numpy as np

from graphtraj.nowcasting.formats.detection import OUR_MARK, our_attributes
from graphtraj.nowcasting.records import Radar
from graphtraj.runtime.arrays import as_array
from graphtraj.runtime.errors import InputError, import_extra
from graphtraj.runtime.files import atomic_path

_RAIN = {
    "standard_name": "lwe_precipitation_rate",
    "long_name": "forecast precipitation rate",
    "units": "mm h-1",
    "comment": "Missing values have no radar coverage.",
}
_TIMES = {"units": "seconds since 1970-01-01", "calendar": "standard"}
_CHUNK = 1024  # pixels to a side, at most


def _sequence_id(source: Path) -> str:
    """Tells folders of one name apart, and does not give their paths away."""
    return hashlib.sha256(bytes(source.resolve())).hexdigest()[:16]


def check_replaceable(path: Path, source: Path | None = None) -> None:
    """Refuse to write over a NetCDF file or a GIF that is no nowcast, or over the nowcast of
    another sequence than `source`."""
    if not path.is_file():
        return
    with path.open("rb") as file:
        if not file.read(4).startswith((b"CDF", b"\x89HDF", b"GIF")):
            return
    if (found := our_attributes(path)) is None:
        raise InputError(f"{path} is no nowcast, and would be overwritten; choose another output")
    if source and found.get("sequence_id") not in (None, _sequence_id(source)):
        raise InputError(
            f"{path} is the nowcast of another sequence than {source}, and would be overwritten; "
            "delete it, or choose another output"
        )


def write_nowcast(
    path: str | Path,
    forecast: np.ndarray,
    radar: Radar,
    last: int | None = None,
    source: Path | None = None,
) -> None:
    """Write `forecast` [horizon, H, W] on the grid of `radar`. Where the frames have no times,
    `forecast_period` takes the place of `time`.

    Args:
        last: The step that the nowcast starts from, by default the newest.
        source: The sequence's folder or file. If given, only its own nowcasts are overwritten.
    """
    netcdf, issued = import_extra("netCDF4", "radar"), radar.frame(last).time
    forecast = as_array(forecast, "forecast", np.float32, ("horizon", *radar.grid.shape))
    check_replaceable(Path(path), source)
    with atomic_path(Path(path)) as scratch:
        try:
            with netcdf.Dataset(scratch, "w") as file:
                file.setncatts({"Conventions": "CF-1.9", "source": OUR_MARK})
                if source:
                    file.sequence_id = _sequence_id(source)
                rain = _describe(file, radar, len(forecast), issued)
                for lead, frame in enumerate(forecast):  # Ctrl-C is heard between them
                    rain[lead] = frame
        except (RuntimeError, OSError) as error:
            with scratch.open("ab") as plain:  # names a full disk, which NetCDF's errors do not
                plain.write(bytes(8 * _CHUNK**2))
            raise OSError(errno.EIO, f"this was not written ({error})", str(path)) from error


def _describe(file: Any, radar: Radar, horizon: int, issued: np.datetime64 | None) -> Any:
    """Writes the coordinates, and returns the variable for the rain."""

    def add(name: str, dims: tuple[str, ...], values: Any, attrs: Any) -> None:
        variable = file.createVariable(name, values.dtype.newbyteorder("="), dims)
        variable[...] = values
        variable.setncatts(attrs)

    grid, minutes = radar.grid, radar.step_minutes * np.arange(1.0, horizon + 1)
    dims = "forecast_period" if issued is None else "time", *grid.dims
    for dim, size in zip(dims, (horizon, *grid.shape), strict=True):
        file.createDimension(dim, size)
    for name, axis in grid.coordinates.items():
        add(name, axis.dims, axis.values, axis.attrs)
    period = {"standard_name": "forecast_period", "units": "minutes"}
    add("forecast_period", dims[:1], minutes, period)
    if issued is not None:
        seconds = issued.astype("M8[s]").astype(np.int64)
        valid = seconds + np.rint(60 * minutes).astype(np.int64)
        for name, values in (("time", valid), ("forecast_reference_time", seconds)):
            add(name, dims[: values.ndim], values, {"standard_name": name} | _TIMES)
    attrs = dict(_RAIN)
    if beside := [name for name in file.variables if name not in dims]:
        attrs["coordinates"] = " ".join(beside)
    if grid.mapping:
        add("crs", (), np.int8(0), grid.mapping)
        attrs["grid_mapping"] = "crs"
    # In equal parts, since a chunk that overhangs the grid is compressed whole.
    chunks = 1, *(math.ceil(side / math.ceil(side / _CHUNK)) for side in grid.shape)
    rain = file.createVariable(
        "precipitation_rate", "f4", dims, "zlib", complevel=1, chunksizes=chunks, fill_value=np.nan
    )
    rain.setncatts(attrs)
    return rain
