"""The graph of one level: tracklets as nodes, and candidate links as edges."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from graphtraj.ops.cpu.compiling import serial_loop
from graphtraj.tracking.boxes import frame_bounds
from graphtraj.tracking.hierarchy.candidates import candidate_links
from graphtraj.tracking.hierarchy.ends import fit_ends
from graphtraj.tracking.hierarchy.features import link_features, node_features
from graphtraj.tracking.hierarchy.tracklets import Tracklets

_ONE = int(np.float32(1).view(np.int32))


class Level(NamedTuple):
    """One round of linking."""

    gap: float
    """The most seconds between the ends of a link."""
    frames: int
    """Or this many frames, if that is longer."""
    threshold: float
    """The least probability of a link that is made. What is unsure waits for more context."""
    k: int
    """Candidate links for each end of a tracklet."""
    junk: float
    """A tracklet that gets no link, and is less likely than this to be true, is dropped."""


class Graph(NamedTuple):
    """The arguments of `TrackletNet`."""

    x: Tensor
    links: Tensor
    link_attr: Tensor
    time: Tensor


@serial_loop
def squash(values: np.ndarray) -> np.ndarray:
    """About `sign(x) * log2(1 + |x|) / 2`, in place: a float's bits are nearly its logarithm."""
    flat = values.reshape(-1)
    for place in range(len(flat)):
        bits = np.float32(np.float32(1) + abs(flat[place])).view(np.int32)
        flat[place] = np.copysign(np.float32(bits - _ONE) * np.float32(2.0**-24), flat[place])
    return values


def patience(sizes: np.ndarray, step: np.ndarray) -> np.ndarray:
    """The longest gap beside a tracklet of so many boxes, in seconds."""
    return (1.5 + 2 * sizes * np.maximum(sizes, 2)) * step


def build_graph(
    boxes: np.ndarray, tracklets: Tracklets, level: Level, seen: np.ndarray, settled: np.ndarray
) -> Graph:
    """The graph of `tracklets`, of which there is at least one.

    Args:
        boxes: Sightings.
        tracklets: The nodes.
        level: How far links reach.
        seen: The first and the last time of each scene, [S, 2].
        settled: The time up to which a start takes no predecessor, for each scene, [S].
    """
    rows, ptr, scene = tracklets.rows, tracklets.ptr, tracklets.scene
    heads, tails, lines = tracklets.heads, tracklets.tails, fit_ends(boxes, rows, ptr)
    start, step = boxes["time"][heads], boxes["step"][heads].astype(np.float64)
    gap = np.maximum(level.gap, level.frames * step) + step / 2
    # A few boxes tell too little of their motion to reach far. A stream's newest ones have to.
    reach = patience(tracklets.sizes, step)
    reach_back = np.where(start == seen[scene, 1], np.inf, reach) * (start > settled[scene])
    links, cost = np.empty((2, 0), np.int64), np.empty(0)
    if level.k:
        links, cost = candidate_links(
            boxes, lines, heads, tails, scene, np.minimum(gap, reach), reach_back, level.k
        )
    x = node_features(boxes, lines, rows, ptr, scene, seen)
    link_attr = link_features(boxes, lines, heads, tails, links, cost, frame_bounds(boxes["time"]))
    return Graph(*map(torch.from_numpy, (squash(x), links, squash(link_attr), start)))
