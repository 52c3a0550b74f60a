"""The forecasting pipeline."""

from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch

from graphtraj.forecasting.networks import Settings, futures, likeliest_first
from graphtraj.forecasting.original_checkpoint import read_original_checkpoint
from graphtraj.forecasting.records import OBSERVED, STEP, Forecast, TableForecast, Trajectories
from graphtraj.forecasting.timeline import Timeline, Tracks, as_pairs, as_points
from graphtraj.forecasting.validation import (
    MOST_AGENTS,
    as_history,
    as_moment,
    check_dt,
    check_scene_sizes,
)
from graphtraj.forecasting.windows import runs_of_size
from graphtraj.runtime.arrays import as_number, check_count, check_kind
from graphtraj.runtime.devices import device_of, seeded
from graphtraj.runtime.errors import InputError
from graphtraj.runtime.pipelines import Pipeline

_AGENTS_AT_ONCE = 4096
_SAME = 1e-4  # of the spacing: times that differ only by rounding


class Forecaster(Pipeline):
    """Turns people's positions into weighted futures.

    `load` also takes a Social GAN checkpoint in its authors' format.

    Example:
        >>> forecast = Forecaster.load().predict(history, dt=0.4)
        >>> forecast.paths, forecast.probability

    Args:
        settings: Which model `network` is.
        network: One of `graphtraj.models`.
    """

    task, settings_type = "forecast", Settings
    shipped: ClassVar = {None: Path(__file__).with_name("forecaster.safetensors")}

    @classmethod
    def _read(cls, path: Path) -> Self:
        original = read_original_checkpoint(path)
        return cls(*original) if original else super()._read(path)

    def predict(
        self, history: Any, dt: float = STEP, batch: Any = None, *, seed: int = 0
    ) -> Forecast:
        """Forecast N agents, 12 steps of 0.4 s from the end of the history, whatever `dt` is.

        Args:
            history: Positions in metres, [N, T, 2], NaN where an agent was not seen. They are
                resampled to 0.4 s, and the last 2.8 s are read.
            dt: Seconds between them.
            batch: Each agent's scene, [N]. By default, all share one.
            seed: For models that draw noise. The default one does not.
        """
        history, batch = as_history(history, batch)
        steps_per_row, points = check_dt(dt) / STEP, as_points(history)
        agent, row = np.nonzero(~np.isnan(points))
        begins = np.diff(agent, prepend=-1) != 0
        last = np.flatnonzero(np.roll(begins, -1))
        tracks = Tracks(begins, row * steps_per_row, points[agent, row])
        history = as_pairs(tracks.history(last, (history.shape[1] - 1 - row[last]) * steps_per_row))
        order = np.argsort(batch, kind="stable")
        forecast = self.predict_scenes(history[order], batch[order], np.arange(len(batch)), seed)
        return forecast if (np.diff(batch) >= 0).all() else forecast[np.argsort(order)]

    def predict_table(
        self, recording: Trajectories, at: float | str | None = None, *, seed: int = 0
    ) -> TableForecast:
        """Forecast every agent of a recording from its last row, among those who were there then.

        With `at`, a frame or a time, forecast only those present at it, and read no later row.
        """
        check_kind(recording, Trajectories, "read_trajectories or as_trajectories")
        if at is not None:
            now = as_moment(at)
            recording = recording[recording.frame <= now + _SAME * recording.spacing]
        timeline = Timeline([recording])
        is_wanted = np.roll(recording.by_agent[1], -1)
        if at is not None:
            latest = recording.frame.max(initial=-np.inf)
            if not now - latest < (1 - _SAME) * recording.spacing:
                raise InputError(f"{recording.name}: nobody is present at {at}")
            is_wanted &= latest - recording.frame[timeline.row] < 0.9 * recording.spacing
        check_count(np.flatnonzero(is_wanted), MOST_AGENTS, "agents to forecast")
        scenes, parts, found = np.unique(timeline.scene[is_wanted]), [], []
        check_scene_sizes(sizes := timeline.sizes(scenes))
        for run in list(runs_of_size(sizes, _AGENTS_AT_ONCE)) or [slice(0)]:
            rows, batch = timeline.members(scenes[run])
            targets = np.flatnonzero(is_wanted[rows])
            parts.append(
                self.predict_scenes(as_pairs(timeline.history(rows)), batch, targets, seed)
            )
            found.append(rows[targets])
        rows = np.concatenate(found)
        order = np.argsort(rows)
        last = recording[timeline.row[rows[order]]]
        return TableForecast(last, Forecast.joined(parts)[order])

    def predict_scenes(
        self, history: np.ndarray, batch: np.ndarray, targets: np.ndarray, seed: int = 0
    ) -> Forecast:
        """Forecast the `targets` of inputs that are already as in `Scenes`."""
        if len(targets) == 0:  # one agent shows the model's shapes
            return self.predict_scenes(np.zeros((1, OBSERVED, 2)), *np.zeros((2, 1), int))[:0]
        sizes = np.unique(batch, return_counts=True)[1]
        ptr, parts = np.cumsum([0, *sizes]), []
        device = device_of(self.network)
        with torch.inference_mode(), seeded(int(as_number(seed, "seed", 0, 2**53)), device):
            for run in runs_of_size(sizes, _AGENTS_AT_ONCE):
                first, last = ptr[run.start], ptr[run.stop]
                wanted = targets[slice(*np.searchsorted(targets, [first, last]))] - first
                if len(wanted):
                    arrays = history[first:last], batch[first:last], wanted
                    past, scenes, rows = (torch.as_tensor(array, device=device) for array in arrays)
                    found = futures(self.network, past, scenes, rows)
                    outputs = likeliest_first(*found, past[rows], self.settings.priors)
                    parts.append(Forecast(*(tensor.cpu().numpy() for tensor in outputs)))
        return Forecast.joined(parts)
