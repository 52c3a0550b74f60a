"""`graphtraj track`, `graphtraj train track` and `graphtraj evaluate track`."""

import json
import os
import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from graphtraj.cli.output import print_scores
from graphtraj.runtime.errors import InputError
from graphtraj.runtime.files import check_output
from graphtraj.runtime.progress import with_progress

Model = Annotated[Path | None, Option(help="A model file. By default, the shipped weights.")]
Fps = Annotated[
    float | None, Option(help="Frames a second. By default from seqinfo.ini, or else 30.")
]
BoxFormat = Annotated[
    Literal["ltwh", "xyxy", "cxcywh"] | None,
    Option(
        help="The detections' boxes: left, top and size (the default); corners; centre and size."
    ),
]
Rounding = Annotated[Literal["exact", "greedy"], Option(help="How to settle competing links.")]


def track(
    source: Annotated[
        Path,
        Argument(
            metavar="INPUT", help="A detection file, a MOTChallenge sequence, or a folder of them."
        ),
    ],
    out: Annotated[
        str,
        Option(
            "--out", "-o", metavar="PATH", help="A file for a file; else a folder for <SEQ>.txt."
        ),
    ],
    model: Model = None,
    fps: Fps = None,
    box_format: BoxFormat = None,
    embeddings: Annotated[
        Path | None, Option(help="A .npy file with a row for each detection.")
    ] = None,
    rounding: Rounding = "exact",
    stride: Annotated[
        int | None, Option(help="Sampled frames from one window to the next.")
    ] = None,
    max_gap: Annotated[float, Option(help="Interpolate gaps of up to this many seconds.")] = 2.0,
) -> None:
    """Turn detections into tracks, in MOTChallenge's format."""
    from graphtraj.tracking import Tracker, read_detections, write_tracks
    from graphtraj.tracking.folders import DEFAULT_FPS, SequenceFolder, find_sequences

    if source.is_dir():
        if embeddings is not None:
            raise InputError(
                "--embeddings goes with one detection file; a sequence has det/det.npy"
            )
        folders = find_sequences(source, "detections")
        jobs = [(f.name, f.detections, f.fps(fps), Path(out, f"{f.name}.txt")) for f in folders]
    else:
        parent = source.absolute().parent
        folders = [SequenceFolder(parent.parent)] if parent.name == "det" else []
        rate = folders[0].fps(fps) if folders else DEFAULT_FPS if fps is None else fps
        name = folders[0].name if folders else source.stem
        into_folder = out.endswith(("/", os.sep)) or Path(out).is_dir()
        jobs = [(name, source, rate, Path(out, f"{name}.txt") if into_folder else Path(out))]
    inputs = [source, model, embeddings, *(file for folder in folders for file in folder.files)]
    for *_, target in jobs:
        check_output(target, inputs)

    tracker = Tracker.load(model)
    for name, path, rate, target in jobs:
        detections = read_detections(path, box_format, embeddings)
        tracks = tracker.track_detections(
            detections, rate, rounding=rounding, stride=stride, max_gap=max_gap, progress=name
        )
        write_tracks(target, tracks)
        found = f"{len(detections):,} boxes at {rate:g} fps, {tracks.id.max(initial=0):,} tracks"
        print(f"{name}: {found}, in {target}", file=sys.stderr)


def train(
    data: Annotated[
        list[Path], Argument(help="Labelled MOTChallenge sequences, or folders of them.")
    ],
    out: Annotated[Path, Option("--out", "-o", help="The model file to write.")],
    half: Annotated[
        bool, Option("--half", help="Train only on the first half of each sequence.")
    ] = False,
    resume: Annotated[
        bool, Option("--resume", help="Go on from the checkpoint, OUT.ckpt.")
    ] = False,
    epochs: Annotated[int, Option(min=1)] = 10,
    windows_per_epoch: Annotated[int, Option(min=1)] = 1000,
    batch_size: Annotated[int, Option(min=1, help="Windows in a batch.")] = 4,
    edge_budget: Annotated[int, Option(min=1, help="The most edges in a batch.")] = 140_000,
    learning_rate: float = 4e-3,
    positive_weight: Annotated[
        float, Option(min=0, help="Of true links; 0 balances each batch.")
    ] = 3.0,
    validation: Annotated[
        float, Option(help="Share of each sequence that chooses the best epoch.")
    ] = 0.2,
    simulated: Annotated[int, Option(min=0, help="Simulated videos to add.")] = 0,
    seed: Annotated[int, Option(min=0)] = 0,
    fps: Fps = None,
    box_format: BoxFormat = None,
) -> None:
    """Train a tracker, with embeddings if the detections have them."""
    from graphtraj.runtime.training import checkpoint_path
    from graphtraj.tracking.folders import find_sequences
    from graphtraj.tracking.training import Recipe, train_tracker

    folders = [folder for path in data for folder in find_sequences(path, "labels")]
    check_output(out, [file for folder in folders for file in folder.files])
    recipe = Recipe(
        epochs=epochs,
        windows_per_epoch=windows_per_epoch,
        batch_size=batch_size,
        edge_budget=edge_budget,
        learning_rate=learning_rate,
        positive_weight=positive_weight or None,
        validation=validation,
        simulated=simulated,
        seed=seed,
    )
    videos = [folder.read(fps, box_format) for folder in with_progress(folders, "Reading")]
    videos = [video.halves()[0] for video in videos] if half else videos
    checkpoint = checkpoint_path(out)
    train_tracker(videos, recipe, checkpoint=checkpoint, resume=resume, progress=True).save(out)
    checkpoint.unlink()
    print(f"Wrote {out}", file=sys.stderr)


def evaluate(
    data: Annotated[Path, Argument(help="A labelled MOTChallenge sequence, or a folder of them.")],
    model: Model = None,
    results: Annotated[
        Path | None, Option(help="Score the <SEQ>.txt files in this folder instead.")
    ] = None,
    half: Annotated[
        bool, Option("--half", help="Use only the second half of each sequence.")
    ] = False,
    baselines: Annotated[bool, Option(help="Run other trackers on the same boxes.")] = True,
    as_json: Annotated[
        bool, Option("--json", help="Print JSON: tracker, then sequence, then score.")
    ] = False,
    fps: Fps = None,
    box_format: BoxFormat = None,
    rounding: Rounding = "exact",
) -> None:
    """Track labelled sequences, and print HOTA, MOTA and IDF1 beside the baselines."""
    from graphtraj.tracking import Tracker, read_tracks, read_videos
    from graphtraj.tracking.baselines import available_baselines
    from graphtraj.tracking.metrics import COMBINED, evaluate_trackers, score_tracks

    if model is not None and results is not None:
        raise InputError("give either --model or --results")
    videos = read_videos(data, fps, box_format)
    videos = [video.halves()[1] for video in videos] if half else videos
    trackers = available_baselines() if baselines else {}
    if results is None:
        ours = partial(Tracker.load(model).track_detections, rounding=rounding)
        scores = evaluate_trackers({"graphtraj": ours} | trackers, videos, progress=True)
    else:
        scores = {
            "results": score_tracks(
                videos, [read_tracks(results / f"{v.name}.txt") for v in videos]
            )
        }
        if all(video.detections is not None for video in videos):
            scores |= evaluate_trackers(trackers, videos, progress=True)

    if as_json:
        print(json.dumps(scores, indent=2))
        return
    if len(videos) > 1:
        print_scores("Sequence", next(iter(scores.values())))
    print_scores("Tracker", {name: by_video[COMBINED] for name, by_video in scores.items()})
