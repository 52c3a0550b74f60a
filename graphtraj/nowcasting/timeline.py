"""Puts frames in order, and finds the step between them and the gaps."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from graphtraj.nowcasting.names import as_time, running_numbers, time_in_name
from graphtraj.nowcasting.records import JITTER, Frame
from graphtraj.nowcasting.units import Hints
from graphtraj.runtime.errors import InputError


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
    if (is_off := abs(gaps / step - counts) > JITTER).any():
        at = int(is_off.argmax())
        raise InputError(
            f"{frames[at].name} and {frames[at + 1].name} are {gaps[at]:g} {unit} apart, "
            f"which is no multiple of the step of {step:g}"
        )
    return dict(zip(np.cumsum([0, *counts]).astype(int).tolist(), frames, strict=True)), step


def arrange(files: dict[Path, list[Frame]], hints: Hints) -> tuple[dict[int, Frame], float]:
    """All frames by their step, and the minutes of a step."""
    frames = [
        replace(frame, time=time_in_name(path, hints.time_format))
        if frame.time is None and len(found) == 1
        else frame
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
        steps, _ = _on_steps(frames, running_numbers(list(files)), None, "in number")
    else:
        raise InputError(f"{next(iter(files))} and the other files hold sequences; give only one")
    if hints.start is not None:
        start, second = as_time(hints.start, "--start"), np.timedelta64(1, "s")
        steps = {
            step: replace(frame, time=start + round(60 * step * hints.step_minutes) * second)
            for step, frame in steps.items()
        }
    return steps, hints.step_minutes
