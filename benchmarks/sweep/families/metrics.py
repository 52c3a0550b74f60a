"""Scores, and the evaluations that gather them. The job is boxes, agents or pixels."""

import contextlib
import io
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
from scipy.spatial.distance import pdist, squareform

from benchmarks.social import draw_scenes
from benchmarks.sweep import files
from benchmarks.sweep.inputs import Draw
from benchmarks.sweep.rows import Case, Row
from graphtraj import Forecaster, Nowcaster, Tracker
from graphtraj.forecasting.evaluation import evaluate_forecaster
from graphtraj.forecasting.metrics import score_paths
from graphtraj.nowcasting import Radar
from graphtraj.nowcasting.evaluation import evaluate_nowcaster
from graphtraj.nowcasting.metrics import Scores
from graphtraj.tracking.metrics import COMBINED, import_trackeval, score_tracks


def _tracks(draw: Draw) -> Case:
    video, folder, trackeval = draw.video(120), str(draw.folder), import_trackeval()
    tracks = Tracker.load().track_detections(video.detections, video.fps)
    files.write_labels(draw.folder / "crowd/gt/gt.txt", video)
    files.write_boxes(draw.folder / "ours/data/crowd.txt", tracks, tracks.id, 1)
    quiet = {"PRINT_CONFIG": False}

    def ours() -> list[float]:
        scores = score_tracks([video], [tracks])[COMBINED]
        return [scores[name] / 100 for name in ("HOTA", "MOTA", "IDF1")]

    def official() -> list[float]:
        places = {"GT_FOLDER": folder, "TRACKERS_FOLDER": folder, "TRACKERS_TO_EVAL": ["ours"]}
        layout = {"SEQ_INFO": {"crowd": video.last}, "SKIP_SPLIT_FOL": True}
        dataset = trackeval.datasets.MotChallenge2DBox(places | layout | quiet)
        raw = dataset.get_raw_seq_data("ours", "crowd")
        data = dataset.get_preprocessed_seq_data(raw, "pedestrian")
        return [
            np.mean(getattr(trackeval.metrics, kind)(dict(quiet)).eval_sequence(data)[name])
            for kind, name in (("HOTA", "HOTA"), ("CLEAR", "MOTA"), ("Identity", "IDF1"))
        ]

    return Case(len(tracks), ours, {"trackeval": official})


def _paths(draw: Draw) -> Case:
    sizes = draw.scenes(300, 500)
    future, batch = (tensor.numpy() for tensor in draw_scenes(sizes, 12))
    paths = future[:, None] + np.random.default_rng(draw.seed).normal(
        0, 0.3, (len(future), 20, 1, 2)
    )

    def plain() -> list[float]:
        distance = np.linalg.norm(paths - future[:, None], axis=3)
        errors, cuts = np.stack([distance.mean(2), distance[..., -1]], 2), np.cumsum(sizes)[:-1]
        by_scene = np.sum([part.sum(0).min(0) for part in np.split(errors, cuts)], 0) / len(paths)
        points, hits = np.hstack([paths[:, 0], (paths[:, 0, 1:] + paths[:, 0, :-1]) / 2]), 0
        for scene in np.split(points, cuts):
            least = np.min([pdist(moment) for moment in scene.swapaxes(0, 1)], axis=0)
            hits += squareform(least <= 0.2).any(1).sum()
        return [*errors.min(1).mean(0), *by_scene, *errors[:, 0].mean(0), hits / len(paths)]

    return Case(len(paths), lambda: [*score_paths(paths, future, batch).values()], {"SciPy": plain})


def _rain(draw: Draw) -> Case:
    forecast, observed = np.nan_to_num(draw.rain(2, 4e5))

    def ours() -> list[float]:
        scores = Scores(1, [1], 15)
        scores.add(0, forecast, observed)
        found = scores.summary()
        return [
            found["mae"],
            found["rmse"],
            *(found["thresholds"]["1"][n] or 0 for n in ("csi", "fss")),
        ]

    def peer() -> list[Any]:
        with contextlib.redirect_stdout(io.StringIO()):
            from pysteps import verification

        errors = verification.det_cont_fct(forecast, observed, ["MAE", "RMSE"])
        csi = verification.det_cat_fct(forecast, observed, 1, ["CSI"])["CSI"]
        return [errors["MAE"], errors["RMSE"], csi, verification.fss(forecast, observed, 1, 15)]

    return Case(forecast.size, ours, {"pysteps": peer} if find_spec("pysteps") else {})


def _forecaster(draw: Draw) -> Case:
    walkers = draw.walkers(100)
    return Case(len(walkers), partial(evaluate_forecaster, Forecaster.load(), [walkers]))


def _nowcaster(draw: Draw) -> Case:
    rain = draw.rain(18, 3e4)
    return Case(
        rain.size, partial(evaluate_nowcaster, Nowcaster.load(), Radar.from_array(rain, 5, 1))
    )


ROWS = [
    Row("score_tracks", _tracks),
    Row("score_paths", _paths),
    Row("Scores, of rain", _rain),
    Row("evaluate_forecaster", _forecaster),
    Row("evaluate_nowcaster", _nowcaster),
]
