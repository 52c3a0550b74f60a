"""How sightings overlap, for compiled loops."""

from typing import Any

from graphtraj.ops.cpu.compiling import serial_loop
from graphtraj.ops.cpu.kernel import inlined


@inlined
def shared_length(distance: float, one: float, other: float) -> float:
    """How much two intervals of these lengths overlap, whose centres are `distance` apart."""
    return max(min((one + other) / 2 - abs(distance), min(one, other)), 0.0)


@inlined
def overlap(across: float, down: float, one: Any, other: Any) -> float:
    """The IoU of two boxes, if their centres were `across` and `down` apart."""
    shared = shared_length(across, one.width, other.width)
    shared *= shared_length(down, one.height, other.height)
    return shared / (one.width * one.height + other.width * other.height - shared)


@inlined
def hidden_share(x: float, y: float, box: Any, other: Any) -> float:
    """The share of `box`, centred at `x` and `y`, that `other` hides if it is real. The box whose
    bottom is lower stands in front."""
    if other.y + other.height / 2 <= y + box.height / 2:
        return 0.0
    shared = shared_length(x - other.x, box.width, other.width)
    shared *= shared_length(y - other.y, box.height, other.height)
    return min(10 * other.rank, 1.0) * shared / (box.width * box.height)


@serial_loop
def cover(boxes: Any, first: int, stop: int, row: int) -> tuple[float, float]:
    """A box's largest IoU with a surer one of its class, and its largest `hidden_share`, among
    the rows from `first` to `stop`."""
    box, covered, hidden = boxes[row], 0.0, 0.0
    for number in range(first, stop):
        other = boxes[number]
        if 2 * abs(box.x - other.x) >= box.width + other.width or number == row:
            continue
        hidden = max(hidden, hidden_share(box.x, box.y, box, other))
        # Ties go to the earlier row: two boxes on one person must not look alike, or both lose.
        is_surer = other.score > box.score or (other.score == box.score and number < row)
        if is_surer and other.category == box.category:
            covered = max(covered, overlap(box.x - other.x, box.y - other.y, box, other))
    return covered, hidden
