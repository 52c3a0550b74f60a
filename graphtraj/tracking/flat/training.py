"""Trains a tracker on labelled videos."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from graphtraj.runtime.devices import Hardware, seeded
from graphtraj.runtime.errors import InputError
from graphtraj.runtime.settings import build
from graphtraj.runtime.training import fit
from graphtraj.tracking.flat.datasets import TrackingWindows
from graphtraj.tracking.flat.loops import FlatLoop
from graphtraj.tracking.flat.network import LinkNetwork
from graphtraj.tracking.flat.recipes import Recipe
from graphtraj.tracking.flat.settings import Settings
from graphtraj.tracking.records import Video
from graphtraj.tracking.simulation import varied_crowd
from graphtraj.tracking.tracker import Tracker
from graphtraj.tracking.truth import digest, hold_out

_VALIDATION_WINDOWS = 128


def _embedding_width(videos: Sequence[Video]) -> int | None:
    widths = {}
    for video in videos:
        embedding = None if video.detections is None else video.detections.embedding
        widths[None if embedding is None else embedding.shape[1]] = video.name
    if len(widths) > 1:
        found = "; ".join(f"{name} has {width or 'none'}" for width, name in widths.items())
        raise InputError(f"all videos need embeddings of one width, or none: {found}")
    return next(iter(widths), None)


def train_mpntrack(
    videos: Sequence[Video],
    recipe: Recipe | None = None,
    settings: Settings | None = None,
    *,
    checkpoint: Path | None = None,
    resume: bool = False,
    progress: bool = False,
    hardware: Hardware | None = None,
) -> Tracker:
    """Train from scratch, with embeddings if the detections have them.

    Args:
        videos: With labels. One without detections trains on its labels' boxes.
        recipe: How to train.
        settings: How detections become graphs, and the network's sizes.
        checkpoint: A file that holds the run's state after each epoch.
        resume: Whether to go on from that file, if it exists.
        progress: Whether to show a bar, and the losses of each epoch.
        hardware: What to train on. The result is on the CPU.
    """
    recipe = recipe or Recipe()
    settings = replace(settings or Settings(), embedding_width=_embedding_width(videos))
    if recipe.simulated and settings.embedding_width:
        raise InputError("simulated videos have no embeddings, so they cannot join videos that do")
    training, validation = hold_out(videos, recipe.validation, settings.window // 2)
    training += [varied_crowd(recipe.seed + number, 3) for number in range(recipe.simulated)]

    max_edges = recipe.edge_budget // recipe.batch_size
    count = recipe.epochs * recipe.windows_per_epoch * (hardware or Hardware()).processes
    windows = TrackingWindows(training, settings, count, True, max_edges, recipe.seed)
    held_out = []
    if validation:
        count = min(_VALIDATION_WINDOWS, recipe.windows_per_epoch)
        held_out = list(TrackingWindows(validation, settings, count, False, max_edges))
    run = asdict(recipe) | asdict(settings) | {"method": "mpntrack", "data": digest(videos)}
    with seeded(recipe.seed):
        network = build("the tracker", LinkNetwork, {"settings": settings})
        module = FlatLoop(network, recipe, windows, held_out)
        fit(module, Tracker.task, run, recipe.epochs, checkpoint, resume, progress, hardware)
    return Tracker(module.network)
