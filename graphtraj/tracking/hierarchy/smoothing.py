"""Moves each box toward lines through its neighbours in time, by as much as a network sees fit."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import ReLU, Sequential

from graphtraj.nn.linear import WideLinear
from graphtraj.ops.cpu.kernel import serial_loop
from graphtraj.tracking.hierarchy.graphs import squash
from graphtraj.tracking.hierarchy.tracklets import Tracklets

SPANS = (0.12, 0.35, 1.0)  # seconds to either side
_LEAST_FRAMES = (2.0, 3.5, 6.0)
_CHANNELS = 6  # x, y, width, height, and x and y for a camera that stands still
_PULLS = len(SPANS) * _CHANNELS
_FEATURES = 2 * _PULLS + 3 * len(SPANS) + 6


@serial_loop
def _describe(boxes: Any, rows: np.ndarray, ptr: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    pulls = np.zeros((len(rows), _PULLS), np.float32)
    out = np.zeros((len(rows), _FEATURES), np.float32)
    for track in range(len(ptr) - 1):
        first, stop = ptr[track], ptr[track + 1]
        for place in range(first, stop):
            own = boxes[rows[place]]
            for scale in range(len(SPANS)):
                span = max(SPANS[scale], _LEAST_FRAMES[scale] * own.step)
                frames, stride = int(span / own.step), 1 + int(span / own.step / 12)
                total = t = tt = x = tx = y = ty = w = tw = h = th = cx = tcx = cy = tcy = rank = (
                    0.0
                )
                back = min(frames, place - first) // stride * stride
                for near in range(place - back, min(place + frames + 1, stop), stride):
                    box = boxes[rows[near]]
                    time = box.time - own.time
                    weight = max(1 - (time / span) ** 2, 0) ** 2 * (0.15 + min(3 * box.rank, 0.85))
                    timed = weight * time
                    total, t, tt = total + weight, t + timed, tt + timed * time
                    x, tx = x + weight * (box.x - own.x), tx + timed * (box.x - own.x)
                    y, ty = y + weight * (box.y - own.y), ty + timed * (box.y - own.y)
                    wider, taller = box.width - own.width, box.height - own.height
                    w, tw = w + weight * wider, tw + timed * wider
                    h, th = h + weight * taller, th + timed * taller
                    pan, tilt = box.camera_x - own.camera_x, box.camera_y - own.camera_y
                    cx, tcx = cx + weight * pan, tcx + timed * pan
                    cy, tcy = cy + weight * tilt, tcy + timed * tilt
                    rank += weight * box.rank
                # A weighted least-squares line's value at the box's own time.
                tt += 1e-12
                a, b = tt / (total * tt - t * t), t / (total * tt - t * t)
                x, y = a * x - b * tx, a * y - b * ty
                still_x, still_y = x - (a * cx - b * tcx), y - (a * cy - b * tcy)
                moves = x, y, a * w - b * tw, a * h - b * th, still_x, still_y
                for channel in range(_CHANNELS):
                    size = own.height if channel % 2 else own.width
                    pulls[place, scale * _CHANNELS + channel] = moves[channel] / size
                column = 2 * _PULLS + 3 * scale
                out[place, column], out[place, column + 1] = total - 1, 10 * abs(t) / total / span
                out[place, column + 2] = 8 * (np.sqrt(own.rank) - np.sqrt(rank / total))
            for column, value in enumerate(
                (own.probability, own.rank, own.hidden, own.covered, own.steadiness, own.step)
            ):
                out[place, _FEATURES - 1 - column] = (30 if column == 5 else 3) * value - 1
        # How noisy the track is hereabouts, from the pulls on this box and on those near it.
        for place in range(first, stop):
            near_first, near_stop = max(place - 4, first), min(place + 5, stop)
            for column in range(_PULLS):
                is_across = column % _CHANNELS % 4 == 0
                pull = 60 * pulls[place, column]
                out[place, column] = abs(pull) if is_across else pull
            for near in range(near_first, near_stop):
                for column in range(_PULLS):
                    out[place, _PULLS + column] += abs(pulls[near, column])
            for column in range(_PULLS):
                out[place, _PULLS + column] *= 100 / (near_stop - near_first)
    return pulls, out


def describe(boxes: np.ndarray, tracklets: Tracklets) -> tuple[Tensor, Tensor]:
    """The inputs of `Smoother` for each of the tracklets' rows."""
    pulls, features = _describe(boxes, tracklets.rows, tracklets.ptr)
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
        weights = self.head(self.mlp(features)).clamp(-1, 1.5)
        moves = (weights * pulls).unflatten(1, (len(SPANS), _CHANNELS)).sum(1)
        return torch.cat([moves[:, :2] + moves[:, 4:], moves[:, 2:4].clamp(min=-0.5)], dim=1)
