"""Geometry of boxes, which are rows of left, top, width, height."""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import linear_sum_assignment


def iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Intersection over union of every box of `first` [N, 4] with every box of `second`, [N, M]."""
    (left, top, width, height), (left2, top2, width2, height2) = first.T[:, :, None], second.T
    across = np.minimum(left + width, left2 + width2) - np.maximum(left, left2)
    down = np.minimum(top + height, top2 + height2) - np.maximum(top, top2)
    shared = np.maximum(across, 0) * np.maximum(down, 0)
    return shared / np.maximum(width * height + width2 * height2 - shared, np.finfo(float).tiny)


def frame_slices(frame: np.ndarray) -> Iterator[slice]:
    """The rows of each frame, for sorted frame numbers."""
    bounds = [0, *(np.flatnonzero(np.diff(frame)) + 1).tolist(), len(frame)]
    return map(slice, bounds[:-1], bounds[1:]) if len(frame) else iter(())


def best_pairs(overlap: np.ndarray, least: float) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of the one-to-one pairs of most total overlap, each at least `least`."""
    rows, columns = linear_sum_assignment(np.where(overlap >= least, overlap, 0), maximize=True)
    kept = overlap[rows, columns] >= least
    return rows[kept], columns[kept]


def match_in_frames(
    frame: np.ndarray,
    boxes: np.ndarray,
    other_frame: np.ndarray,
    other_boxes: np.ndarray,
    least_iou: float,
    categories: tuple[np.ndarray, np.ndarray] | None = None,
    bonus: np.ndarray | None = None,
) -> np.ndarray:
    """For each box, the other box of its frame (and category) that it is paired with, or -1.

    Both sets are sorted by frame. A box's `bonus` adds to its IoU where that is enough already.
    """
    partner = np.full(len(frame), -1)
    for rows in frame_slices(frame):
        start, stop = np.searchsorted(other_frame, [frame[rows.start], frame[rows.start] + 1])
        overlap = iou(boxes[rows], other_boxes[start:stop])
        if categories is not None:
            overlap *= categories[0][rows, None] == categories[1][start:stop]
        if bonus is not None:
            overlap += bonus[rows, None] * (overlap >= least_iou)
        ours, theirs = best_pairs(overlap, least_iou)
        partner[rows.start + ours] = start + theirs
    return partner
