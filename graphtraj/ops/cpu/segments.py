"""Reductions over consecutive rows. One thread reduces a whole segment, in row order."""

from graphtraj.ops.cpu.kernel import Constant, Part, inlined, kernel, outside, share
from graphtraj.ops.cpu.rows import (
    DIRECT,
    MEAN,
    Groups,
    Rows,
    batch_of_groups,
    batch_of_rows,
    beats,
    divide,
    fill,
    fold,
    prefetch_row,
    read,
    stored_row,
)
from graphtraj.ops.cpu.simd import Indices, lanes, splat, store, where

_CHECKED_AT_ONCE = 256
_ROWS_AHEAD = 16


@kernel
def find_segments(part: Part, index: Indices, length: int, ptr: Indices, size: int) -> bool:
    """Write the `size + 1` boundaries of a sorted `index`. Fails early if it is not sorted."""
    start, stop = share(length, part.number, part.total)
    for block in range(max(start, 1), stop, _CHECKED_AT_ONCE):
        descents = 0
        for row in range(block, min(block + _CHECKED_AT_ONCE, stop)):
            descents += index[row] < index[row - 1]
        if descents:
            return False
    if outside(index[max(start - 1, 0)], size) or outside(index[stop - 1], size):
        return False

    # This part writes the boundaries of the groups that begin in it. Writing once for each row,
    # then mending the empty groups, avoids a mispredicted branch for each group.
    previous = index[start - 1] if start else -1
    last = index[stop - 1] if stop < length else size
    for group in range(previous + 1, last + 1):
        ptr[group] = stop
    for row in range(stop - 1, start - 1, -1):
        if index[row] > previous:
            ptr[index[row]] = row
    boundary = stop
    for group in range(last, previous, -1):
        boundary = min(boundary, ptr[group])
        ptr[group] = boundary
    return True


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


@inlined
def _reduce_in_registers(
    reduce: int, winners: int, reading: int, rows: Rows, start: int, stop: int, groups: Groups, at: int
) -> bool:
    result, winner = splat(rows.values, 0), splat(groups.winner, rows.length)
    for row in range(start, stop):
        if reading != DIRECT and outside(rows.source[row], rows.stored):
            return False
        value = read(reading, rows, row, 0)
        if reduce <= MEAN:
            result = result + value
        else:
            replace = beats(reduce, value, result) | (row == start)
            result, winner = where(replace, value, result), where(replace, row, winner)
    store(groups.values + at, rows.width, result / max(stop - start, 1) if reduce == MEAN else result)
    if winners:
        store(groups.winner + at, rows.width, winner)
    return True


@inlined
def _reduce_in_memory(
    reduce: int, winners: int, reading: int, rows: Rows, start: int, stop: int, groups: Groups, at: int
) -> bool:
    width = rows.width
    fill(groups.values + at, width, 0)
    if winners:
        fill(groups.winner + at, width, rows.length)
    for row in range(start, stop):
        if reading != DIRECT:
            if outside(rows.source[row], rows.stored):
                return False
            ahead = stored_row(reading, rows, min(row + _ROWS_AHEAD, rows.length - 1))
            prefetch_row(rows.values + ahead * width, width)
        for column in range(0, width, lanes(rows.values)):
            value = read(reading, rows, row, column)
            fold(reduce, winners, groups, at + column, width - column, value, row, row == start)
    if reduce == MEAN:
        divide(groups.values + at, width, stop - start)
    return True


@kernel
def reduce_segments(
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
        start, stop, at = ptr[group], ptr[group + 1], group * rows.width
        if not 0 <= start <= stop <= rows.length:
            return False
        if rows.width <= lanes(rows.values):
            done = _reduce_in_registers(reduce, winners, reading, rows, start, stop, groups, at)
        else:
            done = _reduce_in_memory(reduce, winners, reading, rows, start, stop, groups, at)
        if not done:
            return False
        if reduce == MEAN:
            groups.members[group] = stop - start
    return True
