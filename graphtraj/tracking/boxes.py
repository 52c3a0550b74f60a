"""Geometry of boxes, which are rows of left, top, width, height."""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import linear_sum_assignment

from graphtraj.ops.cpu.compiling import serial_loop
from graphtraj.tracking.records import Detections, Rows, Tracks
from graphtraj.tracking.rounding import round_exactly


def iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Intersection over union of every box of `first` [N, 4] with every box of `second`, [N, M]."""
    (left, top, width, height), (left2, top2, width2, height2) = first.T[:, :, None], second.T
    across = np.minimum(left + width, left2 + width2) - np.maximum(left, left2)
    down = np.minimum(top + height, top2 + height2) - np.maximum(top, top2)
    shared = np.maximum(across, 0) * np.maximum(down, 0)
    return shared / np.maximum(width * height + width2 * height2 - shared, np.finfo(float).tiny)


def as_corners(boxes: np.ndarray) -> np.ndarray:
    """Left, top, right and bottom, [N, 4]."""
    return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])


def centres(boxes: np.ndarray) -> np.ndarray:
    """The middle of each box, [..., 2]."""
    return boxes[..., :2] + boxes[..., 2:] / 2


def feet(boxes: np.ndarray) -> np.ndarray:
    """The middle of each box's bottom, [N, 2]."""
    return boxes[:, :2] + boxes[:, 2:] * [0.5, 1]


def are_shares(boxes: np.ndarray) -> bool:
    """Whether `boxes` [N, 4] are measured in the picture's width and height, as YOLO's are."""
    return len(boxes) > 0 and all(np.abs(part).max() <= 2 for part in (boxes[0], boxes))


def in_pixels(boxes: np.ndarray, size: tuple[float, float]) -> np.ndarray:
    """`boxes` [N, 4], scaled to a picture's width and height if they are shares of it."""
    return boxes * np.tile(size, 2) if are_shares(boxes) else boxes


def frame_bounds(frame: np.ndarray) -> np.ndarray:
    """The first row of each frame and then the number of rows, for sorted frame numbers."""
    return np.flatnonzero(np.diff(frame, prepend=frame[:1] - 1, append=frame[-1:] + 1))


def frame_slices(frame: np.ndarray) -> Iterator[slice]:
    """The rows of each frame, for sorted frame numbers."""
    bounds = frame_bounds(frame).tolist()
    return map(slice, bounds[:-1], bounds[1:], strict=True)


def best_pairs(overlap: np.ndarray, least: float) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of the one-to-one pairs of most total overlap, each at least `least`."""
    rows, columns = linear_sum_assignment(np.where(overlap >= least, overlap, 0), maximize=True)
    kept = overlap[rows, columns] >= least
    return rows[kept], columns[kept]


@serial_loop
def _overlapping(
    boxes: np.ndarray, others: np.ndarray, starts: np.ndarray, stops: np.ndarray, least: float
) -> tuple[np.ndarray, np.ndarray]:
    """The pairs [2, P] of box i with those from `starts[i]` to `stops[i]` that overlap it enough,
    and their IoU."""
    pairs, found, size = np.empty((2, 0), np.int64), np.empty(0), 0
    for is_counted in (False, True):
        pairs, found, size = np.empty((2, size), np.int64), np.empty(size), 0
        for row in range(len(boxes)):
            left, top, width, height = boxes[row, 0], boxes[row, 1], boxes[row, 2], boxes[row, 3]
            for other in range(starts[row], stops[row]):
                box = others[other]
                across = min(left + width, box[0] + box[2]) - max(left, box[0])
                down = min(top + height, box[1] + box[3]) - max(top, box[1])
                shared = max(across, 0) * max(down, 0)
                union = width * height + box[2] * box[3] - shared
                if shared > 0 and shared >= least * union:
                    if is_counted:
                        pairs[0, size], pairs[1, size], found[size] = row, other, shared / union
                    size += 1
    return pairs, found


def overlapping_pairs(ours: Rows, theirs: Rows, least: float) -> tuple[np.ndarray, np.ndarray]:
    """The rows [2, P] of each two boxes of one frame whose IoU is at least `least`, and that IoU.
    Theirs are sorted by frame."""
    starts, stops = np.searchsorted(theirs.frame, [ours.frame, ours.frame + 1])
    boxes = (np.ascontiguousarray(rows.boxes) for rows in (ours, theirs))
    return _overlapping(*boxes, starts, stops, least)


def partners(pairs: np.ndarray, gain: np.ndarray, count: int) -> np.ndarray:
    """For each of `count` boxes, its partner in the one-to-one `pairs` of most `gain`, or -1."""
    scaled = 0.5 + gain / (2 * gain.max(initial=1))
    kept, partner = round_exactly(pairs[0], pairs[1], scaled), np.full(count, -1)
    partner[pairs[0, kept]] = pairs[1, kept]
    return partner


def match_in_frames(
    ours: Detections | Tracks, theirs: Detections | Tracks, least_iou: float
) -> np.ndarray:
    """For each of our boxes, its partner among those of theirs in its frame and class, or -1.
    Theirs are sorted by frame."""
    pairs, overlap = overlapping_pairs(ours, theirs, least_iou)
    if ours.category is not None and theirs.category is not None:
        overlap[ours.category[pairs[0]] != theirs.category[pairs[1]]] = -1
    return partners(pairs, overlap, len(ours))
