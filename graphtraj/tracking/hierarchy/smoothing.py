"""Moves each box toward lines through its neighbours in time, by as much as a network sees fit."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import ReLU, Sequential

from graphtraj.nn.linear import WideLinear
from graphtraj.ops.cpu.compiling import serial_loop
from graphtraj.tracking.hierarchy.graphs import squash
from graphtraj.tracking.hierarchy.tracklets import Tracklets

SPANS = (0.12, 0.35, 1.0)  # seconds to either side
_LEAST_FRAMES = (2.0, 3.5, 6.0)
_CHANNELS = 6  # x, y, width, height, and x and y for a camera that stands still
_NEIGHBOURS = 4  # to either side
_PULLS = len(SPANS) * _CHANNELS
_FEATURES = 2 * _PULLS + 3 * len(SPANS) + 6


@serial_loop
def _pull(boxes: Any, rows: np.ndarray, place: int, scale: int, out: np.ndarray) -> None:
    """Fit a line to a track's `rows` around `place`, by weighted least squares. Write the way from
    the box to the line, and how well the line is supported."""
    own = boxes[rows[place]]
    span = max(SPANS[scale], _LEAST_FRAMES[scale] * own.step)
    frames = int(span / own.step)
    stride = 1 + frames // 12
    total = t = tt = x = tx = y = ty = w = tw = h = th = cx = tcx = cy = tcy = rank = 0.0
    back = min(frames, place) // stride * stride
    for near in range(place - back, min(place + frames + 1, len(rows)), stride):
        box = boxes[rows[near]]
        time = box.time - own.time
        weight = max(1 - (time / span) ** 2, 0) ** 2 * (0.15 + min(3 * box.rank, 0.85))
        timed = weight * time
        total, t, tt, rank = total + weight, t + timed, tt + timed * time, rank + weight * box.rank
        x, tx = x + weight * (box.x - own.x), tx + timed * (box.x - own.x)
        y, ty = y + weight * (box.y - own.y), ty + timed * (box.y - own.y)
        w, tw = w + weight * (box.width - own.width), tw + timed * (box.width - own.width)
        h, th = h + weight * (box.height - own.height), th + timed * (box.height - own.height)
        pan, tilt = box.camera_x - own.camera_x, box.camera_y - own.camera_y
        cx = cx + weight * pan
        tcx = tcx + timed * pan
        cy = cy + weight * tilt
        tcy = tcy + timed * tilt
    tt += 1e-12
    a, b = tt / (total * tt - t * t), t / (total * tt - t * t)
    x, y = a * x - b * tx, a * y - b * ty
    moves = x, y, a * w - b * tw, a * h - b * th, x - a * cx + b * tcx, y - a * cy + b * tcy
    for channel in range(_CHANNELS):
        out[scale * _CHANNELS + channel] = moves[channel] / (
            own.height if channel % 2 else own.width
        )
    column = 2 * _PULLS + 3 * scale
    out[column], out[column + 1] = total - 1, 10 * abs(t) / total / span
    out[column + 2] = 8 * (np.sqrt(own.rank) - np.sqrt(rank / total))


@serial_loop
def _describe(
    boxes: Any, rows: np.ndarray, ptr: np.ndarray, is_wanted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    pulls = np.empty((is_wanted.sum(), _PULLS), np.float32)
    out, size = np.empty((len(pulls), _FEATURES), np.float32), 0
    recent = np.zeros((2 * _NEIGHBOURS + 1, _FEATURES), np.float32)  # a ring, by place
    for track in range(len(ptr) - 1):
        own, fitted = rows[ptr[track] : ptr[track + 1]], 0
        for place in range(len(own)):
            if not is_wanted[ptr[track] + place]:
                continue
            first, stop = max(place - _NEIGHBOURS, 0), min(place + _NEIGHBOURS + 1, len(own))
            for near in range(max(first, fitted), stop):
                for scale in range(len(SPANS)):
                    _pull(boxes, own, near, scale, recent[near % len(recent)])
            fitted, box, row = stop, boxes[own[place]], recent[place % len(recent)]
            for column in range(_FEATURES):
                out[size, column] = row[column]
            for column in range(_PULLS):
                is_across = column % _CHANNELS % 4 == 0  # left and right are alike
                pulls[size, column] = row[column]
                out[size, column] = 60 * (abs(row[column]) if is_across else row[column])
            # The pulls on its neighbours tell how noisy the track is hereabouts.
            for near in range(first, stop):
                row, share = recent[near % len(recent)], np.float32(100 / (stop - first))
                for column in range(_PULLS):
                    out[size, _PULLS + column] += share * abs(row[column])
            step = np.float32(10 * box.step)
            given = box.probability, box.rank, box.hidden, box.covered, box.steadiness, step
            for column in range(len(given)):
                out[size, _FEATURES - 1 - column] = 3 * given[column] - 1
            size += 1
    return pulls, out


def describe(
    boxes: np.ndarray, tracklets: Tracklets, is_wanted: np.ndarray
) -> tuple[Tensor, Tensor]:
    """The inputs of `Smoother`, for those of the tracklets' rows that are wanted."""
    pulls, features = _describe(boxes, tracklets.rows, tracklets.ptr, is_wanted)
    return torch.from_numpy(pulls), torch.from_numpy(squash(features))


class Smoother(torch.nn.Module):
    """Gives the move of a box's centre and size, in its own widths and heights, [M, 4].

    The move is a weighted sum of the `pulls` toward each line, so a box that lies on all of them
    stays where it is, and no detector's bias can be learnt.
    """

    def __init__(self, hidden_channels: int) -> None:
        super().__init__()
        self.mlp = Sequential(
            WideLinear(_FEATURES, hidden_channels),
            ReLU(inplace=True),
            WideLinear(hidden_channels, hidden_channels),
            ReLU(inplace=True),
        )
        self.head = WideLinear(hidden_channels, _PULLS)

    def forward(self, pulls: Tensor, features: Tensor) -> Tensor:
        weights = self.head(self.mlp(features.to(self.head.weight))).to(pulls).clamp(-1, 1.5)
        moves = (weights * pulls).unflatten(1, (len(SPANS), _CHANNELS)).sum(1)
        return torch.cat([moves[:, :2] + moves[:, 4:], moves[:, 2:4].clamp(min=-0.5)], dim=1)
