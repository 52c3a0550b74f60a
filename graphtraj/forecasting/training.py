"""Trains a forecaster on recordings."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn.functional import normalize, one_hot

from graphtraj import ops
from graphtraj.forecasting.forecaster import Forecaster
from graphtraj.forecasting.loops import Adversarial, WinnerTakesAll
from graphtraj.forecasting.losses import distances
from graphtraj.forecasting.networks import PACES, Settings, futures, pace_class
from graphtraj.forecasting.recipes import OPTIONS, RECIPES, Recipe
from graphtraj.forecasting.records import HORIZON, OBSERVED, Trajectories
from graphtraj.forecasting.sampling import TrainingScenes
from graphtraj.forecasting.windows import Scenes, Windows
from graphtraj.models import SocialCircleBackbone, SocialGAN, SocialGANDiscriminator
from graphtraj.runtime.devices import Hardware, seeded
from graphtraj.runtime.errors import InputError
from graphtraj.runtime.settings import build
from graphtraj.runtime.training import fit

_VALIDATION_TARGETS = 3000
_VALIDATION_BATCHES = 8
_PRIOR_BATCHES = 16


def _validation_start(recording: Trajectories, share: float) -> float:
    """Where the last `share` of the frames begins, if both parts have a window. Else never."""
    frames = np.unique(recording.frame)
    spare = int(share * len(frames))
    if spare and all(len(Windows([part])) for part in recording.cut(frames[-spare])):
        return float(frames[-spare])
    return np.inf


def _held_out(recordings: Sequence[Trajectories], whole_scenes: bool) -> list[Scenes]:
    windows = Windows(recordings, "social-gan" if whole_scenes else "standard")
    pieces = np.array_split(windows.sample(_VALIDATION_TARGETS), _VALIDATION_BATCHES)
    return [windows[piece] for piece in pieces if len(piece)]


def train_forecaster(
    recordings: Sequence[Trajectories],
    model: str = "default",
    recipe: Recipe | None = None,
    options: Mapping[str, Any] | None = None,
    validation_from: Sequence[float] | None = None,
    *,
    checkpoint: Path | None = None,
    resume: bool = False,
    progress: bool = False,
    hardware: Hardware | None = None,
) -> Forecaster:
    """Train from scratch.

    Args:
        recordings: To train on.
        model: `"default"`, `"social-gan"`, `"transformer"`, `"msn"`, `"v2net"` or `"ev2net"`.
        recipe: How to train. By default `RECIPES[model]`.
        options: Arguments of the model's class. For Social GAN, those of its discriminator go
            under the key `"discriminator"`.
        validation_from: For each recording, the frame from which on it only chooses the best epoch.
            By default, as the recipe says.
        checkpoint: A file that holds the run's state after each epoch.
        resume: Whether to go on from that file, if it exists.
        progress: Whether to show a bar, and the losses of each epoch.
        hardware: What to train on. The result is on the CPU.
    """
    if not any(map(len, recordings)):
        raise InputError("there are no positions to train on")
    options = OPTIONS.get(model, {}) | dict(options or {})
    of_discriminator = options.pop("discriminator", {}) if model == "social-gan" else {}
    settings = Settings(model, options, [recording.digest for recording in recordings])
    recipe = recipe or RECIPES.get(model, Recipe())
    if validation_from is None:
        validation_from = [_validation_start(r, recipe.validation) for r in recordings]
    training, validation = zip(
        *map(Trajectories.cut, recordings, validation_from, strict=True), strict=True
    )

    with seeded(recipe.seed):
        network = settings.build()
        _check_steps(Forecaster(settings, network))
        is_gan = isinstance(network, SocialGAN)
        data = TrainingScenes(training, recipe, is_gan), _held_out(validation, is_gan)
        if is_gan:
            discriminator = build("the discriminator", SocialGANDiscriminator, of_discriminator)
            loop: Any = Adversarial(discriminator, network, recipe, *data)
        else:
            loop = WinnerTakesAll(network, recipe, *data)
            loop.chooses_precision = hardware is None or hardware.precision is None
        run = asdict(recipe) | {"model": model, "options": [options, of_discriminator]}
        run["data"] = [[r.digest, r.fps, len(t)] for r, t in zip(recordings, training, strict=True)]
        fit(loop, Forecaster.task, run, recipe.epochs, checkpoint, resume, progress, hardware)
        if isinstance(network, SocialCircleBackbone):
            settings = replace(settings, priors=style_priors(network, loop.batches))
    return Forecaster(settings, network)


@torch.no_grad()
def style_priors(network: SocialCircleBackbone, scenes: TrainingScenes) -> list[list[float]]:
    """At each pace, the share of some training targets for which each style comes closest. A style
    that never wins is never trained, and must not pass for a likely future."""
    torch.manual_seed(0)
    wins = []
    for number in range(_PRIOR_BATCHES):
        history, batch, targets, future = map(torch.as_tensor, scenes[number])
        errors = distances(futures(network.eval(), history, batch, targets)[0], future).mean(2)
        won = one_hot(errors.argmin(1), errors.shape[1]).float()
        wins.append(ops.scatter(won, pace_class(history[targets]), dim_size=len(PACES) + 1))
    return normalize(torch.stack(wins).sum(0) + 0.5, p=1).tolist()


def _check_steps(forecaster: Forecaster) -> None:
    with forecaster.settings.on_trial():
        steps = forecaster.predict(np.zeros((1, OBSERVED, 2))).paths.shape[2]
    if steps != HORIZON:
        raise InputError(f"training needs a model that forecasts {HORIZON} steps, not {steps}")
