"""Puts frames in order, and finds the step between them and the gaps."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from graphtraj.nowcasting.records import Frame
from graphtraj.nowcasting.units import Hints
from graphtraj.runtime.errors import InputError

_STAMP = re.compile(
    r"(?<!\d)((?:19|20)\d\d)[-_.]?(\d\d)[-_.]?(\d\d)"
    r"[-_.T ]?(\d\d)[-_.:h]?(\d\d)(?:[-_.:]?(\d\d))?(?!\d)"
)
_JITTER = 0.25  # of a step


def time_in_name(path: Path) -> np.datetime64 | None:
    """Such as 202405011230, 20240501_123000 or 2024-05-01T12:30."""
    for match in _STAMP.finditer(path.name):
        try:
            return np.datetime64("{}-{}-{}T{}:{}:{}".format(*match.groups("00")), "s")
        except ValueError:
            continue
    return None


def _on_steps(
    frames: Sequence[Frame], places: np.ndarray, step: float | None, unit: str
) -> tuple[dict[int, Frame], float]:
    """Frames by their step, and that step. By default it is the usual one of the shortest gaps."""
    order = np.argsort(places, kind="stable")
    frames, gaps = [frames[index] for index in order], np.diff(places[order])
    if (gaps == 0).any():
        first, second = frames[int(gaps.argmin()) :][:2]
        raise InputError(f"{first.name} and {second.name} are for the same time; leave one out")
    if step is None:
        step = float(np.median(gaps[gaps < 1.5 * gaps.min()]))
        step = float(round(step)) if abs(step - round(step)) < 0.05 * step else step
    counts = np.rint(gaps / step).clip(min=1)
    if (is_off := abs(gaps / step - counts) > _JITTER).any():
        at = int(is_off.argmax())
        raise InputError(
            f"{frames[at].name} and {frames[at + 1].name} are {gaps[at]:g} {unit} apart, "
            f"which is no multiple of the step of {step:g}"
        )
    return dict(zip(np.cumsum([0, *counts]).astype(int).tolist(), frames, strict=True)), step


def _file_numbers(paths: Sequence[Path]) -> np.ndarray:
    """The one number in which the names differ."""
    parts = [re.split(r"(\d+)", path.name.lower()) for path in paths]
    columns = [column for column in zip(*parts, strict=False) if len(set(column)) > 1]
    if len(set(map(len, parts))) > 1 or len(columns) != 1 or not columns[0][0].isdecimal():
        raise InputError(
            f"{paths[0]} and the other files have no times, and their names do not give their "
            "order; name them by time, as 202405011230, or by one running number"
        )
    numbers = np.array([int(number) for number in columns[0]], dtype=float)
    # 1250, 1255, 1300 are times of day, whose numbers would leave a gap at every hour.
    on_clock = numbers - 40 * (numbers // 100)
    is_valid = (
        {len(n) for n in columns[0]} == {4}
        and (numbers < 2400).all()
        and (numbers % 100 < 60).all()
    )
    is_evener = np.ptp(np.diff(np.sort(on_clock))) < np.ptp(np.diff(np.sort(numbers)))
    return on_clock if is_valid and is_evener else numbers


def arrange(files: dict[Path, list[Frame]], hints: Hints) -> tuple[dict[int, Frame], float]:
    """All frames by their step, and the minutes of a step."""
    frames = [
        replace(frame, time=time_in_name(path)) if frame.time is None and len(found) == 1 else frame
        for path, found in files.items()
        for frame in found
    ]
    if len(frames) < 2:
        raise InputError(f"{next(iter(files))} gives {len(frames)} frame; motion needs at least 2")
    timed, untimed = ([f for f in frames if (f.time is None) == flag] for flag in (False, True))
    if timed and untimed:
        raise InputError(f"{timed[0].name} has a time, but {untimed[0].name} has none")
    if timed:
        if hints.start is not None:
            raise InputError(f"{timed[0].name} has its own time; leave out --start")
        times = np.array([frame.time for frame in frames])
        minutes = (times - times[0]) / np.timedelta64(1, "m")
        return _on_steps(frames, minutes, hints.step_minutes, "minutes")

    if hints.step_minutes is None:
        raise InputError(f"{frames[0].name} has no time; give the frames' step with --step-minutes")
    if len(files) == 1:
        steps = dict(enumerate(frames))
    elif len(files) == len(frames):
        steps, _ = _on_steps(frames, _file_numbers(list(files)), None, "in number")
    else:
        raise InputError(f"{next(iter(files))} and the other files hold sequences; give only one")
    if hints.start is not None:
        second = np.timedelta64(1, "s")
        steps = {
            step: replace(frame, time=hints.start + round(60 * step * hints.step_minutes) * second)
            for step, frame in steps.items()
        }
    return steps, hints.step_minutes
