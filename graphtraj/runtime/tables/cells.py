"""A table's cells, as numbers or as names."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from graphtraj.runtime.arrays import refuse_first
from graphtraj.runtime.errors import InputError
from graphtraj.runtime.tables.layout import GROUP_SPACES, GROUPED, SPACED, DecimalMark

_WHOLE = re.compile(r"[-+]?(?:0|[1-9]\d*)(?:[.,]0*|(?:[.,]\d+)?[eE]\+?\d\d?)?")
_BLANK = re.compile(r"|nan|#?n/a|null|#[A-Z/0]+[!?]", re.IGNORECASE)  # as programs write it
_LONGEST_NAME = 200  # characters, since every row takes the room of the longest


def _as_whole(name: str) -> int | None:
    """The number that `name` spells, unless it is like 007 or 1.10, which are other ids."""
    if name.isdecimal() and name[0] != "0" and len(name) < 19:
        return int(name)
    if not _WHOLE.fullmatch(name):
        return None
    number = Decimal(name.replace(",", "."))
    return int(number) if abs(number) < 2**63 and number == int(number) else None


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

    def find_all(self, spellings: Sequence[str]) -> list[int]:
        """The columns with any of these names, in the order of the names."""
        return [self._only(name) for name in spellings if name in (self.names or ())]

    def find(self, spellings: Sequence[str]) -> int | None:
        """The column with the first of these names that the header has."""
        return next((self._only(name) for name in spellings if name in (self.names or ())), None)

    def _only(self, name: str) -> int:
        assert self.names is not None
        if self.names.count(name) > 1:
            raise InputError(
                f"{self.path}: the header has more than one column called {name}. "
                "Name them apart, there or with --columns"
            )
        return self.names.index(name)

    def without_first_column(self) -> Table:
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
            if (is_spaced := text.str.fullmatch(SPACED)).any():
                # In a row that is short of a cell, the space is a slip for the separator.
                is_whole = self.cells.dropna(axis=1, how="all").iloc[:, -1].notna()
                joined = text.str.replace(f"[{GROUP_SPACES}]", "", regex=True)
                text = text.mask(is_whole & is_spaced, joined)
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
        values = np.empty((len(columns), len(self.cells))).T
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

    def text(self, column: int, meaning: str) -> tuple[np.ndarray, list[str]]:
        """Each cell's number among the column's different texts, and those, as they are written."""
        cells = self.cells[column]
        if is_numeric_dtype(cells) and self.as_written is not None:
            cells = self.as_written([column])[column].loc[cells.index]
        codes, found = pd.factorize(cells)
        names = [str(name).strip() for name in found.tolist()] + [""] * bool((codes < 0).any())
        self.refuse(
            codes,
            [len(name) > _LONGEST_NAME for name in names],
            f"{meaning} has over {_LONGEST_NAME} characters",
        )
        return codes % max(len(names), 1), names

    def refuse(self, codes: np.ndarray, is_bad: list[bool], problem: str) -> None:
        """The first row whose text, by its code, `is_bad`."""
        if any(is_bad):
            refuse_first(np.array(is_bad)[codes], self.place, lambda _: problem)

    def labels(self, column: int, meaning: str) -> np.ndarray:
        """A column of ids: integers if all are, however written, or else their text as it is."""
        codes, names = self.text(column, meaning)
        numbers = list(map(_as_whole, names))
        if None not in numbers:
            return np.array(numbers, np.int64)[codes]
        self.refuse(codes, [bool(_BLANK.fullmatch(n)) for n in names], f"{meaning} is missing")
        is_text = np.array([number is None for number in numbers])[codes]
        if is_text.sum() == 1 and len(codes) > 20:
            problem = (
                f"{meaning} is {names[numbers.index(None)]!r}, but all others are whole numbers"
            )
            refuse_first(is_text, self.place, lambda _: problem)
        return np.array(names, str)[codes]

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
