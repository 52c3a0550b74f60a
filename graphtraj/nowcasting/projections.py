"""Grids of files that give a PROJ string and a corner, in place of coordinates."""

import warnings
from functools import lru_cache
from typing import Any

import numpy as np

from graphtraj.nowcasting.records import Grid, Variable
from graphtraj.runtime.errors import import_extra

_KM_PER_DEGREE = 111.2


@lru_cache(maxsize=16)
def _crs(projection: str) -> Any:
    return import_extra("pyproj", "radar").CRS(projection)


@lru_cache(maxsize=16)
def _mapping(projection: str) -> dict[str, Any]:
    with warnings.catch_warnings(action="ignore"):  # of parameters that CF has no name for
        attributes = _crs(projection).to_cf()
    known = {name: value for name, value in attributes.items() if value is not None}
    return known | {"proj4": projection}


@lru_cache(maxsize=16)
def project(projection: str, longitude: float, latitude: float) -> tuple[float, float]:
    return import_extra("pyproj", "radar").Proj(_crs(projection))(longitude, latitude)


def pixel_size(y: Variable, x: Variable) -> float | None:
    """In km, if the two axes of a grid have known units and even steps."""
    sides = []
    for axis, other in ((y, x), (x, y)):
        unit, steps = str(axis.attrs.get("units", "")).lower(), abs(np.diff(axis.values))
        if not len(steps) or not np.allclose(steps, steps.mean(), rtol=0.2):
            return None
        if unit.startswith("degree"):
            is_longitude = unit.endswith(("east", "se", "_e")) or axis.dims[0].lower().startswith(
                ("lon", "x")
            )
            km = _KM_PER_DEGREE * (np.cos(np.radians(other.values.mean())) if is_longitude else 1)
        elif unit in ("m", "km") or unit.startswith(("met", "kilomet")):
            km = 1 if unit.startswith("k") else 1e-3
        else:
            return None
        sides.append(abs(km) * steps.mean())
    return float(f"{(sides[0] * sides[1]) ** 0.5:.4g}") or None


def projected_grid(
    shape: tuple[int, ...],
    projection: str,
    corner: tuple[float, float],
    steps: tuple[float, float],
    unit: str,
) -> Grid:
    """`corner` is the x and y of the first pixel's outer corner, and `steps` lead to the next
    column and row. `unit` is `"m"`, `"km"` or `"degrees"`."""
    axes = {}
    for name, size, start, step in zip("xy", shape[::-1], corner, steps, strict=True):
        attrs = {"standard_name": f"projection_{name}_coordinate", "units": unit}
        if unit == "degrees":
            kind, side = ("longitude", "east") if name == "x" else ("latitude", "north")
            attrs = {"standard_name": kind, "units": f"degrees_{side}"}
        axes[name] = Variable((name,), start + step * (np.arange(size) + 0.5), attrs)
    return Grid(shape, pixel_size(axes["y"], axes["x"]), ("y", "x"), axes, _mapping(projection))
