"""Looks up where agents were at any time, whatever the rate and the gaps of their recordings.

Positions are complex numbers here, x + iy, and times are in the models' steps of 0.4 s.
"""

from collections.abc import Sequence

import numpy as np

from graphtraj.forecasting.records import HORIZON, OBSERVED, STEP, Trajectories
from graphtraj.runtime.arrays import expand_ranges

_PAST, _FUTURE = np.arange(1 - OBSERVED, 1), np.arange(1, HORIZON + 1)
_SLACK = 0.04  # steps; so much may be missing at the end of a track, since clocks jitter
_BRIEF = 0.4  # steps; a move seen over less is mostly noise, and counts as if it took this long
_APART = 100.0  # steps; a longer gap ends a track, since nothing before it is of use after it


def as_pairs(points: np.ndarray) -> np.ndarray:
    """Complex points, [...], as x and y, [..., 2]."""
    return np.stack([points.real, points.imag], axis=-1)


def as_points(pairs: np.ndarray) -> np.ndarray:
    """The inverse of `as_pairs`."""
    return pairs[..., 0] + 1j * pairs[..., 1]


def _ends_of_runs(values: np.ndarray, begins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the first and the last value of its run. `begins` marks each run's start."""
    run = begins.cumsum() - 1
    return values[begins][run], values[np.roll(begins, -1)][run]


def _moments(frame: np.ndarray, spacing: float) -> np.ndarray:
    """Numbers the rows' moments from 0. Times that follow closely are one moment, up to a whole
    `spacing`, so that agents with clocks of their own still meet."""
    times, inverse = np.unique(frame, return_inverse=True)
    begins = np.diff(times, prepend=-np.inf) > spacing / 4
    tick = (times - _ends_of_runs(times, begins)[0]) / spacing // (1 - 1e-6)
    return (begins | (np.diff(tick, prepend=0) != 0)).cumsum()[inverse] - 1


class Tracks:
    """Rows sorted by agent and time, laid end to end on one clock, so that a single `np.interp`
    resamples them all.

    Args:
        begins: Whether a row is its agent's first, [R].
        time: In steps, [R].
        point: [R].
    """

    def __init__(self, begins: np.ndarray, time: np.ndarray, point: np.ndarray) -> None:
        self.gap = np.where(begins, _APART, np.diff(time, prepend=0).clip(max=_APART))
        self.clock, self.point = self.gap.cumsum(), point
        self._born, self._gone = _ends_of_runs(self.clock, self.gap == _APART)

    def _at(self, clock: np.ndarray) -> np.ndarray:
        return np.interp(clock, self.clock, self.point) if clock.size else clock.astype(complex)

    def history(self, rows: np.ndarray, delay: np.ndarray | float = 0.0) -> np.ndarray:
        """The 8 steps that end `delay` steps after each of `rows`, [N, 8], from no later row.

        Holes are interpolated, and the delay is bridged at the last velocity. Steps before an
        agent appeared are NaN, but two rows always give two steps, and so a velocity.
        """
        now, born = self.clock[rows, None], self._born[rows, None]
        wanted = now + np.reshape(delay, (-1, 1)) + _PAST
        known = wanted.clip(born, now)
        span = (now - born).clip(max=1)
        velocity = (self.point[rows, None] - self._at(now - span)) / span.clip(min=_BRIEF)
        points = self._at(known) + (wanted - known) * velocity
        unknown = wanted < born - _SLACK
        unknown[:, -2] &= span[:, 0] == 0
        return np.where(unknown, complex(np.nan, np.nan), points)

    def future(self, rows: np.ndarray) -> np.ndarray:
        """The 12 steps after each of `rows`, [N, 12], which must have been recorded."""
        return self._at((self.clock[rows, None] + _FUTURE).clip(max=self._gone[rows, None]))


class Timeline(Tracks):
    """The tracks of some recordings, and who shares a scene: one moment of one recording.

    Attributes:
        source: The recording of each row, [R].
        row: Its place there, [R].
        agent: Its agent, [R].
        scene: Its scene, [R]. Scenes are numbered by recording and time.
        on_step: Whether its scene is a whole number of steps into the recording, [R].
        has_past, has_future: Whether the 7 steps before it, or the 12 after it, are unbroken, [R].
    """

    def __init__(self, recordings: Sequence[Trajectories]) -> None:
        columns = zip(
            *map(self._columns, range(len(recordings)), recordings, strict=True), strict=True
        )
        self.source, self.row, begins, time, point, tick, spacing = map(np.concatenate, columns)
        super().__init__(begins, time, point)
        self.agent = begins.cumsum()
        since, until = _ends_of_runs(self.clock, begins | (self.gap > (1.5 * spacing).clip(min=1)))
        self.has_past = self.clock + _PAST[0] >= since - _SLACK
        self.has_future = self.clock + _FUTURE[-1] <= until + _SLACK
        self.on_step = tick % (1 / spacing).round().clip(min=1) == 0

        # With uneven times, an agent may have two rows in a tick. The later one stands for it.
        hidden = np.roll(~begins & (tick == np.roll(tick, 1)), -1)
        order = np.lexsort((tick, self.source))
        moments = np.stack([self.source[order], tick[order]])
        self.scene = np.empty_like(order)
        self.scene[order] = np.diff(moments, prepend=moments[:, :1]).any(0).cumsum()
        self.has_future &= ~hidden
        self._by_scene = order[~hidden[order]]
        self._scene_ptr = np.bincount(self.scene[self._by_scene] + 1, minlength=1).cumsum()

    @staticmethod
    def _columns(number: int, recording: Trajectories) -> tuple[np.ndarray, ...]:
        order, begins = recording.by_agent
        frame = recording.frame[order] - recording.frame.min(initial=np.inf)
        steps_per_frame, spacing = 1 / (recording.fps * STEP), recording.spacing
        return (
            np.full(len(order), number),
            order,
            begins,
            frame * steps_per_frame,
            as_points(recording.position[order]),
            _moments(frame, spacing),
            np.full(len(order), spacing * steps_per_frame),
        )

    def sizes(self, scenes: np.ndarray) -> np.ndarray:
        """How many agents each of `scenes` has."""
        return self._scene_ptr[scenes + 1] - self._scene_ptr[scenes]

    def members(self, scenes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows of all agents in `scenes`, [N], and which of `scenes` each is in, [N]."""
        batch, places = expand_ranges(self._scene_ptr[scenes], self.sizes(scenes))
        return self._by_scene[places], batch
