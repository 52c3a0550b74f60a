"""The adjoint of a reduction: each row takes its share of its group's value."""

from graphtraj.ops.cpu.kernel import Constant, Part, Width, inlined, kernel, outside, share
from graphtraj.ops.cpu.rows import MEAN, SUM, Groups, batch_of_groups
from graphtraj.ops.cpu.segments import first_segment
from graphtraj.ops.cpu.simd import Indices, Values, lanes, load, splat, store, where
from graphtraj.ops.cpu.vectors import fill, prefetch_row

_ROWS_AHEAD = 8


@inlined
def _spread_row(reduce: int, groups: Groups, group: int, out: Values, row: int, width: int) -> None:
    for column in range(0, width, lanes(out)):
        at, count = group * width + column, width - column
        value = load(groups.values + at, count)
        if reduce == MEAN:
            value = value * (splat(out, 1) / groups.members[group])
        elif reduce != SUM:
            value = where(load(groups.winner + at, count) == row, value, 0)
        store(out + (row * width + column), count, value)


@kernel
def spread_by_index(
    part: Part,
    reduce: Constant,
    groups: Groups,
    index: Indices,
    out: Values,
    length: int,
    width: Width,
    pieces: int,
) -> bool:
    """Fill row i of `out`, of shape [batches, length, width], from group `index[i]`."""
    batch, piece = divmod(part.number, pieces)
    groups, out = batch_of_groups(groups, batch, width), out + batch * length * width
    start, stop = share(length, piece, pieces)
    for row in range(start, stop):
        if outside(index[row], groups.size):
            return False
        if lanes(out) >= 16:
            ahead = index[min(row + _ROWS_AHEAD, stop - 1)] * width
            prefetch_row(groups.values + ahead, width)
            if reduce > MEAN:
                prefetch_row(groups.winner + ahead, width)
        _spread_row(reduce, groups, index[row], out, row, width)
    return True


@kernel
def spread_by_segment(
    part: Part,
    reduce: Constant,
    groups: Groups,
    ptr: Indices,
    out: Values,
    length: int,
    width: Width,
    pieces: int,
) -> bool:
    """Fill rows `ptr[g]` to `ptr[g + 1]` of `out` from group g, and rows in no segment with 0."""
    batch, piece = divmod(part.number, pieces)
    groups, out = batch_of_groups(groups, batch, width), out + batch * length * width
    if not 0 <= ptr[0] <= ptr[groups.size] <= length:
        return False
    if piece == 0:
        fill(out, ptr[0] * width, 0)
        fill(out + ptr[groups.size] * width, (length - ptr[groups.size]) * width, 0)
    first = first_segment(ptr, groups.size, piece, pieces)
    for group in range(first, first_segment(ptr, groups.size, piece + 1, pieces)):
        if not 0 <= ptr[group] <= ptr[group + 1] <= length:
            return False
        for row in range(ptr[group], ptr[group + 1]):
            _spread_row(reduce, groups, group, out, row, width)
    return True
