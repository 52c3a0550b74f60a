"""What the network knows of tracklets and of the links between them.

Lengths are in box heights and times in seconds. Each feature is scaled so that a difference that
matters is about 1; `graphs.squash` then tames the large ones.
"""

from typing import Any

import numpy as np

from graphtraj.ops.cpu.compiling import serial_loop
from graphtraj.ops.cpu.kernel import inlined
from graphtraj.tracking.hierarchy.ends import HEAD, LONG, MEDIUM, SHORT, SPANS, TAIL
from graphtraj.tracking.hierarchy.geometry import hidden_share, overlap

_END_FEATURES, _WHOLE_FEATURES, _SCENE_FEATURES = 16, 12, 4
NODE_FEATURES = 2 * _END_FEATURES + _WHOLE_FEATURES + _SCENE_FEATURES
_BOX_FEATURES, _LINE_FEATURES, _RIVAL_FEATURES = 24, 11, 7
LINK_FEATURES = _BOX_FEATURES + len(SPANS) * _LINE_FEATURES + _RIVAL_FEATURES
_LONGEST = SPANS[LONG]  # seconds: a stream forgets what is older, so no feature may tell more
_PROBES = 3  # places in a gap at which other boxes are looked for


@inlined
def _put(out: np.ndarray, row: int, column: int, values: Any) -> None:
    for number in range(len(values)):
        out[row, column + number] = values[number]


@inlined
def _agility(lines: Any, tracklet: int, end: int) -> float:
    """How much the recent velocity differs from the lasting one, in heights a second."""
    recent, lasting = lines[tracklet, end, SHORT], lines[tracklet, end, LONG]
    change = abs(recent.still_vx - lasting.still_vx) + abs(recent.still_vy - lasting.still_vy)
    return change / lasting.height


@inlined
def _end_features(box: Any, line: Any, lasting: Any, agility: float) -> Any:
    return (
        3.0 * box.probability,
        6.0 * np.sqrt(box.rank) - 3,
        5.0 * box.reliability - 4,
        4.0 * box.covered,
        3.0 * box.hidden,
        2.0 * box.margin_x - 3,
        2.0 * box.margin_y - 3,
        3.0 * line.probability,
        6.0 * np.sqrt(line.rank) - 3,
        3.0 * line.hidden,
        50.0 * line.jitter,
        20.0 * lasting.jitter,
        3.0 * abs(line.still_vx) / line.height,
        5.0 * agility,
        10.0 * (box.height / lasting.height - 1),
        5.0 * (box.width / lasting.width - 1),
    )


@serial_loop
def node_features(
    boxes: Any, lines: Any, rows: np.ndarray, ptr: np.ndarray, scene: np.ndarray, seen: np.ndarray
) -> np.ndarray:
    """[N, NODE_FEATURES]. `seen` [S, 2] holds the first and the last time of each scene."""
    out = np.empty((len(scene), NODE_FEATURES), np.float32)
    habits = np.zeros((len(seen), _SCENE_FEATURES + 1))
    for node in range(len(scene)):
        first, last = boxes[rows[ptr[node]]], boxes[rows[ptr[node + 1] - 1]]
        for end, box in ((HEAD, first), (TAIL, last)):
            line, lasting = lines[node, end, MEDIUM], lines[node, end, LONG]
            agility = _agility(lines, node, end)
            _put(out, node, end * _END_FEATURES, _end_features(box, line, lasting, agility))
        probability = rank = reliability = covered = steadiness = 0.0
        for place in range(ptr[node], ptr[node + 1]):
            box = boxes[rows[place]]
            probability, rank = probability + box.probability, rank + box.rank
            reliability, covered = reliability + box.reliability, covered + box.covered
            steadiness += box.steadiness
        count, duration = ptr[node + 1] - ptr[node], last.time - first.time
        whole = (
            3 * probability / count,
            6 * np.sqrt(rank / count) - 3,
            5 * reliability / count - 4,
            4 * covered / count,
            5 * steadiness / count - 4,
            min(count - 1.0, _LONGEST / last.step),
            5 * min(duration, _LONGEST),
            3 * count * last.step / (duration + last.step) - 3,
            5.0 * line.width / line.height - 2,
            30.0 * last.step - 1,
            10 * (0.5 - min(first.time - seen[scene[node], 0], 0.5)),
            10 * (0.5 - min(seen[scene[node], 1] - last.time, 0.5)),
        )
        _put(out, node, 2 * _END_FEATURES, whole)
        weight, habit = (lasting.weight - 0.29) ** 2 * lasting.rank, habits[scene[node]]
        for column, value in enumerate(
            (1.0 * line.height, 50.0 * line.jitter, 20.0 * lasting.jitter, 5.0 * agility, 1.0)
        ):
            habit[column] += weight * value
    # How the scene's other objects move tells dancers from walkers, and good detectors from bad.
    for node in range(len(scene)):
        habit, height = habits[scene[node]], lines[node, TAIL, MEDIUM].height
        for column in range(1, _SCENE_FEATURES):
            out[node, column - _SCENE_FEATURES] = habit[column] / (habit[-1] + 1e-30)
        usual = habit[0] / (habit[-1] + 1e-30)
        out[node, -_SCENE_FEATURES] = 4 * (height - usual) / (height + usual)
    return out


@inlined
def _change(one: float, other: float) -> float:
    """From -2 to 2, and near the logarithm of `other / one`."""
    return 2.0 * (other - one) / (other + one)


@inlined
def _frames_through(bounds: Any, row: int) -> int:
    """How many frames begin by `row`. Numba takes long to compile `searchsorted`."""
    low, high = 0, len(bounds)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if bounds[middle] <= row else (low, middle)
    return low


@serial_loop
def _along_gap(boxes: Any, tail_row: int, head_row: int, bounds: Any) -> tuple[float, float, float]:
    """On the straight way across a gap: the mean and the least share of the box that others hide,
    and its mean IoU with the box that is most like it."""
    tail, head = boxes[tail_row], boxes[head_row]
    first, last = _frames_through(bounds, tail_row), _frames_through(bounds, head_row)
    frames, mean_hidden, least_hidden, mean_iou = last - first - 1, 0.0, 1.0, 0.0
    probes = min(frames, _PROBES)
    for probe in range(probes):
        number = first + (2 * probe + 1) * frames // (2 * probes)
        there = boxes[bounds[number]]
        share = (there.time - tail.time) / (head.time - tail.time)
        x = tail.x - tail.camera_x + share * (head.x - head.camera_x - tail.x + tail.camera_x)
        y = tail.y - tail.camera_y + share * (head.y - head.camera_y - tail.y + tail.camera_y)
        x, y, box = x + there.camera_x, y + there.camera_y, tail if share < 0.5 else head
        hidden = iou = 0.0
        for row in range(bounds[number], bounds[number + 1]):
            other = boxes[row]
            if 2 * abs(x - other.x) < box.width + other.width:
                hidden = max(hidden, hidden_share(x, y, box, other))
                iou = max(iou, overlap(x - other.x, y - other.y, box, other))
        mean_hidden, least_hidden = mean_hidden + hidden / probes, min(least_hidden, hidden)
        mean_iou += iou / probes
    return mean_hidden, least_hidden * (probes > 0), mean_iou


@serial_loop
def link_features(
    boxes: Any,
    lines: Any,
    heads: np.ndarray,
    tails: np.ndarray,
    links: np.ndarray,
    cost: np.ndarray,
    bounds: np.ndarray,
) -> np.ndarray:
    """[L, LINK_FEATURES], for `links` [2, L] with their `cost`. `bounds` are the frames' rows."""
    out = np.empty((len(cost), LINK_FEATURES), np.float32)
    least = np.ones((2, len(heads)))
    for link in range(len(cost)):
        for side in range(2):
            least[side, links[side, link]] = min(least[side, links[side, link]], cost[link])
    for link in range(len(cost)):
        one, other = links[0, link], links[1, link]
        tail, head = boxes[tails[one]], boxes[heads[other]]
        leaving, arriving = lines[one, TAIL, MEDIUM], lines[other, HEAD, MEDIUM]
        gap, across, down = head.time - tail.time, head.x - tail.x, head.y - tail.y
        still_across = across - (head.camera_x - tail.camera_x)
        still_down = down - (head.camera_y - tail.camera_y)
        wider, taller = (head.width - tail.width) / 2, (head.height - tail.height) / 2
        # Errors grow with the gap, so the unit does too.
        unit = 40 / ((tail.height + head.height) / 2 * (1 + 3 * abs(gap)))
        ahead = still_across - gap * leaving.still_vx, still_down - gap * leaving.still_vy
        behind = still_across - gap * arriving.still_vx, still_down - gap * arriving.still_vy
        of_boxes = (
            5 * gap,
            gap / tail.step - 1,
            unit * abs(across),
            unit * abs(down),
            unit * abs(still_across),
            unit * abs(still_down),
            unit * abs(still_across - wider),
            unit * abs(still_across + wider),
            unit * abs(still_down - taller),
            unit * abs(still_down + taller),
            unit * abs(down + taller),
            10 * abs(_change(tail.width, head.width)),
            20 * abs(_change(tail.height, head.height)),
            6 * (1 - overlap(across, down, tail, head)),
            6 * (1 - overlap(still_across, still_down, tail, head)),
            6 * (1 - overlap(ahead[0], ahead[1], leaving, head)),
            6 * (1 - overlap(behind[0], behind[1], tail, arriving)),
            10.0 * abs(head.probability - tail.probability),
            10.0 * abs(np.sqrt(head.rank) - np.sqrt(tail.rank)),
            4.0 * abs(head.hidden - tail.hidden),
            4.0 * abs(head.covered - tail.covered),
            1.0 * lines[one, TAIL, LONG].weight - 1,
            1.0 * lines[other, HEAD, LONG].weight - 1,
            5.0 * (tail.width + head.width) / (tail.height + head.height) - 2,
        )
        _put(out, link, 0, of_boxes)
        for scale in range(len(SPANS)):
            leaving, arriving = lines[one, TAIL, scale], lines[other, HEAD, scale]
            x = still_across + arriving.still_x - leaving.still_x
            y = still_down + arriving.still_y - leaving.still_y
            midway = y - gap * (leaving.still_vy + arriving.still_vy) / 2
            growth = gap * (leaving.growth + arriving.growth) / 2
            of_lines = (
                unit * abs(x - gap * leaving.still_vx),
                unit * abs(y - gap * leaving.still_vy),
                unit * abs(x - gap * arriving.still_vx),
                unit * abs(y - gap * arriving.still_vy),
                unit * abs(x - gap * (leaving.still_vx + arriving.still_vx) / 2),
                unit * abs(across + arriving.x - leaving.x - gap * (leaving.vx + arriving.vx) / 2),
                unit * abs(midway + (arriving.height - leaving.height - growth) / 2),
                unit * abs(midway - (arriving.height - leaving.height - growth) / 2),
                10.0 * abs(arriving.still_vx - leaving.still_vx) / (tail.height + head.height),
                10 * abs(_change(leaving.width, arriving.width)),
                60.0 * abs(arriving.height - leaving.height - growth) / (tail.height + head.height),
            )
            _put(out, link, _BOX_FEATURES + scale * _LINE_FEATURES, of_lines)
        hidden = least_hidden = iou = 0.0
        if gap > 1.5 * tail.step:
            hidden, least_hidden, iou = _along_gap(boxes, tails[one], heads[other], bounds)
        of_rivals = (
            20 * cost[link],
            40 * (cost[link] - least[0, one]),
            40 * (cost[link] - least[1, other]),
            3 * hidden,
            3 * least_hidden,
            3 * iou,
            10 * _change(leaving.height, arriving.height),
        )
        _put(out, link, LINK_FEATURES - _RIVAL_FEATURES, of_rivals)
    return out
