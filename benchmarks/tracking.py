"""The tracker against those of the `trackers` package: accuracy, speed, and growth with length."""

import json
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks import report
from benchmarks.measure import time_interleaved
from graphtraj.tracking import Tracker, Tracks, Video, read_detections, read_videos
from graphtraj.tracking.baselines import PEERS, new_peer, peer_frames, track_with_peer
from graphtraj.tracking.folders import SequenceFolder
from graphtraj.tracking.gaps import fill_gaps
from graphtraj.tracking.metrics import COMBINED, score_tracks
from graphtraj.tracking.replay import replay
from graphtraj.tracking.tracker import MAX_GAP

_SETS = ("MOT17-FRCNN", "MOT17-SDP", "MOT17-YOLOX", "DanceTrack-val", "MOT20/MOT20-01", "MOT15")
_DELAYS = (0, 5, 30)  # frames
_MEASURE = """
import sys, time, numpy, torch
from graphtraj.tracking import Tracker, read_detections
torch.set_num_threads(int(sys.argv[2]))
one, tracker, copies = read_detections(sys.argv[1]), Tracker.load(), int(sys.argv[3])
tracker.track_detections(one[:5000], 25)
frame = (one.frame + one.frame.max() * numpy.arange(copies)[:, None]).ravel()
boxes, score = numpy.tile(one.boxes, (copies, 1)), numpy.tile(one.score, copies)
start = time.perf_counter()
tracker.track(boxes, frame, score, 25)
seconds = time.perf_counter() - start
status = open("/proc/self/status").read()
print(len(frame), seconds, int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e9)
"""


def _reported(data: Path, name: str) -> list[Video]:
    videos = read_videos(data / name)
    return [video.halves()[1] for video in videos] if name.startswith("MOT17") else videos


def _run(track: Callable[..., Tracks], videos: Sequence[Video]) -> list[Tracks]:
    return [track(video.detections, video.fps) for video in videos]


def _streamed(tracker: Tracker, delay: int, detections: Any, fps: float) -> Tracks:
    return replay(tracker.start(fps, delay), detections)


def _print_table(rows: dict[str, dict[str, float]], digits: int) -> None:
    columns = list(next(iter(rows.values())))
    print("", "| | " + " | ".join(columns) + " |", "|---" * (len(columns) + 1) + "|", sep="\n")
    for name, row in rows.items():
        print(f"| {name} | " + " | ".join(f"{row[c]:,.{digits}f}" for c in columns) + " |")


def _accuracy(data: Path, tracker: Tracker) -> dict[str, dict[str, float]]:
    """HOTA. Each peer is scored as it is, with our gap filling, and with the usual 20 frames."""
    ours: dict[str, Callable[..., Tracks]] = {
        report.OURS: tracker.track_detections,
        "not smoothed": partial(tracker.track_detections, smooth=False),
        **{f"delay {delay}": partial(_streamed, tracker, delay) for delay in _DELAYS},
        "mpntrack": Tracker.load("mpntrack").track_detections,
    }
    rows: dict[str, dict[str, float]] = {}
    for name in _SETS:
        videos = _reported(data, name)
        results = {method: _run(track, videos) for method, track in ours.items()}
        for peer in PEERS:
            raw = results[peer] = _run(partial(track_with_peer, peer), videos)
            results[f"{peer}, 20 frames filled"] = [fill_gaps(tracks, 20) for tracks in raw]
            results[f"{peer}, {MAX_GAP:g} s filled"] = [
                fill_gaps(tracks, int(MAX_GAP * video.fps))
                for tracks, video in zip(raw, videos, strict=True)
            ]
        for method, tracks in results.items():
            rows.setdefault(method, {})[name] = score_tracks(videos, tracks)[COMBINED]["HOTA"]
    _print_table(rows, 1)
    return rows


def _appearance(data: Path, tracker: Tracker) -> dict[str, dict[str, float]]:
    """On the second halves of the sequences that have stored embeddings."""
    rows: dict[str, dict[str, float]] = {}
    rng, kinds = np.random.default_rng(0), ("none", "real", "random")
    videos: dict[str, list[Video]] = {kind: [] for kind in kinds}
    for file in sorted((data / "extras" / "reid").glob("*.npy")):
        video = SequenceFolder(data / f"MOT17-{file.stem.split('-')[-1]}" / file.stem).read()
        real = read_detections(file)
        assert real.embedding is not None
        noise = rng.standard_normal(real.embedding.shape, np.float32)
        for kind, embedding in zip(kinds, (None, real.embedding, noise), strict=True):
            detections = replace(real, embedding=embedding)
            videos[kind].append(replace(video, detections=detections).halves()[1])
    for mode, track in (
        ("", tracker.track_detections),
        (", delay 0", partial(_streamed, tracker, 0)),
    ):
        for kind in kinds:
            scores = score_tracks(videos[kind], _run(track, videos[kind]))
            rows[kind + mode] = {f"{name} IDF1": row["IDF1"] for name, row in scores.items()}
            rows[kind + mode]["all HOTA"] = scores[COMBINED]["HOTA"]
    _print_table(rows, 1)
    return rows


def associate(peer: str, videos: Sequence[Video], inputs: Sequence[list[Any]]) -> None:
    for video, frames in zip(videos, inputs, strict=True):
        tracker = new_peer(peer, video.fps)
        for frame in frames:
            tracker.update(frame)


def _speed(data: Path, tracker: Tracker, rounds: int) -> dict[str, dict[str, float]]:
    """Frames a second. A peer's time is that of its `update` alone, on inputs made beforehand and
    without the boxes under 0.1; ours is from all boxes to smoothed and filled tracks."""
    sets = {name: _reported(data, name) for name in ("MOT17-YOLOX", "MOT17-SDP", "DanceTrack-val")}
    sets["MOT20-02"] = [SequenceFolder(data / "MOT20" / "MOT20-02").read()]
    rows: dict[str, dict[str, float]] = {}
    for name, videos in sets.items():
        inputs = [peer_frames(v.detections, v.fps) for v in videos if v.detections is not None]
        runs: dict[str, Any] = {report.OURS: partial(_run, tracker.track_detections, videos)}
        runs |= {peer: partial(associate, peer, videos, inputs) for peer in PEERS}
        runs[report.OURS]()
        seconds = time_interleaved(runs, report.OURS, rounds)
        for delay in _DELAYS:
            stream = partial(_run, partial(_streamed, tracker, delay), videos)
            seconds |= time_interleaved({f"delay {delay}": stream}, "", 1)
        frames = sum(video.last - video.first + 1 for video in videos)
        for method, timing in seconds.items():
            rows.setdefault(method, {})[name] = frames / timing.median
    _print_table(rows, 0)
    return rows


def _growth(data: Path) -> dict[str, dict[str, float]]:
    """MOT20-02 over and over. Memory is the peak of a whole process, on Linux."""
    rows, file = {}, SequenceFolder(data / "MOT20" / "MOT20-02").detections
    for copies in (1, 4, 12, 36):
        given = map(str, (file, torch.get_num_threads(), copies))
        printed = subprocess.check_output([sys.executable, "-c", _MEASURE, *given])
        boxes, seconds, peak = map(float, printed.split())
        rows[f"{boxes:,.0f} boxes"] = {"s": seconds, "µs a box": 1e6 * seconds / boxes, "GB": peak}
    _print_table(rows, 2)
    return rows


def main(arguments: Sequence[str] | None = None) -> None:
    parser, parts = report.parser(__doc__), ["accuracy", "appearance", "speed", "growth"]
    parser.add_argument("data", type=Path, help="the folder with MOT17-FRCNN and the others")
    parser.add_argument("--what", nargs="+", choices=parts, default=parts, help="to measure")
    parser.add_argument("--model", type=Path, help="in place of the shipped weights")
    parser.set_defaults(threads=1)  # the peers use no more
    options = parser.parse_args(arguments)
    torch.set_num_threads(options.threads)

    tracker = Tracker.load(options.model, options.device)
    measures = {
        "accuracy": lambda: _accuracy(options.data, tracker),
        "appearance": lambda: _appearance(options.data, tracker),
        "speed": lambda: _speed(options.data, tracker, options.rounds),
        "growth": lambda: _growth(options.data),
    }
    options.out.mkdir(parents=True, exist_ok=True)
    for what in options.what:
        text = json.dumps(measures[what](), indent=1)
        (options.out / f"tracking-{what}.json").write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
