"""Refuses a file that is too large, or was not written to its end, before it is parsed."""

import re
from pathlib import Path

import numpy as np

from graphtraj.runtime.arrays import MOST_ROWS
from graphtraj.runtime.errors import InputError
from graphtraj.runtime.tables.layout import split

LARGEST_FILE = 8 * 10**9  # bytes

_CHUNK = 1 << 20  # bytes
_TAIL = 1 << 17  # bytes
_ROWS_COMPARED = 20


def check_size(path: Path, most: int = LARGEST_FILE) -> None:
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    if (size := path.stat().st_size) > most:
        raise InputError(f"{path} has {size / 1e9:.1f} GB, and the limit is {most / 1e9:g} GB")


def count_lines(path: Path) -> int:
    """How many lines end in the file. A crash can leave zero bytes, which pandas passes over."""
    check_size(path)
    count = 0
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK):
            if (zero := chunk.find(b"\0")) >= 0 and (line := count + chunk.count(b"\n", 0, zero)):
                raise InputError(f"{path}, line {line + 1}: the file is damaged (a zero byte)")
            count += int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord("\n")))
            if count > MOST_ROWS:
                raise InputError(
                    f"{path} has over {MOST_ROWS:,} lines, the limit. Split it by time"
                )
    return int(count)


def check_end(path: Path, separator: str, lines: int) -> None:
    """A last line without a line break must be as whole as the rows before it."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _TAIL, 0))
        *before, last = file.read().decode(errors="replace").rsplit("\n", _ROWS_COMPARED + 1)
    if not re.search(r"\d", last):
        return
    rows = [split(line.strip("\r"), separator) for line in before[1:] if re.search(r"\d", line)]
    if not rows:
        return
    own = split(last, separator)
    decimals = [len(re.sub(r"^[^.,]*", "", row[-1])) for row in (*rows, own)]
    is_short = len(own) < min(map(len, rows))
    lacks_digits = len(rows) == _ROWS_COMPARED and decimals[-1] < min(decimals[:-1]) == max(
        decimals
    )
    if is_short or lacks_digits:
        raise InputError(
            f"{path}, line {lines + 1}: the file ends in the middle of a row, so it was cut off. "
            "If the row is whole, end it with a line break"
        )
