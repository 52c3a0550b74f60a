"""Reductions by an index in any order, without atomics and without sorting.

Two ways to share the work keep the result independent of the number of threads:

- *Owners.* Each thread scans the whole index and folds the rows of its own range of groups. Every
  group sees its rows in order, wherever the ranges are cut.
- *Chunks.* Runs of rows are reduced apart, and merged in order. This suits narrow rows, where the
  scan is most of the work. The number of chunks depends on the shapes alone.
"""

from numba.cpython.unsafe.numbers import trailing_zeros

from graphtraj.ops.cpu.kernel import Constant, Part, Width, inlined, kernel, outside, share
from graphtraj.ops.cpu.rows import (
    CACHED_ELEMENTS,
    DIRECT,
    MEAN,
    SUM,
    Groups,
    Rows,
    batch_of_groups,
    batch_of_rows,
    clear,
    fold,
    read,
    stored_row,
)
from graphtraj.ops.cpu.simd import Indices, bits, first_lanes, lanes, load, local, splat, with_lanes
from graphtraj.ops.cpu.vectors import divide, prefetch_row

_SAMPLES = 128
_SCAN = 64  # rows of the index that are compared at once
_BLOCK = 1024
_BYTES_AHEAD = 4096
_NARROW_ROWS_AHEAD = 48


@inlined
def _first_owned(index: Indices, start: int, stop: int, size: int, owner: int, owners: int) -> int:
    """Where `owner`'s groups begin, so that a sample of a skewed index gives all equal work."""
    if owner == 0 or owner == owners or start == stop:
        return size * owner // owners
    sample = local(index, _SAMPLES)
    for number in range(_SAMPLES):
        sample[number] = index[start + (stop - start) * number // _SAMPLES]
    wanted = (stop - start + size) * owner // owners
    low, high = 0, size
    while low < high:
        middle, below = (low + high) // 2, 0
        for number in range(_SAMPLES):
            below += sample[number] < middle
        if below * (stop - start) // _SAMPLES + middle < wanted:
            low = middle + 1
        else:
            high = middle
    return low


@inlined
def _fold_row(
    reduce: int, winners: int, reading: int, rows: Rows, row: int, groups: Groups, group: int
) -> None:
    first = False
    if reduce != SUM:
        first = groups.members[group] == 0
        groups.members[group] += 1
    width = rows.width
    for column in range(0, width, lanes(rows.values)):
        value = read(reading, rows, row, column)
        fold(reduce, winners, groups, group * width + column, width - column, value, row, first)


@inlined
def _prefetch_group(reduce: int, winners: int, groups: Groups, group: int, width: int) -> None:
    prefetch_row(groups.values + group * width, width)
    if winners:
        prefetch_row(groups.winner + group * width, width)
    if reduce != SUM:
        prefetch_row(groups.members + group, 1)


@inlined
def _list_owned(
    index: Indices, start: int, stop: int, size: int, first: int, last: int, owned: Indices
) -> int:
    """List the rows of the groups from `first` to `last`, and count them. -1 for a bad index."""
    found = 0
    for row in range(start, stop, _SCAN):
        groups = load(with_lanes(index, _SCAN) + row, stop - row)
        if bits((groups < 0) | (groups >= size)):
            return -1
        present = first_lanes(with_lanes(index, _SCAN), min(stop - row, _SCAN))
        ours = bits(present & (groups >= first) & (groups < last))
        while ours:
            owned[found] = row + trailing_zeros(ours)
            found, ours = found + 1, ours & (ours - 1)
    return found


@inlined
def _has_bad_source(reading: int, rows: Rows, row: int) -> bool:
    return reading != DIRECT and outside(rows.source[row], rows.stored)


@kernel
def reduce_unsorted(
    part: Part,
    reduce: Constant,
    winners: Constant,
    reading: Constant,
    rows: Rows,
    groups: Groups,
    index: Indices,
    chunks: int,
    owners: int,
    fresh: bool,
) -> bool:
    """Reduce row i into group `index[i]`, in `batches * chunks * owners` parts.

    `groups` has a batch for each chunk of each batch of `rows`. Means of several chunks are left
    as sums for `merge_chunks`. Unless `fresh`, sums add to what `groups` holds.
    """
    slab, owner = divmod(part.number, owners)
    batch, chunk = divmod(slab, chunks)
    rows = batch_of_rows(rows, batch)
    width = rows.width
    groups = batch_of_groups(groups, slab, width)
    start, stop = share(rows.length, chunk, chunks)
    first = _first_owned(index, start, stop, groups.size, owner, owners)
    last = _first_owned(index, start, stop, groups.size, owner + 1, owners)
    if fresh:
        clear(reduce != SUM, winners, groups, first, last, width, rows.length)

    if owners == 1 and width <= 16:
        distant = width > 1 and groups.size * width > CACHED_ELEMENTS
        for row in range(start, stop):
            if distant:
                _prefetch_group(
                    reduce, winners, groups, index[min(row + _NARROW_ROWS_AHEAD, stop - 1)], width
                )
            if outside(index[row], groups.size) or _has_bad_source(reading, rows, row):
                return False
            _fold_row(reduce, winners, reading, rows, row, groups, index[row])
    else:
        # Listing a block's own rows first spares a branch for each, and tells what to prefetch.
        owned = local(index, _BLOCK)
        distance = max(_BYTES_AHEAD // (4 * max(width, 16)), 2)
        for block in range(start, stop, _BLOCK):
            end = min(block + _BLOCK, stop)
            found = _list_owned(index, block, end, groups.size, first, last, owned)
            if found < 0:
                return False
            for number in range(found):
                row, ahead = owned[number], owned[min(number + distance, found - 1)]
                if _has_bad_source(reading, rows, row):
                    return False
                if width > 1:
                    prefetch_row(rows.values + stored_row(reading, rows, ahead) * width, width)
                    _prefetch_group(reduce, winners, groups, index[ahead], width)
                _fold_row(reduce, winners, reading, rows, row, groups, index[row])

    if reduce == MEAN and chunks == 1:
        for group in range(first, last):
            divide(groups.values + group * width, width, groups.members[group])
    return True


@kernel
def merge_chunks(
    part: Part,
    reduce: Constant,
    winners: Constant,
    partial: Groups,
    groups: Groups,
    chunks: int,
    width: Width,
    nobody: int,
) -> bool:
    """Fold the `chunks` batches of `partial` into `groups`, in order."""
    first, last = share(groups.size, part.number, part.total)
    clear(reduce != SUM, winners, groups, first, last, width, nobody)
    for number in range(chunks):
        chunk = batch_of_groups(partial, number, width)
        for group in range(first, last):
            is_first = False
            if reduce != SUM:
                is_first = groups.members[group] == 0
                groups.members[group] += chunk.members[group]
            if reduce > MEAN and chunk.members[group] == 0:
                continue
            for column in range(0, width, lanes(groups.values)):
                at, count = group * width + column, width - column
                winner = load(chunk.winner + at, count) if winners else splat(chunk.winner, 0)
                value = load(chunk.values + at, count)
                fold(reduce, winners, groups, at, count, value, winner, is_first)
    if reduce == MEAN:
        for group in range(first, last):
            divide(groups.values + group * width, width, groups.members[group])
    return True
