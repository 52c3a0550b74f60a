"""Reductions over consecutive rows. One thread reduces a whole segment, in a fixed order."""

from numba.cpython.unsafe.numbers import trailing_zeros

from graphtraj.ops.cpu.kernel import Constant, Part, inlined, kernel, outside, share
from graphtraj.ops.cpu.rows import (
    CACHED_ELEMENTS,
    DIRECT,
    MAX,
    MEAN,
    Groups,
    Rows,
    batch_of_groups,
    batch_of_rows,
    clear,
    fold,
    read,
)
from graphtraj.ops.cpu.simd import (
    Indices,
    bits,
    first_lanes,
    lanes,
    largest,
    load,
    splat,
    store,
    total,
    where,
    with_lanes,
)
from graphtraj.ops.cpu.vectors import divide, fill, prefetch_row

_ROWS_AHEAD = 16
_STRIP = 16  # rows of a single column that one vector takes
_SCAN = 32  # rows of an index that are compared at once
_PROBES = 16
_INFINITY = float("inf")


@inlined
def _can_read(reading: int, rows: Rows, row: int) -> bool:
    if reading == DIRECT:
        return True
    if lanes(rows.values) >= 16 and rows.stored * rows.width > CACHED_ELEMENTS:
        ahead = rows.source[min(row + _ROWS_AHEAD, rows.length - 1)]
        prefetch_row(rows.values + ahead * rows.width, min(rows.width, lanes(rows.values)))
    return not outside(rows.source[row], rows.stored)


@inlined
def _reduce_column(
    reduce: int, winners: int, rows: Rows, start: int, stop: int, groups: Groups, at: int
) -> bool:
    """One column, a strip of rows at a time: a short segment then costs no mispredicted branch."""
    column, sign = with_lanes(rows.values, _STRIP), 1 if reduce == MAX else -1
    if reduce <= MEAN:
        sums = splat(column, 0)
        for row in range(start, stop, _STRIP):
            sums = sums + load(column + row, stop - row)
        mean = splat(rows.values, total(sums)) / (stop - start if reduce == MEAN else 1)
        store(groups.values + at, 1, mean)
        return True
    winner, best = start, rows.values[start] * sign
    for row in range(start, stop, _STRIP):
        values = load(column + row, stop - row)
        if bits(values != values):
            return False
        values = where(first_lanes(column, min(stop - row, _STRIP)), values * sign, -_INFINITY)
        highest = largest(values)
        winner = row + trailing_zeros(bits(values == highest)) if highest > best else winner
        best = highest if highest > best else best
    groups.values[at] = rows.values[winner]
    if winners:
        groups.winner[at] = winner
    return True


@inlined
def _reduce_in_registers(
    reduce: int,
    winners: int,
    reading: int,
    rows: Rows,
    start: int,
    stop: int,
    groups: Groups,
    at: int,
) -> bool:
    """Rows that fit one vector."""
    if not _can_read(reading, rows, start):
        return False
    result, winner = read(reading, rows, start, 0), splat(groups.winner, start)
    is_nan = result != result
    for row in range(start + 1, stop):
        if not _can_read(reading, rows, row):
            return False
        value = read(reading, rows, row, 0)
        if reduce <= MEAN:
            result = result + value
        else:
            is_nan = is_nan | (value != value)
            better = value > result if reduce == MAX else value < result
            result, winner = where(better, value, result), where(better, row, winner)
    store(groups.values + at, rows.width, result / (stop - start) if reduce == MEAN else result)
    if winners:
        store(groups.winner + at, rows.width, winner)
    return reduce <= MEAN or not bits(is_nan)


@inlined
def _reduce_in_memory(
    reduce: int,
    winners: int,
    reading: int,
    rows: Rows,
    start: int,
    stop: int,
    groups: Groups,
    at: int,
) -> bool:
    """Any rows."""
    width = rows.width
    fill(groups.values + at, width, 0)
    for row in range(start, stop):
        if not _can_read(reading, rows, row):
            return False
        for column in range(0, width, lanes(rows.values)):
            value = read(reading, rows, row, column)
            fold(reduce, winners, groups, at + column, width - column, value, row, row == start)
    if reduce == MEAN:
        divide(groups.values + at, width, stop - start)
    return True


@inlined
def _reduce_segment(
    reduce: int,
    winners: int,
    reading: int,
    rows: Rows,
    start: int,
    stop: int,
    groups: Groups,
    group: int,
) -> bool:
    """Reduce one or more rows. The quicker ways give up at a NaN, which the last one handles."""
    at = group * rows.width
    if reduce == MEAN:
        groups.members[group] = stop - start
    if lanes(rows.values) == 1 and reading == DIRECT:
        if _reduce_column(reduce, winners, rows, start, stop, groups, at):
            return True
    elif rows.width <= lanes(rows.values) and _reduce_in_registers(
        reduce, winners, reading, rows, start, stop, groups, at
    ):
        return True
    return _reduce_in_memory(reduce, winners, reading, rows, start, stop, groups, at)


@inlined
def first_segment(ptr: Indices, size: int, number: int, total: int) -> int:
    """Where piece `number` begins, if pieces are to hold equally many rows and segments."""
    if number == total:
        return size
    wanted = (ptr[size] - ptr[0] + size) * number // total
    low, high = 0, size if number else 0
    while low < high:
        middle = (low + high) // 2
        if ptr[middle] - ptr[0] + middle < wanted:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def reduce_by_ptr(
    part: Part,
    reduce: Constant,
    winners: Constant,
    reading: Constant,
    rows: Rows,
    groups: Groups,
    ptr: Indices,
    pieces: int,
) -> bool:
    """Reduce rows `ptr[g]` to `ptr[g + 1]` into group g. Each batch is cut into `pieces` parts."""
    batch, piece = divmod(part.number, pieces)
    rows, groups = batch_of_rows(rows, batch), batch_of_groups(groups, batch, rows.width)
    first = first_segment(ptr, groups.size, piece, pieces)
    for group in range(first, first_segment(ptr, groups.size, piece + 1, pieces)):
        start, stop = ptr[group], ptr[group + 1]
        if not 0 <= start <= stop <= rows.length:
            return False
        if start == stop:
            clear(reduce == MEAN, winners, groups, group, group + 1, rows.width, rows.length)
        elif not _reduce_segment(reduce, winners, reading, rows, start, stop, groups, group):
            return False
    return True


@inlined
def _changes(index: Indices, row: int, length: int) -> int:
    """A bit for each of the next `_SCAN` rows, set where the row is the last of its run."""
    runs, remaining = with_lanes(index, _SCAN), length - row
    changed = bits(load(runs + row, remaining) != load(runs + (row + 1), remaining - 1))
    return changed if remaining > _SCAN else changed | 1 << (remaining - 1)


@kernel
def reduce_by_sorted_index(
    part: Part,
    reduce: Constant,
    winners: Constant,
    reading: Constant,
    rows: Rows,
    groups: Groups,
    index: Indices,
    pieces: int,
) -> bool:
    """Reduce row i into group `index[i]`. Fails as soon as the index turns out not to be sorted.

    A part takes the runs that begin in its share of the rows, and the empty groups before them.
    """
    for probe in range(1, _PROBES):  # before any group is cleared in vain
        if index[rows.length * (probe - 1) // _PROBES] > index[rows.length * probe // _PROBES]:
            return False
    batch, piece = divmod(part.number, pieces)
    rows, groups = batch_of_rows(rows, batch), batch_of_groups(groups, batch, rows.width)
    start, limit = share(rows.length, piece, pieces)
    done = index[start - 1] if start else -1
    while 0 < start < limit and index[start] == done:
        start += 1
    scanned, ends = start - _SCAN, 0
    while start < limit:
        group = index[start]
        if not -1 <= done < group < groups.size:
            return False
        while not ends:
            scanned += _SCAN
            ends = _changes(index, scanned, rows.length)
        stop, ends = scanned + trailing_zeros(ends) + 1, ends & (ends - 1)
        if group > done + 1:
            clear(reduce == MEAN, winners, groups, done + 1, group, rows.width, rows.length)
        if not _reduce_segment(reduce, winners, reading, rows, start, stop, groups, group):
            return False
        if stop == rows.length:
            clear(reduce == MEAN, winners, groups, group + 1, groups.size, rows.width, rows.length)
        start, done = stop, group
    return True
