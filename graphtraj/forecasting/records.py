"""What forecasting takes and gives."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

STEP = 0.4  # seconds between the positions that the models read and write
OBSERVED = 8
HORIZON = 12


@dataclass(frozen=True)
class Trajectories:
    """One recording: a row for each sighting of an agent, in any order."""

    frame: np.ndarray
    """Frame numbers or times, as floats, [R]."""
    id: np.ndarray
    """Integers or text, [R]."""
    position: np.ndarray
    """In metres, [R, 2]."""
    fps: float
    """How much `frame` grows in a second."""
    name: str = "recording"
    clock: str = "frame"
    """What `frame` holds: `"frame"`, `"time"`, or seconds since 1970 for `"date"` and `"utc"`."""

    def __len__(self) -> int:
        return len(self.frame)

    def __getitem__(self, rows: np.ndarray) -> Self:
        return replace(self, frame=self.frame[rows], id=self.id[rows], position=self.position[rows])

    def format_frames(self, frames: np.ndarray) -> list[str]:
        """`frames` [F], written as this recording's file writes them."""
        if self.clock not in ("date", "utc"):
            return [np.format_float_positional(frame, 6, trim="-") for frame in frames]
        dates = (frames * 1000).round().astype("datetime64[ms]")
        return np.datetime_as_string(
            dates, timezone="UTC" if self.clock == "utc" else "naive"
        ).tolist()

    def cut(self, frame: float) -> tuple[Self, Self]:
        """The rows before `frame`, and the rest."""
        return self[self.frame < frame], self[self.frame >= frame]

    @cached_property
    def by_agent(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows in the order of id and frame, and which of those are their agent's first."""
        agent = self.id if self.id.dtype.kind == "i" else np.unique(self.id, return_inverse=True)[1]
        order = np.lexsort((self.frame, agent))
        return order, np.diff(agent[order], prepend=agent[order[:1]] - 1) != 0

    @cached_property
    def digest(self) -> str:
        """Tells recordings apart by their tracks, whatever the order of the rows."""
        order, begins = self.by_agent
        rows = np.column_stack([begins, self.frame[order], self.position[order]])
        return hashlib.sha256(rows.astype(np.float64).tobytes()).hexdigest()[:16]

    @cached_property
    def spacing(self) -> float:
        """The usual difference in `frame` between an agent's rows."""
        order, begins = self.by_agent
        gaps = np.diff(self.frame[order])[~begins[1:]]
        if len(gaps) == 0:
            return self.fps * STEP
        # The mean of the gaps near the lower median, since times are often rounded.
        typical = np.quantile(gaps, 0.5, method="lower")
        return float(gaps[np.abs(gaps - typical) <= 0.4 * typical].mean())


@dataclass(frozen=True)
class Forecast:
    """Futures for N agents, the likeliest first."""

    paths: np.ndarray
    """Positions in metres, [N, K, 12, 2]."""
    probability: np.ndarray
    """Of each path, as the stand-in for all outcomes near it, [N, K]. Each row sums to 1."""

    @property
    def time(self) -> np.ndarray:
        """Seconds from the end of the history to each position, [12]."""
        return STEP * np.arange(1, self.paths.shape[2] + 1)

    def __getitem__(self, agents: slice | np.ndarray) -> Self:
        return type(self)(self.paths[agents], self.probability[agents])

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """The agents of all `parts`, in order."""
        if len(parts) == 1:
            return parts[0]
        return cls(
            *map(np.concatenate, zip(*((p.paths, p.probability) for p in parts), strict=True))
        )


class TableForecast(NamedTuple):
    """A forecast for some agents of a recording, in the order of their ids."""

    last: Trajectories
    """The row from which each agent is forecast."""
    forecast: Forecast
