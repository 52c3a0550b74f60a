"""The rows of a table of positions, or of a TrajNet++ file."""

import json
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np

from graphtraj.forecasting.validation import check_dt
from graphtraj.runtime.arrays import Place
from graphtraj.runtime.errors import InputError
from graphtraj.runtime.tables import Columns, DecimalMark, Table, read_table
from graphtraj.runtime.tables.integrity import count_lines
from graphtraj.runtime.tables.times import FRAME_NAMES, Times, find_time, holds_dates, read_times

_UNNAMED = "clock", "id", "x", "y"  # the clock counts frames, unless it shows dates or Unix time
_STEP = "step", "timestep"  # which may count within each track, so a time goes first
_OWNERS = ("track", "agent", "pedestrian", "ped", "person", "object", "trajectory")
# A bare id may number the rows, so it comes late.
_ID = (
    *(f"{owner}id" for owner in (*_OWNERS, "tracker", "obj")),
    *_OWNERS,
    "pid",
    "id",
    "p",
    "name",
)
_AXIS = (
    "{}",
    "{}m",
    "pos{}",
    "{}pos",
    "position{}",
    "{}position",
    "{}metres",
    "{}meters",
    "world{}",
    "{}world",
    "{}coord",
    "{}coordinate",
)


class Rows(NamedTuple):
    """What a file holds, and what it says of its timing."""

    frame: np.ndarray
    id: np.ndarray
    position: np.ndarray
    place: Place
    fps: float | None = None
    dt: float | None = None
    clock: str = "frame"


def _rate_beside(table: Table, frame: np.ndarray) -> float | None:
    """Frame numbers a second, if the table also has times, and they grow evenly with the frames."""
    if (found := find_time(table)) is None or np.ptp(frame) == 0:
        return None
    try:
        times = read_times(table, *found)
    except InputError:  # the frames do without it
        return None
    seconds = times.values / (times.per_second or 1)
    frame, seconds = frame - frame.mean(), seconds - seconds.mean()
    slope = frame @ seconds / (frame @ frame)
    is_even = np.std(seconds - slope * frame) < 0.01 * slope * np.ptp(frame)
    return float(1 / slope) if is_even else None


def _times(table: Table) -> Times | None:
    """The timestamps that stand in place of frames."""
    if table.find(FRAME_NAMES) is None and (found := find_time(table)) is not None:
        times = read_times(table, *found)
        return times._replace(per_second=times.per_second or 1)
    if (column := table.find(["clock"])) is not None:
        if holds_dates(table, column):
            return read_times(table, column)
        if np.isfinite(values := table.floats(column)).all():
            is_whole, times = (values % 1 == 0).mean() > 0.5, read_times(table, column)
            # Whole numbers of any size that follow closely are frames.
            if not is_whole or (
                times.per_second and np.diff(np.unique(values)).min(initial=99) > 25
            ):
                return times._replace(per_second=times.per_second or 1)
    return None


def _table_rows(table: Table) -> Rows:
    if len(table.cells) == 0:
        return Rows(np.empty(0), np.empty(0, int), np.empty((0, 2)), table.place)
    advice = "Name the columns frame (or time), id, x and y, in a header or with --columns"
    if table.names is None:
        if table.width >= 6:
            advice += ". If these are tracked boxes, first turn them into metres: graphtraj locate"
        raise InputError(
            f"{table.path}: without a header there must be 4 columns, not {table.width}. {advice}"
        )
    times, frame = _times(table), table.find([*FRAME_NAMES, "clock", *_STEP])
    found = {"frame or time": times or frame, "id": table.find(_ID)}
    found |= {axis: table.find([name.format(axis) for name in _AXIS]) for axis in "xy"}
    if missing := [name for name, column in found.items() if column is None]:
        raise InputError(
            f"{table.path}: the header has no column for {', '.join(missing)}. {advice}"
        )
    _, identity, x, y = cast(list[int], list(found.values()))
    if times is not None:
        position, ids = table.numbers([x, y], "xy"), table.labels(identity, "id")
        return Rows(times.values, ids, position, table.place, times.per_second, None, times.kind)
    numbers = table.numbers([cast(int, frame), x, y], ["frame", "x", "y"])
    rate = _rate_beside(table, numbers[:, 0])
    return Rows(numbers[:, 0], table.labels(identity, "id"), numbers[:, 1:], table.place, rate)


def _trajnet_rows(path: Path) -> Rows:
    count_lines(path)
    numbers, ids, lines, dt = [], [], [], None
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(file, 1):
            try:
                record = json.loads(line) if line.strip() else {"scene": {}}
                if "track" in record:
                    track = record["track"]
                    numbers.append([float(track[key]) for key in "fxy"])
                    ids.append(track["p"] if isinstance(track["p"], str) else int(track["p"]))
                    lines.append(number)
                elif rate := record["scene"].get("fps"):  # of the rows, not of the frame numbers
                    dt = check_dt(1 / float(rate))
            except (
                ValueError,
                TypeError,
                LookupError,
                AttributeError,
                ArithmeticError,
                RecursionError,
            ):
                raise InputError(
                    f'{path}, line {number}: expected a "track" with f, p, x and y, '
                    'or a "scene" with a sensible fps'
                ) from None
    values = np.reshape(numbers, (-1, 3))
    return Rows(
        values[:, 0], np.array(ids), values[:, 1:], lambda row: f"{path}, line {lines[row]}", dt=dt
    )


def read_rows(path: Path, columns: Columns = None, decimal: DecimalMark = None) -> Rows:
    if path.suffix.lower() == ".ndjson":
        return _trajnet_rows(path)
    return _table_rows(read_table(path, columns, decimal, _UNNAMED, as_text=_ID))
