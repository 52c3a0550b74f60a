"""ODIM HDF5 composites and images."""

from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from graphtraj.nowcasting.limits import check_size
from graphtraj.nowcasting.projections import project, projected_grid
from graphtraj.nowcasting.records import Frame, Grid
from graphtraj.nowcasting.units import Hints, settle_unit
from graphtraj.runtime.errors import InputError, import_extra

_UNITS = {"RATE": "mm/h", "ACRR": "mm", "DBZH": "dBZ", "DBZ": "dBZ", "TH": "dBZ"}  # the best first


def attributes(*groups: Any) -> dict[str, Any]:
    """Of some HDF5 groups, as Python values. Later groups override earlier ones."""
    found = {}
    for group in groups:
        for name, stored in group.attrs.items():
            value = np.asarray(stored).item() if np.size(stored) == 1 else stored
            found[name] = value.decode(errors="replace") if isinstance(value, bytes) else value
    return found


def _inherited(file: Any, kind: str, *groups: str) -> dict[str, Any]:
    """The attributes `kind`, such as "what", of the `groups` that have them."""
    names = (f"{group}/{kind}" for group in groups)
    return attributes(*(file[name] for name in names if file.id.links.exists(name.encode())))


def _time(what: dict[str, Any], prefix: str = "") -> np.datetime64:
    text = what[f"{prefix}date"] + what[f"{prefix}time"].ljust(6, "0")
    return np.datetime64(datetime.strptime(text, "%Y%m%d%H%M%S"), "s")


def _grid(shape: tuple[int, ...], where: dict[str, Any]) -> Grid:
    if "xscale" not in where:
        return Grid(shape)
    if not (0 < where["xscale"] < np.inf and 0 < where["yscale"] < np.inf):
        raise ValueError(f"its pixels measure {where['xscale']:g} x {where['yscale']:g} m")
    steps, projection = (where["xscale"], -where["yscale"]), where.get("projdef", "")
    corner = next((name for name in ("UL", "LL") if f"{name}_lon" in where), None)
    if not projection or corner is None:
        return Grid(shape, (where["xscale"] * where["yscale"]) ** 0.5 / 1000)
    x, y = project(projection, where[f"{corner}_lon"], where[f"{corner}_lat"])
    unit = "km" if "+units=km" in projection else "m"
    steps = steps if unit == "m" else (steps[0] / 1000, steps[1] / 1000)
    y -= steps[1] * shape[0] * (corner == "LL")
    if any(name in projection for name in ("longlat", "latlong", "lonlat", "latlon")):
        steps = (where["UR_lon"] - x) / shape[1], (where["LL_lat"] - y) / shape[0]
        return projected_grid(shape, projection, (x, y), steps, "degrees")
    return projected_grid(shape, projection, (x, y), steps, unit)


def odim_frames(path: Path, file: Any, hints: Hints) -> list[Frame]:
    """Of the open `file`: the rain rate, or else the accumulation, or else the reflectivity."""
    root = attributes(file["what"])
    if root.get("object") in ("PVOL", "SCAN"):
        raise InputError(
            f"{path} holds polar scans; nowcasts need a composite or a Cartesian image"
        )
    layers = {
        f"/{name}/{inner}": root | _inherited(file, "what", name, f"{name}/{inner}")
        for name in file
        if name.startswith("dataset")
        for inner in file[name]
        if inner.startswith("data")
    }
    quantities = {name: what.get("quantity") for name, what in layers.items()}
    wanted = [hints.variable] if hints.variable else _UNITS
    quantity = next((name for name in wanted if name in quantities.values()), None)
    names = [name for name in layers if quantity and quantities[name] == quantity]
    if hints.variable and "/" + hints.variable.strip("/") in layers:
        names = ["/" + hints.variable.strip("/")]
    if len(names) != 1:
        held = ", ".join(f"{name[1:]} ({found})" for name, found in quantities.items())
        raise InputError(f"{path} holds {held or 'no data'}; choose the rain with --variable")

    height, width = file[data := f"{names[0]}/data"].shape
    check_size(path, height, width)
    what, groups = layers[names[0]], ("", names[0].rpartition("/")[0], names[0])
    where, how = (_inherited(file, kind, *groups) for kind in ("where", "how"))
    minutes = None
    if {"startdate", "starttime", "enddate", "endtime"} <= what.keys():
        minutes = float((_time(what, "end") - _time(what, "start")) / np.timedelta64(1, "m"))
    zr = (how["zr_a"], how["zr_b"]) if {"zr_a", "zr_b"} <= how.keys() else None
    unit = settle_unit(
        str(path), hints, _UNITS.get(what.get("quantity", "")), minutes, zr, is_scaled=True
    )

    def read() -> tuple[np.ndarray, Grid]:
        with import_extra("h5py", "radar").File(path) as opened:
            stored = opened[data][...]
        values = stored * np.float64(what.get("gain", 1))
        values += what.get("offset", 0)
        for mark, value in (("undetect", 0), ("nodata", np.nan)):
            if mark in what:
                np.putmask(values, stored == what[mark], value)
        return unit(values, stored), _grid(stored.shape, where)

    return [Frame(str(path), read, _time(root), (height, width))]
