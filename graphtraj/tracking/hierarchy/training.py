"""Trains the hierarchical tracker on labelled videos."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from graphtraj.runtime.devices import Hardware, seeded
from graphtraj.runtime.recipes import BaseRecipe
from graphtraj.runtime.settings import build
from graphtraj.runtime.training import fit
from graphtraj.tracking.hierarchy.datasets import ClipBatches
from graphtraj.tracking.hierarchy.loops import HierarchyLoop
from graphtraj.tracking.hierarchy.network import HierarchyNet
from graphtraj.tracking.records import Video
from graphtraj.tracking.simulation import varied_crowd
from graphtraj.tracking.tracker import Tracker
from graphtraj.tracking.truth import digest, hold_out

_VALIDATION_BATCHES = 12
_LEAST_HELD_OUT = 18  # frames
_SIMULATED_SECONDS = 6


@dataclass(frozen=True)
class Recipe(BaseRecipe):
    """How to train."""

    steps_per_epoch: int = 200
    batch_size: int = 4
    """Clips in a batch."""
    learning_rate: float = 0.012
    clip: float = 5.0
    most_boxes: int = 2500
    """In a clip. A denser one is cut down, which bounds the edges of a batch."""
    simulated: int = 150
    """Simulated videos to add, with all kinds of shapes, speeds and detectors."""

    positive = ("most_boxes",)


def train_tracker(
    videos: Sequence[Video],
    recipe: Recipe | None = None,
    options: Mapping[str, Any] | None = None,
    *,
    checkpoint: Path | None = None,
    resume: bool = False,
    progress: bool = False,
    hardware: Hardware | None = None,
) -> Tracker:
    """Train from scratch, on boxes alone. The result still uses any embeddings that it is given.

    Args:
        videos: With labels. One without detections trains on its labels' boxes.
        recipe: How to train.
        options: Arguments of `HierarchyNet`.
        checkpoint: A file that holds the run's state after each epoch.
        resume: Whether to go on from that file, if it exists.
        progress: Whether to show a bar, and the losses of each epoch.
        hardware: What to train on. The result is on the CPU.
    """
    recipe = recipe or Recipe()
    with seeded(recipe.seed):
        network = build("the tracker", HierarchyNet, options or {})
        training, validation = hold_out(videos, recipe.validation, _LEAST_HELD_OUT)
        crowds = [
            varied_crowd(recipe.seed + n, _SIMULATED_SECONDS) for n in range(recipe.simulated)
        ]
        sizes = recipe.batch_size, recipe.most_boxes
        batches, held_out = ClipBatches(training, crowds, *sizes, recipe.seed), []
        if validation:
            plain = ClipBatches(validation, (), *sizes, augmented=False)
            held_out = [plain[n] for n in range(min(_VALIDATION_BATCHES, recipe.steps_per_epoch))]
        run = asdict(recipe) | network.settings | {"method": "hierarchy", "data": digest(videos)}
        loop = HierarchyLoop(network, recipe, batches, held_out)
        fit(loop, Tracker.task, run, recipe.epochs, checkpoint, resume, progress, hardware)
    return Tracker(network)
