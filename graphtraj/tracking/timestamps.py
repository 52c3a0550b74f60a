"""Turns a table's timestamps into frame numbers, and finds the frame rate from them."""

import numpy as np

from graphtraj.runtime.errors import InputError
from graphtraj.runtime.tables import Table
from graphtraj.runtime.tables.times import Times, find_time, holds_dates, read_times
from graphtraj.tracking import columns
from graphtraj.tracking.validation import check_fps

_LEAST_MILLISECONDS = 15  # between frames; a detector seldom skips as many frame numbers
_LEAST_FRAMES = 10  # that show how far apart they usually are
_LATEST_START = 3600  # seconds; a later first time does not count from the start of a video


def _usual_step(moments: np.ndarray) -> float:
    """Between sorted moments: the mean of the steps that skip no frame, since times are rounded."""
    steps = np.diff(moments)
    low, middle = np.quantile(steps, [0.25, 0.5], method="lower")
    typical = low if middle > 1.75 * low else middle
    return float(steps[np.abs(steps - typical) < 0.5 * typical].mean())


def _times(table: Table, fps: float | None) -> Times | None:
    """The table's timestamps with their unit, or None if it counts frames."""
    named = find_time(table)
    if table.names is not None and (named is None or columns.find(table, "frame") is not None):
        return None
    if named is None and not holds_dates(table, 0) and not np.isfinite(table.floats(0)).all():
        return None
    times = read_times(table, *named or (0, None))
    moments = np.unique(times.values)
    step, is_whole = (
        _usual_step(moments) if len(moments) > 1 else 1,
        (moments % 1 == 0).mean() > 0.5,
    )
    is_slow = step >= _LEAST_MILLISECONDS and len(moments) >= _LEAST_FRAMES
    if times.per_second and (named or holds_dates(table, 0) or not is_whole or is_slow):
        return times
    if step < 1:
        return times._replace(per_second=1) if named or not is_whole else None
    if fps is not None and abs(step * fps / 1000 - 1) < 0.1 and (named or is_slow):
        return times._replace(per_second=1000)
    if (named and step != 1) or (is_slow and fps is None):
        raise InputError(
            f"{table.path}: rows are {step:.4g} apart, in frames, seconds or milliseconds. "
            "Call the column frame, time_s or time_ms, in a header or with --columns"
        )
    return times._replace(per_second=None) if named else None


def _rate(moments: np.ndarray) -> float:
    """Frames a second, fitted over the whole video, and whole if rounding explains the rest."""
    count = np.append(0, np.maximum(np.diff(moments) / _usual_step(moments), 1).round().cumsum())
    rate = 1 / np.polyfit(count, moments - moments[0], 1)[0]
    return round(rate) if abs(rate - round(rate)) < max(5e-4, 0.1 / count[-1]) * rate else rate


def read_frames(table: Table, fps: float | None) -> tuple[np.ndarray, float | None]:
    """Each row's frame number, and `fps` or else the rate that the table's timestamps show.

    A time of t seconds is frame t * fps. Times of day and dates count from frame 1.
    """
    if len(table.cells) == 0:
        return np.empty(0, np.int64), fps
    if (times := _times(table, fps)) is None:
        return columns.frame_numbers(table), fps
    if times.per_second is None:
        return times.values, fps
    moments, number = np.unique(times.values / times.per_second, return_inverse=True)
    if len(moments) == 1:
        return np.ones(len(number), np.int64), fps
    if fps is not None and _usual_step(moments) * fps < 0.9:
        raise InputError(
            f"{table.path} has its own times, {_rate(moments):.4g} a second. Leave out --fps"
        )
    fps = check_fps(fps or _rate(moments), f"{table.path}: the rate of its times")
    first = round(moments[0] * fps) if abs(moments[0]) < _LATEST_START else 1
    steps = np.maximum(np.diff(moments) * fps, 1).round()
    return np.append(0, steps.cumsum())[number] + first, fps
