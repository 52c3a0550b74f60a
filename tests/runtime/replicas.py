"""Trains each kind of model for a few steps, in every process that a launcher has started, and
saves each process's weights. With STOP_AT in the environment, the run is killed at that step."""

import os
import signal
import sys
from dataclasses import replace
from pathlib import Path

import torch

from graphtraj.forecasting import simulate_walkers
from graphtraj.forecasting.recipes import RECIPES
from graphtraj.forecasting.training import train_forecaster
from graphtraj.nowcasting import simulate_rain
from graphtraj.nowcasting.training import recipe_for, train_nowcaster
from graphtraj.runtime import training
from graphtraj.runtime.loops import NumberedSteps
from graphtraj.runtime.ranks import ranks
from graphtraj.tracking import simulate_crowd
from graphtraj.tracking.flat import training as flat
from graphtraj.tracking.hierarchy import training as hierarchy

SHORT = {"epochs": 2, "steps_per_epoch": 2}


def forecaster(name, **run):
    recipe = replace(RECIPES[name], batch_size=8, **SHORT)
    return train_forecaster([simulate_walkers(people=12, steps=120)], name, recipe, **run)


def nowcaster(name, **run):
    recipe = replace(recipe_for(name), batch_size=1, crop=32, **SHORT)
    return train_nowcaster([simulate_rain(12, 64)], name, recipe, **run)


def tracker(**run):
    recipe = hierarchy.Recipe(batch_size=1, simulated=0, **SHORT)
    return hierarchy.train_tracker([simulate_crowd(4, 100)], recipe, **run)


def mpntrack(**run):
    return flat.train_mpntrack([simulate_crowd(3, 100)], flat.Recipe(2, 2, 1), **run)


TRAINERS = {
    "default": lambda **run: forecaster("default", **run),
    "social-gan": lambda **run: forecaster("social-gan", **run),
    "convlstm": lambda **run: nowcaster("convlstm", **run),
    "tracker": tracker,
    "mpntrack": mpntrack,
}

if __name__ == "__main__":
    folder, step, end = Path(sys.argv[1]), NumberedSteps.training_step, training._EndOfEpoch

    def mortal_step(loop, number, index):
        if str(number) == os.environ.get("STOP_AT"):
            os.kill(os.getpid(), signal.SIGKILL)
        step(loop, number, index)

    def save_replica(_, trainer, module):
        torch.save(module.state_dict(), folder / f"{name}-{ranks().rank}.pt")

    NumberedSteps.training_step, end.on_train_end = mortal_step, save_replica
    for name in sys.argv[2:]:
        TRAINERS[name](checkpoint=folder / f"{name}.ckpt", resume=True)
