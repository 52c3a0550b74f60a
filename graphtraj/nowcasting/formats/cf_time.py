"""The times of a NetCDF file, and the periods that its frames accumulate."""

from datetime import datetime, timedelta
from typing import Any

import numpy as np

from graphtraj.nowcasting.formats.cf_variables import Stored
from graphtraj.nowcasting.limits import MOST_FRAMES
from graphtraj.runtime.errors import import_extra

_NOT_VALID_TIMES = "start", "begin", "reference", "creat"
_CDO = "day as %Y%m%d"  # the unit of CDO's absolute times


def _dates(time: Stored, attrs: dict[str, Any]) -> np.ndarray | None:
    """To the nearest second, as a flat array. None if they are no dates that can be read."""
    units = str(attrs.get("units", ""))
    if time.is_numeric and " since " not in units and not units.startswith(_CDO):
        return None  # unread
    values = time.values.ravel()
    try:
        if values.dtype.kind in "OSU":
            texts = values.astype(str)
            dates = [datetime.fromisoformat(text) for text in texts]
            dates = [d.replace(tzinfo=None) - (d.utcoffset() or timedelta()) for d in dates]
        elif units.startswith(_CDO):
            days = (divmod(float(value), 1) for value in values)
            dates = [
                datetime.strptime(f"{day:.0f}", "%Y%m%d") + timedelta(part) for day, part in days
            ]
        elif " since " in units and np.isfinite(values).all():
            if units.startswith("nano"):  # xarray's
                values, units = values // 1000, units.replace("nano", "micro")
            calendar = attrs.get("calendar", "standard")
            dates = import_extra("cftime", "radar").num2date(values, units, calendar)
        else:
            return None
        exact = np.array([date.isoformat() for date in dates], "M8[us]")
    except ValueError, OverflowError:
        return None
    return (exact + np.timedelta64(500, "ms")).astype("M8[s]")


def valid_time(variables: dict[str, Stored], rain: Stored) -> tuple[Stored | None, Any]:
    """The variable with the frames' times, and those times, if there is one."""

    def is_valid_time(time: Stored) -> bool:
        names = f"{time.name} {time.attrs.get('standard_name')}".lower()
        return not any(word in names for word in _NOT_VALID_TIMES)

    dates = {
        time: _dates(time, time.attrs)
        for time in variables.values()
        if len(time.dims) <= 1
        and (time.size == 1 or (time.dims[0] in rain.dims and time.size <= MOST_FRAMES))
    }
    times = [time for time, found in dates.items() if found is not None]
    for is_likely in (
        lambda time: time.size > 1,
        is_valid_time,
        lambda time: time.name == "valid_time",
        lambda time: time.attrs.get("standard_name") == "time",
        lambda time: time.name == "time",
    ):
        times = [time for time in times if is_likely(time)] or times
    return (times[0], dates[times[0]]) if times else (None, None)


def periods(
    variables: dict[str, Stored], time: Stored, end: np.ndarray | None
) -> np.ndarray | None:
    """In minutes, from the bounds of `time`, or from a `start_time` to its dates `end`."""
    start = None
    bounds, first = (variables.get(n) for n in (time.attrs.get("bounds", ""), "start_time"))
    if bounds is not None and bounds.size == 2 * time.size:
        both = _dates(bounds, time.attrs | bounds.attrs)
        start, end = (None, None) if both is None else both.reshape(-1, 2).T
    elif first is not None and first.size == time.size:
        start = _dates(first, first.attrs)
    if start is None or end is None:
        return None
    return (end - start) / np.timedelta64(1, "m")
