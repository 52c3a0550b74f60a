"""Tracklets: runs of sightings that are taken for one object."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from graphtraj.ops.cpu.compiling import serial_loop


@serial_loop
def _follow(
    boxes: Any, rows: np.ndarray, ptr: np.ndarray, successor: np.ndarray, firsts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The rows and pointers of the chains that begin with the tracklets `firsts`."""
    out, out_ptr = np.empty(len(rows), np.int64), np.zeros(len(firsts) + 1, np.int64)
    size = 0
    for chain in range(len(firsts)):
        part = firsts[chain]
        while part >= 0:
            start, stop = ptr[part], ptr[part + 1]
            # Where two parts overlap in time, the one whose boxes there are surer has its way.
            back, ahead, lead = size, start, 0.0
            while back > out_ptr[chain] and boxes[out[back - 1]].time >= boxes[rows[start]].time:
                back -= 1
                lead += boxes[out[back]].rank + 1e-3
            while back < size and boxes[rows[ahead]].time <= boxes[out[size - 1]].time:
                lead -= boxes[rows[ahead]].rank + 1e-3
                ahead += 1
            size, start = (size, ahead) if lead >= 0 else (back, start)
            for place in range(start, stop):
                out[size] = rows[place]
                size += 1
            part = successor[part]
        out_ptr[chain + 1] = size
    return out[:size], out_ptr


@dataclass(frozen=True)
class Tracklets:
    """Tracklet i holds the sightings `rows[ptr[i]:ptr[i + 1]]`, in order of time. None is empty.
    Tracklets of different `scene`s never meet."""

    rows: np.ndarray
    ptr: np.ndarray
    scene: np.ndarray

    @classmethod
    def of_single(cls, rows: np.ndarray, scene: np.ndarray | int = 0) -> Self:
        return cls(rows, np.arange(len(rows) + 1), np.zeros(len(rows), np.int64) + scene)

    def __len__(self) -> int:
        return len(self.scene)

    def __add__(self, other: Self) -> Self:
        return type(self)(
            np.concatenate([self.rows, other.rows]),
            np.concatenate([self.ptr, other.ptr[1:] + len(self.rows)]),
            np.concatenate([self.scene, other.scene]),
        )

    @property
    def sizes(self) -> np.ndarray:
        return self.ptr[1:] - self.ptr[:-1]

    @property
    def heads(self) -> np.ndarray:
        """The first row of each."""
        return self.rows[self.ptr[:-1]]

    @property
    def tails(self) -> np.ndarray:
        """The last row of each."""
        return self.rows[self.ptr[1:] - 1]

    def spread(self, values: np.ndarray) -> np.ndarray:
        """A value for each tracklet, repeated for each of `rows`."""
        return np.repeat(values, self.sizes)

    def sum(self, values: np.ndarray) -> np.ndarray:
        """For each tracklet, the sum of the `values` that go with `rows`."""
        return np.add.reduceat(values, self.ptr[:-1])

    def where(self, kept: np.ndarray) -> Self:
        """With only those of `rows` that are `kept`, less the tracklets that this empties."""
        sizes = self.sum(kept.astype(np.int64))
        ptr = np.concatenate([[0], sizes[sizes > 0].cumsum()])
        return type(self)(self.rows[kept], ptr, self.scene[sizes > 0])

    def merged(
        self,
        boxes: np.ndarray,
        earlier: np.ndarray,
        later: np.ndarray,
        is_wanted: np.ndarray | bool = True,
    ) -> Self:
        """With each `earlier` tracklet continued by its `later` one. Of those without a link, only
        the wanted ones stay."""
        successor = np.full(len(self), -1)
        successor[earlier] = later
        is_first = (successor >= 0) | is_wanted
        is_first[later] = False
        firsts = np.flatnonzero(is_first)
        rows, ptr = _follow(boxes, self.rows, self.ptr, successor, firsts)
        return type(self)(rows, ptr, self.scene[firsts])

    def plainly_merged(self, boxes: np.ndarray) -> Self:
        """With the links that need no network: see `follows` of a sighting."""
        heads, ending = self.heads, np.full(len(boxes) + 1, -1)
        ending[self.tails] = np.arange(len(self))
        back = boxes["follows"][heads]
        earlier = ending[np.where((back > 0) & (back <= heads), heads - back, -1)]
        return self.merged(boxes, earlier[earlier >= 0], np.flatnonzero(earlier >= 0))
