"""Works out from a table's first lines how it was saved: separator, title, header, decimal mark."""

import csv
import re
from collections.abc import Iterable, Sequence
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
GROUP_SPACES = " \u00a0\u202f"
SPACED = GROUPED.format(GROUP_SPACES) + r"(?:[.,]\d+)?"  # thousands, as in 1 020.5

_LINES_INSPECTED = 100
_ENOUGH_ROWS = 12  # in a row, after which no header is expected
_LONGEST_LINE = 1_000_000  # characters
_VALUE = re.compile(rf"{NUMBER.pattern}|{SPACED}|\d[\d.,]*\d|[-\d/.T ]*\d:\d\d\S*", re.IGNORECASE)
_WORDY_DATE = re.compile(r"[-\d,. ]*[A-Za-z]{3,9}[-\d,. ]+ \d+:\d\d\S*")  # as 3 May 2026 10:00
_COMMENT = re.compile(r"%|#(?!N/A|[A-Z/0]+[!?])")  # but not a spreadsheet's #DIV/0!
_HEADER_WORD = re.compile(r"frame|time|id$|^[xy]\d?$|left|top|width|height")
_PLACEHOLDER = re.compile(r"(v|col|column|field|var|unnamed)?\d*")


class Layout(NamedTuple):
    """What pandas must be told."""

    separator: str
    skipped: int
    """Lines above the first row."""
    offset: int
    """Their bytes."""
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
    if not isinstance(names, Iterable):
        raise InputError(f"columns must be a list of names, not {names!r}")
    names = names.split(",") if isinstance(names, str) else names
    return [re.sub(r"[\W_]", "", str(name).lower()) for name in names]


def split(line: str, separator: str) -> list[str]:
    if separator == SPACES:
        line, separator = re.sub(r"\s+", " ", line.strip(), flags=re.ASCII), " "
    try:
        fields = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:  # a cell of over 128 kB
        return [line]
    return [field.strip() for field in fields]


def _separator(line: str) -> str:
    """The one that cuts a row into the most values, or else a header into the most names."""
    found = [separator for separator in ";\t|," if separator in line] + [SPACES]
    values = {separator: _count_data(split(line, separator)) for separator in found}
    return max(found, key=values.__getitem__) if max(values.values()) > 1 else found[0]


def _tabs_or_spaces(lines: list[str], rows: list[str], guess: str) -> str:
    """Some `rows` have tabs. Spaces may separate too, or lie within a cell, as in `Person 1`.
    A row without tabs shows which, or else the width of the header."""
    widths = {mark: {len(split(row, mark)) for row in rows} for mark in (guess, "\t", SPACES)}
    for fields in (split(line, SPACES) for line in lines if "\t" not in line):
        if {len(fields)} == {_count_values(fields)} == widths[SPACES]:
            return SPACES
    wordy = [line.lstrip("#%") for line in lines[:_ENOUGH_ROWS] if re.search("[A-Za-z]", line)]
    for mark, width in widths.items():
        for fields in (split(line, mark) for line in wordy):
            if {len(fields)} == width and _header_words(fields) > 1:
                return mark
    return guess


def _count_values(fields: list[str]) -> int:
    return sum(map(bool, map(_VALUE.fullmatch, fields)))


def _count_data(fields: list[str]) -> int:
    """Also dates in words. They are not read, but an error must be able to name them."""
    return _count_values(fields) + any(map(_WORDY_DATE.fullmatch, fields))


def _is_data(fields: list[str]) -> bool:
    """Several numbers, so that a row with one bad cell is reported and not taken for a title."""
    return _count_data(fields) >= 3 or _count_values(fields) == sum(map(bool, fields)) == 2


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
    return len(set(filter(_HEADER_WORD.search, plain_names(fields))))


def _first_lines(path: Path) -> list[str]:
    """As they are in the file, so that their bytes can be counted."""
    with path.open(encoding="utf-8", errors="surrogateescape", newline="") as file:
        lines = list(islice(iter(partial(file.readline, _LONGEST_LINE), ""), _LINES_INSPECTED))
    if any("\0" in line for line in lines[:1]):
        raise InputError(f"{path} is not UTF-8 text; save it as CSV in UTF-8")
    for number, line in enumerate(lines, 1):
        if len(line) == _LONGEST_LINE:
            raise InputError(f"{path}, line {number}: over {_LONGEST_LINE:,} characters long")
    return lines


def _head(lines: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """The fields of the lines down to the first few rows of data, and which lines those are."""
    fields: list[list[str]] = []
    data: list[int] = []
    for number, line in enumerate(lines):
        fields.append(split(line.lstrip("#%"), separator))
        if _is_data(fields[-1]) and not _COMMENT.match(line):
            data.append(number)
            if data[-_ENOUGH_ROWS:][0] == number - _ENOUGH_ROWS + 1 and len(data) >= _ENOUGH_ROWS:
                break
    return fields, data


def _first_row(fields: list[list[str]], data: list[int]) -> int:
    """The first line of data. A title may hold numbers too, among words or in another width."""
    headers = (n for n, row in enumerate(fields) if n not in data and _header_words(row) > 2)
    header = next(headers, 0)
    for n in data:
        is_wordy = 2 * _count_values(fields[n]) <= sum(map(bool, fields[n]))
        fits = len(fields[n]) == len(fields[data[-1]])
        if n < header:
            is_title = is_wordy or not fits or not _VALUE.fullmatch(fields[n][0])
        else:
            is_title = is_wordy and not fits
        if not (is_title or _numbers_the_columns(fields[n])):
            return n
    return len(fields)


def _decimal_marks(rows: list[list[str]]) -> set[str]:
    def is_decimal(mark: str, cell: str) -> bool:
        return bool(NUMBER.fullmatch(cell)) and not re.fullmatch(GROUPED.format(mark), cell)

    return {m for m in ".," if any(m in c and is_decimal(m, c) for row in rows for c in row)}


def find_layout(path: Path) -> Layout | None:
    """Lines above the first row of numbers are a title, except for one that names the columns.
    None for a file with nothing in it."""
    written = _first_lines(path)
    lines = [line.lstrip("\ufeff").rstrip("\r\n") for line in written]
    filled = [line for line in lines if re.search(r"\w", line)]
    if not filled and len(lines) < _LINES_INSPECTED:
        return None
    guesses = {line: _separator(line) for line in (filled or lines)[:-6:-1]}
    votes = {line: guess for line, guess in guesses.items() if _is_data(split(line, guess))}
    separator = mode(votes.values()) if votes else next(iter(guesses.values()))
    if separator in ("\t", SPACES) and (tabbed := [line for line in votes if "\t" in line]):
        separator = _tabs_or_spaces(filled, tabbed, separator)
    fields, data = _head(lines, separator)
    first = _first_row(fields, data)
    rows = [fields[n] for n in data if n >= first]
    header = _header(fields[:first], rows[0] if rows else None, separator)
    is_bare_header = header and _header_words(header) > 1 and not rows
    if not (rows or (is_bare_header and header == split(filled[-1].lstrip("#%"), separator))):
        raise InputError(
            f"{path}: found no row of numbers in the first {len(lines)} lines. "
            "A row needs a frame or a time, and a position or a box"
        )
    names, above = (None, -1) if header is None else (plain_names(header), fields.index(header))
    # Bad cells may have left the first rows too few numbers to be seen as data.
    for n in reversed(range(above + 1, first) if rows else ()):
        fits = len(fields[n]) == len(rows[0]) and not _COMMENT.match(lines[n])
        begins = _count_values(fields[n] if header else fields[n][:1])
        first = n if fits and begins and not _numbers_the_columns(fields[n]) else first
    if names is not None and rows:
        # R quotes its row names, and a printed data frame has a blank above its index.
        has_index = lines[first].startswith('"') or lines[above].startswith(" ")
        if has_index and all(len(row) == len(names) + 1 for row in rows):
            names = ["", *names]
        elif any(fields[first][len(names) :]):
            raise InputError(
                f"{path}, line {first + 1}: the row has {len(fields[first])} columns, "
                f"but the header names only {len(names)}"
            )
    width = max(map(len, [names or [], *rows]))
    usual = len(names) if names else mode(map(len, rows))
    if names is not None and all(map(_PLACEHOLDER.fullmatch, names)):
        names = None
    offset = len("".join(written[:first]).encode(errors="surrogateescape"))
    return Layout(separator, first, offset, width, usual, names, _decimal_marks(rows), rows)
