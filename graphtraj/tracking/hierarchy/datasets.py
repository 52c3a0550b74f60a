"""Batches of random clips of labelled videos. A batch depends only on its number and the seed."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from graphtraj.runtime.errors import InputError
from graphtraj.tracking.boxes import centres
from graphtraj.tracking.clock import frame_spacing, seconds_per_frame
from graphtraj.tracking.hierarchy.augmentation import Clip, augment, crop
from graphtraj.tracking.hierarchy.sightings import as_sightings, join, observe
from graphtraj.tracking.records import Detections, Video
from graphtraj.tracking.truth import label_detections

_SECONDS = (5.0, 16.0)  # of a clip
_SIMULATED_SHARE = 0.12
_APART = 1000.0  # seconds from one clip's start to the next one's


class Batch(NamedTuple):
    """S clips, one after another in time, with N sightings in all."""

    boxes: np.ndarray
    scene: np.ndarray
    """The clip of each sighting, [N]."""
    seen: np.ndarray
    """The first and the last time of each clip, [S, 2]."""
    identity: np.ndarray
    """Unique in the batch, or -1 for a false detection, [N]."""
    truth: np.ndarray
    """The centre and size of each sighting's label, [N, 4]."""


def _centred(boxes: np.ndarray) -> np.ndarray:
    return np.hstack([centres(boxes), boxes[:, 2:]])


def _as_clip(video: Video) -> tuple[Clip, float]:
    """The whole video, and the rate of its frames with detections."""
    detections, labels = label_detections(video)
    spacing = frame_spacing(detections.frame)
    identity = np.unique(np.append(labels.id, -1), return_inverse=True)[1][:-1] - 1
    clip = Clip(
        (detections.frame - detections.frame[:1]) // spacing,
        _centred(detections.boxes),
        _centred(labels.boxes),
        identity,
        labels.visibility,
        np.ones(len(detections)) if detections.score is None else detections.score,
    )
    return clip, video.fps / spacing


class ClipBatches:
    """Indexing gives a `Batch`.

    Args:
        videos: With labels.
        simulated: More videos, which get a fixed share of the clips.
        clips: In a batch.
        most_boxes: A clip with more is cut down to a strip of the image.
        seed: Of the draws.
        augmented: Whether to vary the frame rate, the detector, the camera and the shapes.
    """

    def __init__(
        self,
        videos: Sequence[Video],
        simulated: Sequence[Video] = (),
        clips: int = 4,
        most_boxes: int = 2500,
        seed: int = 0,
        augmented: bool = True,
    ) -> None:
        self.clips, self.most_boxes, self.seed, self.augmented = clips, most_boxes, seed, augmented
        self._sources = [_as_clip(video) for video in (*videos, *simulated)]
        # The root keeps a few long videos from drowning out the rest.
        sizes = np.array([(clip.identity >= 0).sum() for clip, _ in self._sources])
        has_links = [len(np.unique(c.frame[c.identity >= 0])) > 1 for c, _ in self._sources]
        shares = sizes**0.4 * has_links
        if not shares[: len(videos)].any():
            raise InputError(
                "nothing to train on: no video has two frames with a labelled detection"
            )
        shares[: len(videos)] *= (1 - _SIMULATED_SHARE) / shares[: len(videos)].sum()
        shares[len(videos) :] *= _SIMULATED_SHARE / max(shares[len(videos) :].sum(), 1e-9)
        self._shares = shares / shares.sum()

    def _draw(self, rng: np.random.Generator) -> tuple[Clip, float]:
        whole, fps = self._sources[rng.choice(len(self._sources), p=self._shares)]
        every = rng.choice([1, 2, 3, 5], p=[0.65, 0.2, 0.1, 0.05]) if self.augmented else 1
        every = max(min(every, int(fps / 4)), 1)
        seconds = rng.uniform(*_SECONDS) if rng.random() > 0.05 else rng.uniform(0.1, 2)
        length = int(seconds / seconds_per_frame(fps / every)) * every + 1
        # A dense scene is cut in time as well, or its strip would be too narrow to walk in.
        dense = 2.5 * self.most_boxes * every * (whole.frame[-1] + 1) / len(whole)
        length, middle = min(length, max(int(dense), 2)), rng.choice(whole.frame)
        first = max(min(middle - length // 2, whole.frame[-1] - length + 1), 0)
        clip = whole[slice(*np.searchsorted(whole.frame, np.array([first, first + length])))]
        clip = clip[(clip.frame - middle) % every == 0]
        clip, fps = replace(clip, frame=(clip.frame - clip.frame[0]) // every), fps / every
        if self.augmented:
            fps *= np.exp(rng.normal(0, 0.15))  # as if everything moved faster or slower
            clip = augment(rng, clip, 1 / seconds_per_frame(fps))
        clip = crop(rng, clip, self.most_boxes)
        return clip[
            np.lexsort([clip.boxes[:, 0] - clip.boxes[:, 2] / 2, clip.frame])
        ], seconds_per_frame(fps)

    def __getitem__(self, number: int) -> Batch:
        rng, parts, identities = np.random.default_rng([self.seed, number]), [], 0
        for scene in range(self.clips):
            clip, step = self._draw(rng)
            corners = np.hstack([clip.boxes[:, :2] - clip.boxes[:, 2:] / 2, clip.boxes[:, 2:]])
            time = scene * _APART + clip.frame * step
            boxes = as_sightings(Detections(clip.frame, corners, clip.score), time, step)
            observe(boxes)
            identity = np.where(clip.identity < 0, -1, clip.identity + identities)
            identities += clip.identity.max() + 1
            parts.append((boxes, np.full(len(clip), scene), [time[[0, -1]]], identity, clip.truth))
        sightings, *columns = zip(*parts, strict=True)
        return Batch(join(*sightings), *map(np.concatenate, columns))
