"""Settles how fast a file's clock runs, from the options, the file and the speeds in it."""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np

from graphtraj.forecasting import ethucy
from graphtraj.forecasting.formats import Rows
from graphtraj.forecasting.records import STEP, Trajectories
from graphtraj.forecasting.validation import check_dt, check_fps
from graphtraj.runtime.errors import InputError

# In metres a second, for the faster tenth of the moves.
_WALKING = 0.4, 3.0
_FASTEST = 70.0


def _brisk_speed(recording: Trajectories, fps: float) -> float:
    order, begins = recording.by_agent
    moves = np.linalg.norm([np.diff(axis[order]) for axis in recording.position.T], axis=0)
    speeds = moves[~begins[1:]] / np.diff(recording.frame[order])[~begins[1:]] * fps
    return float(np.quantile(speeds[speeds > 0], 0.9)) if speeds.any() else 0.0


def _repeats_the_times(
    rows: Rows, recording: Trajectories, fps: float | None, dt: float | None, path: Path
) -> bool:
    """Whether an option says only what the time column does. If it disagrees, the column must be
    able to hold frame numbers."""
    assert rows.fps is not None
    step, given = recording.spacing / rows.fps, dt or (fps and 1 / fps)
    if given is None or abs(given - step) < 0.02 * step or recording.by_agent[1].all():
        return True
    if rows.may_count_frames:
        return False
    raise InputError(f"{path} has its own times, {step:.3g} s apart. Leave out --fps and --dt")


def with_time_step(
    recording: Trajectories, rows: Rows, fps: float | None, dt: float | None, path: Path
) -> Trajectories:
    """`recording`, which was made of `rows`, with its `fps`."""
    if rows.clock != "frame" and _repeats_the_times(rows, recording, fps, dt, path):
        fps = dt = None
    if fps is None and dt is None:
        is_benchmark = path.name in ethucy.FILES and recording.spacing == ethucy.FPS * STEP
        fps, dt = rows.fps or (ethucy.FPS if is_benchmark else None), rows.dt
    is_assumed = fps is None and dt is None
    if fps is None:
        fps = recording.spacing / check_dt(STEP if dt is None else dt)
    fps = check_fps(fps)
    timed = replace(recording, fps=fps, clock=rows.clock)

    # `recording` has its rows sorted already. Only lone rows take their spacing from the rate.
    spacing = (timed if recording.by_agent[1].all() else recording).spacing
    apart = f"{spacing:.6g} apart in {'frame' if rows.clock == 'frame' else 'time'}"
    check_dt(
        spacing / fps,
        f"{path}: rows are {apart}. Check --fps or --dt, or call a column of milliseconds "
        "time_ms, since the time step",
    )
    speed = _brisk_speed(recording, fps)
    if is_assumed and speed and not _WALKING[0] <= speed <= _WALKING[1]:
        raise InputError(
            f"{path} does not give its time step. Rows are {apart}; if that were {STEP} s, people "
            f"would move at {speed:.3g} m/s. Give the frame rate (--fps) or the seconds between "
            "rows (--dt), and positions in metres"
        )
    if speed > _FASTEST:
        raise InputError(
            f"{path}: agents move at {speed:.3g} m/s. Positions must be in metres; "
            "check --fps or --dt too"
        )
    if is_assumed and len(recording):
        warnings.warn(
            f"{path} does not give its time step. Rows are {apart}, which is taken as {STEP} s. "
            "Set it with --fps or --dt",
            stacklevel=2,
        )
    return timed
