"""Radar frames in time, which are read only when they are needed."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from graphtraj.models.rain_features import HEAVIEST
from graphtraj.nowcasting.limits import check_request
from graphtraj.nowcasting.units import Hints, settle_unit
from graphtraj.runtime.errors import InputError

CONTEXT, HORIZON = 6, 12  # frames in and out
WET = 0.3  # mm/h
JITTER = 0.25  # of a step: how far a frame may be from its time
LATE = 0.1  # of a step: a scan that ends some seconds late still counts for its minute


@dataclass(frozen=True)
class Variable:
    """A NetCDF variable that describes a grid, such as a coordinate."""

    dims: tuple[str, ...]
    values: np.ndarray
    attrs: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Grid:
    """Where the pixels lie, as far as a file says."""

    shape: tuple[int, ...]
    pixel_km: float | None = None
    dims: tuple[str, ...] = "y", "x"
    coordinates: Mapping[str, Variable] = field(default_factory=dict)
    mapping: Mapping[str, Any] = field(default_factory=dict)
    """The attributes of a CF grid mapping."""

    def difference(self, other: Self) -> str | None:
        """How `other` is not the same grid."""
        if other is self:
            return None
        if self.shape != other.shape:
            return "{} x {} pixels, not {} x {}".format(*other.shape, *self.shape)
        for name, axis in self.coordinates.items():
            theirs = other.coordinates.get(name, axis).values
            if np.array_equal(theirs, axis.values):
                continue
            tolerance = 1e-5 * np.nanmax(abs(axis.values))
            if theirs.shape != axis.values.shape or (abs(theirs - axis.values) > tolerance).any():
                return f"other {name} coordinates"
        if any(
            str(other.mapping.get(key, value)) != str(value) for key, value in self.mapping.items()
        ):
            return "another projection"
        return None


@dataclass(frozen=True)
class Frame:
    """One frame of a file."""

    name: str
    """For messages."""
    read: Callable[[], tuple[np.ndarray, Grid]]
    """Gives mm/h, [H, W], with NaN where there is no coverage."""
    time: np.datetime64 | None = None
    shape: tuple[int, ...] | None = None
    """If the file gives it without being read."""


@dataclass(frozen=True)
class Radar:
    """Frames of one grid at regular steps, of which some may be missing."""

    name: str
    frames: Mapping[int, Frame]
    """By their step, from 0 on."""
    grid: Grid
    step_minutes: float
    pixel_km: float

    @classmethod
    def from_array(
        cls, rain: np.ndarray, step_minutes: float, pixel_km: float, name: str = "rain"
    ) -> Self:
        """From mm/h, [T, H, W]. A memory map stays on disk."""
        if np.ndim(rain) != 3 or not len(rain):
            raise InputError(f"{name} must have shape [T, H, W], not {list(np.shape(rain))}")
        grid = Grid(tuple(np.shape(rain)[1:]), pixel_km)
        check_request(name, grid.shape, 1, step_minutes, pixel_km)

        def frame(step: int) -> Frame:
            unit = settle_unit(f"{name}[{step}]", Hints(unit="mm/h"))
            return Frame(unit.name, lambda: (unit(np.asanyarray(rain[step])), grid))

        frames = {step: frame(step) for step in range(len(rain))}
        return cls(name, frames, grid, step_minutes, pixel_km)

    @property
    def last(self) -> int:
        return max(self.frames)

    def frame(self, step: int | None = None) -> Frame:
        """By default the newest."""
        if (found := self.frames.get(self.last if step is None else step)) is None:
            raise InputError(f"{self.name} has no frame at step {step!r}; its last is {self.last}")
        return found

    def read(self, steps: Sequence[int]) -> np.ndarray:
        """mm/h, [len(steps), H, W]. A missing frame is all NaN."""
        rain = np.empty((len(steps), *self.grid.shape), np.float32)
        for row, step in enumerate(steps):
            if step in self.frames:
                values, grid = self.frames[step].read()
                if difference := self.grid.difference(grid):
                    raise InputError(
                        f"{self.frames[step].name} is on another grid than "
                        f"{self.frame().name}: it has {difference}"
                    )
                rain[row] = values
            else:
                rain[row] = np.nan
        return rain

    def context(self, last: int) -> np.ndarray:
        """The frames that a nowcast from step `last` reads."""
        if not 0 <= last <= self.last:
            raise InputError(f"{self.name} has the steps 0 to {self.last}, not {last}")
        return self.read(range(max(last + 1 - CONTEXT, 0), last + 1))

    def step_at(self, time: np.datetime64) -> int:
        """Of the last frame up to `time`, which may be less than a step old."""
        if self.frames[0].time is None:
            raise InputError(f"{self.name} has no times; give the first frame's with --start")
        times: dict[int, Any] = {step: frame.time for step, frame in self.frames.items()}
        for step in sorted(times, reverse=True):
            age = (time - times[step]) / np.timedelta64(1, "m") / self.step_minutes
            if -LATE <= age < 1:
                return step
        nearest = min(times.values(), key=lambda other: abs(other - time))
        raise InputError(f"{self.name} has no frame at {time}; the nearest is at {nearest}")


def digest(rain: np.ndarray) -> str:
    """Names a frame by where it rains, so that a model can tell the data that it has seen."""
    return hashlib.sha256(np.packbits((rain > WET) & (rain < HEAVIEST)).tobytes()).hexdigest()[:8]
