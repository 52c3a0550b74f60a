"""From a file to a `Table`, by pandas."""

import re
import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from pandas.api.types import is_numeric_dtype

from graphtraj.runtime.arrays import refuse_first
from graphtraj.runtime.errors import InputError
from graphtraj.runtime.tables.cells import Table
from graphtraj.runtime.tables.integrity import check_end, count_lines
from graphtraj.runtime.tables.layout import (
    NUMBER,
    Columns,
    DecimalMark,
    Layout,
    find_layout,
    plain_names,
)


def _names(path: Path, layout: Layout, columns: Columns, unnamed: Sequence[str]) -> Any:
    if columns is not None:
        if len(names := plain_names(columns)) > layout.width:
            raise InputError(f"{path} has {layout.width} columns, but --columns names {len(names)}")
        return names
    if layout.names is None and unnamed:
        width = max(n + 1 for row in layout.rows for n, cell in enumerate(row) if cell)
        # Frames differ as an index does, where they have one row each. Then the id repeats.
        first, second = ({row[n] for row in layout.rows} for n in (0, 1))
        is_index = (
            len(first) == len(layout.rows) and all(map(str.isdigit, first)) and len(second) > 1
        )
        if width == len(unnamed) + is_index or width == len(unnamed):
            return [""] * (width - len(unnamed)) + list(unnamed)
    return layout.names


def read_table(
    path: Path,
    columns: Columns = None,
    decimal: DecimalMark = None,
    unnamed: Sequence[str] = (),
    as_text: Sequence[str] = (),
) -> Table:
    """Read a table as people save it.

    Args:
        path: UTF-8 text, separated by commas, semicolons, tabs or spaces.
        columns: Names for the first columns, in place of any header.
        decimal: The decimal mark. The other one may then separate thousands.
        unnamed: The names of a table without a header, if it has as many columns beside an index.
        as_text: Names of columns that are no numbers to count with, such as ids.
    """
    if decimal not in (None, ".", ","):
        raise InputError(f"the decimal mark must be '.' or ',', not {decimal!r}")
    lines = count_lines(path)
    if (layout := find_layout(path)) is None:
        return Table(path, pd.DataFrame(), None)
    check_end(path, layout.separator, lines)
    names = _names(path, layout, columns, unnamed)
    types = {column: str for column, name in enumerate(names or []) if name in as_text}
    mark = decimal or ("," if layout.marks == {","} else ".")
    # Where semicolons separate, 1.020 may be a thousand. So it is left for a closer look.
    has_points = any(re.search(r"\d\.\d", cell) for row in layout.rows for cell in row)
    if decimal is None and layout.separator == ";" and not layout.marks and has_points:
        mark = ","
    read = partial(_read_cells, path, layout)
    cells = read(dtype=types, decimal="." if layout.separator == "," and not decimal else mark)
    for column in range(layout.usual_width, layout.width):
        refuse_first(
            cells[column].notna().to_numpy(),
            Table(path, cells, names).place,
            lambda _: f"the row has more than the {layout.usual_width} columns of the others",
        )
    # Lines may end in a separator.
    while names is None and cells.shape[1] and cells.iloc[:, -1].isna().all():
        cells = cells.iloc[:, :-1]

    def as_written(some: list[int]) -> pd.DataFrame:
        return read(dtype=dict.fromkeys(some, str))[some]

    return Table(path, cells, names, decimal, as_written)


def _read_cells(path: Path, layout: Layout, **options: Any) -> pd.DataFrame:
    try:
        with (
            path.open("rb") as file,
            warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning),
        ):
            file.seek(layout.offset)  # `skiprows` would let a quotation mark in a title eat rows
            cells = pd.read_csv(
                file,
                sep=layout.separator,
                names=range(layout.width),
                skip_blank_lines=False,
                skipinitialspace=True,
                keep_default_na=False,
                na_values=[""],
                encoding="utf-8",
                encoding_errors="replace",
                **options,
            )
    except pd.errors.ParserError as error:
        if "out of memory" in str(error):
            raise MemoryError from None
        problem = re.sub(
            r"(line|row) (\d+)",
            lambda found: f"line {int(found[2]) + layout.skipped + (found[1] == 'row')}",
            str(error).strip().rpartition("error: ")[2],
        )
        raise InputError(f"{path}: {problem}") from None
    cells.index += layout.skipped + 1
    for column in [column for column, kind in cells.dtypes.items() if not is_numeric_dtype(kind)]:
        if "\n" in "".join(map(str, cells[column].unique().tolist())):
            cells = _past_line_breaks(path, cells, column)
    return cells.dropna(how="all") if cells[0].isna().any() else cells


def _past_line_breaks(path: Path, cells: pd.DataFrame, column: int) -> pd.DataFrame:
    """A note may have several lines. A cell that holds what could be a row has swallowed it."""
    text = cells[column].fillna("").astype(str)
    breaks = text.str.count("\n").to_numpy(int)
    cells, text = (part.set_axis(cells.index + breaks.cumsum() - breaks) for part in (cells, text))
    for line, cell in text[breaks > 0].items():
        if sum(map(bool, map(NUMBER.fullmatch, re.split(r"[\s;,|]+", cell)))) >= 3:
            raise InputError(f"{path}, line {line}: a quotation mark is not closed")
    return cells
