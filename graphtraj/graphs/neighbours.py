"""The nearest detections in other frames, without a matrix of all pairs."""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

from graphtraj.ops.cpu.compiling import serial_loop
from graphtraj.ops.cpu.kernel import inlined
from graphtraj.ops.cpu.threads import part_count, thread_count

# How far apart two boxes are, in box heights, for each second between them and each factor e
# between their heights. These kept the most true links on MOT17's training halves.
_PER_SECOND = 0.3
_PER_LOG_HEIGHT = 2.0


@inlined
def _squared_distance(rows: np.ndarray, one: int, other: int) -> Any:
    total = np.float32(0)
    for column in range(rows.shape[1]):
        total += (rows[one, column] - rows[other, column]) ** 2
    return total


@inlined
def offer(costs: np.ndarray, others: np.ndarray, node: int, other: int, cost: float) -> None:
    """Keep `other` among the node's cheapest, which are in order. Both arrays are [N, k]."""
    place = costs.shape[1] - 1
    if cost < costs[node, place]:
        while place > 0 and costs[node, place - 1] > cost:
            costs[node, place] = costs[node, place - 1]
            others[node, place] = others[node, place - 1]
            place -= 1
        costs[node, place], others[node, place] = cost, other


@serial_loop
def _search(
    starts: np.ndarray,
    frame: np.ndarray,
    geometry: np.ndarray,
    category: np.ndarray,
    embedding: np.ndarray,
    limits: tuple[float, ...],
    nearest: np.ndarray,
    nodes: np.ndarray,
) -> None:
    """Fill in the `nearest` of some `nodes`. Frame f has the nodes `starts[f]:starts[f + 1]`."""
    fps, max_frames, max_speed, max_distance = limits
    xs, ys, heights, log_heights = geometry[0], geometry[1], geometry[2], geometry[3]
    by_position, distances, own = embedding.shape[1] == 0, np.empty((1, nearest.shape[1])), 0
    for i in nodes:
        while starts[own + 1] <= i:
            own += 1
        x, y, height, found = xs[i], ys[i], heights[i], nearest[i : i + 1]
        distances[:] = np.inf
        # Visit frames from near to far, so that the k-th distance soon rules out the rest.
        earlier, later = own - 1, own + 1
        while earlier >= 0 or later < len(starts) - 1:
            back = frame[i] - frame[starts[earlier]] if earlier >= 0 else np.inf
            ahead = frame[starts[later]] - frame[i] if later < len(starts) - 1 else np.inf
            other = earlier if back <= ahead else later
            earlier, later = (earlier - 1, later) if back <= ahead else (earlier, later + 1)
            seconds = min(back, ahead) / fps
            slack = distances[0, -1] - _PER_SECOND * seconds if by_position else np.inf
            if min(back, ahead) > max_frames or slack <= 0:
                break
            reach = min(max_speed * seconds, max_distance)
            first, last = starts[other], starts[other + 1]
            if last - first > 16 and slack < np.inf:
                first += np.searchsorted(xs[first:last], x - slack * height)
            for j in range(first, last):
                if xs[j] > x + slack * height:
                    break
                squared = (xs[j] - x) ** 2 + (ys[j] - y) ** 2
                if category[j] != category[i] or squared > (reach * (height + heights[j]) / 2) ** 2:
                    continue
                if by_position:
                    resized = _PER_LOG_HEIGHT * (log_heights[j] - log_heights[i])
                    distance = math.sqrt(squared / height**2 + resized**2) + _PER_SECOND * seconds
                else:
                    distance = _squared_distance(embedding, i, j)
                offer(distances, found, 0, j, distance)


def nearest_in_other_frames(
    frame: np.ndarray,
    geometry: np.ndarray,
    category: np.ndarray,
    embedding: np.ndarray,
    k: int,
    limits: tuple[float, ...],
) -> np.ndarray:
    """Each node's `k` nearest, [N, k], padded with -1.

    Args:
        frame: [N], sorted. Within a frame, nodes are sorted by x.
        geometry: The foot point's x and y, the height and its logarithm, [4, N].
        category: [N]. Only nodes of one category are neighbours.
        embedding: [N, D]. With D = 0, nodes are ranked by position, size and time instead.
        k: How many to keep.
        limits: Frames a second; the most frames, heights a second, and heights between neighbours.
    """
    starts = np.flatnonzero(np.diff(frame, prepend=-np.inf, append=np.inf))
    nearest, threads = np.full((len(frame), k), -1), thread_count(len(frame) * k)
    search = partial(_search, starts, frame, geometry, category, embedding, limits, nearest)
    nodes = np.arange(len(frame))
    if threads == 1:
        search(nodes)
    else:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(search, np.array_split(nodes, part_count(threads))))
    return nearest


@serial_loop
def linked_pairs(nearest: np.ndarray, reciprocal: bool) -> np.ndarray:
    """The pairs, [2, L], lower node first, in which either or each is among the other's nearest."""
    nodes, k = nearest.shape
    pairs, count = np.empty((2, nodes * k), np.int64), 0
    for i in range(nodes):
        for place in range(k):
            j = nearest[i, place]
            if j < 0 or (reciprocal and j < i):
                continue
            mutual = False
            for other in range(k):
                mutual |= nearest[j, other] == i
            if (mutual and i < j) or not (mutual or reciprocal):
                pairs[0, count], pairs[1, count] = min(i, j), max(i, j)
                count += 1
    return pairs[:, :count]
