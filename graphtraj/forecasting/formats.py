"""The rows of a table of positions, or of a TrajNet++ file."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np

from graphtraj.forecasting.validation import check_dt
from graphtraj.runtime.arrays import Place
from graphtraj.runtime.errors import InputError
from graphtraj.runtime.tables import Columns, DecimalMark, Table, read_table
from graphtraj.runtime.tables.integrity import count_lines
from graphtraj.runtime.tables.times import (
    FRAME_NAMES,
    VAGUE_FRAME_NAMES,
    Times,
    find_time,
    holds_dates,
    is_fractional,
    read_times,
    unix_unit,
)

_UNNAMED = "clock", "id", "x", "y"  # the clock counts frames, unless it shows dates or Unix time
_OWNERS = "track", "agent", "pedestrian", "ped", "person", "object", "trajectory"
_ID = [
    *(f"{owner}id" for owner in (*_OWNERS, "tracker", "obj")),
    "pid",
    "id",
    *_OWNERS,
    "p",
    "name",
]
# A bare x comes last: beside one in metres, it is in pixels.
_AXIS = (
    "{0}m {0}metres {0}meters world{0} {0}world pos{0} {0}pos position{0} {0}position {0}coord {0}"
)
_NAME_THEM = "Name the columns frame (or time), id, x and y, in a header or with --columns"


class Rows(NamedTuple):
    """What a file holds, and what it says of its timing."""

    frame: np.ndarray
    id: np.ndarray
    position: np.ndarray
    place: Place
    fps: float | None = None
    dt: float | None = None
    clock: str = "frame"
    may_count_frames: bool = False
    """Whether nothing says that these whole numbers are times, so that an option can decide."""


def _rate_beside(table: Table, frame: np.ndarray) -> float | None:
    """Frame numbers a second, if the table also has times, and they grow evenly with the frames."""
    if (found := find_time(table)) is None or np.ptp(frame) == 0:
        return None
    try:
        times = read_times(table, *found)
    except InputError:  # the frames do without it
        return None
    if times.per_second is None and not is_fractional(times.values):  # it may count steps
        return None
    seconds = times.values / (times.per_second or 1)
    frame, seconds = frame - frame.mean(), seconds - seconds.mean()
    slope = frame @ seconds / (frame @ frame)
    is_even = np.std(seconds - slope * frame) < 0.01 * slope * np.ptp(frame)
    return float(1 / slope) if is_even else None


def _clock(table: Table) -> tuple[Times, bool] | None:
    """The frames, with no rate, or the timestamps; and `may_count_frames`."""
    named = None if table.find(FRAME_NAMES) is not None else find_time(table)
    column = named[0] if named else table.find([*FRAME_NAMES, *VAGUE_FRAME_NAMES, "clock"])
    if column is None:
        return None
    is_unnamed = column == table.find(["clock"])
    if named or (is_unnamed and holds_dates(table, column)):
        times = read_times(table, *named or (column, None))
        is_open = times.per_second is None and not (times.values % 1).any()
        return times._replace(per_second=times.per_second or 1), is_open
    values = table.numbers([column], ["frame"])[:, 0]
    if is_unnamed and ((unit := unix_unit(values)) or is_fractional(values)):
        return Times(values, unit or 1), not is_fractional(values)
    return Times(values, None, "frame"), False


def _ids(table: Table) -> np.ndarray | None:
    """Of several columns that may hold them, the first that does not just number the rows."""
    if not (columns := table.find_all(_ID)):
        return None
    repeating = (column for column in columns[:-1] if table.cells[column].duplicated().any())
    return table.labels(next(repeating, columns[-1]), "id")


def _table_rows(table: Table) -> Rows:
    if len(table.cells) == 0:
        return Rows(np.empty(0), np.empty(0, int), np.empty((0, 2)), table.place)
    if table.names is None:
        boxes = ". If these are tracked boxes, first turn them into metres: graphtraj locate"
        raise InputError(
            f"{table.path}: without a header there must be 4 columns, not {table.width}. "
            + _NAME_THEM
            + boxes * (table.width >= 6)
        )
    x, y = (table.find(_AXIS.format(axis).split()) for axis in "xy")
    clock, ids = _clock(table), _ids(table)
    if clock is None or ids is None or x is None or y is None:
        found = {"frame or time": clock, "id": ids, "x": x, "y": y}
        missing = ", ".join(name for name, value in found.items() if value is None)
        raise InputError(f"{table.path}: the header has no column for {missing}. {_NAME_THEM}")
    if "clock" in table.names and ids.dtype.kind == "U" and len(ids) >= 8:
        values = table.floats(table.names.index("id"))
        if np.isfinite(values).all() and is_fractional(values):
            raise InputError(f"{table.path}: the second column holds no ids. {_NAME_THEM}")
    (times, may_count_frames), position = clock, table.numbers([x, y], "xy")
    fps = times.per_second or _rate_beside(table, times.values)
    return Rows(times.values, ids, position, table.place, fps, None, times.kind, may_count_frames)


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
