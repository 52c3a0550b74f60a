"""`graphtraj track`, `graphtraj train track` and `graphtraj evaluate track`."""

import json
import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from graphtraj.cli.options import (
    Assignments,
    Columns,
    Decimal,
    Device,
    Epochs,
    Keep,
    ModelOut,
    Resume,
    Seed,
    SkipFinished,
    names_folder,
    recipe_and_options,
)
from graphtraj.cli.output import print_scores
from graphtraj.cli.training import run_options, save_trained, with_hardware
from graphtraj.runtime.errors import InputError
from graphtraj.runtime.files import check_output
from graphtraj.runtime.jobs import Job, is_finished, shared_results
from graphtraj.runtime.progress import with_progress
from graphtraj.runtime.ranks import own_share

Model = Annotated[
    Path | None,
    Option(
        help="A model file, or mpntrack for the paper's flat model. By default, the shipped one."
    ),
]
Fps = Annotated[
    float | None,
    Option(help="Frames a second. By default from seqinfo.ini or timestamps, or else 30."),
]
BoxFormat = Annotated[
    Literal["ltwh", "xyxy", "cxcywh"] | None,
    Option(
        help="The detections' boxes: left, top and size (the default); corners; centre and size."
    ),
]
Rounding = Annotated[Literal["exact", "greedy"], Option(help="How to settle competing links.")]
MaxGap = Annotated[float, Option(help="Fill gaps of up to this many seconds.")]
Smooth = Annotated[bool, Option(help="Correct each box from its neighbours in time.")]


def track(
    source: Annotated[
        Path,
        Argument(
            metavar="INPUT",
            help="A table, COCO JSON or KITTI file of detections; a folder of YOLO labels; "
            "a MOTChallenge sequence, or a folder of them.",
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
    columns: Columns = None,
    decimal: Decimal = None,
    embeddings: Annotated[
        Path | None, Option(help="A .npy file with a row for each detection.")
    ] = None,
    image_size: Annotated[
        tuple[int, int] | None,
        Option(metavar="WIDTH HEIGHT", help="To turn shares of the image, as YOLO's, into pixels."),
    ] = None,
    max_gap: MaxGap = 2.0,
    smooth: Smooth = True,
    rounding: Rounding = "exact",
    stride: Annotated[
        int | None, Option(help="For mpntrack, sampled frames from one window to the next.")
    ] = None,
    device: Device = "cpu",
    skip_finished: SkipFinished = False,
) -> None:
    """Turn detections into tracks, in MOTChallenge's format."""
    from graphtraj.tracking import Tracker, read_detections, write_tracks
    from graphtraj.tracking.folders import (
        DEFAULT_FPS,
        SequenceFolder,
        find_sequences,
        holds_sequences,
    )
    from graphtraj.tracking.formats import label_files

    labels = label_files(source) if source.is_dir() and not holds_sequences(source) else []
    if source.is_dir() and not labels:
        if embeddings is not None:
            raise InputError(
                "--embeddings goes with one detection file; a sequence has det/det.npy"
            )
        folders = find_sequences(source, "detections")
        jobs = [(f.name, f.detections, f.fps(fps), Path(out, f"{f.name}.txt")) for f in folders]
    else:
        parent = source.absolute().parent
        folders = [SequenceFolder(parent.parent)] if parent.name == "det" else []
        rate = folders[0].fps(fps) if folders else fps
        named = source.resolve() if source.is_dir() else source  # "." has no name of its own
        name = folders[0].name if folders else named.stem
        jobs = [(name, source, rate, Path(out, f"{name}.txt") if names_folder(out) else Path(out))]
    inputs = [source, model, embeddings, *labels, *(f for folder in folders for f in folder.files)]
    for *_, target in jobs:
        check_output(target, inputs)
        if labels and target.resolve().parent == labels[0].parent.resolve():
            raise InputError(f"{target} would lie among the labels; choose another folder")

    tracker = Tracker.load(model, device)
    for name, path, rate, target in own_share(jobs):
        info = SequenceFolder(path.parent.parent).info
        if skip_finished and is_finished(target, [path, info, model, embeddings, *labels]):
            print(f"{name}: finished already, in {target}", file=sys.stderr)
            continue
        detections = read_detections(
            path, box_format, embeddings, image_size, fps=rate, columns=columns, decimal=decimal
        )
        rate = detections.fps or DEFAULT_FPS
        tracks = tracker.track_detections(
            detections,
            rate,
            max_gap=max_gap,
            smooth=smooth,
            rounding=rounding,
            stride=stride,
            progress=name,
        )
        write_tracks(target, tracks)
        found = f"{len(detections):,} boxes at {rate:g} fps, {tracks.id.max(initial=0):,} tracks"
        print(f"{name}: {found}, in {target}", file=sys.stderr)


@with_hardware
def train(
    hardware: Any,
    data: Annotated[
        list[Path], Argument(help="Labelled MOTChallenge sequences, or folders of them.")
    ],
    out: ModelOut,
    model: Annotated[
        Literal["hierarchy", "mpntrack"], Option(help="The default kind, or the paper's flat one.")
    ] = "hierarchy",
    half: Annotated[
        bool, Option("--half", help="Train only on the first half of each sequence.")
    ] = False,
    whole: Annotated[
        list[Path] | None, Option(help="More data, to which --half does not apply.")
    ] = None,
    resume: Resume = False,
    epochs: Epochs = None,
    batch_size: Annotated[int | None, Option(min=1, help="Clips or windows in a step.")] = None,
    learning_rate: float | None = None,
    validation: Annotated[
        float | None, Option(help="Share of each sequence that chooses the best epoch.")
    ] = None,
    simulated: Annotated[int | None, Option(min=0, help="Simulated videos to add.")] = None,
    seed: Seed = 0,
    settings: Assignments = None,
    fps: Fps = None,
    box_format: BoxFormat = None,
) -> None:
    """Train a tracker."""
    from graphtraj.runtime.settings import build
    from graphtraj.tracking.flat import training as flat
    from graphtraj.tracking.flat.settings import Settings
    from graphtraj.tracking.folders import find_sequences
    from graphtraj.tracking.hierarchy.training import Recipe, train_tracker

    halved = [folder for path in data for folder in find_sequences(path, "labels")]
    folders = halved + [folder for path in whole or [] for folder in find_sequences(path, "labels")]
    check_output(out, [file for folder in folders for file in folder.files])
    recipe, options = recipe_and_options(
        Recipe() if model == "hierarchy" else flat.Recipe(),
        settings,
        epochs=epochs,
        batch_size=batch_size,
        learning_rate=learning_rate,
        validation=validation,
        simulated=simulated,
        seed=seed,
    )
    videos = [folder.read(fps, box_format) for folder in with_progress(folders, "Reading")]
    if half:
        videos[: len(halved)] = [video.halves()[0] for video in videos[: len(halved)]]
    run = run_options(out, resume, hardware)
    if model == "hierarchy":
        trained = train_tracker(videos, recipe, options, **run)
    else:
        graphs = build(model, Settings, options)
        trained = flat.train_mpntrack(videos, recipe, graphs, **run)
    save_trained(trained, out)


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
    max_gap: MaxGap = 2.0,
    smooth: Smooth = True,
    rounding: Rounding = "exact",
    delay: Annotated[
        int | None,
        Option(min=0, help="Stream, this many frames late. No gap longer than that is filled."),
    ] = None,
    device: Device = "cpu",
    keep: Keep = None,
) -> None:
    """Track labelled sequences, and print HOTA, MOTA and IDF1 beside the baselines."""
    from graphtraj.tracking import Tracker, read_tracks
    from graphtraj.tracking.baselines import available_baselines
    from graphtraj.tracking.folders import find_sequences
    from graphtraj.tracking.metrics import (
        COMBINED,
        import_trackeval,
        measure_trackers,
        measure_tracks,
        pool_trackers,
    )
    from graphtraj.tracking.replay import replay

    if model is not None and results is not None:
        raise InputError("give either --model or --results")
    import_trackeval()
    folders = find_sequences(data, "labels")
    trackers = available_baselines(max_gap, delay) if baselines else {}
    options: dict[str, Any] = {"max_gap": max_gap, "smooth": smooth, "rounding": rounding}
    if results is None:
        tracker = Tracker.load(model, device)

        def ours(detections: Any, rate: float) -> Any:
            if delay is None:
                return tracker.track_detections(detections, rate, **options)
            return replay(tracker.start(rate, delay, **options), detections)

        trackers = {"graphtraj": ours} | trackers
    elif not all(folder.detections.is_file() for folder in folders):
        trackers = {}

    def measure(folder: Any, result: Path | None) -> dict[str, Any]:
        video = folder.read(fps, box_format)
        if half:
            video = video.halves()[1]
        found = {} if result is None else {"results": measure_tracks(video, read_tracks(result))}
        return found | (measure_trackers(trackers, video) if trackers else {})

    jobs = {}
    for folder in folders:
        result = results and results / f"{folder.name}.txt"
        inputs = [*folder.files, result or Tracker.weights_path(model)]
        jobs[folder.name] = Job(partial(measure, folder, result), inputs)
    settings = half, list(trackers), fps, box_format, options, delay
    if (found := shared_results(jobs, keep, settings, "Scoring")) is None:
        return
    scores = pool_trackers(next(iter(found.values())), list(found), found.values())
    if as_json:
        print(json.dumps(scores, indent=2))
        return
    if len(folders) > 1:
        print_scores("Sequence", next(iter(scores.values())))
    print_scores("Tracker", {name: by_video[COMBINED] for name, by_video in scores.items()})
