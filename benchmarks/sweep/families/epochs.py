"""An epoch of each task, from data in memory to a trained model, with the share of the epoch that
the model takes. Batches are as in the default recipes, but fewer, and nothing is held out. The job
is steps, and the data grows with it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from benchmarks.measure import Run
from benchmarks.sweep.inputs import Draw
from benchmarks.sweep.rows import BACKWARD, SIZES, Case, Row
from benchmarks.sweep.shares import epoch_shares
from graphtraj.forecasting.recipes import RECIPES
from graphtraj.forecasting.training import train_forecaster
from graphtraj.nowcasting import Radar
from graphtraj.nowcasting.training import recipe_for, train_nowcaster
from graphtraj.tracking.flat import training as flat
from graphtraj.tracking.hierarchy import training as hierarchy


def _brief(recipe: Any, **changes: int) -> Any:
    return replace(recipe, epochs=1, validation=0, **changes)


def _track(model: str, steps: int, draw: Draw) -> Run:
    videos = [draw.video(600, 100)]
    if model == "mpntrack":
        recipe = _brief(flat.Recipe(), windows_per_epoch=steps * flat.Recipe.batch_size)
        return partial(flat.train_mpntrack, videos, recipe)
    recipe = _brief(hierarchy.Recipe(), steps_per_epoch=steps, simulated=0)
    return partial(hierarchy.train_tracker, videos, recipe)


def _forecast(model: str, steps: int, draw: Draw) -> Run:
    recipe = _brief(RECIPES[model], steps_per_epoch=steps)
    return partial(train_forecaster, [draw.walkers(400)], model, recipe)


def _nowcast(model: str, steps: int, draw: Draw) -> Run:
    events = [Radar.from_array(draw.rain(30, 1e5, least=215), 5, 1)]
    return partial(train_nowcaster, events, model, _brief(recipe_for(model), steps_per_epoch=steps))


def _epoch(task: Callable[[str, int, Draw], Run], model: str, steps: int, draw: Draw) -> Case:
    steps, notes = draw.count(steps, 1), dict[str, Any]()
    train = task(model, steps, draw)
    return Case(steps, lambda: notes.update(shares=epoch_shares(train)), notes=notes)


# The steps of a large epoch. Only the default models run at the other sizes too.
_EPOCHS = [
    (_track, "default", 2),
    (_track, "mpntrack", 3),
    (_forecast, "default", 10),
    (_forecast, "social-gan", 10),
    (_forecast, "ev2net", 2),
    (_nowcast, "default", 2),
    (_nowcast, "predrnn", 2),
]

ROWS = [
    Row(
        f"train {task.__name__[1:]}, {model}",
        partial(_epoch, task, model, steps),
        [BACKWARD],
        sizes=SIZES if model == "default" else ["large"],
    )
    for task, model, steps in _EPOCHS
]
