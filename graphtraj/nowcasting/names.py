"""Times that are written as text, and the order that the names of files give."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

from graphtraj.runtime.errors import InputError

_STAMP = re.compile(
    r"(?<!\d)((?:19|20)\d\d)[-_.]?(\d\d)[-_.]?(\d\d)"
    r"[-_.T ]?(\d\d)[-_.:h]?(\d\d)(?:[-_.:]?(\d\d))?(?:\+(\d\d):?(\d\d))?(?!\d)"
)
_DIGITS = {"Y": 4, "j": 3} | dict.fromkeys("ymdHMS", 2)
_ADVICE = "say where the time is with --time-format, such as %y%m%d%H%M"
_DAY = 24 * 60


def as_time(text: object, option: str) -> np.datetime64:
    """An ISO 8601 time, in UTC."""
    try:
        time = datetime.fromisoformat(str(text))
        time = time if time.tzinfo is None else time.astimezone(UTC).replace(tzinfo=None)
    except ValueError, OverflowError:
        raise InputError(f"{option} takes a time such as 2024-05-01T12:30, not {text!r}") from None
    return np.datetime64(time, "s")


def time_in_name(path: Path, time_format: str | None) -> np.datetime64 | None:
    """By default such as 202405011230, 20240501_123000 or 2024-05-01T12:30+02:00."""
    if time_format is not None:
        return _as_formatted(path, time_format)
    times = set()
    for match in _STAMP.finditer(path.name):
        *fields, hours, minutes = match.groups("00")
        try:
            time = datetime.strptime(" ".join(fields), "%Y %m %d %H %M %S")
        except ValueError:
            continue
        times.add(time - timedelta(hours=int(hours), minutes=int(minutes)))
    if len(times) > 1:
        raise InputError(f"{path} has two times in its name; {_ADVICE}{path.suffix} for the last")
    return np.datetime64(times.pop(), "s") if times else None


def _as_formatted(path: Path, time_format: str) -> np.datetime64:
    """The last such time in the path, whose folders may hold the date."""
    pattern = re.sub(
        "%(.)", lambda found: rf"\d{{{_DIGITS.get(found[1], 0)}}}", re.escape(time_format)
    )
    before, after = (r"(?<!\d)" * pattern.startswith(r"\d"), r"(?!\d)" * pattern.endswith("}"))
    try:
        found = re.findall(before + pattern + after, path.absolute().as_posix())[-1]
        return np.datetime64(datetime.strptime(found, time_format), "s")
    except IndexError, ValueError, re.error:
        raise InputError(f"{path} has no time in the format {time_format}") from None


def _is_even(places: np.ndarray) -> bool:
    return len(set(np.diff(np.sort(places)))) == 1


def _on_clock(digits: Sequence[str]) -> np.ndarray | None:
    """Numbers such as 2355 as minutes after the longest pause, if they can be times of day."""
    if not all(re.fullmatch(r"([01]\d|2[0-3])[0-5]\d", number) for number in digits):
        return None
    minutes = np.array([60 * int(number[:2]) + int(number[2:]) for number in digits])
    ordered = np.sort(minutes)
    first = ordered[np.diff(ordered, prepend=ordered[-1] - _DAY).argmax()]
    return (minutes - first) % _DAY


def running_numbers(paths: Sequence[Path]) -> np.ndarray:
    """Where files lie in their sequence, by the one number in which their names differ.

    Uneven numbers may be a time in some format, whose order and gaps they would not show. They
    pass only as a counter, or as times of day.
    """
    parts = [re.split(r"(\d+)", path.name.lower()) for path in paths]
    varying = [at for at, column in enumerate(zip(*parts, strict=False)) if len(set(column)) > 1]
    if len(set(map(len, parts))) == 1 and len(varying) == 1 and varying[0] % 2:
        digits, prefix = [part[varying[0]] for part in parts], parts[0][varying[0] - 1]
        numbers, minutes = np.array(digits, float), _on_clock(digits)
        gaps = np.diff(np.sort(numbers))
        if re.search("(^|[^a-z])t[-_]?(minus|-)_?$", prefix):  # t-5 comes before t-4
            numbers = -numbers
        is_counter = gaps.min() <= 1 and gaps.max() <= 40  # from minute 59 to the next hour is 41
        if is_counter or (_is_even(numbers) and (minutes is None or len(numbers) > 2)):
            return numbers
        if minutes is not None and (_is_even(minutes) or gaps.min() > 1):
            return minutes
    raise InputError(
        f"{paths[0]} and the other files have no times, and their names do not give their order "
        f"and gaps; number them one by one, or {_ADVICE}"
    )
