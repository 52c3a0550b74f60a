"""Readers and writers, beside a library call that checks nothing. The job is rows or pixels."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import h5py  # type: ignore[import-untyped]
import numpy as np
import pandas as pd
import xarray
from PIL import Image

from benchmarks.sweep import files
from benchmarks.sweep.inputs import Draw
from benchmarks.sweep.rows import Case, Row
from graphtraj import forecasting, nowcasting, tracking

_FRAMES, _PIXELS = 7, 1e5  # of radar
_SCALES = {"unit": "mm/h", "step_minutes": 5, "pixel_km": 1}


def _boxes(path: Path) -> np.ndarray:
    return pd.read_csv(path, header=None).to_numpy()[:, 2:6]


def _table(read: Any, write: Callable[[Path, Any], Path], draw: Draw) -> Case:
    video = draw.video(1500)
    path = write(draw.folder / "boxes.txt", video)
    return Case(len(video.labels), lambda: read(path).boxes, {"pandas": partial(_boxes, path)})


def _coco(draw: Draw) -> Case:
    found, path = draw.video(500).detections, draw.folder / "boxes.json"
    rows = zip(
        found.frame.tolist(), found.boxes.round(2).tolist(), found.score.tolist(), strict=True
    )
    path.write_text(
        json.dumps([{"image_id": f, "bbox": b, "score": s, "category_id": 1} for f, b, s in rows])
    )

    def plain() -> np.ndarray:
        rows = json.loads(path.read_bytes())
        return np.array([[*r["bbox"], r["image_id"], r["score"], r["category_id"]] for r in rows])[
            :, :4
        ]

    return Case(len(found), lambda: tracking.read_detections(path).boxes, {"json": plain})


def _yolo(draw: Draw) -> Case:
    video, pixels = draw.video(200), np.array([1920, 1080] * 2)
    for frame in range(1, video.last + 1):
        boxes = video.detections.between(frame, frame).boxes
        shares = (np.hstack([boxes[:, :2] + boxes[:, 2:] / 2, boxes[:, 2:]]) / pixels).clip(1e-3, 1)
        np.savetxt(draw.folder / f"clip_{frame:06}.txt", shares, "0 %.6f %.6f %.6f %.6f")

    def plain() -> np.ndarray:
        rows = np.vstack([np.loadtxt(path, ndmin=2) for path in sorted(draw.folder.iterdir())])
        return (rows[:, 1:] * pixels)[:, 2:]

    read = partial(tracking.read_detections, draw.folder, image_size=(1920, 1080))
    return Case(len(video.detections), lambda: read().boxes[:, 2:], {"loadtxt": plain})


def _videos(draw: Draw) -> Case:
    video = draw.video(1000)
    files.write_sequence(folder := draw.folder / "crowd", video)

    def ours() -> list[np.ndarray]:
        read: Any = tracking.read_videos(draw.folder)[0]
        return [read.detections.boxes, read.labels.boxes]

    peer = {"pandas": lambda: [_boxes(folder / name) for name in ("det/det.txt", "gt/gt.txt")]}
    return Case(len(video.labels), ours, peer)


def _written(job: int, path: Path, ours: Any, name: str, peer: Any, read: Any) -> Case:
    """Ours writes to `path` and the peer beside it. What is `read` from there must agree."""

    def write(writer: Any, path: Path) -> Path:
        writer(path)
        return path

    peers = {name: partial(write, peer, path.with_stem(name))}
    return Case(job, partial(write, ours, path), peers, canonical=read)


def _write_tracks(draw: Draw) -> Case:
    tracks = draw.tracks(600)
    ours = partial(tracking.write_tracks, tracks=tracks)
    return _written(
        len(tracks),
        draw.folder / "tracks.txt",
        ours,
        "pandas",
        lambda path: files.write_boxes(path, tracks, tracks.id, 1, -1, -1, tracks.row),
        _boxes,
    )


def _trajectories(draw: Draw) -> Case:
    walkers = draw.walkers(4000)
    path = files.write_walkers(draw.folder / "walkers.csv", walkers)
    return Case(
        len(walkers),
        lambda: forecasting.read_trajectories(path, fps=2.5).position,
        {"pandas": lambda: pd.read_csv(path)[["x", "y"]].to_numpy()},
    )


def _write_forecast(draw: Draw) -> Case:
    result = forecasting.Forecaster.load().predict_table(draw.walkers(250))
    last, forecast = result

    def plain(path: Path) -> None:
        agent, future, step = np.indices(forecast.paths.shape[:3]).reshape(3, -1)
        x, y = forecast.paths.reshape(-1, 2).T.round(4)
        chance, frame = forecast.probability[agent, future], last.frame[agent] + step + 1
        columns = {"id": last.id[agent], "future": future + 1, "probability": chance}
        pd.DataFrame(columns | {"step": step + 1, "frame": frame, "x": x, "y": y}).to_csv(
            path, index=False
        )

    ours, path = partial(forecasting.write_forecast, result=result), draw.folder / "futures.csv"
    return _written(
        len(last), path, ours, "pandas", plain, lambda path: list(pd.read_csv(path).to_numpy().T)
    )


def _frames(radar: nowcasting.Radar) -> np.ndarray:
    return radar.read(sorted(radar.frames))


def _netcdf(path: Path) -> np.ndarray:
    return next(iter(xarray.load_dataset(path).data_vars.values())).to_numpy()


def _write_odim(path: Path, rain: np.ndarray, step: int) -> None:
    with h5py.File(path, "w") as file:
        when = {"date": "20240501", "time": f"12{5 * step:02}00", "object": "COMP"}
        file.create_group("what").attrs.update(when)
        file.create_group("where").attrs.update(xscale=1000.0, yscale=1000.0)
        scale = {
            "quantity": "RATE",
            "gain": 0.01,
            "offset": 0.0,
            "nodata": 65535.0,
            "undetect": 0.0,
        }
        file.create_group("dataset1/data1/what").attrs.update(scale)
        stored = np.nan_to_num(100 * rain, nan=65535).astype(np.uint16)
        file.create_dataset("dataset1/data1/data", data=stored, compression="gzip")


def _odim(path: Path) -> np.ndarray:
    with h5py.File(path) as file:
        stored, what = file["dataset1/data1/data"][:], dict(file["dataset1/data1/what"].attrs)
    rain = np.float32(what["gain"]) * stored + np.float32(what["offset"])
    return np.where(stored == what["nodata"], np.nan, rain)


def _write_picture(path: Path, rain: np.ndarray, _: int) -> None:
    Image.fromarray(np.nan_to_num(rain).clip(0, 200).astype(np.uint8)).save(path, compress_level=1)


# A file for each frame: its ending, how it is written, the peer that reads it, and our hints.
_FORMATS: dict[str, tuple[str, Any, str, Any, dict[str, Any]]] = {
    "NetCDF": (
        "nc",
        lambda path, rain, step: files.write_rain(path, rain[None], step),
        "xarray",
        lambda path: _netcdf(path)[0],
        {},
    ),
    "ODIM": ("h5", _write_odim, "h5py", _odim, {}),
    "arrays": ("npy", lambda path, rain, _: np.save(path, rain), "NumPy", np.load, _SCALES),
    "pictures": (
        "png",
        _write_picture,
        "Pillow",
        lambda path: np.asarray(Image.open(path), np.float32),
        _SCALES | {"gain": 1, "nodata": 255},
    ),
}


def _radar(kind: str, draw: Draw) -> Case:
    rain, (ending, write, peer, read, hints) = draw.rain(_FRAMES, _PIXELS), _FORMATS[kind]
    paths = [draw.folder / f"rain_2024050112{5 * step:02}.{ending}" for step in range(_FRAMES)]
    for step, path in enumerate(paths):
        write(path, rain[step], step)
    return Case(
        rain.size,
        lambda: _frames(nowcasting.read_radar(draw.folder, **hints)),
        {peer: lambda: np.stack([read(path) for path in paths])},
    )


def _events(draw: Draw) -> Case:
    """Long series of small frames."""
    rain = draw.rain(draw.count(20), 1500 / draw.scale)
    paths = [files.write_rain(draw.folder / name / "rain.nc", rain) for name in ("a", "b")]
    return Case(
        rain.size,
        lambda: [_frames(radar) for radar in nowcasting.read_events(draw.folder)],
        {"xarray": lambda: [_netcdf(path) for path in paths]},
    )


def _write_nowcast(draw: Draw) -> Case:
    rain = draw.rain(_FRAMES, _PIXELS)
    radar = nowcasting.read_radar(files.write_rain(draw.folder / "past.nc", rain[:2]))
    ours = partial(nowcasting.write_nowcast, forecast=rain, radar=radar)
    plain = partial(files.write_rain, rain=rain)
    return _written(rain.size, draw.folder / "next.nc", ours, "xarray", plain, _netcdf)


ROWS = [
    Row("read_detections", partial(_table, tracking.read_detections, files.write_detections)),
    Row("read_detections, COCO", _coco),
    Row("read_detections, YOLO", _yolo),
    Row("read_labels", partial(_table, tracking.read_labels, files.write_labels)),
    Row("read_tracks", partial(_table, tracking.read_tracks, files.write_labels)),
    Row("read_videos", _videos),
    Row("write_tracks", _write_tracks),
    Row("read_trajectories", _trajectories),
    Row("write_forecast", _write_forecast),
    *(Row(f"read_radar, {kind}", partial(_radar, kind), covers="Radar") for kind in _FORMATS),
    Row("read_events", _events),
    Row("write_nowcast", _write_nowcast),
]
