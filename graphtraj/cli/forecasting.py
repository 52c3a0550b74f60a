"""`graphtraj forecast`, `graphtraj train forecast` and `graphtraj evaluate forecast`."""

import json
import sys
import warnings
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
    recipe_and_options,
)
from graphtraj.cli.output import print_forecast_scores
from graphtraj.cli.training import run_options, save_trained, with_hardware
from graphtraj.runtime.errors import InputError
from graphtraj.runtime.files import check_output
from graphtraj.runtime.jobs import Job, shared_results

Model = Annotated[
    Path | None,
    Option(help="A model file, or a Social GAN checkpoint. By default, the shipped weights."),
]
Data = Annotated[list[Path], Argument(help="Tables of frame, id, x and y, or folders of them.")]
Fps = Annotated[float | None, Option(help="Frame numbers a second.")]
Dt = Annotated[float | None, Option(help="Or the seconds between an agent's rows.")]
Scene = Literal["eth", "hotel", "univ", "zara1", "zara2"]


def forecast(
    source: Annotated[
        Path,
        Argument(
            metavar="INPUT", help="A table of frame, id, x and y in metres, or TrajNet++ ndjson."
        ),
    ],
    out: Annotated[Path, Option("--out", "-o", help="The CSV file to write.")],
    model: Model = None,
    fps: Fps = None,
    dt: Dt = None,
    columns: Columns = None,
    decimal: Decimal = None,
    at: Annotated[
        str | None,
        Option(help="Forecast only those present at this frame or time, and read no later row."),
    ] = None,
    plot: Annotated[Path | None, Option(help="A picture to write, or a .gif animation.")] = None,
    seed: Annotated[int, Option(min=0, max=2**31, help="For models that draw noise.")] = 0,
    device: Device = "cpu",
) -> None:
    """Write 20 weighted futures for everyone in a table of positions."""
    from graphtraj.forecasting import Forecaster, read_trajectories, write_forecast

    check_output(out, [source, model])
    if plot is not None:
        from graphtraj.forecasting.plots import draw_forecast
        from graphtraj.runtime.figures import check_picture_path

        check_picture_path(plot, may_move=True)
        check_output(plot, [source, model])
        if plot.resolve() == out.resolve():
            raise InputError("--out and --plot name the same file")
    recording = read_trajectories(source, fps, dt, columns=columns, decimal=decimal)
    result = Forecaster.load(model, device).predict_table(recording, at, seed=seed)
    write_forecast(out, result)
    if plot is not None:
        draw_forecast(plot, recording, result)
    agents, futures = result.forecast.probability.shape
    print(
        f"{source.name}: rows {recording.spacing / recording.fps:.3g} s apart; "
        f"{futures} futures of {result.forecast.time[-1]:.1f} s for each of {agents:,} agents, "
        f"in {out}",
        file=sys.stderr,
    )


@with_hardware
def train(
    hardware: Any,
    data: Data,
    out: ModelOut,
    model: Literal["default", "social-gan", "transformer", "msn", "v2net", "ev2net"] = "default",
    circle: Annotated[bool, Option(help="Whether a SocialCircle backbone has its circle.")] = True,
    leave_out: Annotated[
        Scene | None, Option(help="On ETH/UCY, the scene to keep for testing.")
    ] = None,
    resume: Resume = False,
    epochs: Epochs = None,
    steps_per_epoch: Annotated[int | None, Option(min=1)] = None,
    batch_size: Annotated[int | None, Option(min=1, help="Agents in a step.")] = None,
    learning_rate: float | None = None,
    seed: Seed = 0,
    settings: Assignments = None,
    fps: Fps = None,
    dt: Dt = None,
    columns: Columns = None,
    decimal: Decimal = None,
) -> None:
    """Train a forecaster: the default one, Social GAN, or a SocialCircle backbone."""
    from graphtraj.forecasting import ethucy
    from graphtraj.forecasting.io import find_tables, read_trajectories
    from graphtraj.forecasting.recipes import BACKBONES, RECIPES
    from graphtraj.forecasting.training import train_forecaster

    files = [file for path in data for file in find_tables(path)]
    check_output(out, files)
    if not circle and model not in BACKBONES:
        raise InputError(f"--no-circle is for {', '.join(BACKBONES)}; {model} has no circle")
    recipe, options = recipe_and_options(
        RECIPES[model],
        settings,
        epochs=epochs,
        steps_per_epoch=steps_per_epoch,
        batch_size=batch_size,
        learning_rate=learning_rate,
        seed=seed,
        circle=None if circle else False,
    )

    recordings = [
        read_trajectories(file, fps, dt, columns=columns, decimal=decimal) for file in files
    ]
    starts = None
    if leave_out is not None:
        recordings, _ = ethucy.leave_out(recordings, leave_out)
        starts = ethucy.validation_starts(recordings) if recipe.validation else None
    run = run_options(out, resume, hardware)
    trained = train_forecaster(recordings, model, recipe, options, starts, **run)
    save_trained(trained, out)


def evaluate(
    data: Data,
    model: Model = None,
    scene: Annotated[
        Scene | None, Option(help="On ETH/UCY, the scene to score. By default all.")
    ] = None,
    protocol: Annotated[
        Literal["standard", "social-gan"], Option(help="Which agents and windows count.")
    ] = "standard",
    as_json: Annotated[
        bool, Option("--json", help="Print JSON: the protocol, and scores by scene and method.")
    ] = False,
    fps: Fps = None,
    dt: Dt = None,
    columns: Columns = None,
    decimal: Decimal = None,
    device: Device = "cpu",
    keep: Keep = None,
) -> None:
    """Print ADE, FDE and the collision rate beside constant velocity and k-means."""
    from graphtraj.forecasting import Forecaster, ethucy
    from graphtraj.forecasting.evaluation import evaluate_forecaster, mean_scores
    from graphtraj.forecasting.io import find_tables, read_trajectories
    from graphtraj.forecasting.windows import PROTOCOLS

    forecaster = Forecaster.load(model, device)
    files = [file for path in data for file in find_tables(path)]
    recordings = [
        read_trajectories(file, fps, dt, columns=columns, decimal=decimal) for file in files
    ]
    splits: dict[str, Any] = {"all": ([], recordings)}
    if scene is not None or ethucy.is_complete(recordings):
        splits = {
            name: ethucy.leave_out(recordings, name)
            for name in ([scene] if scene else ethucy.SCENES)
        }
    tested = [recording for _, test in splits.values() for recording in test]
    if seen := [r.name for r in tested if r.digest in forecaster.settings.trained_on]:
        warnings.warn(
            f"the model was trained on {', '.join(seen)}, so its scores there are too good",
            stacklevel=1,
        )
    score = partial(evaluate_forecaster, forecaster)
    jobs = {
        name: Job(
            partial(score, test, protocol, others, f"Scoring {name}"),
            [*files, Forecaster.weights_path(model)],
        )
        for name, (others, test) in splits.items()
    }
    if (scores := shared_results(jobs, keep, (protocol, fps, dt, columns, decimal))) is None:
        return
    if len(scores) > 1:
        scores["mean"] = mean_scores(scores)
    if as_json:
        print(json.dumps({"protocol": protocol, "trained_on": seen, "scores": scores}, indent=2))
    else:
        print(f"Protocol {protocol}: {PROTOCOLS[protocol]}.")
        print_forecast_scores(scores)
