"""The rows of a table of positions, or of a TrajNet++ file."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np

from graphtraj.forecasting.validation import check_dt
from graphtraj.runtime.arrays import Place
from graphtraj.runtime.errors import InputError
from graphtraj.runtime.tables import Table, read_table

_NUMBERED = ("", "id", "number", "no", "num", "index", "idx")
_FRAME = (*(f"frame{ending}" for ending in _NUMBERED), "f")
_STEP = ("step", "timestep")  # which may count within each track, so a time goes first
_SECONDS = (
    "time",
    "times",
    "timesec",
    "timeseconds",
    "timestamp",
    "timestamps",
    "seconds",
    "t",
    "ts",
)
_MILLISECONDS = ("timems", "timestampms", "ms")
_OWNERS = ("track", "agent", "pedestrian", "ped", "person", "object", "trajectory")
_ID = (
    *(f"{owner}id" for owner in _OWNERS),
    *_OWNERS,
    "pid",
    "id",
    "p",
)  # a bare id may number rows
_AXIS = ("{}", "{}m", "pos{}", "{}pos", "position{}", "{}position", "{}metres", "{}meters")


class Rows(NamedTuple):
    """What a file holds, and what it says of its timing."""

    frame: np.ndarray
    id: np.ndarray
    position: np.ndarray
    place: Place
    fps: float | None = None
    dt: float | None = None
    clock: str = "frame"


def _time_column(table: Table) -> tuple[int, float] | None:
    """Its number, and its units in a second."""
    for names, rate in ((_SECONDS, 1), (_MILLISECONDS, 1000)):
        if (column := table.find(names)) is not None:
            return column, rate
    return None


def _rate_beside(table: Table, frame: np.ndarray) -> float | None:
    """Frame numbers a second, if the table also has times, and they grow evenly with the frames."""
    if (found := _time_column(table)) is None or np.ptp(frame) == 0:
        return None
    seconds = table.floats(found[0]) / found[1]
    if not np.isfinite(seconds).all():
        return None
    frame, seconds = frame - frame.mean(), seconds - seconds.mean()
    slope = frame @ seconds / (frame @ frame)
    return (
        float(1 / slope) if np.std(seconds - slope * frame) < 0.01 * slope * np.ptp(frame) else None
    )


def _columns(table: Table) -> tuple[list[int], float | None]:
    """Those of frame or time, id, x and y. For a time, also its units in a second."""
    if table.names is None:
        if table.width != 4:
            raise InputError(
                f"{table.path}: without a header there must be 4 columns, frame, id, x and y, "
                f"not {table.width}. Add a header that names them"
            )
        return [0, 1, 2, 3], None
    frame, time = table.find(_FRAME), _time_column(table)
    clock, rate = (frame, None) if frame is not None else time or (table.find(_STEP), None)
    found = {"frame or time": clock, "id": table.find(_ID)}
    found |= {axis: table.find([name.format(axis) for name in _AXIS]) for axis in "xy"}
    if missing := [name for name, column in found.items() if column is None]:
        raise InputError(
            f"{table.path}: the header has no column for {', '.join(missing)}. "
            "Name the columns frame (or time, in seconds), id, x and y (in metres)"
        )
    return [column for column in found.values() if column is not None], rate


def _table_rows(path: Path) -> Rows:
    table = read_table(path)
    if len(table.cells) == 0:
        return Rows(np.empty(0), np.empty(0, int), np.empty((0, 2)), table.place)
    (clock, identity, x, y), fps = _columns(table)
    name = "frame" if fps is None else "time"
    numbers = table.numbers([clock, x, y], [name, "x", "y"])
    rows = Rows(
        numbers[:, 0], table.labels(identity, "id"), numbers[:, 1:], table.place, fps, None, name
    )
    return rows if fps else rows._replace(fps=_rate_beside(table, rows.frame))


def _trajnet_rows(path: Path) -> Rows:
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
            except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError):
                raise InputError(
                    f'{path}, line {number}: expected a "track" with f, p, x and y, '
                    'or a "scene" with a sensible fps'
                ) from None
    values = np.reshape(numbers, (-1, 3))
    return Rows(
        values[:, 0], np.array(ids), values[:, 1:], lambda row: f"{path}, line {lines[row]}", dt=dt
    )


def read_rows(path: Path) -> Rows:
    is_trajnet = path.suffix.lower() == ".ndjson" and path.is_file()
    return _trajnet_rows(path) if is_trajnet else _table_rows(path)
