"""Columns of timestamps: numbers in some unit, dates with times, or times of day."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from graphtraj.runtime.arrays import refuse_first
from graphtraj.runtime.errors import InputError
from graphtraj.runtime.tables.cells import Table

FRAME_NAMES = [f"frame{end}" for end in ("", "id", "number", "no", "num", "nr", "index", "idx")]
# These may mean something else, so a time goes before them.
VAGUE_FRAME_NAMES = "imageid", "imgid", "frames", "framecount", "f", "step", "timestep"
_CLOCKS = ("time", "timestamp", "t", "ts", "datetime", "frametime", "elapsed", "date")
_UNITS = {
    1.0: ("s", "sec", "secs", "seconds"),
    1e3: ("ms", "msec", "millis", "milliseconds"),
    1e6: ("us", "µs", "usec", "micros", "microseconds"),
    1e9: ("ns", "nsec", "nanos", "nanoseconds"),
}
_TIME_NAMES = (
    {
        clock + unit: rate
        for rate, units in _UNITS.items()
        for clock in _CLOCKS
        for unit in units
        if clock + unit not in _CLOCKS
    }
    | dict.fromkeys(_CLOCKS)
    | {unit: rate for rate, units in _UNITS.items() for unit in units if unit not in ("s", "us")}
)
_UNIX_SECONDS = 1.2e9, 4.2e9  # from the year 2008 to 2103
_TIME_OF_DAY = r"^(?:(\d+):)?(\d+):(\d\d(?:\.\d*)?)$"
_DAY = 86_400  # seconds


class Times(NamedTuple):
    """When each row was."""

    values: np.ndarray
    """As floats, [R]. Dates are seconds since 1970."""
    per_second: float | None
    """How much they grow in a second, if the file shows it."""
    kind: str = "time"
    """`"time"` for numbers; `"date"` or, where they had a time zone, `"utc"` for dates."""


def find_time(table: Table) -> tuple[int, float | None] | None:
    """The column whose name says that it holds times, and their units in a second if it says."""
    column = table.find(list(_TIME_NAMES))
    return None if column is None or not table.names else (column, _TIME_NAMES[table.names[column]])


def is_fractional(values: np.ndarray) -> bool:
    """Whether numbers without a name are seconds. A single fraction is a slip among frames."""
    return int(np.count_nonzero(values != values.round())) > max(len(values) // 10, 1)


def unix_unit(values: np.ndarray) -> float | None:
    """The units in a second with which all `values` are the time since 1970, in our age."""
    (low, high), least, most = _UNIX_SECONDS, values.min(initial=np.inf), values.max(initial=0)
    return next((unit for unit in _UNITS if low * unit <= least <= most < high * unit), None)


def parse_dates(texts: pd.Index) -> np.ndarray:
    """Seconds for each ISO 8601 date with its time, or each time of day. NaN for other text."""
    texts = texts.str.replace(",", ".")
    if texts.str.match(_TIME_OF_DAY).any():
        hours, minutes, seconds = texts.str.extract(_TIME_OF_DAY).to_numpy(float).T
        return 3600 * np.nan_to_num(hours) + 60 * minutes + seconds
    dates = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
    return (dates - pd.Timestamp(0, tz="UTC")).total_seconds().to_numpy(float)


def holds_dates(table: Table, column: int) -> bool:
    """Whether the column has dates or times of day, and not numbers."""
    return any(re.search(r"\d:\d\d", str(cell)) for cell in table.cells[column].to_numpy()[:5])


def read_times(table: Table, column: int, per_second: float | None = None) -> Times:
    """A column of timestamps. `per_second` is what its name says."""
    if not holds_dates(table, column):
        values = table.numbers([column], ["time"])[:, 0]
        return Times(values, unix_unit(values) or per_second)
    codes, names = table.text(column, "time")
    texts = pd.Index(names, dtype=str)
    seconds = parse_dates(texts)[codes]
    refuse_first(
        np.isnan(seconds),
        table.place,
        lambda row: (
            f"the time is {texts[codes[row]]!r}. Write it in seconds, as 13:45:07.25, "
            "or as 2026-05-31 13:45:07.25"
        ),
    )
    if not texts.str.match(_TIME_OF_DAY).any():
        has_zone = texts.str.contains(r":\d\d(?:[.,]\d*)? ?(?:Z|[-+]\d)").any()
        return Times(seconds, 1.0, "utc" if has_zone else "date")
    if 0.99 * _DAY < np.diff(np.unique(seconds)).max(initial=0) < _DAY:
        raise InputError(f"{table.path}: the times cross midnight. Write them with their dates")
    return Times(seconds, 1.0)
