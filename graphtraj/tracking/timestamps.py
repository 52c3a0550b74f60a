"""Turns a table's timestamps into frame numbers, and finds the frame rate from them."""

from typing import NamedTuple

import numpy as np

from graphtraj.runtime.errors import InputError
from graphtraj.runtime.tables import Table
from graphtraj.runtime.tables.times import (
    FRAME_NAMES,
    Times,
    find_time,
    holds_dates,
    is_fractional,
    read_times,
    unix_unit,
)
from graphtraj.tracking import columns
from graphtraj.tracking.boxes import iou
from graphtraj.tracking.records import Detections
from graphtraj.tracking.validation import check_fps, whole_numbers

_LEAST_MILLISECONDS = 15  # between frames; a detector seldom skips as many frame numbers
_LEAST_FRAMES = 10  # that show how far apart they usually are
_LATEST_START = 3600  # seconds; a later first time does not count from the start of a video
_FASTEST_CAMERA = 250  # frames a second; above this, a time for each row is more likely
_SAME_FRAME, _SKIPPED = 0.3, 1.7  # frames between two times


class Frames(NamedTuple):
    """A table's frame numbers, [N], and their timing if that is known."""

    numbers: np.ndarray
    fps: float | None
    start: float | None = None
    """The time of frame 0 in seconds, if the table has times in place of frames."""


def _usual_step(moments: np.ndarray) -> float:
    """Between sorted moments: the mean of the steps that skip no frame, since times are rounded."""
    steps = np.diff(moments)
    for share in (0.05, 0.25, 0.5):  # many frames may have no box
        typical = np.partition(steps, at := int(share * (len(steps) - 1)))[at]
        step = float(steps[np.abs(steps - typical) < 0.5 * typical].mean())
        if np.mean(np.abs(steps / step - (steps / step).round()) < 0.15) > 0.9:
            break
    return step


def _counted(steps: np.ndarray) -> np.ndarray:
    """Frames from 0, from the frames between them as a jittery clock has measured those."""
    return np.append(0, np.where(steps < _SKIPPED, 1, steps.round()).cumsum())


def _rate(moments: np.ndarray) -> float:
    """Frames a second, fitted over the whole video, and whole if rounding explains the rest."""
    count = _counted(np.diff(moments) / _usual_step(moments))
    rate = 1 / np.polyfit(count, moments - moments[0], 1)[0]
    return round(rate) if abs(rate - round(rate)) < max(5e-4, 0.1 / count[-1]) * rate else rate


def _times(table: Table, fps: float | None, is_result: bool) -> Times | np.ndarray:
    """The table's timestamps with their unit, or else its frame numbers."""
    named = None if table.find(FRAME_NAMES) is not None else find_time(table)
    if named or (table.names is None and holds_dates(table, 0)):
        if (times := read_times(table, *named or (0, None))).per_second:
            return times
    else:
        values = table.numbers([columns.required(table, "frame")], ["frame"])[:, 0]
        if table.names is not None:
            return values
        times = Times(values, unix_unit(values))
    moments = np.unique(times.values)
    step = _usual_step(moments) if len(moments) > 1 else 1
    is_slow = step >= _LEAST_MILLISECONDS and len(moments) >= _LEAST_FRAMES
    if times.per_second and (is_slow or is_fractional(times.values)):
        return times
    if step < 1 and (named or is_fractional(times.values)):
        return times._replace(per_second=1)
    fits_milliseconds = fps is not None and abs(step * fps / 1000 - 1) < 0.03
    if named and fits_milliseconds:
        return times._replace(per_second=1000)
    if step != 1 if named else is_slow and not is_result and (fps is None or fits_milliseconds):
        raise InputError(
            f"{table.path}: rows are {step:.4g} apart, in frames, seconds or milliseconds. "
            "Call the column frame, time_s or time_ms, in a header or with --columns"
        )
    return times.values


def read_frames(
    table: Table, fps: float | None = None, start: float | None = None, is_result: bool = False
) -> Frames:
    """Each row's frame, with `fps` or else the rate that the table's timestamps show.

    A time of t seconds is frame (t - start) * fps. By default `start` is 0 or, for times of day and
    dates, just before the first. If the table `is_result` of a tracker, whole numbers without a
    name are frames, however far apart.
    """
    if len(table.cells) == 0:
        return Frames(np.empty(0, np.int64), fps)
    if not isinstance(times := _times(table, fps, is_result), Times):
        return Frames(whole_numbers(times, "frame", table.place), fps)
    moments, number = np.unique(times.values / (times.per_second or 1), return_inverse=True)
    if fps is None and len(moments) == 1:
        return Frames(np.ones(len(number), np.int64), fps)
    if fps is None and (fps := _rate(moments)) > _FASTEST_CAMERA and len(moments) == len(number):
        raise InputError(
            f"{table.path}: each row has a time of its own. Give the frame rate (--fps)"
        )
    fps = check_fps(fps, f"{table.path}: the rate of its times")
    # Boxes of one frame may have been stamped one after another.
    begins = np.diff(moments, prepend=-np.inf) * fps > _SAME_FRAME
    firsts, own = moments[begins], begins.cumsum() - 1
    if ((moments - firsts[own]) * fps >= 1).any() or (
        len(firsts) > 1 and _usual_step(firsts) * fps < 0.9
    ):
        raise InputError(
            f"{table.path} has its own times, {_rate(moments):.4g} a second. Leave out --fps"
        )
    if start is None:
        start = 0.0 if abs(firsts[0]) < _LATEST_START else firsts[0] - 1 / fps
    frames = round((firsts[0] - start) * fps) + _counted(np.diff(firsts) * fps)
    return Frames(whole_numbers(frames[own][number], "frame", table.place), fps, float(start))


def refuse_coarse_times(detections: Detections, table: Table) -> None:
    """Times that are cut to the second put many frames into one, whose boxes then pile up."""
    if detections.start is None:
        return
    frames = np.unique(detections.frame)
    if np.diff(frames).min(initial=10**9) < 0.99 * (detections.fps or 1):
        return
    boxes = detections.boxes[detections.frame == frames[len(frames) // 2]][:500]
    if ((iou(boxes, boxes) > 0.6).sum(1) > 2).mean() > 0.7:
        raise InputError(
            f"{table.path}: its times are whole seconds, and each holds the boxes of many frames. "
            "Write them with their fractions, or add a column of frames"
        )
