"""Checks the arrays that users hand over, with errors that name the row."""

from collections.abc import Callable, Sequence, Sized
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch

from graphtraj.runtime.errors import InputError

Place = Callable[[int], str]  # names a row in an error

MOST_ROWS = 20_000_000  # of detections or positions
LARGEST_FRAME = 2**53  # beyond this, frame numbers that pass through floats are no longer exact


def row_number(row: int) -> str:
    return f"row {row}"


def refuse_first(bad: np.ndarray, place: Place, problem: Callable[[int], str]) -> None:
    if bad.any():
        row = int(np.argwhere(bad)[0, 0])
        raise InputError(f"{place(row)}: {problem(row)}")


def first_repeat(keys: Sequence[np.ndarray]) -> tuple[int, int] | None:
    """The first row that equals an earlier one in all `keys`, each [N], and that earlier one."""
    mixed = np.zeros(len(keys[0]), np.uint64)
    for key in keys:  # sorting one hash is several times as fast as sorting by all the keys
        key = np.unique(key, return_inverse=True)[1] if key.dtype.kind == "U" else key
        mixed += key.astype(np.float64 if key.dtype.kind == "f" else np.int64).view(np.uint64)
        mixed ^= mixed >> np.uint64(31)
        mixed *= np.uint64(0x9E3779B97F4A7C15)
    ordered, seen = np.sort(mixed), dict[tuple[Any, ...], int]()
    if len(twice := ordered[1:][ordered[1:] == ordered[:-1]]) == 0:
        return None
    for row in np.flatnonzero(np.isin(mixed, twice)).tolist():
        if (first := seen.setdefault(tuple(key[row] for key in keys), row)) != row:
            return row, first
    return None


def refuse_repeat(keys: Sequence[np.ndarray], place: Place, problem: Callable[[int], str]) -> None:
    if repeat := first_repeat(keys):
        again, first = repeat
        raise InputError(
            f"{place(again)}: {problem(again)} (also at {place(first).rpartition(', ')[2]})"
        )


def check_count(values: Any, most: int, what: str) -> None:
    """Refuse more than `most` rows, before they are converted."""
    if isinstance(values, Sized) and getattr(values, "shape", None) != () and len(values) > most:
        raise InputError(f"there are {len(values):,} {what}, and the limit is {most:,}")


def check_kind(value: Any, kind: type, source: str) -> None:
    """Refuse what is no `kind`, and say which function is the `source` of one."""
    if not isinstance(value, kind):
        raise InputError(f"expected {kind.__name__}, as from {source}, not {type(value).__name__}")


def as_path(path: Any, name: str = "the path") -> Path:
    if not isinstance(path, (str, PathLike)):
        raise InputError(f"{name} must name a file or a folder, not be a {type(path).__name__}")
    return Path(path)


def as_number(value: Any, name: str, low: float, high: float, unit: str = "") -> float:
    """`value` as a float from `low` to `high`."""
    try:
        number = float(value)
    except TypeError, ValueError, RuntimeError:
        raise InputError(f"{name} must be a number, not {value!r}") from None
    if not low <= number <= high:
        raise InputError(
            f"{name} must be from {low:g} to {high:g} {unit}".strip() + f", not {value}"
        )
    return number


def as_array(values: Any, name: str, dtype: Any, shape: tuple[int | str, ...]) -> np.ndarray:
    """`values` as an array of `shape`, in which a letter stands for any size."""
    if isinstance(values, torch.Tensor):
        values = values.detach().cpu()
        values = values.float() if values.dtype == torch.bfloat16 else values
    if getattr(getattr(values, "dtype", None), "kind", None) in ("M", "m"):
        raise InputError(f"{name} must be numbers, not times. Only a file may hold timestamps")
    try:
        if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
            values = np.ma.filled(values.astype(float), np.nan)
        array = np.asarray(values, dtype=dtype)
    except (TypeError, ValueError, OverflowError, RuntimeError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from None
    if array.shape == (0,) and len(shape) == 2:
        array = array.reshape(0, shape[1] if isinstance(shape[1], int) else 1)
    if array.ndim != len(shape) or any(
        isinstance(wanted, int) and wanted != size
        for wanted, size in zip(shape, array.shape, strict=True)
    ):
        wanted = ", ".join(map(str, shape))
        raise InputError(f"{name} must have shape [{wanted}], not {list(array.shape)}")
    return array


def expand_ranges(starts: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For ranges with these `starts` and `counts`: each member's range, and the member."""
    which = np.repeat(np.arange(len(counts)), counts)
    return which, starts[which] + np.arange(len(which)) - (counts.cumsum() - counts)[which]
