"""The tables that tracking passes around: detections, labels, tracks and videos."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

_LEAST_SIZE = 1e-12  # of a box that has any area


@dataclass(frozen=True)
class Rows:
    """Columns of equal length, some of them optional. Indexing selects rows."""

    frame: np.ndarray
    """Frame numbers, [N], int64."""
    boxes: np.ndarray
    """Left, top, width and height, [N, 4], float64."""

    def __len__(self) -> int:
        return len(self.frame)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return replace(self, **{name: column[rows] for name, column in self._columns().items()})

    def _columns(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The rows of each of `parts` in turn."""
        parts = [part for part in parts if len(part)] or parts[-1:]  # empty ones may lack columns
        columns = {name: [getattr(part, name) for part in parts] for name in parts[0]._columns()}
        return replace(parts[0], **{name: np.concatenate(c) for name, c in columns.items()})

    def between(self, first: int, last: int) -> Self:
        """The rows of the frames from `first` to `last`, both included."""
        return self[(self.frame >= first) & (self.frame <= last)]


@dataclass(frozen=True)
class Detections(Rows):
    """A detector's boxes."""

    score: np.ndarray | None = None
    """Confidence on any scale, [N]."""
    embedding: np.ndarray | None = None
    """Appearance, [N, D]."""
    category: np.ndarray | None = None
    """Classes, [N], as numbers or names."""
    fps: float | None = None
    """Frame numbers a second, if the file or its reader gave them."""
    start: float | None = None
    """The time of frame 0 in seconds, if the file had timestamps in place of frames."""

    def ranks(self) -> np.ndarray:
        """Each box's rank by score, between 0 and 1. Tied boxes share the middle of their ranks."""
        if self.score is None:
            return np.full(len(self), 0.5)
        _, level, count = np.unique(self.score, return_inverse=True, return_counts=True)
        return (count.cumsum() - count / 2)[level] / len(self)

    def usable_rows(self) -> np.ndarray:
        """The rows to track, by frame and then by their values, so that the order in which they
        came has no effect. Left out are boxes with no area, and all but the surest of exact copies.
        """
        appearance = None if self.embedding is None else self.embedding[:, 0]
        same = [self.frame, *self.boxes.T, *([] if self.category is None else [self.category])]
        minor = [key for key in (self.score, appearance) if key is not None]
        order = np.lexsort([*same, *minor][::-1])
        last_copy = np.ones(len(order), bool)
        last_copy[:-1] = np.any([key[order[:-1]] != key[order[1:]] for key in same], axis=0)
        return order[last_copy & (self.boxes[order, 2:] > _LEAST_SIZE).all(axis=1)]


@dataclass(frozen=True)
class Labels(Rows):
    """Ground truth, with the columns of MOTChallenge's gt.txt."""

    id: np.ndarray
    scored: np.ndarray
    """False for boxes that evaluation ignores, such as reflections."""
    category: np.ndarray
    visibility: np.ndarray


@dataclass(frozen=True)
class Tracks(Rows):
    """Boxes with identities, sorted by frame and then by identity."""

    id: np.ndarray
    """Identities, [N], from 1 in order of appearance. Another tracker's file may have text."""
    row: np.ndarray
    """The input row of each box, [N], or -1 where the box was interpolated over a gap."""
    category: np.ndarray | None = None
    """Each box's class, [N], if the detections had any."""

    @property
    def filled(self) -> np.ndarray:
        """Which boxes were interpolated, [N]."""
        return self.row < 0


@dataclass(frozen=True)
class Video:
    """One sequence, from frame `first` to frame `last`, with detections, labels or both."""

    name: str
    fps: float
    first: int
    last: int
    detections: Detections | None
    labels: Labels | None

    def between(self, first: int, last: int) -> Self:
        """The part from frame `first` to frame `last`, both included."""
        detections = None if self.detections is None else self.detections.between(first, last)
        labels = None if self.labels is None else self.labels.between(first, last)
        return replace(self, first=first, last=last, detections=detections, labels=labels)

    def halves(self) -> tuple[Self, Self]:
        """The usual split of N frames: the first N // 2 + 1 to train on, the rest to report on."""
        middle = self.first + (self.last - self.first + 1) // 2
        return self.between(self.first, middle), self.between(middle + 1, self.last)
