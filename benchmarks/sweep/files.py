"""The files that readers and commands are given, written as other programs write them."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray

from graphtraj.forecasting import Trajectories

TIMES = np.datetime64("2024-05-01T12:00", "ns") + np.arange(1000) * np.timedelta64(5, "m")


def write_boxes(path: Path, rows: Any, identity: Any, *more: Any) -> Path:
    """In MOTChallenge's columns."""
    path.parent.mkdir(parents=True, exist_ok=True)
    table = pd.DataFrame(dict(enumerate([rows.frame, identity, *rows.boxes.T, *more])))
    table.round(3).to_csv(path, header=False, index=False)
    return path


def write_detections(path: Path, video: Any) -> Path:
    return write_boxes(path, video.detections, -1, video.detections.score)


def write_labels(path: Path, video: Any) -> Path:
    return write_boxes(path, video.labels, video.labels.id, 1, 1, video.labels.visibility)


def write_sequence(folder: Path, video: Any) -> Path:
    write_detections(folder / "det" / "det.txt", video)
    write_labels(folder / "gt" / "gt.txt", video)
    return folder


def write_walkers(path: Path, walkers: Trajectories) -> Path:
    x, y = walkers.position.T.round(4)
    table = pd.DataFrame({"frame": walkers.frame.astype(int), "id": walkers.id, "x": x, "y": y})
    table.to_csv(path, index=False)
    return path


def write_rain(path: Path, rain: np.ndarray, first: int = 0) -> Path:
    """Compressed CF NetCDF, from the step `first` on."""
    path.parent.mkdir(parents=True, exist_ok=True)
    coordinates: dict[str, Any] = {"time": TIMES[first : first + len(rain)]}
    for name, size in zip("yx", rain.shape[1:], strict=True):
        coordinates[name] = name, 1000.0 * np.arange(size), {"units": "m"}
    dataset = xarray.Dataset({"rain": (list(coordinates), rain, {"units": "mm h-1"})}, coordinates)
    packing = {"zlib": True, "complevel": 1, "chunksizes": (1, *rain.shape[1:])}
    dataset.to_netcdf(path, engine="netcdf4", encoding={"rain": packing})
    return path
