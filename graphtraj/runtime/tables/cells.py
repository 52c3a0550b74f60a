"""A table's cells, as numbers or as names."""

import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from graphtraj.runtime.arrays import refuse_first
from graphtraj.runtime.errors import InputError
from graphtraj.runtime.tables.integrity import check_end, count_lines
from graphtraj.runtime.tables.layout import (
    GROUPED,
    Columns,
    DecimalMark,
    Layout,
    find_layout,
    plain_names,
)

_WHOLE = r"[-+]?(?:0|[1-9]\d*)(?:[.,]0*|(?:[.,]\d+)?[eE]\+?\d\d?)?"  # so not 007, nor 1.10
_BLANK = r"|nan|n/a|null|#[A-Z/0]+[!?]|#N/A"  # what programs write for a missing value
_LONGEST_NAME = 200  # characters, since every row takes the room of the longest


@dataclass(frozen=True)
class Table:
    """Cells by column number, indexed by their line in the file."""

    path: Path
    cells: pd.DataFrame
    names: list[str] | None
    """In lower case, and with only their letters and digits."""
    decimal: DecimalMark = None
    """As the user gave it."""
    as_written: Callable[[list[int]], pd.DataFrame] | None = None
    """Reads some columns again, as text."""

    @property
    def width(self) -> int:
        return self.cells.shape[1]

    def place(self, row: int) -> str:
        return f"{self.path}, line {self.cells.index[row]}"

    def find(self, spellings: Sequence[str]) -> int | None:
        """The column with the first of these names that the header has."""
        names = self.names or []
        name = next((name for name in spellings if name in names), None)
        if names.count(name or "?") > 1:
            raise InputError(
                f"{self.path}: the header has more than one column called {name}. "
                "Name them apart, there or with --columns"
            )
        return None if name is None else names.index(name)

    def without_first_column(self) -> "Table":
        def shifted(cells: pd.DataFrame) -> pd.DataFrame:
            return cells.rename(columns=lambda column: column - 1)

        read = self.as_written
        return replace(
            self,
            cells=shifted(self.cells.iloc[:, 1:]),
            as_written=read and (lambda some: shifted(read([column + 1 for column in some]))),
        )

    def floats(self, column: int) -> np.ndarray:
        """A column, unchecked: NaN stands for a cell that is no number."""
        cells = self.cells[column]
        if not is_numeric_dtype(cells):
            text = cells.astype(str).str.strip()
            if self.decimal is not None:
                other = ".,".replace(self.decimal, "")
                is_grouped = text.str.fullmatch(
                    GROUPED.format(other) + rf"(?:[{self.decimal}]\d*)?"
                )
                text = text.where(is_grouped | ~text.str.contains(other, regex=False))
                text = text.str.replace(other, "")
            cells = pd.to_numeric(text.str.replace(",", "."), errors="coerce")
        return cells.to_numpy(float)

    def numbers(self, columns: Sequence[int], meanings: Sequence[str]) -> np.ndarray:
        """These columns as finite floats, [rows, columns]. `meanings` name them in errors."""
        if self.decimal is None:
            self._check_marks(list(columns))
        values = np.empty((len(self.cells), len(columns)))
        for number, column in enumerate(columns):
            values[:, number] = self.floats(column)
        if not (is_finite := np.isfinite(values)).all():
            row, number = np.argwhere(~is_finite)[0]
            cell = self.cells[columns[number]].iloc[row]
            problem = (
                "is missing" if pd.isna(cell) else f"is {str(cell)[:40]!r}, not a finite number"
            )
            raise InputError(f"{self.place(row)}: {meanings[number]} {problem}")
        return values

    def text(self, column: int, meaning: str) -> tuple[np.ndarray, pd.Index]:
        """Each cell's number among the column's different texts, and those, as they are written."""
        cells = self.cells[column]
        if is_numeric_dtype(cells) and self.as_written is not None:
            cells = self.as_written([column])[column].loc[cells.index]
        codes, names = pd.factorize(cells, use_na_sentinel=False)
        names = pd.Index(["" if pd.isna(name) else str(name).strip() for name in names], dtype=str)
        refuse_first(
            (names.str.len() > _LONGEST_NAME)[codes],
            self.place,
            lambda _: f"{meaning} has over {_LONGEST_NAME} characters",
        )
        return codes, names

    def labels(self, column: int, meaning: str) -> np.ndarray:
        """A column of ids: integers if all are, however written, or else their text as it is."""
        codes, names = self.text(column, meaning)
        is_missing, is_whole = names.str.fullmatch(_BLANK, case=False), names.str.fullmatch(_WHOLE)
        refuse_first(is_missing[codes], self.place, lambda _: f"{meaning} is missing")
        if is_whole.any() and (is_stray := ~is_whole[codes]).sum() == 1 and len(codes) > 20:
            row = int(is_stray.argmax())
            raise InputError(
                f"{self.place(row)}: {meaning} is {names[codes[row]]!r}, "
                "but all others are whole numbers"
            )
        if is_whole.all():
            numbers = [Decimal(name.replace(",", ".")) for name in names]
            if all(abs(number) < 2**63 and number == int(number) for number in numbers):
                return np.array([int(number) for number in numbers], np.int64)[codes]
        return names.to_numpy(str)[codes]

    def _check_marks(self, columns: list[int]) -> None:
        """Refuse a mark that may separate thousands, in columns that pandas left as text."""
        if self.as_written is None or all(is_numeric_dtype(self.cells[c]) for c in columns):
            return
        text = self.as_written(columns).stack().dropna().str.strip()
        text = text[text.str.fullmatch(r"[-+\d.,eE]+")]
        marked = {mark: text[text.str.contains(mark, regex=False)] for mark in ",."}
        for mark, cells in marked.items():
            is_grouped = cells.str.fullmatch(GROUPED.format(mark) + r"(?:[.,]\d+)?")
            is_mixed = all(map(len, marked.values()))
            if is_grouped.any() and (is_mixed or (is_grouped.all() and len(cells) < len(text))):
                (line, _), cell = next(cells[is_grouped].items())
                name = "comma" if mark == "," else "point"
                raise InputError(
                    f"{self.path}, line {line}: {cell!r} has a {name} "
                    "that may separate thousands. Give the decimal mark with --decimal"
                )


def _names(path: Path, layout: Layout, columns: Columns, unnamed: Sequence[str]) -> Any:
    if columns is not None:
        if len(names := plain_names(columns)) > layout.width:
            raise InputError(f"{path} has {layout.width} columns, but --columns names {len(names)}")
        return names
    if layout.names is None and unnamed:
        width = max(n + 1 for row in layout.rows for n, cell in enumerate(row) if cell)
        first = [row[0] for row in layout.rows]
        is_index = any(first == [str(n + at) for n in range(len(first))] for at in (0, 1))
        # Frames count as an index does, where they have one row each. Then the id repeats.
        is_index = is_index and len({row[1] for row in layout.rows}) > 1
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
    refuse_first(
        cells.iloc[:, layout.usual_width :].notna().to_numpy(),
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
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            cells = pd.read_csv(
                path,
                sep=layout.separator,
                names=range(layout.width),
                skiprows=layout.skipped,
                skip_blank_lines=False,
                skipinitialspace=True,
                keep_default_na=False,
                na_values=[""],
                encoding="utf-8-sig",
                encoding_errors="replace",
                compression=None,
                **options,
            )
    except pd.errors.ParserError as error:
        if "out of memory" in str(error):
            raise MemoryError from None
        raise InputError(f"{path}: {str(error).strip().rpartition('error: ')[2]}") from None
    cells.index += layout.skipped + 1
    if cells[0].isna().any():
        cells = cells.dropna(how="all")
    for _, text in cells.select_dtypes(exclude="number").items():
        if spills := [cell for cell in text.dropna().unique() if "\n" in str(cell)]:
            line = (text == spills[0]).idxmax()
            raise InputError(f"{path}, line {line}: a quotation mark is not closed")
    return cells
