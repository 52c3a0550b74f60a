"""Reads recordings, and writes forecasts."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from graphtraj.forecasting.formats import read_rows
from graphtraj.forecasting.records import TableForecast, Trajectories
from graphtraj.forecasting.time_step import with_time_step
from graphtraj.forecasting.validation import as_trajectories, check_dt, check_fps
from graphtraj.runtime.arrays import as_path, check_kind
from graphtraj.runtime.errors import InputError
from graphtraj.runtime.tables import Columns, DecimalMark, text_cells, write_lines

_SUFFIXES = (".txt", ".csv", ".tsv", ".ndjson")


def read_trajectories(
    path: str | Path,
    fps: float | None = None,
    dt: float | None = None,
    *,
    columns: Columns = None,
    decimal: DecimalMark = None,
) -> Trajectories:
    """Read a table of frame, id, x and y in metres, or a TrajNet++ `.ndjson` file.

    The time step comes from `fps` or `dt`, or else from the file. If neither gives it, rows are
    taken to be 0.4 s apart, with a warning, but only where people then move at a walking pace.

    Args:
        path: The file.
        fps: Frame numbers a second.
        dt: Seconds between an agent's consecutive rows.
        columns: Names for a table's columns, in place of a header.
        decimal: A table's decimal mark, `"."` or `","`. The other may then separate thousands.
    """
    path = as_path(path)
    fps, dt = None if fps is None else check_fps(fps), None if dt is None else check_dt(dt)
    if fps is not None and dt is not None:
        raise InputError("give either the frame rate (--fps) or the time step (--dt)")
    rows = read_rows(path, columns, decimal)
    recording = as_trajectories(*rows[:3], rows.fps or 1, path.name, rows.place)
    if recording.by_agent[1].all() and len(np.unique(rows.frame)) > 2:
        raise InputError(
            f"{path}: every row has another id. The id must name the agent, not the row"
        )
    return with_time_step(recording, rows, fps, dt, path)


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


def _lines(result: TableForecast) -> Iterator[str]:
    """Each agent's rows, from one format call: several times as fast as pandas."""
    last, forecast = result
    frames = last.frame[:, None] + forecast.time * last.fps
    for identity, ahead, paths, chances in zip(
        text_cells(last.id).tolist(), frames, forecast.paths, forecast.probability, strict=True
    ):
        name = str(identity).replace("%", "%%")
        when = last.format_frames(ahead)
        steps = ["", *(f"{step},{frame},%.4f,%.4f\n" for step, frame in enumerate(when, 1))]
        rows = "".join(
            f"{name},{k},{chance:.6g},".join(steps) for k, chance in enumerate(chances.tolist(), 1)
        )
        yield rows % tuple(paths.ravel().tolist())


def write_forecast(path: str | Path, result: TableForecast) -> None:
    """Write a CSV with a row for each agent, future and step. Future 1 is the likeliest."""
    check_kind(result, TableForecast, "Forecaster.predict_table")
    clock = "frame" if result.last.clock == "frame" else "time"
    write_lines(path, _lines(result), f"id,future,probability,step,{clock},x,y\n")
