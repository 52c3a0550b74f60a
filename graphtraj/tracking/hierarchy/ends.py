"""What is known at each end of a tracklet: straight lines through its boxes, over three spans."""

from typing import Any

import numpy as np

from graphtraj.ops.cpu.compiling import serial_loop
from graphtraj.ops.cpu.kernel import inlined

HEAD, TAIL = 0, 1
SHORT, MEDIUM, LONG = range(3)
SPANS = (0.25, 0.8, 2.4)  # seconds
_LEAST_FRAMES = (2.5, 5.0, 10.0)
_RIDGE = 0.002  # seconds squared: a box's error over a typical speed, squared

# A line's positions are pixels from the end's own box, and its velocities pixels a second. The
# "still" ones are those in the image of a camera that stands still.
LINE = np.dtype(
    [
        (name, "f4")
        for name in (
            *("x", "still_x", "still_y", "vx", "still_vx", "still_vy"),
            *("width", "height", "growth", "weight", "jitter", "rank", "probability", "hidden"),
        )
    ]
)


@inlined
def _line(total: float, with_time: float, mean_time: float, spread: float) -> tuple[float, float]:
    """The value at time 0 and the slope, from the means of a value and of its product with time."""
    slope = (with_time - mean_time * total) / spread
    return total - slope * mean_time, slope


@serial_loop
def _fit(boxes: Any, rows: np.ndarray, start: int, stop: int, span: float, line: Any) -> None:
    """Weighted least squares on `rows` from `start` toward `stop`, in either direction. Weights
    fall to 0 over `span` seconds."""
    end = boxes[rows[start]]
    total = t = tt = x = tx = sx = tsx = sy = tsy = w = h = th = squares = 0.0
    rank = probability = hidden = 0.0
    for place in range(start, stop, 1 if stop > start else -1):
        box = boxes[rows[place]]
        time = box.time - end.time
        if abs(time) >= span:
            break
        weight = (1 - abs(time) / span) ** 2 * (0.3 + min(4 * box.rank, 0.7))
        across = box.x - end.x
        still_across = across - (box.camera_x - end.camera_x)
        still_down = box.y - end.y - (box.camera_y - end.camera_y)
        total, t, tt = total + weight, t + weight * time, tt + weight * time * time
        x, tx = x + weight * across, tx + weight * time * across
        sx, tsx = sx + weight * still_across, tsx + weight * time * still_across
        sy, tsy = sy + weight * still_down, tsy + weight * time * still_down
        w, h, th = w + weight * box.width, h + weight * box.height, th + weight * time * box.height
        squares += weight * (still_across**2 + still_down**2)
        rank, hidden = rank + weight * box.rank, hidden + weight * box.hidden
        probability += weight * box.probability
    share = 1 / total
    t *= share
    variance = tt * share - t * t
    spread = variance + _RIDGE * share
    line.x, line.vx = _line(x * share, tx * share, t, spread)
    line.still_x, line.still_vx = _line(sx * share, tsx * share, t, spread)
    line.still_y, line.still_vy = _line(sy * share, tsy * share, t, spread)
    line.growth = _line(h * share, th * share, t, variance + 50 * _RIDGE * share)[1]
    line.width, line.height, line.weight = w * share, h * share, total
    explained = (line.still_vx**2 + line.still_vy**2) * (2 * spread - variance)
    unexplained = squares * share - (sx * share) ** 2 - (sy * share) ** 2 - explained
    line.jitter = np.sqrt(max(unexplained, 0.0)) / line.height
    line.rank, line.probability, line.hidden = rank * share, probability * share, hidden * share


@serial_loop
def _fit_all(boxes: Any, rows: np.ndarray, ptr: np.ndarray, lines: Any) -> None:
    for tracklet in range(len(ptr) - 1):
        first, last = ptr[tracklet], ptr[tracklet + 1] - 1
        for scale in range(len(SPANS)):
            span = max(SPANS[scale], _LEAST_FRAMES[scale] * boxes[rows[first]].step)
            _fit(boxes, rows, first, last + 1, span, lines[tracklet, HEAD, scale])
            _fit(boxes, rows, last, first - 1, span, lines[tracklet, TAIL, scale])


def fit_ends(boxes: np.ndarray, rows: np.ndarray, ptr: np.ndarray) -> np.ndarray:
    """The lines of each tracklet, [N, end, span]."""
    lines = np.empty((len(ptr) - 1, 2, len(SPANS)), LINE)
    _fit_all(boxes, rows, ptr, lines)
    return lines
