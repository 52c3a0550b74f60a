"""Turns what a user hands over into `Detections`, or says what is wrong with it."""

from typing import Any, Literal, get_args

import numpy as np

from graphtraj.runtime.arrays import (
    LARGEST_FRAME,
    MOST_ROWS,
    Place,
    as_array,
    as_number,
    check_count,
    refuse_first,
    refuse_repeat,
    row_number,
)
from graphtraj.runtime.errors import InputError
from graphtraj.tracking.records import Detections

BoxFormat = Literal["ltwh", "xyxy", "cxcywh"]

DEFAULT_FPS = 30.0
MOST_BOXES_PER_FRAME = 5_000
LARGEST_COORDINATE = 1e12
_FRAME_RATES = 1e-6, 10_000


def _finite(values: np.ndarray, name: str, place: Place) -> np.ndarray:
    refuse_first(~np.isfinite(values), place, lambda _: f"the {name} is not finite")
    return values


def whole_numbers(values: np.ndarray, name: str, place: Place) -> np.ndarray:
    """`values` as int64, if they are whole."""
    bad = ~(np.abs(values) < LARGEST_FRAME) | (values != np.round(values))
    refuse_first(
        bad, place, lambda row: f"the {name} is {values[row]:g}, not a whole number below 2^53"
    )
    return values.astype(np.int64)


def check_fps(fps: Any, what: str = "the frame rate") -> float:
    return as_number(fps, what, *_FRAME_RATES, "a second")


def check_box_format(box_format: Any) -> None:
    if box_format is not None and box_format not in get_args(BoxFormat):
        raise InputError(f"the box format must be ltwh, xyxy or cxcywh, not {box_format!r}")


def as_image_size(size: Any) -> tuple[float, float]:
    sides = as_array(size, "the image's size", np.float64, (2,))
    width, height = (as_number(side, "the image's size", 1, 1e6, "pixels") for side in sides)
    return width, height


def refuse_copies(detections: Detections, place: Place, *other_keys: np.ndarray) -> None:
    """Refuse a row that a file has twice: it was appended to, or joined from overlapping parts."""
    is_blank = (detections.boxes[:, 2] <= 0) | (
        detections.boxes[:, 3] <= 0
    )  # padding, which is left out anyway
    keys = [detections.frame, *detections.boxes.T, detections.score, detections.category]
    keys = [*keys, np.arange(len(detections)) * is_blank, *other_keys]
    refuse_repeat(
        [key for key in keys if key is not None],
        place,
        lambda row: f"a duplicate row, in frame {detections.frame[row]}",
    )


def look_like_corners(boxes: np.ndarray) -> bool:
    """Whether every size exceeds its coordinate, and grows with it as a far corner would."""
    if len(boxes) < 3 or not (boxes[:, 2:] >= boxes[:, :2]).all():
        return False
    near, far = (part - part.mean(0) for part in (boxes[:, :2], boxes[:, 2:]))
    spread, excess = (near**2).sum(), ((far - near) ** 2).sum()
    extent = np.median(boxes[:, 2:] - boxes[:, :2], axis=0).min()
    # An object that stands near the origin has jitter that does the same, on a far smaller scale.
    return bool(excess < spread and np.sqrt(spread / len(boxes)) > extent / 2)


def as_boxes(boxes: np.ndarray, box_format: BoxFormat | None, place: Place) -> np.ndarray:
    """`boxes` [N, 4] as left, top, width, height. Without a format they must look like that."""
    check_box_format(box_format)
    refuse_first(
        ~(np.abs(boxes) <= LARGEST_COORDINATE),
        place,
        lambda row: f"the box {boxes[row].tolist()} is not within ±1e12",
    )
    if box_format is None and look_like_corners(boxes):
        raise InputError(
            f"{place(0)} onward: the boxes look like corners (x1, y1, x2, y2), not left, top, "
            "width and height. Set --box-format to xyxy, or to ltwh if these really are sizes"
        )
    start, size = boxes[:, :2], boxes[:, 2:]
    problem = "has a negative width or height"
    if box_format == "xyxy":
        size = size - start
        problem = "ends before it begins. If these are widths and heights, set --box-format to ltwh"
    elif box_format == "cxcywh":
        start = start - size / 2
    refuse_first(size < 0, place, lambda row: f"the box {boxes[row].tolist()} {problem}")
    return np.ascontiguousarray(np.concatenate([start, size], axis=1))


def as_embedding(embedding: Any, count: int, place: Place) -> np.ndarray | None:
    """[count, D] in float32, or None if it has no columns."""
    embedding = as_array(embedding, "embedding", np.float32, (count, "D"))
    return _finite(embedding, "embedding", place) if embedding.shape[1] else None


def as_detections(
    boxes: Any,
    frame: Any,
    score: Any = None,
    embedding: Any = None,
    category: Any = None,
    box_format: BoxFormat | None = None,
    place: Place = row_number,
) -> Detections:
    """Check arrays, tensors or lists of N rows, in their given order."""
    check_count(boxes, MOST_ROWS, "boxes")
    boxes = as_boxes(as_array(boxes, "boxes", np.float64, ("N", 4)), box_format, place)
    count = len(boxes)
    frame = whole_numbers(as_array(frame, "frame", np.float64, (count,)), "frame", place)
    numbers, sizes = np.unique(frame, return_counts=True)
    if count and sizes[fullest := sizes.argmax()] > MOST_BOXES_PER_FRAME:
        row = int((frame == numbers[fullest]).argmax())
        raise InputError(
            f"{place(row)}: frame {frame[row]} has {sizes[fullest]} boxes, "
            f"and the limit is {MOST_BOXES_PER_FRAME}"
        )
    if score is not None:
        score = _finite(as_array(score, "score", np.float64, (count,)), "score", place)
    if embedding is not None:
        embedding = as_embedding(embedding, count, place)
    if category is not None:
        category = as_array(category, "category", None, (count,))
        if category.dtype.kind == "f":
            category = whole_numbers(category, "category", place)
        category = category.astype(np.int64 if category.dtype.kind in "biu" else str)
    return Detections(frame, boxes, score, embedding, category)
