"""Climbs the hierarchy: at each level, score the graph, make the sure links, drop plain junk."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from graphtraj.tracking.hierarchy.graphs import Graph, build_graph, patience
from graphtraj.tracking.hierarchy.network import LEVELS, LIVE
from graphtraj.tracking.hierarchy.tracklets import Tracklets
from graphtraj.tracking.rounding import Rounding, round_exactly

# The logits of a graph's links and nodes, given its level and its tracklets.
Judge = Callable[[Graph, int, Tracklets], tuple[np.ndarray, np.ndarray]]

MEMORY = 7.0  # seconds of the past that linking needs: the longest gap, and a line before it
YOUTH = 1.0  # seconds for which a stream's new track may turn out to be a lost one
_REUNION = 0.6  # the least probability of a link that a stream tries again in every frame


class Horizon(NamedTuple):
    """What can be seen and changed in each of S scenes."""

    seen: np.ndarray
    """The first and the last time, [S, 2]."""
    settled: np.ndarray
    """A tracklet that starts by this time takes no predecessor, [S]."""


def climb(
    boxes: np.ndarray,
    tracklets: Tracklets,
    levels: Iterable[int],
    horizon: Horizon,
    judge: Judge,
    rounding: Rounding = round_exactly,
) -> Tracklets:
    """The tracklets after each of `levels` in turn. Sets the `trust` of their sightings."""
    for level in levels:
        if len(tracklets) == 0:
            break
        graph = build_graph(boxes, tracklets, LEVELS[level], *horizon)
        link_logits, node_logits = judge(graph, level, tracklets)
        earlier, later = graph.links.numpy()
        threshold = np.array(LEVELS[level].threshold)
        if level in LIVE:
            is_new = graph.time.numpy() == horizon.seen[tracklets.scene, 1]
            threshold = np.where(is_new[later], threshold, _REUNION)
        # Rounding keeps links from 0.5 on, by their distance from it.
        margin = (expit(link_logits.astype(np.float64)) - threshold) / (1 - threshold)
        kept = rounding(earlier, later, 0.5 + margin / 2)
        trust, junk = expit(node_logits), LEVELS[level].junk
        boxes["trust"][tracklets.rows] = tracklets.spread(trust)
        tracklets = tracklets.merged(boxes, earlier[kept], later[kept], trust > junk)
    return tracklets


def still_alive(boxes: np.ndarray, tracklets: Tracklets, now: np.ndarray) -> np.ndarray:
    """Which tracklets a stream still waits for, at each scene's time `now`. It waits longer for
    those that it has seen longer."""
    tails = tracklets.tails
    longest = np.minimum(patience(tracklets.sizes, boxes["step"][tails]), LEVELS[LIVE[0]].gap)
    return now[tracklets.scene] - boxes["time"][tails] < longest
