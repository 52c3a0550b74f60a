"""Cuts recordings into the windows that are scored: 8 steps in and 12 out."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from graphtraj.forecasting.records import Trajectories
from graphtraj.forecasting.timeline import Timeline, as_pairs
from graphtraj.runtime.errors import InputError

Protocol = Literal["standard", "social-gan"]

PROTOCOLS = {
    "standard": "8 steps of 0.4 s in and 12 out, at every step; each agent that is present in all "
    "20 is scored, and all who are present at the eighth are neighbours",
    "social-gan": "8 steps of 0.4 s in and 12 out, at every step; only agents that are present in "
    "all 20 exist, and only windows with two or more of them",
}


class Scenes(NamedTuple):
    """N agents in some scenes, of whom M targets have a known future. Positions are in metres."""

    history: np.ndarray
    """[N, 8, 2], NaN before an agent appeared."""
    batch: np.ndarray
    """Each agent's scene, rising, [N]."""
    targets: np.ndarray
    """[M], rising."""
    future: np.ndarray
    """[M, 12, 2]."""


def runs_of_size(sizes: np.ndarray, wanted: int) -> Iterator[slice]:
    """Consecutive runs of the items with these `sizes`, each of about the `wanted` size in all."""
    cuts = [0, *np.flatnonzero(np.diff((sizes.cumsum() - sizes) // wanted)) + 1, len(sizes)]
    return map(slice, cuts[:-1], cuts[1:], strict=True) if len(sizes) else iter(())


class Windows:
    """The windows of some recordings under a protocol. Index it with window numbers."""

    def __init__(self, recordings: Sequence[Trajectories], protocol: Protocol = "standard") -> None:
        if protocol not in PROTOCOLS:
            raise InputError(f"protocol must be 'standard' or 'social-gan', not {protocol!r}")
        self.only_complete = protocol == "social-gan"
        if self.only_complete:
            recordings = [replace(r, position=r.position.round(4)) for r in recordings]
        self.timeline = timeline = Timeline(recordings)
        self.is_scored = timeline.has_past & timeline.has_future & timeline.on_step
        scenes, counts = np.unique(timeline.scene[self.is_scored], return_counts=True)
        enough = counts > self.only_complete
        self.scenes, self.scored = scenes[enough], counts[enough]

    def __len__(self) -> int:
        return len(self.scenes)

    def rows(self, windows: slice | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The timeline's row for each agent of `windows`, and which of them it is in."""
        rows, batch = self.timeline.members(self.scenes[windows])
        kept = self.is_scored[rows] | (not self.only_complete)
        return rows[kept], batch[kept]

    def __getitem__(self, windows: slice | np.ndarray) -> Scenes:
        rows, batch = self.rows(windows)
        targets = np.flatnonzero(self.is_scored[rows])
        history, future = self.timeline.history(rows), self.timeline.future(rows[targets])
        return Scenes(as_pairs(history), batch, targets, as_pairs(future))

    def runs(self, agents: int) -> Iterator[slice]:
        """All windows, in runs of about so many agents."""
        return runs_of_size(self.timeline.sizes(self.scenes), agents)

    def sample(self, targets: int) -> np.ndarray:
        """Evenly spaced windows with about so many `targets` in all, or all windows."""
        return np.arange(0, len(self), max(int(self.scored.sum()) // targets, 1))
