"""Trains a tracker on labelled videos."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import lightning
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits
from torch_geometric.data import Batch
from torch_geometric.loader import DataLoader

from graphtraj.runtime.devices import Hardware
from graphtraj.runtime.errors import InputError
from graphtraj.runtime.recipes import check_numbers
from graphtraj.runtime.training import FreshEachEpoch, fit, rate_factor
from graphtraj.tracking.flat.datasets import TrackingWindows
from graphtraj.tracking.flat.network import LinkNetwork
from graphtraj.tracking.flat.settings import Settings
from graphtraj.tracking.records import Video
from graphtraj.tracking.rounding import constraint_satisfaction
from graphtraj.tracking.simulation import varied_crowd
from graphtraj.tracking.tracker import Tracker
from graphtraj.tracking.truth import digest, hold_out

_WARM_UP = 0.05  # of the steps
_VALIDATION_WINDOWS = 128


@dataclass(frozen=True)
class Recipe:
    """How to train."""

    epochs: int = 10
    windows_per_epoch: int = 1000
    batch_size: int = 4
    edge_budget: int = 140_000
    """The most edges in a batch. Denser windows are cut down."""
    learning_rate: float = 4e-3
    positive_weight: float | None = 3.0
    """Of a true link in the loss. None is the paper's: negatives over positives, in each batch."""
    validation: float = 0.2
    """The share of every video, at its end, that is held out to choose the best epoch."""
    simulated: int = 0
    """Simulated videos to add, with all kinds of shapes, speeds and detectors."""
    seed: int = 0

    def __post_init__(self) -> None:
        check_numbers(self, ("windows_per_epoch", "edge_budget"), {})


def link_loss(logits: Tensor, labels: Tensor, positive_weight: float | None = None) -> Tensor:
    """Binary cross-entropy, averaged over the edges and summed over the steps.

    Args:
        logits: [S, E].
        labels: 0 or 1, [E].
        positive_weight: By default, negatives over positives, and 1 if either is missing.
    """
    if positive_weight is None:
        positives = float(labels.sum())
        positive_weight = (
            (len(labels) - positives) / positives if 0 < positives < len(labels) else 1.0
        )
    weight = 1 + (positive_weight - 1) * labels
    total = binary_cross_entropy_with_logits(
        logits, labels.expand_as(logits), weight, reduction="sum"
    )
    return total / max(len(labels), 1)


class _Training(lightning.LightningModule):
    def __init__(
        self, network: LinkNetwork, recipe: Recipe, windows: TrackingWindows, held_out: list[Any]
    ) -> None:
        super().__init__()
        self.network, self.recipe = network.train(), recipe
        self.windows, self.held_out = windows, held_out

    def train_dataloader(self) -> DataLoader:
        fresh = FreshEachEpoch(
            self.recipe.windows_per_epoch, self.global_rank, self.trainer.world_size
        )
        return DataLoader(self.windows, self.recipe.batch_size, sampler=fresh)

    def val_dataloader(self) -> Any:
        return DataLoader(self.held_out, self.recipe.batch_size) if self.held_out else []

    def _loss(self, name: str, graphs: Batch, logits: Tensor) -> Tensor:
        loss = link_loss(logits, graphs.edge_label, self.recipe.positive_weight)
        self.log(
            name, loss / len(logits), on_step=False, on_epoch=True, batch_size=graphs.num_graphs
        )
        return loss

    def training_step(self, graphs: Batch, _: int) -> Tensor:
        return self._loss("training_loss", graphs, self.network(graphs, all_steps=True))

    def validation_step(self, graphs: Batch, _: int) -> None:
        logits = self.network(graphs)
        self._loss("validation_loss", graphs, logits.unsqueeze(0))
        source, target = graphs.edge_index
        forward, probability = graphs.frame[source] < graphs.frame[target], logits.float().sigmoid()
        links = source[forward], target[forward], (probability[forward] + probability[~forward]) / 2
        rate = constraint_satisfaction(*(column.cpu().numpy() for column in links))
        self.log("constraint_satisfaction", rate, batch_size=graphs.num_graphs)

    def configure_optimizers(self) -> Any:
        recipe = self.recipe
        steps = recipe.epochs * -(-recipe.windows_per_epoch // recipe.batch_size)
        optimizer = torch.optim.AdamW(self.parameters(), recipe.learning_rate, weight_decay=0.01)
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: rate_factor(step, steps, _WARM_UP)
        )
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}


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
    run = asdict(recipe) | asdict(settings) | {"data": digest(videos)}
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(recipe.seed)
        module = _Training(LinkNetwork(settings), recipe, windows, held_out)
        fit(module, Tracker.task, run, recipe.epochs, checkpoint, resume, progress, hardware)
    return Tracker(module.network)
