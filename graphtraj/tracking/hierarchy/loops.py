"""A step of training: climb the hierarchy on some clips, and then stream a few frames of them."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from graphtraj.runtime.loops import NumberedSteps
from graphtraj.tracking.boxes import frame_bounds
from graphtraj.tracking.hierarchy.datasets import Batch
from graphtraj.tracking.hierarchy.graphs import Graph
from graphtraj.tracking.hierarchy.linking import MEMORY, YOUTH, Horizon, Judge, climb, still_alive
from graphtraj.tracking.hierarchy.losses import (
    cross_entropy,
    link_targets,
    node_targets,
    smoothing_loss,
)
from graphtraj.tracking.hierarchy.network import LADDER, LIVE
from graphtraj.tracking.hierarchy.smoothing import describe
from graphtraj.tracking.hierarchy.tracklets import Tracklets

_STREAMS, _STREAMED_FRAMES = 8, 4  # for each clip; in each
_GUIDED_STEPS = 150
_SMOOTHED = 3000  # boxes of a batch, about
_NODE_WEIGHT, _LIVE_WEIGHT = 0.3, 2.0


def _broken(rng: np.random.Generator, boxes: np.ndarray, tracklets: Tracklets) -> Tracklets:
    """Cut at some of their gaps, as a stream would have left them: it knows less."""
    frames = np.diff(boxes["frame"][tracklets.rows], prepend=0)
    is_start = rng.random(len(frames)) < np.where(frames > 2, 0.3, 0.002)
    is_start[tracklets.ptr[:-1]] = True
    ptr = np.append(np.flatnonzero(is_start), len(is_start))
    return Tracklets(tracklets.rows, ptr, tracklets.spread(tracklets.scene)[is_start])


def _stream(
    rng: np.random.Generator, batch: Batch, tracklets: Tracklets, judge: Judge
) -> Tracklets:
    """Start streams at random frames, from what the hierarchy made of the frames before them, and
    give their tracklets a few frames later."""
    boxes, tracklets = batch.boxes, _broken(rng, batch.boxes, tracklets)
    bounds, time = frame_bounds(boxes["time"]), boxes["time"][tracklets.rows]
    starts = rng.integers(len(bounds) - 1, size=_STREAMS * len(batch.seen))
    clip, live = batch.scene[bounds[starts]], Tracklets.of_single(np.empty(0, np.int64))
    for scene, now in enumerate(boxes["time"][bounds[starts]]):
        past = tracklets.where((time < now) & (time > now - MEMORY))
        live += replace(past, scene=np.full(len(past), scene))
    for number in range(_STREAMED_FRAMES):
        frames = np.minimum(starts + number, len(bounds) - 2)
        is_running = (batch.scene[bounds[frames]] == clip) & (frames == starts + number)
        now = np.where(is_running, boxes["time"][bounds[frames]], np.inf)
        live = live.where(live.spread(still_alive(boxes, live, now)))
        for scene in np.flatnonzero(is_running).tolist():
            live += Tracklets.of_single(np.arange(*bounds[frames[scene] + np.arange(2)]), scene)
        horizon = Horizon(np.column_stack([batch.seen[clip, 0], now]), now - YOUTH)
        live = climb(boxes, live, LIVE, horizon, judge)
    return live


class HierarchyLoop(NumberedSteps):
    def is_hidden(self, name: str, parameter: Tensor) -> bool:
        return parameter.dim() == 2 and min(parameter.shape) >= 24

    def _losses(
        self, batch: Batch, rng: np.random.Generator, guidance: float = 0
    ) -> dict[str, Tensor]:
        """For each 100 boxes, but for smoothing, which is in percent of IoU."""
        losses = dict.fromkeys(("links", "nodes", "live"), torch.zeros(()))

        def judge(graph: Graph, level: int, tracklets: Tracklets) -> tuple[np.ndarray, np.ndarray]:
            link_logits, node_logits = self.network(graph, level)
            of_links = link_targets(batch, tracklets, graph.links.numpy())
            links = cross_entropy(link_logits, *of_links)
            nodes = cross_entropy(node_logits, *node_targets(batch, tracklets))
            if level in LIVE:
                losses["live"] = losses["live"] + _LIVE_WEIGHT * (links + 0.1 * nodes)
            else:
                losses["links"] = losses["links"] + links
                losses["nodes"] = losses["nodes"] + _NODE_WEIGHT * nodes
            hint = guidance * (2 * of_links[0] - 1)
            return link_logits.detach().numpy() + hint, node_logits.detach().numpy()

        boxes, horizon = batch.boxes, Horizon(batch.seen, np.full(len(batch.seen), -np.inf))
        single = Tracklets.of_single(np.arange(len(boxes)), batch.scene)
        tracklets = climb(boxes, single.plainly_merged(boxes), LADDER, horizon, judge)
        live = _stream(rng, batch, tracklets, judge)
        losses = {name: 100 * loss / len(boxes) for name, loss in losses.items()}

        is_drawn = rng.random(len(tracklets)) < _SMOOTHED / max(len(tracklets.rows), 1)
        # A stream smooths its newest boxes, from their past alone.
        is_newest = np.arange(len(live.rows)) == live.spread(live.ptr[1:] - 1)
        is_drawn, tracklets = np.append(tracklets.spread(is_drawn), is_newest), tracklets + live
        is_drawn &= batch.identity[tracklets.rows] >= 0
        moves = self.network.smoother(*describe(boxes, tracklets, is_drawn))
        return losses | {"smoothing": 100 * smoothing_loss(batch, tracklets.rows[is_drawn], moves)}

    def learn(self, step: int, progress: float) -> dict[str, Tensor]:
        # An untrained network makes no link, and the upper levels would see only single boxes.
        guidance = 5 * max(1 - step / _GUIDED_STEPS, 0)
        rng = np.random.default_rng([self.recipe.seed, self.own(step), 1])
        losses = self._losses(self.batches[self.own(step)], rng, guidance)
        loss = torch.stack(list(losses.values())).sum()
        self.descend(loss)
        return {"training_loss": loss} | losses

    def val_dataloader(self) -> Any:
        numbers: Any = range(len(self.held_out))
        return DataLoader(numbers, None) if numbers else []

    def validation_step(self, number: int, _: int) -> None:
        losses = self._losses(self.held_out[number], np.random.default_rng(number))
        self.log("validation_loss", torch.stack(list(losses.values())).sum(), batch_size=1)
