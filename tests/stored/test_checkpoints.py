"""Checkpoints of format 1 resume in every release. Each was written after the first of two epochs
of its run below. Never write them anew: if one no longer resumes, the code needs a migration."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from graphtraj.forecasting import as_trajectories
from graphtraj.forecasting.recipes import RECIPES
from graphtraj.forecasting.training import train_forecaster
from graphtraj.nowcasting import Radar
from graphtraj.nowcasting.recipes import Recipe as NowcastRecipe
from graphtraj.nowcasting.training import train_nowcaster
from graphtraj.runtime.devices import Hardware
from graphtraj.runtime.errors import InputError
from graphtraj.tracking import Detections, Labels, Video
from graphtraj.tracking.flat import training as flat
from graphtraj.tracking.flat.settings import Settings
from graphtraj.tracking.hierarchy import training as hierarchy
from tests.helpers import walkers

# A checkpoint knows its data by a digest, so these are made by exact arithmetic.
BOXES, FRAME, PERSON = walkers(range(1, 41))
ONES = np.ones(len(FRAME), np.int64)
VIDEOS = [
    Video(
        "v", 30, 1, 40, Detections(FRAME, BOXES), Labels(FRAME, BOXES, PERSON, ONES > 0, ONES, ONES)
    )
]
WALKS = [as_trajectories(FRAME, PERSON, BOXES[:, :2] / 8, 2.5)]
RAIN = [Radar.from_array((np.indices((20, 32, 32)).sum(0) % 9).astype(float), 5, 1)]
SHORT = {"epochs": 2, "steps_per_epoch": 2, "batch_size": 2, "validation": 0}
GAN_SIZES = {f"{part}_channels": 4 for part in ("embedding", "encoder", "mlp", "pool_hidden")}


def forecaster(model, **options):
    recipe = replace(RECIPES[model], **SHORT)
    return lambda **run: train_forecaster(WALKS, model, recipe, options, **run)


RUNS = {
    "hierarchy": lambda **run: hierarchy.train_tracker(
        VIDEOS,
        hierarchy.Recipe(**SHORT, simulated=0),
        options={"channels": 2, "hidden_channels": 2, "num_steps": 1},
        **run,
    ),
    "mpntrack": lambda **run: flat.train_mpntrack(
        VIDEOS,
        flat.Recipe(2, 4, 2, validation=0),
        Settings(window=8, k=4, network={"num_steps": 2}),
        **run,
    ),
    "forecaster": forecaster("default", channels=4, num_blocks=1, message_channels=64, futures=2),
    "social-gan": forecaster("social-gan", **GAN_SIZES, discriminator=GAN_SIZES),
    "nowcaster": lambda **run: train_nowcaster(
        RAIN,
        "convlstm",
        NowcastRecipe(**SHORT, crop=16),
        {"hidden_channels": [2], "patch_size": 2},
        **run,
    ),
}


def stored(name, folder):
    return Path(shutil.copy(Path(__file__).with_name(f"{name}.checkpoint"), folder / "run.ckpt"))


@pytest.mark.parametrize("name", RUNS)
def test_a_checkpoint_of_format_1_resumes(name, tmp_path, capsys):
    path, hardware = stored(name, tmp_path), Hardware(precision="32")
    before = torch.load(path, weights_only=True)
    RUNS[name](checkpoint=path, resume=True, progress=True, hardware=hardware)
    after, printed = torch.load(path, weights_only=True), capsys.readouterr().err
    assert "Epoch 2/2" in printed and "Epoch 1/2" not in printed
    assert after["global_step"] == 2 * before["global_step"] > 0


def test_a_damaged_checkpoint_and_one_of_another_task_are_named(tmp_path):
    path = stored("forecaster", tmp_path)
    with pytest.raises(InputError, match="for the task 'forecast', not 'track'"):
        RUNS["hierarchy"](checkpoint=path, resume=True)
    whole, weight = path.read_bytes(), torch.load(path)["state_dict"]["network.own.weight"]
    for content in (whole[:-99], whole.replace(weight.numpy().tobytes()[:8], bytes(8))):
        path.write_bytes(content)
        with pytest.raises(InputError, match="is damaged"):
            RUNS["forecaster"](checkpoint=path, resume=True)
