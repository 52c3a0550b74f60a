"""Labelled windows of videos, as a PyG dataset."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch_geometric.data import Data, Dataset

from graphtraj.runtime.errors import InputError
from graphtraj.tracking.boxes import centres
from graphtraj.tracking.flat import augmentation
from graphtraj.tracking.flat.nodes import (
    as_nodes,
    node_features,
    score_features,
)
from graphtraj.tracking.flat.sampling import frame_step, in_sampled_frames, nominal_fps
from graphtraj.tracking.flat.settings import Settings
from graphtraj.tracking.folders import read_videos
from graphtraj.tracking.records import Video
from graphtraj.tracking.truth import label_detections


class _Source:
    """One video, ready to be cut into windows."""

    def __init__(self, video: Video, settings: Settings) -> None:
        self.detections, labels = label_detections(video)
        self.identity = labels.id
        if settings.embedding_width is None:
            self.detections = replace(self.detections, embedding=None)
        self.fps, self.are_labels = video.fps, video.detections is None
        self.step = frame_step(self.detections, video.fps, settings)
        distinct = np.unique(self.detections.frame)
        # A window may run past the end, but by no more than half.
        inside = np.searchsorted(distinct, distinct[-1:] - settings.window * self.step // 2).sum()
        self.starts = distinct[:-1][: inside + 1]
        self._scores: dict[int, np.ndarray] = {}

    def scores(self, kind: int) -> np.ndarray:
        """The score features for the scores as they are (0), cut to two levels (1), or absent."""
        if kind not in self._scores:
            score = self.detections.score
            if kind and score is not None:
                score = score >= np.median(score) if kind == 1 else None
            scored, phase = replace(self.detections, score=score), self.detections.frame % self.step
            features = np.empty((len(scored), 2))
            for number in np.unique(phase):
                features[phase == number] = score_features(scored[phase == number])
            self._scores[kind] = features
        return self._scores[kind]


class TrackingWindows(Dataset):
    """Random windows of labelled videos, each a `TemporalGraph` with `x`, `frame`, `identity` and
    `edge_label`. Item i depends only on i and `seed`, so it is the same in any worker or run.

    Args:
        root: A MOTChallenge sequence or a folder of them, or videos that are already read.
        settings: How detections become graphs.
        length: How many windows to draw.
        augment: Whether to drop, hide and disturb boxes, and to vary camera, rate and scores.
        max_edges: A denser window is cut down to a patch of the image.
        seed: Of the draws.
        transform: Applied to each graph.
    """

    def __init__(
        self,
        root: str | Path | Sequence[Video],
        settings: Settings | None = None,
        length: int = 1000,
        augment: bool = True,
        max_edges: int = 50_000,
        seed: int = 0,
        transform: Callable[[Data], Data] | None = None,
    ) -> None:
        super().__init__(transform=transform)
        self.settings, self.length, self.augment = settings or Settings(), length, augment
        self.seed = seed
        self.max_nodes = max(
            max_edges // (self.settings.k * (1 if self.settings.reciprocal else 2)), 2
        )
        videos = read_videos(root) if isinstance(root, (str, Path)) else root
        sources = [_Source(video, self.settings) for video in videos]
        self._sources = [s for s in sources if len(s.starts) and (s.identity >= 0).any()]
        if not self._sources:
            raise InputError(
                "nothing to train on: no video has two frames with a labelled detection"
            )
        # The square root keeps a few long videos from drowning out the rest.
        weights = np.sqrt([len(source.starts) / source.step for source in self._sources])
        self._shares = weights / weights.sum()

    def len(self) -> int:
        return self.length

    def get(self, idx: int) -> Data:
        rng = np.random.default_rng([self.seed, idx])
        source = self._sources[rng.choice(len(self._sources), p=self._shares)]
        step = augmentation.vary_step(rng, source.step) if self.augment else source.step
        rows = self._draw_rows(rng, source, step)
        detections, kind = source.detections[rows], 0
        is_copy = np.diff(rows, prepend=-1) == 0
        if self.augment:
            # Detections have errors of their own already.
            strength = 1.0 if source.are_labels else rng.random() ** 3
            boxes = augmentation.shift_sides(rng, detections.boxes, strength)
            boxes[is_copy] = augmentation.shift_sides(rng, boxes[is_copy], rng.uniform(0, 3))
            boxes = augmentation.pan_camera(
                rng, boxes, (detections.frame - detections.frame[0]) / step
            )
            detections = replace(detections, boxes=augmentation.reshape_scene(rng, boxes))
            kind = int(rng.choice(3, p=[0.7, 0.1, 0.2]))
        nodes = as_nodes(
            detections,
            node_features(detections, source.scores(kind)[rows]),
            nominal_fps(source.fps, step),
        )
        nodes.identity = torch.from_numpy(np.where(is_copy, -1, source.identity[rows]))
        graph = self.settings.graph(step)(nodes)
        # Not every video has them, and a batch needs all or none.
        del graph.embedding, graph.category
        return graph

    def _draw_rows(self, rng: np.random.Generator, source: _Source, step: int) -> np.ndarray:
        frame, start = source.detections.frame, rng.choice(source.starts)
        rows = np.arange(*np.searchsorted(frame, [start, start + self.settings.window * step]))
        rows = rows[in_sampled_frames(frame[rows], step, start)]
        if self.augment:
            identity, tick = source.identity[rows], (frame[rows] - start) // step
            kept = augmentation.surviving(rng, identity)
            kept &= augmentation.unoccluded(rng, identity, tick, self.settings.max_frame_distance)
            rows = rows[kept] if kept.any() else rows
            rows = rows[augmentation.doubled(rng, source.identity[rows])]
        if len(rows) > self.max_nodes:
            boxes = source.detections.boxes[rows]
            centre = centres(boxes)
            distance = np.linalg.norm(centre - rng.choice(centre), axis=1)
            rows = np.sort(rows[np.argsort(distance, kind="stable")[: self.max_nodes]])
        return rows
