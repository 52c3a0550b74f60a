"""Estimates the camera's motion from boxes alone, as the shift on which most of them agree."""

from typing import Any

import numpy as np

from graphtraj.graphs.neighbours import offer
from graphtraj.ops.cpu.compiling import serial_loop

_VOTERS = 16  # the surest boxes of the earlier frame
_OPTIONS = 3  # boxes of the later frame that each may have become
_TOLERANCE = 0.1  # box heights
_ACROSS, _DOWN, _WEIGHT, _PRECISION, _APPEAL = range(5)


@serial_loop
def _surest(boxes: Any, start: int, first: int) -> np.ndarray:
    shape = 1, min(_VOTERS, first - start)
    doubts, rows = np.full(shape, np.inf), np.zeros(shape, np.int64)
    for row in range(start, first):
        offer(doubts, rows, 0, row, -boxes[row].score)
    return rows[0]


@serial_loop
def _options(boxes: Any, start: int, first: int, stop: int) -> np.ndarray:
    """The moves that each voter may have made, [voters, options, 5]."""
    voters = _surest(boxes, start, first)
    options = np.zeros((len(voters), _OPTIONS, 5))
    for voter in range(len(voters)):
        box, own = boxes[voters[voter]], options[voter]
        reach = 1.5 * max(box.width, box.height)
        for row in range(first, stop):
            other = boxes[row]
            across, down = other.x - box.x, other.y - box.y
            if abs(across) > reach or abs(down) > reach or other.category != box.category:
                continue
            alike = min(box.width, other.width) / max(box.width, other.width)
            alike *= (min(box.height, other.height) / max(box.height, other.height)) ** 2
            appeal, worst = alike / (1 + (abs(across) + abs(down)) / reach), 0
            for option in range(1, _OPTIONS):
                if own[option, _APPEAL] < own[worst, _APPEAL]:
                    worst = option
            if appeal > own[worst, _APPEAL]:
                own[worst, _ACROSS], own[worst, _DOWN] = across, down
                own[worst, _WEIGHT], own[worst, _APPEAL] = alike**2, appeal
                own[worst, _PRECISION] = 1 / (_TOLERANCE * box.height) ** 2
    return options


@serial_loop
def _poll(options: np.ndarray, x: float, y: float) -> tuple[float, float, float]:
    """The support for a shift, and the mean move of its supporters. Small boxes are far away, so
    their own motion disturbs the mean least."""
    support, total, sum_x, sum_y = 0.0, 1e-300, 0.0, 0.0
    for voter in range(len(options)):
        vote, choice = 0.0, 0
        for option in range(_OPTIONS):
            move = options[voter, option]
            distance = (move[_ACROSS] - x) ** 2 + (move[_DOWN] - y) ** 2
            agreement = move[_WEIGHT] / (1 + distance * move[_PRECISION]) ** 2
            if agreement > vote:
                vote, choice = agreement, option
        move = options[voter, choice]
        weight = vote * np.sqrt(move[_PRECISION])
        support, total = support + vote, total + weight
        sum_x, sum_y = sum_x + weight * move[_ACROSS], sum_y + weight * move[_DOWN]
    return support, sum_x / total, sum_y / total


@serial_loop
def camera_shift(boxes: Any, start: int, first: int, stop: int) -> tuple[float, float]:
    """How far the scene moves, in pixels, from the frame in the rows from `start` to `first`, to
    the one from `first` to `stop`. One box alone moves no camera."""
    options = _options(boxes, start, first, stop)
    most, x, y = _poll(options, 0.0, 0.0)
    most += 0.5  # cameras are still more often than not
    if most < len(options) / 2:
        for voter in range(len(options)):
            for option in range(_OPTIONS):
                move = options[voter, option]
                support, mean_x, mean_y = _poll(options, move[_ACROSS], move[_DOWN])
                if support > most:
                    most, x, y = support, mean_x, mean_y
    support, x, y = _poll(options, x, y)
    belief = min(max(support - 1, 0.0), 1.0)
    return belief * x, belief * y
