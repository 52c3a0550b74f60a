"""Writes CSV files, whole or not at all, and several times as fast as pandas."""

from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from graphtraj.runtime.files import atomic_path

_ROWS_AT_ONCE = 100_000


def _as_text(name: str) -> str:
    text = f"'{name}" if name.startswith(("=", "+", "-", "@", "\t", "\r")) else name
    return '"{}"'.format(text.replace('"', '""')) if set(text) & set(',;"\n\r\t') else text


def text_cells(values: np.ndarray) -> np.ndarray:
    """Names as CSV cells that no spreadsheet takes for a formula, [N]. Numbers stay as they are."""
    if values.dtype.kind != "U":
        return values
    names, number = np.unique(values, return_inverse=True)
    return np.array(list(map(_as_text, names.tolist())), str)[number]


def write_lines(path: str | Path, lines: Iterable[str], header: str = "") -> None:
    with (
        atomic_path(Path(path)) as scratch,
        scratch.open("w", encoding="utf-8", newline="") as file,
    ):
        file.writelines(chain([header], lines))


def write_rows(path: str | Path, line: str, columns: Sequence[Any], header: str = "") -> None:
    """Write `line % row` for each row of `columns`, which are arrays [N] or single values."""
    columns = np.broadcast_arrays(*columns)
    blocks = (
        zip(*(column[start : start + _ROWS_AT_ONCE].tolist() for column in columns), strict=True)
        for start in range(0, len(columns[0]), _ROWS_AT_ONCE)
    )
    write_lines(path, map(line.__mod__, chain.from_iterable(blocks)), header)
