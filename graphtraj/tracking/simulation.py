"""A simulated crowd seen by an imperfect detector, for the demo, for tests and for training."""

import numpy as np

from graphtraj.tracking.boxes import centres, frame_slices, iou
from graphtraj.tracking.records import Detections, Labels, Video

IMAGE_SIZE = (1920, 1080)


def _walk(
    rng: np.random.Generator, frames: int, fps: float, speed: float, aspect: float, wander: float
) -> np.ndarray:
    """One walker's boxes, [frames, 4]: they wander, and grow toward the camera."""
    width, height = IMAGE_SIZE
    heading = rng.uniform(0, 2 * np.pi) + np.cumsum(rng.normal(0, wander / np.sqrt(fps), frames))
    pace = speed * rng.uniform(0.5, 1.5) * (rng.random() > 0.1) * 150 / fps
    path = np.cumsum(pace * np.stack([np.cos(heading), 0.5 * np.sin(heading)], axis=1), axis=0)
    foot = path - path[rng.integers(frames)] + rng.uniform([0, 0.25 * height], [width, height])
    tall = rng.uniform(0.85, 1.15) * (60 + 140 * foot[:, 1].clip(0) / height)
    wide = tall * aspect * rng.uniform(0.85, 1.15)
    return np.stack([foot[:, 0] - wide / 2, foot[:, 1] - tall, wide, tall], axis=1)


def _visibility(frame: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Roughly the share of each box that no nearer box hides."""
    visible = np.ones(len(frame))
    for rows in frame_slices(frame):
        bottom = boxes[rows, 1] + boxes[rows, 3]
        overlap = (iou(boxes[rows], boxes[rows]) * (bottom[:, None] < bottom)).max(axis=1)
        visible[rows] = 1 - 2 * overlap / (1 + overlap)
    return visible


def simulate_crowd(
    people: int = 30,
    frames: int = 300,
    fps: float = 30,
    *,
    speed: float = 0.8,
    aspect: float = 0.4,
    wander: float = 0.25,
    jitter: float = 0.02,
    misses: float = 0.1,
    false_boxes: float = 1.0,
    seed: int = 0,
) -> Video:
    """Walkers who cross a 1920 x 1080 image and hide each other, with their labels and detections.

    Args:
        people: Walkers in the whole video. Not all are in view at once.
        frames: Its length. Frames are numbered from 1.
        fps: Frames a second.
        speed: Of a typical walker, in box heights a second.
        aspect: Width over height of a typical box.
        wander: How far a heading drifts in a second, in radians.
        jitter: The detector's error, as a share of the box's size.
        misses: The share of visible walkers that it misses. It misses hidden ones too.
        false_boxes: Boxes around nothing, on average in a frame.
        seed: The same seed gives the same video.
    """
    rng = np.random.default_rng(seed)
    boxes = np.stack(
        [_walk(rng, frames, fps, speed, aspect, wander) for _ in range(people)], axis=1
    )
    centre = centres(boxes)
    in_view = ((centre > 0) & (centre < IMAGE_SIZE)).all(axis=-1)
    (frame, person), boxes = np.nonzero(in_view), boxes[in_view]
    everyone, visibility = np.ones(len(frame), np.int64), _visibility(frame, boxes)
    labels = Labels(frame + 1, boxes, person + 1, everyone > 0, everyone, visibility)

    seen = labels[
        (rng.random(len(labels)) > misses) & (visibility > rng.uniform(0.2, 0.4, len(labels)))
    ]
    error = rng.normal(0, jitter, (len(seen), 4))
    size = seen.boxes[:, 2:] * np.exp(error[:, 2:])
    corner = seen.boxes[:, :2] + seen.boxes[:, 2:] * (error[:, :2] + 0.5) - size / 2
    ghosts = rng.poisson(false_boxes * frames)
    ghost_size = rng.uniform(60, 200, (ghosts, 1)) * [aspect, 1]
    ghost_corner = rng.uniform(0, IMAGE_SIZE, (ghosts, 2)) - ghost_size / 2
    detections = Detections(
        np.concatenate([seen.frame, rng.integers(1, frames + 1, ghosts)]),
        np.block([[corner, size], [ghost_corner, ghost_size]]),
        np.concatenate([rng.beta(1 + 7 * seen.visibility, 2), rng.beta(2, 4, ghosts)]),
    )
    return Video(f"crowd-{seed}", fps, 1, frames, detections[detections.usable_rows()], labels)


def varied_crowd(seed: int, seconds: float) -> Video:
    """A crowd to train on, of any shape, speed, frame rate and quality of detector."""
    rng = np.random.default_rng(seed)
    fps, sloppiness = float(rng.choice([5, 10, 15, 25, 30, 60])), max(rng.uniform(-0.3, 1), 0)
    return simulate_crowd(
        people=int(np.exp(rng.uniform(0, 4.5))),
        frames=int(seconds * fps),
        fps=fps,
        speed=np.exp(rng.uniform(-1, 3)),
        aspect=np.exp(rng.uniform(-1.2, 0.9)),
        wander=np.exp(rng.uniform(-3, 0.7)),
        jitter=0.06 * sloppiness,
        misses=0.25 * sloppiness,
        false_boxes=3 * sloppiness,
        seed=int(rng.integers(1 << 32, 1 << 48)),  # far from the seeds that people try
    )
