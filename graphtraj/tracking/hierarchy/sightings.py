"""Sightings: detections with their time, and with all that their own frame and the one before it
tell of them. They are rows of one structured array, in order of time, which Numba reads by name."""

from typing import Any

import numpy as np

from graphtraj.ops.cpu.compiling import serial_loop
from graphtraj.tracking.boxes import frame_bounds
from graphtraj.tracking.hierarchy.camera import camera_shift
from graphtraj.tracking.hierarchy.geometry import cover, overlap
from graphtraj.tracking.hierarchy.scores import calibrate
from graphtraj.tracking.records import Detections

SIGHTING = np.dtype(
    [
        ("frame", "i8"),
        ("row", "i8"),  # in the input
        ("time", "f8"),  # seconds
        ("x", "f8"),  # of the centre
        ("y", "f8"),
        ("left", "f8"),  # kept, so that a box can be given back exactly
        ("top", "f8"),
        ("width", "f8"),
        ("height", "f8"),
        ("camera_x", "f8"),  # how far the camera has moved the scene, since the start
        ("camera_y", "f8"),
        ("score", "f8"),  # as given
        ("id", "i8"),  # of its track, or 0
        ("category", "i4"),
        ("follows", "i4"),  # how many rows back the box is that it plainly continues, or 0
        ("touches", "i4"),  # the same for a box with which it alone overlaps
        ("step", "f4"),  # seconds from one frame to the next
        ("steadiness", "f4"),  # IoU with a box of the frame before, if each is the other's best
        ("probability", "f4"),  # the score if it is a probability, else 0
        ("rank", "f4"),  # the share of steady boxes with a lower score
        ("reliability", "f4"),  # how steady the boxes with this score are
        ("covered", "f4"),  # the largest IoU with a surer box
        ("hidden", "f4"),  # the largest share of it that one box in front hides
        ("margin_x", "f4"),  # to the nearer edge of the scene, in its own sizes
        ("margin_y", "f4"),
        ("trust", "f4"),  # the probability that its tracklet is a true one
    ],
    align=True,
)

_PLAIN_IOU = 0.6
_ALIKE = 0.8  # IoU of a lone box with what the two before it foretell
_PLAIN_RATIO = 0.35  # of 1 - IoU, to that of the best rival


@serial_loop
def _compare_frames(boxes: Any, start: int, first: int, stop: int) -> None:
    """Relate the rows from `first` to `stop` to the frame before, which begins at `start`."""
    shift_x, shift_y = camera_shift(boxes, start, first, stop)
    best, rival = np.zeros(stop - start), np.zeros(stop - start)
    partner = np.full(stop - start, -1)
    for new in range(first, stop):
        box = boxes[new]
        box.camera_x = boxes[start].camera_x + shift_x
        box.camera_y = boxes[start].camera_y + shift_y
        for old in range(start, first):
            other = boxes[old]
            across = box.x - shift_x - other.x
            if 2 * abs(across) >= box.width + other.width or box.category != other.category:
                continue
            iou = overlap(across, box.y - shift_y - other.y, box, other)
            for one, another in ((new - start, old), (old - start, new)):
                rival[one] = max(rival[one], min(iou, best[one]))
                if iou > best[one]:
                    best[one], partner[one] = iou, another
    for new in range(first, stop):
        old, iou = partner[new - start], best[new - start]
        if old >= 0 and partner[old - start] == new:
            boxes[new].steadiness = iou
            is_plain = 1 - iou < _PLAIN_RATIO * (1 - max(rival[new - start], rival[old - start]))
            is_next = boxes[new].time - boxes[old].time < 1.5 * boxes[new].step
            if is_plain and is_next and iou > _PLAIN_IOU:
                boxes[new].follows = new - old


@serial_loop
def _link_lone_boxes(boxes: Any, start: int, first: int, stop: int) -> None:
    """Three like boxes in even steps that touch only each other are one object, however fast. That
    holds also against the camera's estimate, which a few objects in step can mislead."""
    if boxes[first].time - boxes[start].time > 1.5 * boxes[first].step:
        return
    shift_x = boxes[first].camera_x - boxes[start].camera_x
    shift_y = boxes[first].camera_y - boxes[start].camera_y
    touches, partner = np.zeros(stop - start, np.int64), np.zeros(stop - start, np.int64)
    for new in range(first, stop):
        box = boxes[new]
        for old in range(start, first):
            other = boxes[old]
            across, down, reach = box.x - other.x, box.y - other.y, (box.width + other.width) / 2
            if min(abs(across), abs(across - shift_x)) >= reach or box.category != other.category:
                continue
            if overlap(across, down, box, other) + overlap(
                across - shift_x, down - shift_y, box, other
            ):
                touches[new - start] += 1
                touches[old - start] += 1
                partner[new - start] = old
    for new in range(first, stop):
        box, old = boxes[new], partner[new - start]
        if touches[new - start] != 1 or touches[old - start] != 1:
            continue
        other, box.touches = boxes[old], new - old
        if not 0 < other.touches <= old:
            continue
        oldest = boxes[old - other.touches]
        swerve_x, swerve_y = box.x - 2 * other.x + oldest.x, box.y - 2 * other.y + oldest.y
        if min(overlap(swerve_x, swerve_y, box, other), overlap(0.0, 0.0, other, oldest)) > _ALIKE:
            box.follows, other.follows = box.touches, other.touches
            iou = overlap(box.x - other.x, box.y - other.y, box, other)
            box.steadiness = max(box.steadiness, iou)


@serial_loop
def _mark_motion(boxes: Any, bounds: np.ndarray, known: int) -> None:
    for number in range(1, len(bounds) - 1):
        if bounds[number] >= known:
            _compare_frames(boxes, bounds[number - 1], bounds[number], bounds[number + 1])
            _link_lone_boxes(boxes, bounds[number - 1], bounds[number], bounds[number + 1])


@serial_loop
def _mark_cover(boxes: Any, bounds: np.ndarray) -> None:
    for number in range(len(bounds) - 1):
        for row in range(bounds[number], bounds[number + 1]):
            box = boxes[row]
            box.covered, box.hidden = cover(boxes, bounds[number], bounds[number + 1], row)


def as_sightings(detections: Detections, time: np.ndarray, step: np.ndarray | float) -> np.ndarray:
    """The rows for `detections`, which are sorted by frame and have whole numbers as classes."""
    boxes = np.zeros(len(detections), SIGHTING)
    left, top, boxes["width"], boxes["height"] = detections.boxes.T
    boxes["left"], boxes["top"] = left, top
    boxes["x"], boxes["y"] = left + boxes["width"] / 2, top + boxes["height"] / 2
    boxes["frame"], boxes["time"], boxes["step"] = detections.frame, time, step
    if detections.score is not None:
        boxes["score"] = detections.score
    if detections.category is not None:
        boxes["category"] = detections.category
    return boxes


def observe(boxes: np.ndarray, known: int = 0) -> None:
    """Fill in what frames tell of the sightings from row `known` on. Earlier rows give context."""
    bounds, new = frame_bounds(boxes["frame"]), boxes[known:]
    _mark_motion(boxes, bounds, known)
    new["probability"], new["rank"], new["reliability"] = calibrate(
        boxes["score"], boxes["steadiness"], known
    )
    _mark_cover(boxes, bounds[bounds >= known])
    for axis, size in (("x", "width"), ("y", "height")):
        centre = boxes[axis]
        margin = np.minimum(centre[known:] - centre.min(), centre.max() - centre[known:])
        new[f"margin_{axis}"] = np.minimum(margin / new[size], 3)


def take(boxes: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`boxes[rows]`, which NumPy would copy field by field."""
    return boxes.view(f"V{SIGHTING.itemsize}")[rows].view(SIGHTING)


def join(*parts: np.ndarray) -> np.ndarray:
    """`np.concatenate`, which would copy field by field."""
    return np.concatenate([part.view(np.uint8) for part in parts]).view(SIGHTING)
