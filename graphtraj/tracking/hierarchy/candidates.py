"""Chooses which links between tracklets are worth scoring."""

from typing import Any

import numpy as np

from graphtraj.graphs.neighbours import offer
from graphtraj.ops.cpu.compiling import serial_loop
from graphtraj.ops.cpu.kernel import inlined
from graphtraj.tracking.hierarchy.ends import HEAD, MEDIUM, TAIL

LONGEST_OVERLAP = 0.4  # seconds for which a tracklet may outlast the start of its successor
_MOST_COST = 1.0
_SPARE_COST = 0.25  # beyond three times an end's best cost, a link is no rival


@inlined
def _cost(tail: Any, head: Any, leaving: Any, arriving: Any) -> float:
    """How badly a link fits, where 1 is the limit: by the best of four guesses at the motion."""
    gap, height = head.time - tail.time, (leaving.height + arriving.height) / 2
    size = max(height, (leaving.width + arriving.width) / 2)
    across, down = head.x - tail.x, head.y - tail.y
    miss = abs(across) + 1.5 * abs(down)
    across, down = across - head.camera_x + tail.camera_x, down - head.camera_y + tail.camera_y
    miss = min(miss, abs(across) + 1.5 * abs(down))
    for line in (leaving, arriving):
        miss = min(miss, abs(across - gap * line.still_vx) + 1.5 * abs(down - gap * line.still_vy))
    resizing = abs(leaving.height - arriving.height) / height
    return miss / (size * (0.9 + 1.2 * np.sqrt(abs(gap)))) + resizing / (1.5 + abs(gap))


@serial_loop
def _search(
    boxes: Any,
    lines: Any,
    heads: np.ndarray,
    tails: np.ndarray,
    order: np.ndarray,
    ranges: np.ndarray,
    gap_before: np.ndarray,
    k: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Links from each tracklet i to those in `order[ranges[0, i]:ranges[1, i]]`."""
    count = len(heads)
    costs, others = np.full((2, count, k), _MOST_COST), np.full((2, count, k), -1)
    # What rules most pairs out, close together in memory.
    head_x, head_y, earliest = np.empty(len(order)), np.empty(len(order)), np.empty(len(order))
    for place in range(len(order)):
        head = boxes[heads[order[place]]]
        head_x[place], head_y[place] = head.x, head.y
        earliest[place] = head.time - gap_before[order[place]]
    for one in range(count):
        tail, leaving = boxes[tails[one]], lines[one, TAIL, MEDIUM]
        if ranges[0, one] == ranges[1, one]:
            continue
        last = boxes[heads[order[ranges[1, one] - 1]]]
        longest = abs(last.time - tail.time)
        reach = max(leaving.width, leaving.height) * (1.5 + 3 * longest)
        reach += abs(last.camera_x - tail.camera_x) + longest * (
            abs(leaving.vx) + abs(leaving.still_vy)
        )
        for place in range(ranges[0, one], ranges[1, one]):
            distance = max(abs(head_x[place] - tail.x), abs(head_y[place] - tail.y))
            if distance > reach or tail.time < earliest[place]:
                continue
            other = order[place]
            head = boxes[heads[other]]
            if tails[other] <= tails[one] or boxes[tails[other]].time == tail.time:
                continue
            if head.time <= boxes[heads[one]].time or head.category != tail.category:
                continue
            cost = _cost(tail, head, leaving, lines[other, HEAD, MEDIUM])
            # Of two pieces on one path, the nearer in time must not be crowded out.
            cost += 0.03 * np.sqrt(abs(head.time - tail.time))
            offer(costs[TAIL], others[TAIL], one, other, cost)
            offer(costs[HEAD], others[HEAD], other, one, cost)

    links, found, size = np.empty((2, 2 * count * k), np.int64), np.empty(2 * count * k), 0
    for node in range(count):
        for end in (TAIL, HEAD):
            for place in range(k):
                other, cost = others[end, node, place], costs[end, node, place]
                if other < 0 or cost > 3 * costs[end, node, 0] + _SPARE_COST:
                    break
                is_listed = False
                if end == HEAD and cost <= 3 * costs[TAIL, other, 0] + _SPARE_COST:
                    for choice in range(k):
                        is_listed |= others[TAIL, other, choice] == node
                if not is_listed:
                    links[1 - end, size], links[end, size], found[size] = node, other, cost
                    size += 1
    return links[:, :size], found[:size]


def candidate_links(
    boxes: np.ndarray,
    lines: np.ndarray,
    heads: np.ndarray,
    tails: np.ndarray,
    scene: np.ndarray,
    gap: np.ndarray,
    gap_before: np.ndarray,
    k: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The `k` cheapest links of each end, as earlier and later tracklets [2, L], and their costs.

    Args:
        boxes: Sightings.
        lines: Of the tracklets' ends.
        heads: Each tracklet's first row, [N].
        tails: Each one's last row, [N].
        scene: Of each, [N].
        gap: The most seconds from each one's end to the start of a successor, [N].
        gap_before: The most from the end of a predecessor, [N]. With 0 it takes none.
        k: Links for each end.
    """
    time = boxes["time"]
    # One key orders by scene and then by time.
    shift = scene * (time[-1] - time[0] + 2 * gap.max() + 1)
    starts, ends = time[heads] + shift, time[tails] + shift
    order = np.flatnonzero(gap_before)
    order = order[np.argsort(starts[order], kind="stable")]
    earliest = np.maximum(ends - np.minimum(LONGEST_OVERLAP, gap / 2), starts)
    ranges = np.searchsorted(starts[order], [earliest, ends + gap], side="right")
    links, cost = _search(boxes, lines, heads, tails, order, ranges, gap_before, k)
    return np.ascontiguousarray(links), cost
