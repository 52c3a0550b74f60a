"""Random changes to a training clip: other cameras, other detectors, other things."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import convolve1d

from graphtraj.tracking.records import Rows

_MARGIN = 3  # points to either side over which a random curve is smoothed


@dataclass(frozen=True)
class Clip(Rows):
    """Detections with their truth. Frames count from 0, and boxes are centres and sizes."""

    truth: np.ndarray
    """The label's box, [N, 4]. Meaningless for a false detection."""
    identity: np.ndarray
    """From 0, or -1 for a false detection, [N]."""
    visibility: np.ndarray
    score: np.ndarray


def _drift(rng: np.random.Generator, frames: int, count: int, duration: float) -> np.ndarray:
    """`count` random curves of variance 1 that change over `duration` frames, [frames, count]."""
    place, share = np.divmod(np.arange(frames) / max(duration / 2, 1), 1)
    place, width = place.astype(np.int64), min(duration, 2) / 2 + 1e-3
    noise = rng.standard_normal((place[-1] + 2 + 2 * _MARGIN, count), np.float32)
    weights = np.exp(-((np.arange(-_MARGIN, _MARGIN + 1) / width) ** 2) / 2)
    noise = convolve1d(noise, weights / np.linalg.norm(weights), axis=0)[_MARGIN:]
    return noise[place] + share[:, None] * (noise[place + 1] - noise[place])


def _of_identity(rng: np.random.Generator, clip: Clip, duration: float, count: int) -> np.ndarray:
    """Each box's place on `count` drifting curves of its identity, [N, count]."""
    known, number = np.unique(clip.identity, return_inverse=True)
    curves = _drift(rng, clip.frame.max() + 1, len(known) * count, duration)
    return curves.reshape(len(curves), len(known), count)[clip.frame, number]


def weaken_detector(rng: np.random.Generator, clip: Clip, fps: float) -> Clip:
    """Hard objects, above all hidden ones, get lower scores and worse boxes, and then none."""
    hardness = rng.uniform(0.3, 1.2) * (1 - clip.visibility) + rng.normal(0, 0.06, len(clip))
    hardness += (
        rng.uniform(0.05, 0.3) * _of_identity(rng, clip, fps * rng.uniform(0.2, 1.5), 1)[:, 0]
    )
    hardness += rng.normal(0, 0.12, clip.identity.max() + 2)[clip.identity]
    lost = np.quantile(hardness, 1 - rng.uniform(0.02, 0.3))
    weakness = np.clip(1 + (hardness - lost) / rng.uniform(0.1, 0.5), 0, 1) * (clip.identity >= 0)
    error = _of_identity(rng, clip, fps * rng.uniform(0.05, 0.5), 4)
    error = error + rng.normal(0, rng.uniform(0.2, 0.8), error.shape)
    error *= (0.02 * rng.random() ** 2 + rng.uniform(0, 0.07) * weakness)[:, None]
    error *= [1.2, 0.6, 1.8, 1.0]
    size = clip.boxes[:, 2:]
    boxes = np.hstack([clip.boxes[:, :2] + size * error[:, :2], size * np.exp(error[:, 2:])])
    floor = np.quantile(clip.score, 0.01)
    score = floor + (clip.score - floor) * (1 - weakness ** rng.uniform(1, 2.5))
    return replace(clip, boxes=boxes, score=score)[weakness < 1]


def hide(rng: np.random.Generator, clip: Clip, fps: float) -> Clip:
    """Some identities pass behind something for a while. Real videos have few such gaps."""
    count = clip.identity.max() + 2
    middle = rng.uniform(0, clip.frame.max(), count)
    length = fps * np.exp(rng.uniform(-2, 1.4, count)) * (rng.random(count) < rng.uniform(0, 0.5))
    is_away = np.abs(clip.frame - middle[clip.identity]) < length[clip.identity] / 2
    return clip[~(is_away & (clip.identity >= 0))]


def double(rng: np.random.Generator, clip: Clip) -> Clip:
    """A detector that reports some objects twice. Of two that tie, the left one is the true one."""
    is_twice = (rng.random(clip.identity.max() + 2) < rng.uniform(0.1, 1.3))[clip.identity]
    twice = clip[is_twice]
    error = rng.normal(0, rng.uniform(0, 0.06), (len(twice), 4))
    doubt = max(rng.uniform(-0.3, 0.5), 0) * (twice.score - clip.score.min())
    error *= np.where(doubt > 0, 1, np.sign(error[:, 0] - error[:, 2] / 2))[:, None]
    boxes = twice.boxes + error * twice.boxes[:, [2, 3, 2, 3]]
    copies = replace(twice, boxes=boxes, identity=0 * twice.identity - 1, score=twice.score - doubt)
    return Clip.joined([clip, copies])


def _transformed(clip: Clip, scale: np.ndarray, shift: np.ndarray | float) -> Clip:
    return replace(clip, boxes=clip.boxes * scale + shift, truth=clip.truth * scale + shift)


def move_camera(rng: np.random.Generator, clip: Clip, fps: float) -> Clip:
    """Pan, shake and zoom."""
    frames, height = clip.frame.max() + 1, np.median(clip.boxes[:, 3])
    speed = np.exp(rng.uniform(-2.5, 1)) * _drift(rng, frames, 2, fps * rng.uniform(0.3, 3))
    shake = np.exp(rng.uniform(-5.5, -2.5)) * _drift(rng, frames, 2, fps * rng.uniform(0.03, 0.3))
    path = height * ((speed * [1, 0.15]).cumsum(0) / fps + shake)
    zoom = np.exp(rng.uniform(0, 0.15) * _drift(rng, frames, 1, 3 * fps).cumsum(0) / fps)
    shift = (path - np.median(clip.boxes[:, :2], axis=0)) * zoom
    return _transformed(clip, zoom[clip.frame], np.pad(shift, [(0, 0), (0, 2)])[clip.frame])


def reshape(rng: np.random.Generator, clip: Clip) -> Clip:
    """Stretch the scene, to stand for things other than people."""
    stretch = np.exp(rng.uniform(-0.7, 1.7))
    return _transformed(clip, np.array([stretch, 1, stretch, 1]), 0)


def rescore(rng: np.random.Generator, clip: Clip) -> Clip:
    """Another threshold, and another scale: bent, unbounded, cut to two levels, or none at all."""
    score, kind = clip.score, rng.choice(5, p=[0.35, 0.4, 0.1, 0.07, 0.08])
    is_true = clip.identity >= 0
    if (rng.random() < 0.3 or kind > 2) and is_true.any():
        kept = score >= np.quantile(score[is_true], rng.uniform(0, 0.08))
        clip, score = clip[kept], score[kept]
    if kind == 1 and score.min() >= 0 and score.max() <= 1:
        odds = (score / (1.001 - score)) ** np.exp(rng.normal(0, 0.25)) * np.exp(rng.normal(0, 0.7))
        score = odds / (1 + odds)
    elif kind == 2:
        score = score - score.max() - 1
    elif kind > 2:
        score = 1.0 * (score > np.quantile(score, rng.uniform(0.1, 0.7))) * (kind == 3)
    return replace(clip, score=score)


def crop(rng: np.random.Generator, clip: Clip, most: int) -> Clip:
    """The `most` boxes in an upright strip of the image."""
    order = np.argsort(clip.boxes[:, 0], kind="stable")
    start = int(np.clip(rng.uniform(-0.3, 1.3), 0, 1) * max(len(clip) - most, 0))
    return clip[np.sort(order[start : start + most])]


def augment(rng: np.random.Generator, clip: Clip, fps: float) -> Clip:
    """Any of the changes, each with its own probability."""
    changes = (
        (0.6, lambda: weaken_detector(rng, clip, fps)),
        (0.4, lambda: hide(rng, clip, fps)),
        (0.1, lambda: clip[rng.random(len(clip)) > rng.uniform(0, 0.3)]),
        (0.05, lambda: clip[(rng.random(clip.frame.max() + 1) > 0.15)[clip.frame]]),
        (1.0, lambda: rescore(rng, clip)),
        (0.05, lambda: double(rng, clip)),
        (0.25, lambda: move_camera(rng, clip, fps)),
        (0.12, lambda: reshape(rng, clip)),
        (0.5, lambda: replace(clip, frame=clip.frame.max() - clip.frame)),
    )
    for probability, change in changes:
        if rng.random() < probability and len(changed := change()):
            clip = changed
    return clip
