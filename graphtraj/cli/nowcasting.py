"""`graphtraj nowcast`, `graphtraj train nowcast` and `graphtraj evaluate nowcast`."""

import json
import sys
import warnings
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from graphtraj.cli.options import (
    Assignments,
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
from graphtraj.cli.output import print_nowcast_scores
from graphtraj.cli.radar_options import with_hints
from graphtraj.cli.training import run_options, save_trained, with_hardware
from graphtraj.runtime.errors import InputError, import_extra
from graphtraj.runtime.files import check_output
from graphtraj.runtime.jobs import Job, is_finished, shared_results
from graphtraj.runtime.ranks import own_share

Model = Annotated[Path | None, Option(help="A model file. By default, the shipped weights.")]
Data = Annotated[list[Path], Argument(help="Radar files, or folders: each is one sequence.")]
Horizon = Annotated[int, Option(min=1, help="Steps to forecast.")]


@with_hints
def nowcast(
    hints: Any,
    inputs: Annotated[
        list[Path],
        Argument(metavar="INPUT...", help="Radar files or folders. The last 6 frames are read."),
    ],
    out: Annotated[
        str,
        Option(
            "--out",
            "-o",
            metavar="PATH",
            help="The NetCDF file to write; or FOLDER/ for one from each sequence.",
        ),
    ],
    model: Model = None,
    horizon: Horizon = 12,
    at: Annotated[str | None, Option(help="Start from this time, not the newest frame's.")] = None,
    animation: Annotated[bool, Option(help="Also write OUT with the suffix .gif.")] = True,
    device: Device = "cpu",
    skip_finished: SkipFinished = False,
) -> None:
    """Write the next frames of rain as CF NetCDF, and an animation."""
    from graphtraj.nowcasting import Nowcaster
    from graphtraj.nowcasting.folders import find_recent_frames
    from graphtraj.nowcasting.io import as_radar
    from graphtraj.nowcasting.names import as_time
    from graphtraj.nowcasting.output import check_replaceable

    into_folder, until = names_folder(out), None if at is None else as_time(at, "--at")
    if not into_folder and Path(out).suffix.lower() not in (".nc", ".nc4"):
        raise InputError(f"{out}: a nowcast is a NetCDF file; end its name in .nc")
    import_extra("netCDF4", "radar")
    files = find_recent_frames(inputs, hints, until, into_folder)
    jobs = _by_sequence(files, Path(out)) if into_folder else [(Path(out), None, files)]
    for target, source, _ in jobs:
        for path in _outputs(target, animation):
            check_output(path, [*files, model])
            check_replaceable(path, source)
    nowcaster = Nowcaster.load(model, device)
    for target, source, group in own_share(jobs):
        outputs = _outputs(target, animation)
        if skip_finished and all(is_finished(path, [*group, model]) for path in outputs):
            print(f"{target} is finished already", file=sys.stderr)
        else:
            radar = as_radar(group, hints, horizon)
            last = radar.last if until is None else radar.step_at(until)
            _nowcast_one(nowcaster, radar, last, horizon, outputs, source)


def _by_sequence(files: Any, folder: Path) -> list[tuple[Path, Any, Any]]:
    """The output in `folder`, the source and the files of each sequence."""
    from graphtraj.nowcasting.io import group_frames

    names: dict[str, Path] = {}
    jobs = []
    for source, group in group_frames(files).items():
        name = source.resolve().name if source.is_dir() else source.stem
        if (other := names.setdefault(name.casefold(), source)) != source:  # as some disks do
            raise InputError(f"{other} and {source} would both give {name}.nc")
        jobs.append((folder / f"{name}.nc", source, group))
    return jobs


def _outputs(target: Path, animation: bool) -> list[Path]:
    return [target, target.with_suffix(".gif")] if animation else [target]


def _nowcast_one(
    nowcaster: Any, radar: Any, last: int, horizon: int, outputs: list[Path], source: Path | None
) -> None:
    from graphtraj.nowcasting import write_nowcast
    from graphtraj.nowcasting.limits import check_request
    from graphtraj.nowcasting.plots import animate_nowcast

    request, newest = (horizon, radar.step_minutes, radar.pixel_km), radar.frame(last)
    check_request(radar.name, radar.grid.shape, *request)
    past = radar.context(last)
    if missing := [age for age in range(len(past)) if last - age not in radar.frames]:
        ages = ", ".join(f"{age * radar.step_minutes:g}" for age in missing)
        warnings.warn(f"no frame {ages} minutes before {newest.name}", stacklevel=1)
    try:
        forecast = nowcaster.predict(past, *request)
    except InputError as error:
        raise InputError(f"{newest.name}: {error}") from None
    write_nowcast(outputs[0], forecast, radar, last, source)
    for gif in outputs[1:]:
        animate_nowcast(gif, past, forecast, radar, last)
    print(
        f"{horizon} steps of {radar.step_minutes:g} minutes after {newest.time or newest.name}, "
        f"on {past.shape[1]} x {past.shape[2]} pixels of {radar.pixel_km:g} km, "
        f"in {' and '.join(map(str, outputs))}",
        file=sys.stderr,
    )


@with_hardware
@with_hints
def train(
    hints: Any,
    hardware: Any,
    data: Data,
    out: ModelOut,
    model: Annotated[
        Literal["default", "predrnn", "predrnn-v2", "predrnn++", "convlstm"] | None,
        Option(help="To train from scratch."),
    ] = None,
    start_from: Annotated[
        str | None, Option("--from", help="Or go on from a model file, or from 'shipped' weights.")
    ] = None,
    resume: Resume = False,
    epochs: Epochs = None,
    seed: Seed = 0,
    settings: Assignments = None,
) -> None:
    """Train a nowcaster: the default one, or a plain PredRNN or ConvLSTM."""
    from graphtraj.nowcasting import Nowcaster
    from graphtraj.nowcasting.folders import find_frames
    from graphtraj.nowcasting.io import as_events
    from graphtraj.nowcasting.training import recipe_for, train_nowcaster

    if model and start_from:
        raise InputError("--from gives the model; leave out --model")
    weights = start_from and Nowcaster.weights_path(None if start_from == "shipped" else start_from)
    start = Nowcaster.load(weights) if weights else model or "default"
    recipe, options = recipe_and_options(recipe_for(start), settings, epochs=epochs, seed=seed)
    files, run = find_frames(data, hints), run_options(out, resume, hardware)
    check_output(out, [*files, weights or None])
    events = as_events(files, hints)
    trained = train_nowcaster(events, start, recipe, options, **run)
    save_trained(trained, out)


@with_hints
def evaluate(
    hints: Any,
    data: Data,
    model: Model = None,
    horizon: Horizon = 12,
    threshold: Annotated[
        list[float] | None, Option(help="mm/h; may be repeated. By default 1 and 4.")
    ] = None,
    window_km: Annotated[float, Option(help="The side of FSS's window.")] = 16,
    by_lead: Annotated[bool, Option("--by-lead", help="Print each lead, too.")] = False,
    as_json: Annotated[
        bool, Option("--json", help="Print JSON: scores by sequence, method, lead and threshold.")
    ] = False,
    device: Device = "cpu",
    keep: Keep = None,
) -> None:
    """Print CSI, POD, FAR, FSS, MAE and RMSE beside persistence and extrapolation."""
    from graphtraj.nowcasting import Nowcaster
    from graphtraj.nowcasting.evaluation import evaluate_nowcaster
    from graphtraj.nowcasting.folders import find_frames
    from graphtraj.nowcasting.io import as_radar, group_frames

    nowcaster, options = Nowcaster.load(model, device), (horizon, threshold or (1, 4), window_km)
    jobs = {}
    for group in group_frames(find_frames(data, hints)).values():
        radar = as_radar(group, hints, horizon)
        score = partial(
            evaluate_nowcaster, nowcaster, radar, *options, progress=f"Scoring {radar.name}"
        )
        jobs[radar.name] = Job(score, [*group, Nowcaster.weights_path(model)])
    if (scores := shared_results(jobs, keep, (options, hints))) is None:
        return
    if as_json:
        print(json.dumps(scores, indent=2))
    else:
        print_nowcast_scores(scores, by_lead)
