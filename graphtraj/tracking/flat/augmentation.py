"""Random changes to a training window."""

import numpy as np

_SIDE_SHIFT = (1 - np.sqrt(0.8)) / 2  # the most that keeps an IoU of 0.8 with the true box


def vary_step(rng: np.random.Generator, frame_step: int) -> int:
    """Half of the time, sample frames at another rate."""
    return (
        max(round(frame_step * rng.uniform(0.5, 1.5)), 1)
        if frame_step > 1 and rng.random() < 0.5
        else frame_step
    )


def surviving(rng: np.random.Generator, identity: np.ndarray) -> np.ndarray:
    """The rows left after dropping up to 15% of the identities, then up to 30% of the boxes."""
    known = np.unique(identity[identity >= 0])
    kept = ~np.isin(identity, known[rng.random(len(known)) < rng.uniform(0, 0.15)])
    return kept & (rng.random(len(identity)) >= rng.uniform(0, 0.3))


def unoccluded(
    rng: np.random.Generator, identity: np.ndarray, tick: np.ndarray, longest: int
) -> np.ndarray:
    """The rows left after hiding some identities for up to `longest` sampled frames.

    Long gaps are the links that matter most, and real videos have few of them.
    """
    _, number = np.unique(identity, return_inverse=True)
    count = number.max(initial=0) + 1
    start = rng.uniform(0, tick.max(initial=0), count)
    length = rng.uniform(0, longest, count) * (rng.random(count) < rng.uniform(0, 0.5))
    return (identity < 0) | (np.abs(tick - start[number]) >= length[number] / 2)


def doubled(rng: np.random.Generator, identity: np.ndarray) -> np.ndarray:
    """The rows, some of them twice. In one window of ten, a detector reports some people twice."""
    known = np.unique(identity)
    twice = np.isin(identity, known[rng.random(len(known)) < 0.3 * (rng.random() < 0.1)])
    return np.repeat(np.arange(len(identity)), 1 + twice)


def shift_sides(rng: np.random.Generator, boxes: np.ndarray, strength: float = 1.0) -> np.ndarray:
    """Move each side of each box by up to about 5% of its size, times `strength`."""
    shift = strength * rng.uniform(-_SIDE_SHIFT, _SIDE_SHIFT, (2, len(boxes), 2)) * boxes[:, 2:]
    return np.concatenate([boxes[:, :2] + shift[0], boxes[:, 2:] + shift[1] - shift[0]], axis=1)


def pan_camera(rng: np.random.Generator, boxes: np.ndarray, tick: np.ndarray) -> np.ndarray:
    """In one window of five, move all boxes along a curve, by up to half a box a sampled frame."""
    if rng.random() >= 0.2:
        return boxes
    speed = np.median(boxes[:, 3]) * np.exp(rng.uniform(-4.5, -0.7))
    velocity, change = rng.normal(0, speed, (2, 2)) * [1, 0.4]
    shift = tick[:, None] * (velocity + change * tick[:, None] / (2 * tick[-1] + 1))
    return boxes + np.pad(shift, [(0, 0), (0, 2)])


def reshape_scene(rng: np.random.Generator, boxes: np.ndarray) -> np.ndarray:
    """Mirror half of the scenes, and stretch some, to stand for things other than people."""
    stretch = np.exp(rng.uniform(-0.3, 1.6)) if rng.random() < 0.25 else 1.0
    boxes = boxes * [stretch, 1, stretch, 1]
    if rng.random() < 0.5:
        boxes[:, 0] = -boxes[:, 0] - boxes[:, 2]
    return boxes
