"""Reads a table of numbers as people save it: any usual separator, with or without a header."""

import csv
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from graphtraj.runtime.errors import InputError

_LINES_INSPECTED = 40
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|[-+]?inf", re.IGNORECASE)
_WHOLE = r"[-+]?(?:0|[1-9]\d*)(?:[.,]0*|(?:[.,]\d+)?[eE]\+?\d\d?)?"  # so not 007, nor 1.10
_COMMENT = re.compile(r"%|#(?!N/A|[A-Z/0]+[!?])")  # but not a spreadsheet's #DIV/0!
_SPACES = r"\s+"


@dataclass(frozen=True)
class Table:
    """Cells by column number, indexed by their line in the file. `names` is the header, if any, in
    lower case and with only its letters and digits."""

    path: Path
    cells: pd.DataFrame
    names: list[str] | None
    read_again: Callable[..., pd.DataFrame] | None = None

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
            raise InputError(f"{self.path}: the header has more than one column called {name}")
        return None if name is None else names.index(name)

    def floats(self, column: int) -> np.ndarray:
        """A column, unchecked: NaN stands for a cell that is no number."""
        cells = self.cells[column]
        if not pd.api.types.is_numeric_dtype(cells):
            cells = pd.to_numeric(cells.astype(str).str.replace(",", "."), errors="coerce")
        return cells.to_numpy(float)

    def numbers(self, columns: Sequence[int], meanings: Sequence[str]) -> np.ndarray:
        """These columns as finite floats, [rows, columns]. `meanings` name them in errors."""
        values = np.empty((len(self.cells), len(columns)))
        for number, column in enumerate(columns):
            values[:, number] = self.floats(column)
        if len(bad := np.argwhere(~np.isfinite(values))):
            row, number = bad[0]
            cell = self.cells[columns[number]].iloc[row]
            problem = (
                "is missing" if pd.isna(cell) else f"is {str(cell)[:40]!r}, not a finite number"
            )
            raise InputError(f"{self.place(row)}: {meanings[number]} {problem}")
        self._check_commas(self.cells[list(columns)])
        return values

    def labels(self, column: int, meaning: str) -> np.ndarray:
        """A column of names: integers if all are, however written, or else their text as it is."""
        assert self.read_again is not None
        cells = self.read_again(dtype={column: str})[column]
        codes, names = pd.factorize(cells.fillna(""))
        names = names.str.strip()
        if (missing := names.str.lower().isin(["", "nan"])[codes]).any():
            raise InputError(f"{self.place(int(missing.argmax()))}: {meaning} is missing")
        if names.str.fullmatch(_WHOLE).all():
            numbers = [Decimal(name.replace(",", ".")) for name in names]
            if all(abs(number) < 2**63 and number == int(number) for number in numbers):
                return np.array([int(number) for number in numbers])[codes]
        return names.to_numpy(str)[codes]

    def _check_commas(self, cells: pd.DataFrame) -> None:
        """A comma was read as the decimal mark. Refuse the file if it may separate thousands."""
        if all(map(pd.api.types.is_numeric_dtype, cells.dtypes)):
            return
        if self.read_again is not None:  # as written, since 1.000 has become 1 by now
            cells = self.read_again(dtype=str)[cells.columns]
        text = cells.astype(str).stack().str.strip().str.removesuffix(".0")
        commas = text[text.str.contains(",", regex=False)]
        like_thousands = commas.str.fullmatch(r"-?[1-9]\d{0,2},\d{3}").all() and len(commas) < len(
            text
        )
        if len(commas) and (like_thousands or text.str.contains(".", regex=False).any()):
            raise InputError(
                f"{self.path}, line {commas.index[0][0]}: {commas.iloc[0]!r} has a comma that may "
                "separate thousands. Use one decimal mark, and no thousands separator"
            )


def as_text_cell(value: Any) -> str:
    """A CSV cell that no spreadsheet takes for a formula."""
    if not isinstance(value, str):
        return str(value)
    text = f"'{value}" if value.startswith(("=", "+", "-", "@", "\t", "\r")) else value
    return '"{}"'.format(text.replace('"', '""')) if set(text) & set(',;"\n\r\t') else text


def _separator(line: str) -> str:
    for separator in ";\t|":
        if separator in line.strip():
            return separator
    words = line.split()
    spaced = len(words) > 1 and all(_NUMBER.fullmatch(w) and w[-1] != "," for w in words)
    return "," if "," in line and not spaced else _SPACES


def _split(line: str, separator: str) -> list[str]:
    if separator == _SPACES:
        return line.split()
    fields = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [field.strip() for field in fields]


def _is_data(fields: list[str]) -> bool:
    """Several numbers, so that a row with one bad cell is reported and not taken for a title."""
    numbers = sum(bool(_NUMBER.fullmatch(field)) for field in fields)
    return numbers >= 3 or numbers == sum(map(bool, fields)) == 2


def _header(above: list[list[str]], row: list[str] | None, separator: str) -> list[str] | None:
    """The line that names the columns, among those `above` the first `row` of data."""
    wordy = [line for line in above if sum(map(bool, line)) > 3]
    # A title has another width than the data, and a line of units comes after the names.
    fitting = [line for line in wordy if row is None or len(line) == len(row)]
    if fitting or row is None or not wordy or wordy[-1] is not above[-1]:
        return next(iter(fitting), None)
    # Any sentence has several words, so between spaces only R's header, one name short, counts.
    return wordy[-1] if separator != _SPACES or len(wordy[-1]) == len(row) - 1 else None


def read_table(path: Path) -> Table:
    """Lines above the first row of numbers are a title, except for one that names the columns."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = [line.rstrip("\n") for line in islice(file, _LINES_INSPECTED)]
    if any("\0" in line for line in lines):
        raise InputError(f"{path} is not UTF-8 text; save it as CSV in UTF-8")
    rows = [line for line in lines if _is_data(_split(line, _separator(line)))]
    filled = [line for line in lines if re.search(r"\w", line)]
    if not filled and len(lines) < _LINES_INSPECTED:
        return Table(path, pd.DataFrame(), None)

    separator = _separator(max(rows, key=len) if rows else (filled or lines)[-1])
    fields = [_split(line.lstrip("#%"), separator) for line in lines]
    commented = [bool(_COMMENT.match(line)) for line in lines]
    data = [n for n, row in enumerate(fields) if _is_data(row) and not commented[n]]
    first = data[0] if data else len(lines)
    header = _header(fields[:first], fields[first] if data else None, separator)
    if header is not None:  # beside a column of text, one bad cell leaves a row few numbers
        for n in reversed(range(fields.index(header) + 1, first)):
            fits = len(fields[n]) == len(header) and not commented[n]
            first = n if fits and any(map(_NUMBER.fullmatch, fields[n])) else first
    if not data and (header is None or len(filled) > 1):
        raise InputError(f"{path}: found no row of numbers in the first {len(lines)} lines")
    if header is not None and data and any(fields[first][len(header) :]):
        raise InputError(
            f"{path}, line {first + 1}: the row has {len(fields[first])} columns, "
            f"but the header names only {len(header)}"
        )
    width = max(len(row) for row in [header or [], *(fields[n] for n in data)])
    names = None if header is None else [re.sub(r"[\W_]", "", name.lower()) for name in header]
    read = partial(_read_cells, path, separator, first, width, names is not None)
    return Table(path, read(), names, read)


def _read_cells(
    path: Path, separator: str, skipped: int, width: int, named: bool, dtype: Any = None
) -> pd.DataFrame:
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            cells = pd.read_csv(
                path,
                sep=separator,
                names=range(width),
                dtype=dtype,
                skiprows=skipped,
                skip_blank_lines=False,
                skipinitialspace=True,
                keep_default_na=False,
                na_values=[""],
                encoding="utf-8-sig",
                encoding_errors="replace",
                compression=None,
            )
    except pd.errors.ParserError as error:
        raise InputError(f"{path}: {str(error).strip().rpartition('error: ')[2]}") from None
    cells.index += skipped + 1
    cells = cells.dropna(how="all")
    for _, text in cells.select_dtypes(exclude="number").items():
        if (spills := text.astype(str).str.contains("\n", na=False)).any():
            raise InputError(f"{path}, line {spills.idxmax()}: a quotation mark is not closed")
    while not named and cells.shape[1] and cells.iloc[:, -1].isna().all():  # trailing separators
        cells = cells.iloc[:, :-1]
    return cells
