"""Reads tables of positions and TrajNet++ files, and writes forecasts."""

import json
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from graphtraj.forecasting import ethucy
from graphtraj.forecasting.records import STEP, TableForecast, Trajectories
from graphtraj.forecasting.validation import as_trajectories, check_dt, check_fps
from graphtraj.runtime.arrays import Place
from graphtraj.runtime.errors import InputError
from graphtraj.runtime.files import atomic_path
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
_SUFFIXES = (".txt", ".csv", ".tsv", ".ndjson")

# In metres a second, for the faster tenth of the moves.
_WALKING = 0.4, 3.0
_FASTEST = 70.0


class _Rows(NamedTuple):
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
    cells = table.cells[found[0]].astype(str).str.replace(",", ".")
    seconds = pd.to_numeric(cells, "coerce").to_numpy(float) / found[1]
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


def _table_rows(path: Path) -> _Rows:
    table = read_table(path)
    if len(table.cells) == 0:
        return _Rows(np.empty(0), np.empty(0, int), np.empty((0, 2)), table.place)
    (clock, identity, x, y), fps = _columns(table)
    name = "frame" if fps is None else "time"
    numbers = table.numbers([clock, x, y], [name, "x", "y"])
    rows = _Rows(
        numbers[:, 0], table.labels(identity, "id"), numbers[:, 1:], table.place, fps, None, name
    )
    return rows if fps else rows._replace(fps=_rate_beside(table, rows.frame))


def _trajnet_rows(path: Path) -> _Rows:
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
    return _Rows(
        values[:, 0], np.array(ids), values[:, 1:], lambda row: f"{path}, line {lines[row]}", dt=dt
    )


def _brisk_speed(recording: Trajectories) -> float:
    order, begins = recording.by_agent
    moves = np.linalg.norm(np.diff(recording.position[order], axis=0), axis=1)[~begins[1:]]
    speeds = moves / np.diff(recording.frame[order])[~begins[1:]] * recording.fps
    return float(np.quantile(speeds[speeds > 0], 0.9)) if speeds.any() else 0.0


def _repeats_the_times(
    rows: _Rows, recording: Trajectories, fps: float | None, dt: float | None, path: Path
) -> bool:
    """Whether an option says only what the time column does. If it disagrees, the column must be
    able to hold frame numbers."""
    assert rows.fps is not None
    step, given = recording.spacing / rows.fps, dt or (fps and 1 / fps)
    if given is None or abs(given - step) < 0.02 * step or recording.by_agent[1].all():
        return True
    if rows.fps == 1 and (rows.frame == rows.frame.round()).all():
        return False
    raise InputError(f"{path} has its own times, {step:.3g} s apart. Leave out --fps and --dt")


def read_trajectories(
    path: str | Path, fps: float | None = None, dt: float | None = None
) -> Trajectories:
    """Read a table of frame, id, x and y in metres, or a TrajNet++ `.ndjson` file.

    The time step comes from `fps` or `dt`, or else from the file. If neither gives it, rows are
    taken to be 0.4 s apart, with a warning, but only where people then move at a walking pace.

    Args:
        path: The file.
        fps: Frame numbers a second.
        dt: Seconds between an agent's consecutive rows.
    """
    path = Path(path)
    if fps is not None and dt is not None:
        raise InputError("give either the frame rate (--fps) or the time step (--dt)")
    rows = (
        _trajnet_rows(path)
        if path.suffix.lower() == ".ndjson" and path.is_file()
        else _table_rows(path)
    )
    recording = as_trajectories(*rows[:3], 1, path.name, rows.place)
    if recording.by_agent[1].all() and len(np.unique(rows.frame)) > 2:
        raise InputError(
            f"{path}: every row has another id. The id must name the agent, not the row"
        )
    if rows.clock == "time" and _repeats_the_times(rows, recording, fps, dt, path):
        fps = dt = None
    if fps is None and dt is None:
        is_benchmark = path.name in ethucy.FILES and recording.spacing == ethucy.FPS * STEP
        fps, dt = rows.fps or (ethucy.FPS if is_benchmark else None), rows.dt
    is_assumed = fps is None and dt is None
    if fps is None:
        fps = recording.spacing / check_dt(STEP if dt is None else dt)
    fps = check_fps(fps)
    recording = replace(recording, fps=fps, clock=rows.clock)

    apart = f"{recording.spacing:.6g} apart in {rows.clock}"
    check_dt(
        recording.spacing / fps,
        f"{path}: rows are {apart}. Check --fps or --dt, since the time step",
    )
    speed = _brisk_speed(recording)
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
    return recording


def find_tables(path: Path) -> list[Path]:
    """`path` itself or, for a folder, the tables in it."""
    if not path.is_dir():
        return [path]
    files = [
        f for f in sorted(path.iterdir()) if f.suffix.lower() in _SUFFIXES and f.name[0] != "."
    ]
    if not files:
        raise InputError(f"{path} has no {', '.join(_SUFFIXES)} file")
    return files


def _as_text(identity: Any) -> str:
    """A CSV cell that no spreadsheet takes for a formula."""
    if not isinstance(identity, str):
        return str(identity)
    text = f"'{identity}" if identity.startswith(("=", "+", "-", "@", "\t", "\r")) else identity
    return '"{}"'.format(text.replace('"', '""')) if set(text) & set(',;"\n\r\t') else text


def _lines(result: TableForecast) -> Iterator[str]:
    """Each agent's rows, from one format call: several times as fast as pandas."""
    last, forecast = result
    frames = last.frame[:, None] + forecast.time * last.fps
    for identity, ahead, paths, chances in zip(
        last.id.tolist(), frames, forecast.paths, forecast.probability, strict=True
    ):
        name = _as_text(identity).replace("%", "%%")
        when = (np.format_float_positional(frame, 6, trim="-") for frame in ahead)
        steps = ["", *(f"{step},{frame},%.4f,%.4f\n" for step, frame in enumerate(when, 1))]
        rows = "".join(
            f"{name},{k},{chance:.6g},".join(steps) for k, chance in enumerate(chances.tolist(), 1)
        )
        yield rows % tuple(paths.ravel().tolist())


def write_forecast(path: str | Path, result: TableForecast) -> None:
    """Write a CSV with a row for each agent, future and step. Future 1 is the likeliest."""
    with (
        atomic_path(Path(path)) as scratch,
        scratch.open("w", encoding="utf-8", newline="") as file,
    ):
        file.write(f"id,future,probability,step,{result.last.clock},x,y\n")
        file.writelines(_lines(result))
