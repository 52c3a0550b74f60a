"""The shipped models from arrays to results, and the tools around the tracker. The job is frames,
agents, boxes or pixels. The peers of a model are other methods, so results are not compared."""

from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from PIL import Image

from benchmarks import plain_social
from benchmarks.nowcast import PYSTEPS
from benchmarks.social import draw_scenes
from benchmarks.sweep.inputs import Draw
from benchmarks.sweep.rows import Case, Row, Target
from benchmarks.tracking import associate
from graphtraj import Forecaster, Nowcaster, Tracker, tracking
from graphtraj.models import EV2Net
from graphtraj.tracking.baselines import peer_frames
from graphtraj.tracking.embedding import embed_detections
from graphtraj.tracking.replay import replay

_HOMOGRAPHY = np.array([[0.02, 0.004, -3], [0.001, 0.05, -8], [0, 0.001, 1]])


def _trackers(video: Any) -> dict[str, Any]:
    """Their `update` alone, on inputs that are made beforehand."""
    if not find_spec("trackers"):
        return {}
    return {
        "ByteTrack": partial(
            associate, "ByteTrack", [video], [peer_frames(video.detections, video.fps)]
        )
    }


def _track(model: str | None, frames: int, draw: Draw) -> Case:
    video = draw.video(frames)
    run = partial(Tracker.load(model).track_detections, video.detections, video.fps)
    return Case(video.last, run, _trackers(video), tolerance=None)


def _stream(draw: Draw) -> Case:
    video, tracker = draw.video(60), Tracker.load()
    return Case(
        video.last,
        lambda: replay(tracker.start(video.fps, 5), video.detections),
        _trackers(video),
        tolerance=None,
    )


def _predict(draw: Draw) -> Case:
    history, plain = draw_scenes([draw.count(100, 1)])[0], plain_social.PlainEV2Net(EV2Net().eval())
    peer = torch.no_grad()(partial(plain, history, torch.randn(len(history), 8, 16)))
    run = partial(Forecaster.load().predict, history.numpy())
    return Case(len(history), run, {"plain E-V²-Net": peer}, tolerance=None)


def _predict_table(draw: Draw) -> Case:
    walkers = draw.walkers(2000)
    return Case(len(walkers), partial(Forecaster.load().predict_table, walkers))


def _nowcast(draw: Draw) -> Case:
    rain = draw.rain(6, 640 * 710, least=65)
    peers = {"S-PROG": partial(PYSTEPS["pysteps sprog"], rain, 12)} if find_spec("pysteps") else {}
    return Case(rain[0].size, partial(Nowcaster.load().predict, rain), peers, tolerance=None)


def _on_ground(draw: Draw) -> Case:
    tracks = draw.tracks(4000)

    def plain() -> np.ndarray:
        left, top, width, height = tracks.boxes.T
        mapped = _HOMOGRAPHY @ np.stack([left + width / 2, top + height, np.ones(len(left))])
        return (mapped[:2] / mapped[2]).T

    return Case(
        len(tracks), lambda: tracking.on_ground(tracks, _HOMOGRAPHY).position, {"NumPy": plain}
    )


def _fit_homography(draw: Draw) -> Case:
    pixels = np.random.default_rng(draw.seed).uniform(0, 1000, (draw.count(2000, 6), 2))
    mapped = np.column_stack([pixels, np.ones(len(pixels))]) @ _HOMOGRAPHY.T
    points, peers = (pixels, mapped[:, :2] / mapped[:, 2:]), {}
    if find_spec("cv2"):
        import cv2

        peers["OpenCV"] = lambda: cv2.findHomography(*points)[0]
    run = partial(tracking.fit_homography, *points)
    return Case(len(pixels), run, peers, canonical=lambda matrix: matrix / matrix[2, 2])


def _render(draw: Draw) -> Case:
    tracks = draw.tracks(8, least=2)
    return Case(
        int(tracks.frame.max()), partial(tracking.render_tracks, draw.folder / "a.mp4", tracks)
    )


def _embed(draw: Draw) -> Case:
    """With next to no network, this times the reading and cropping."""
    video = draw.video(8, 2)
    picture = Image.radial_gradient("L").resize((1920, 1080)).convert("RGB")
    for frame in range(1, video.last + 1):
        picture.save(draw.folder / f"{frame:06}.jpg")
    network = torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(2), torch.nn.Flatten())
    return Case(
        len(video.detections), partial(embed_detections, video.detections, draw.folder, network)
    )


ROWS = [
    Row("Tracker", partial(_track, None, 4000), target=Target(2, gigabytes=2)),
    Row("Tracker, mpntrack", partial(_track, "mpntrack", 100)),
    Row("Tracker, streaming", _stream, target=Target(rate=200)),
    Row("Forecaster", _predict, target=Target(2)),
    Row("Forecaster, a table", _predict_table),
    Row("Nowcaster", _nowcast, target=Target(2, gigabytes=4)),
    Row("on_ground", _on_ground),
    Row("fit_homography", _fit_homography),
    Row("render_tracks", _render),
    Row("embed_detections", _embed),
]
