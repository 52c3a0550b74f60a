"""Trains and scores every forecasting model on ETH/UCY, leaving out each scene in turn.

Finished runs are kept in the output folder, so the command can be stopped and started again.
Empty the folder after changing a model or a recipe.
"""

import argparse
import json
import multiprocessing
import os
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from time import process_time
from typing import Any

import torch

from graphtraj.forecasting import ethucy, read_trajectories
from graphtraj.forecasting.evaluation import evaluate_forecaster, mean_scores
from graphtraj.forecasting.recipes import BACKBONES, RECIPES
from graphtraj.forecasting.training import train_forecaster
from graphtraj.forecasting.windows import Protocol
from graphtraj.runtime.devices import Hardware
from graphtraj.runtime.files import atomic_path
from graphtraj.runtime.training import checkpoint_path


@dataclass(frozen=True)
class Row:
    model: str
    scenes: Sequence[str] = tuple(ethucy.SCENES)
    protocol: Protocol = "standard"
    options: dict[str, Any] = field(default_factory=dict)
    recipe: dict[str, Any] = field(default_factory=dict)
    effort: float = 1.0  # a factor on the recipe's steps


ROWS = {
    "default": Row("default", recipe={"validation": 0.0}),
    "ev2net": Row("ev2net"),
    "social-gan": Row("social-gan", protocol="social-gan"),
} | {
    f"{model}-{'circle' if circle else 'plain'}": Row(
        model, ["zara1"], options={"circle": circle}, effort=0.25
    )
    for model in BACKBONES
    for circle in (False, True)
}


def run(options: argparse.Namespace, name: str, scene: str) -> dict[str, Any]:
    """Train one model on one thread and score it, unless that has been done."""
    row, folder = ROWS[name], options.out / f"seed-{options.seed}-effort-{options.effort:g}"
    path = folder / f"{name}-{scene}.safetensors"
    if not (result := path.with_suffix(".json")).exists():
        torch.set_num_threads(1)
        recordings = [read_trajectories(options.data / file) for file in ethucy.FILES]
        others, test = ethucy.leave_out(recordings, scene)
        recipe = replace(RECIPES[row.model], **row.recipe)
        steps = max(round(recipe.steps_per_epoch * row.effort * options.effort), 1)
        starts = ethucy.validation_starts(others) if recipe.validation else None
        recipe, began = replace(recipe, steps_per_epoch=steps, seed=options.seed), process_time()
        forecaster = train_forecaster(
            others,
            row.model,
            recipe,
            row.options,
            starts,
            checkpoint=checkpoint_path(path),
            resume=True,
            hardware=Hardware(options.device),
        )
        minutes = (process_time() - began) / 60
        forecaster.save(path)
        scores = evaluate_forecaster(forecaster, test, row.protocol, others)
        with atomic_path(result) as scratch:
            scratch.write_text(json.dumps({"minutes": minutes, "scores": scores}, indent=1))
        checkpoint_path(path).unlink()
        print(f"Trained {name} without {scene} in {minutes:.1f} minutes", flush=True)
    return json.loads(result.read_text())


def table(name: str, results: dict[str, dict[str, Any]]) -> str:
    """A row's figures by scene, with those of the baselines under the same protocol."""
    scenes = {scene: result["scores"] for scene, result in results.items()}
    scenes |= {"mean": mean_scores(scenes)} if len(scenes) > 1 else {}
    minutes = max(result["minutes"] for result in results.values())
    lines = [
        f"{name}, {ROWS[name].protocol} protocol, at most {minutes:.1f} core-minutes a scene",
        "",
    ]
    lines += ["| Method | Score | " + " | ".join(scenes) + " |", "|---" * (len(scenes) + 2) + "|"]
    for method in next(iter(scenes.values())):
        columns = [scores[method] for scores in scenes.values()]
        for kind in ("per_agent", "per_scene", "likeliest"):
            cells = (f"{c[f'ade_{kind}']:.3f}/{c[f'fde_{kind}']:.3f}" for c in columns)
            lines.append(f"| {method} | {kind.replace('_', ' ')} | " + " | ".join(cells) + " |")
        cells = (f"{c['collision_rate']:.1%}" for c in columns)
        lines.append(f"| {method} | collide | " + " | ".join(cells) + " |")
    return "\n".join([*lines, ""])


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("data", type=Path, help="folder of the files; missing ones are downloaded")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS), help="what to train")
    parser.add_argument("--scenes", nargs="+", choices=ethucy.SCENES, help="only these")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="runs at a time")
    parser.add_argument("--effort", type=float, default=1.0, help="a factor on all training steps")
    parser.add_argument("--device", default="cpu", help="to train on")
    parser.add_argument("--seed", type=int, default=0, help="of the training")
    parser.add_argument("--out", type=Path, default=Path("benchmark-results/ethucy"), help="folder")
    options = parser.parse_args(arguments)
    ethucy.download(options.data)

    jobs = [(name, scene) for name in options.rows for scene in options.scenes or ROWS[name].scenes]
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn")) as pool:
        results = dict(
            zip(jobs, pool.map(partial(run, options), *zip(*jobs, strict=True)), strict=True)
        )
    for name in options.rows:
        print(table(name, {scene: r for (row, scene), r in results.items() if row == name}))


if __name__ == "__main__":
    main()
