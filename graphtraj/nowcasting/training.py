"""Trains a nowcaster on an archive."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from graphtraj.nowcasting import recipes
from graphtraj.nowcasting.datasets import Series, convert
from graphtraj.nowcasting.limits import LARGEST_ARGUMENT, MOST_WEIGHTS, check_request
from graphtraj.nowcasting.loops import NowcastLoop
from graphtraj.nowcasting.networks import Settings
from graphtraj.nowcasting.nowcaster import Nowcaster
from graphtraj.nowcasting.recipes import Recipe
from graphtraj.nowcasting.records import CONTEXT, HORIZON, WET, Radar
from graphtraj.nowcasting.sampling import TrainingCrops
from graphtraj.runtime.devices import Hardware, seeded
from graphtraj.runtime.errors import InputError
from graphtraj.runtime.training import fit

_VALIDATION_BATCHES = 8
_SHORTEST_PART = CONTEXT + HORIZON // 2  # frames


def recipe_for(model: str | Nowcaster) -> Recipe:
    """The default one, for a model's name or for weights to start from."""
    if isinstance(model, str):
        return recipes.DEFAULT if model == "default" else recipes.PLAIN
    return replace(recipe_for(model.settings.model), **recipes.FINE_TUNING)


def _split(series: Series, share: float) -> tuple[Series, Series]:
    """Before and from the frame by which all but `share` of the rain has fallen. Nothing is held
    out of a series that is too short."""
    total = series.wetness.cumsum()
    cut = min(int(np.searchsorted(total, (1 - share) * total[-1])), len(total) - _SHORTEST_PART)
    cut = cut if share and cut >= 2 * _SHORTEST_PART else len(total)
    return series[:cut], series[cut:]


def _check_size(settings: Settings) -> None:
    for name, value in settings.network.items():
        sizes = [len(value), *value] if isinstance(value, list | tuple) else [value]
        if any(isinstance(size, int) and size > LARGEST_ARGUMENT for size in sizes):
            raise InputError(f"{name} must be at most {LARGEST_ARGUMENT}, not {value}")
    with torch.device("meta"):
        count = sum(weights.numel() for weights in settings.build().parameters())
    if count > MOST_WEIGHTS:
        raise InputError(
            f"{settings.network} gives {count:,} weights; a network may have {MOST_WEIGHTS:,}"
        )


def _start(model: str | Nowcaster, options: Mapping[str, Any]) -> Nowcaster:
    if options.get("layer_norm") is not None:
        raise InputError("layer_norm would tie the model to one size of grid")
    if isinstance(model, str):
        settings = Settings(model, recipes.OPTIONS.get(model, {}) | dict(options))
        _check_size(settings)
        start = Nowcaster(settings, settings.build())
        with settings.on_trial():
            start.predict(np.zeros((2, 8, 8)), 1)
        return start
    if options:
        raise InputError(f"{', '.join(options)} is not in the recipe, and the network is given")
    network = model.settings.build()
    network.load_state_dict(model.network.state_dict())
    return Nowcaster(model.settings, network)


def train_nowcaster(
    events: Sequence[Radar],
    model: str | Nowcaster = "default",
    recipe: Recipe | None = None,
    options: Mapping[str, Any] | None = None,
    *,
    checkpoint: Path | None = None,
    resume: bool = False,
    progress: bool = False,
    hardware: Hardware | None = None,
) -> Nowcaster:
    """Memory holds one batch. The frames are first copied to a temporary file of 2 bytes a pixel,
    beside the `checkpoint` if there is one.

    Args:
        events: To train on.
        model: `"default"`, `"predrnn"`, `"predrnn-v2"`, `"predrnn++"` or `"convlstm"`, to train
            from scratch. Or a nowcaster to start from, which stays as it is.
        recipe: How to train. By default `recipe_for(model)`.
        options: Arguments of the model's class.
        checkpoint: A file that holds the run's state after each epoch.
        resume: Whether to go on from that file, if it exists.
        progress: Whether to show bars, and the losses of each epoch.
        hardware: What to train on. The result is on the CPU.
    """
    recipe, folder = recipe or recipe_for(model), None if checkpoint is None else checkpoint.parent
    for radar in events:
        check_request(radar.name, radar.grid.shape, 1, radar.step_minutes, radar.pixel_km)
    with seeded(recipe.seed):
        start = _start(model, options or {})
        converted = [convert(radar, folder, progress) for radar in events]
        parts = [_split(series, recipe.validation) for series, _, _ in converted]
        crops = TrainingCrops([part for part, _ in parts], recipe)
        if not crops.series:
            raise InputError(f"training needs three frames in a row with rain above {WET} mm/h")
        checks = TrainingCrops([part for _, part in parts], recipe, augment=False)
        held_out = [checks[number] for number in range(_VALIDATION_BATCHES * bool(checks.series))]

        settings = start.settings
        run = asdict(recipe) | {"model": settings.model, "options": settings.network}
        run["data"] = [[contents, s.step_minutes, s.pixel_km] for s, _, contents in converted]
        weights = torch.nn.utils.parameters_to_vector(start.network.parameters()).detach()
        run["start"] = (
            None if isinstance(model, str) else hashlib.sha256(weights.numpy().data).hexdigest()
        )
        loop = NowcastLoop(start.network, recipe, crops, held_out)
        fit(loop, Nowcaster.task, run, recipe.epochs, checkpoint, resume, progress, hardware)
    seen = sorted(set(settings.trained_on).union(*(digests for _, digests, _ in converted)))
    return Nowcaster(replace(settings, trained_on=seen), start.network)
