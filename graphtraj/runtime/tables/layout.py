"""Works out from a table's first lines how it was saved: separator, title, header, decimal mark."""

import csv
import re
from collections.abc import Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import mode
from typing import Literal, NamedTuple

from graphtraj.runtime.errors import InputError

Columns = str | Sequence[str] | None  # names in place of a header: a list, or joined by commas
DecimalMark = Literal[".", ","] | None

SPACES = r"\s+"
NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|[-+]?inf", re.IGNORECASE)
GROUPED = r"[-+]?[1-9]\d{{0,2}}(?:[{0}]\d{{3}})+"  # thousands, with the mark filled in

_LINES_INSPECTED = 100
_LONGEST_LINE = 1_000_000  # characters
_VALUE = re.compile(rf"{NUMBER.pattern}|\d[\d.,]*\d|[-\d/.T ]*\d:\d\d\S*", re.IGNORECASE)
_COMMENT = re.compile(r"%|#(?!N/A|[A-Z/0]+[!?])")  # but not a spreadsheet's #DIV/0!
_PLACEHOLDER = re.compile(r"(v|col|column|field|var|unnamed)?\d*")


class Layout(NamedTuple):
    """What pandas must be told."""

    separator: str
    skipped: int
    """Lines above the first row."""
    width: int
    usual_width: int
    """Beyond this, a row may have only empty cells."""
    names: list[str] | None
    """The columns' names, in lower case and with only their letters and digits."""
    marks: set[str]
    """Which of "." and "," the first rows have in numbers where they must be decimal marks."""
    rows: list[list[str]]
    """The first rows."""


def plain_names(names: str | Sequence[str]) -> list[str]:
    names = names.split(",") if isinstance(names, str) else names
    return [re.sub(r"[\W_]", "", str(name).lower()) for name in names]


def split(line: str, separator: str) -> list[str]:
    if separator == SPACES:
        line, separator = " ".join(line.split()), " "
    try:
        fields = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:  # a cell of over 128 kB
        return [line]
    return [field.strip() for field in fields]


def _separator(line: str) -> str:
    outside_quotes = re.sub(r'"[^"]*"', "0", line.strip())
    for separator in ";\t|":
        if separator in outside_quotes:
            return separator
    # Between spaces, a comma is a decimal mark.
    words = outside_quotes.split()
    with_commas = [word for word in words if "," in word]
    is_spaced = len(words) > 1 and all(NUMBER.fullmatch(w) and w[-1] != "," for w in with_commas)
    return "," if with_commas and not is_spaced else SPACES


def _count_values(fields: list[str]) -> int:
    return sum(bool(_VALUE.fullmatch(field)) for field in fields)


def _is_data(fields: list[str]) -> bool:
    """Several numbers, so that a row with one bad cell is reported and not taken for a title."""
    values, filled = _count_values(fields), sum(map(bool, fields))
    return values >= 3 or values == filled == 2


def _numbers_the_columns(fields: list[str]) -> bool:
    """pandas' header for columns without names. No row of four or more looks like it."""
    fields = fields[fields[:1] == [""] :]
    return len(fields) > 3 and fields == list(map(str, range(len(fields))))


def _header(above: list[list[str]], row: list[str] | None, separator: str) -> list[str] | None:
    """The line that names the columns, among those `above` the first `row` of data."""
    wordy = [line for line in above if sum(map(bool, line)) > 3]
    # A title has another width than the data, and a line of units comes after the names.
    fitting = [line for line in wordy if row is None or len(line) == len(row)]
    if fitting or row is None or not wordy or wordy[-1] is not above[-1]:
        return max(fitting, key=_header_words, default=None)
    # Any sentence has several words, so between spaces only R's header, one name short, counts.
    return wordy[-1] if separator != SPACES or len(wordy[-1]) == len(row) - 1 else None


def _header_words(fields: list[str]) -> int:
    """How many of `fields` are like the names of columns, as a title's words or units are not."""
    words = re.compile(r"frame|time|id$|^[xy]\d?$|left|top|width|height")
    return len({name for name in plain_names(fields) if words.search(name)})


def _first_lines(path: Path) -> list[str]:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = islice(iter(partial(file.readline, _LONGEST_LINE), ""), _LINES_INSPECTED)
        found = [line.rstrip("\n") for line in lines]
    if any("\0" in line for line in found[:1]):
        raise InputError(f"{path} is not UTF-8 text; save it as CSV in UTF-8")
    for number, line in enumerate(found, 1):
        if len(line) == _LONGEST_LINE:
            raise InputError(f"{path}, line {number}: over {_LONGEST_LINE:,} characters long")
    return found


def _first_row(fields: list[list[str]], is_comment: list[bool]) -> int:
    """The first line of data. A title may hold a few numbers, among more words."""
    data = [n for n, row in enumerate(fields) if _is_data(row) and not is_comment[n]]
    headers = (n for n, row in enumerate(fields) if not _is_data(row) and _header_words(row) > 2)
    header = next(headers, 0)
    for n in data:
        is_wordy = 2 * _count_values(fields[n]) <= sum(map(bool, fields[n]))
        is_title = is_wordy and (n < header or len(fields[n]) != len(fields[data[-1]]))
        if not (is_title or _numbers_the_columns(fields[n])):
            return n
    return len(fields)


def _decimal_marks(rows: list[list[str]]) -> set[str]:
    cells = {cell for row in rows for cell in row if NUMBER.fullmatch(cell)}
    return {
        mark
        for mark in ".,"
        if any(mark in cell and not re.fullmatch(GROUPED.format(mark), cell) for cell in cells)
    }


def find_layout(path: Path) -> Layout | None:
    """Lines above the first row of numbers are a title, except for one that names the columns.
    None for a file with nothing in it."""
    lines = _first_lines(path)
    filled = [line for line in lines if re.search(r"\w", line)]
    if not filled and len(lines) < _LINES_INSPECTED:
        return None
    guesses = [(split(line, separator := _separator(line)), separator) for line in filled]
    votes = [separator for row, separator in guesses if _is_data(row)][::-1]
    separator = max(votes, key=votes.count) if votes else _separator((filled or lines)[-1])
    fields = [split(line.lstrip("#%"), separator) for line in lines]
    is_comment = [bool(_COMMENT.match(line)) for line in lines]
    first = _first_row(fields, is_comment)
    rows = [row for row in fields[first:] if _is_data(row)]
    header = _header(fields[:first], rows[0] if rows else None, separator)
    if not rows and (header is None or len(filled) > 1):
        raise InputError(
            f"{path}: found no row of numbers in the first {len(lines)} lines. "
            "A row needs a frame or a time, and a position or a box"
        )
    names = None if header is None else plain_names(header)
    if header is not None and names is not None and rows:
        # Beside a column of text, one bad cell leaves a row few numbers.
        above = fields.index(header)
        for n in reversed(range(above + 1, first)):
            fits = len(fields[n]) == len(header) and not is_comment[n]
            first = n if fits and _count_values(fields[n]) else first
        # R quotes its row names, and a printed data frame has a blank above its index.
        has_index = lines[first].startswith('"') or lines[above].startswith(" ")
        if has_index and all(len(row) == len(header) + 1 for row in rows):
            names = ["", *names]
        elif any(fields[first][len(header) :]):
            raise InputError(
                f"{path}, line {first + 1}: the row has {len(fields[first])} columns, "
                f"but the header names only {len(header)}"
            )
    width = max(map(len, [names or [], *rows]))
    usual = len(names) if names else mode(map(len, rows))
    if names is not None and all(map(_PLACEHOLDER.fullmatch, names)):
        names = None
    return Layout(separator, first, width, usual, names, _decimal_marks(rows), rows)
