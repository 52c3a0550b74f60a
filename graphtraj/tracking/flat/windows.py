"""Scores a video's candidate links in sliding windows, with flat working memory."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch

from graphtraj.runtime.progress import with_progress
from graphtraj.tracking.flat.network import LinkNetwork
from graphtraj.tracking.flat.nodes import as_nodes, node_features, score_features
from graphtraj.tracking.flat.settings import Settings
from graphtraj.tracking.records import Detections


class Links(NamedTuple):
    """Links from an `earlier` to a `later` detection, [L] each, and the `probability` of each."""

    earlier: np.ndarray
    later: np.ndarray
    probability: np.ndarray


def window_rows(frame: np.ndarray, length: int, stride: int) -> Iterator[slice]:
    """The rows of windows of `length` frame numbers that begin `stride` apart, skipping over
    stretches without boxes. `frame` is sorted."""
    start = 0
    while start < len(frame):
        stop = int(np.searchsorted(frame, frame[start] + length))
        yield slice(start, stop)
        if stop == len(frame):
            return
        start = int(np.searchsorted(frame, frame[start] + stride))


@torch.inference_mode()
def likely_links(
    detections: Detections,
    fps: float,
    frame_step: int,
    stride: int,
    settings: Settings,
    network: LinkNetwork,
    progress: str | None = None,
) -> Links:
    """The links whose probability is at least 0.5, averaged over both directions and over the
    windows in which they are edges. `detections` are those of the sampled frames, in order."""
    features = node_features(detections, score_features(detections))
    build = settings.graph(frame_step)
    windows = list(window_rows(detections.frame, settings.window * frame_step, stride * frame_step))
    nodes, finished = len(detections), []
    # Links that a later window may score again, by `earlier * nodes + later`.
    keys: np.ndarray = np.empty(0, np.int64)
    totals: np.ndarray = np.empty(0)
    counts: np.ndarray = np.empty(0)
    for number in with_progress(range(len(windows)), progress):
        rows = windows[number]
        graph = build(as_nodes(detections[rows], features[rows], fps))
        earlier, later = graph.edge_index[:, : graph.num_edges // 2].numpy() + rows.start
        logits = network(graph)
        probability = logits.sigmoid().view(2, -1).mean(0).cpu().numpy()
        keys, slot = np.unique(np.concatenate([keys, earlier * nodes + later]), return_inverse=True)
        totals = np.bincount(slot, np.concatenate([totals, probability]))
        counts = np.bincount(slot, np.concatenate([counts, np.ones(len(probability))]))

        next_row = windows[number + 1].start if number + 1 < len(windows) else nodes
        done = np.searchsorted(keys, next_row * nodes)
        mean = totals[:done] / counts[:done]
        finished.append((keys[:done][mean >= 0.5], mean[mean >= 0.5]))
        keys, totals, counts = keys[done:], totals[done:], counts[done:]
    keys, probability = map(np.concatenate, zip(*finished, strict=True))
    return Links(*np.divmod(keys, nodes), probability)
