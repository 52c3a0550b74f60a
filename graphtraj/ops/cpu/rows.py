"""What the reduction kernels share: their operands, and folding a row into a group."""

from typing import Any, NamedTuple

from graphtraj.ops.cpu.kernel import Width, inlined
from graphtraj.ops.cpu.simd import (
    Counts,
    Indices,
    Values,
    load,
    splat,
    store,
    where,
)
from graphtraj.ops.cpu.vectors import fill

SUM, MEAN, MIN, MAX = range(4)
REDUCTIONS = {"sum": SUM, "mean": MEAN, "min": MIN, "max": MAX}

# How row i is read: `values[i]`, `values[source[i]]` or `weight[i] * values[source[i]]`.
DIRECT, GATHERED, WEIGHTED = range(3)

CACHED_ELEMENTS = 1 << 18  # a smaller table stays close to the core, and needs no prefetching


class Rows(NamedTuple):
    """`length` rows to reduce, read from `values` of shape [batches, stored, width]."""

    values: Values
    source: Indices
    weight: Values
    length: int
    stored: int
    width: Width


class Groups(NamedTuple):
    """Where `size` groups accumulate. `winner` is the row that each extreme came from."""

    values: Values  # [batches, size, width]
    winner: Counts  # [batches, size, width]
    members: Counts  # [batches, size]
    size: int


class Ranges(NamedTuple):
    """The fields of `Senders`: `order` has `length` of the `sources` nodes."""

    order: Indices
    start: Indices
    stop: Indices
    length: int
    sources: int


@inlined
def is_bad_range(graph: Ranges, target: int) -> bool:
    return not 0 <= graph.start[target] <= graph.stop[target] <= graph.length


@inlined
def batch_of_rows(rows: Rows, batch: int) -> Rows:
    values = rows.values + batch * rows.stored * rows.width
    return Rows(values, rows.source, rows.weight, rows.length, rows.stored, rows.width)


@inlined
def batch_of_groups(groups: Groups, batch: int, width: int) -> Groups:
    start = batch * groups.size
    values, winner = groups.values + start * width, groups.winner + start * width
    return Groups(values, winner, groups.members + start, groups.size)


@inlined
def stored_row(reading: int, rows: Rows, row: int) -> int:
    return row if reading == DIRECT else rows.source[row]


@inlined
def read(reading: int, rows: Rows, row: int, column: int) -> Any:
    """One vector of `row`, from `column` on."""
    start = stored_row(reading, rows, row) * rows.width
    value = load(rows.values + (start + column), rows.width - column)
    return value * rows.weight[row] if reading == WEIGHTED else value


@inlined
def beats(reduce: int, value: Any, best: Any) -> Any:
    """The lanes where `value` replaces `best`: never on a tie, and the first NaN stays."""
    no_better = value <= best if reduce == MAX else value >= best
    return (no_better ^ True) & (best == best)


@inlined
def fold(
    reduce: int,
    winners: int,
    groups: Groups,
    at: int,
    count: int,
    value: Any,
    row: Any,
    first: bool,
) -> None:
    """Fold the vector `value`, which came from `row`, into the elements from `at` on."""
    current = load(groups.values + at, count)
    if reduce <= MEAN:
        store(groups.values + at, count, current + value)
        return
    # `first` stays out of the mask: without AVX-512, mixing it in would take most of the time.
    best = value if first else current
    replace = beats(reduce, value, best)
    store(groups.values + at, count, where(replace, value, best))
    if winners:
        newest = splat(groups.winner, row)
        winner = newest if first else load(groups.winner + at, count)
        store(groups.winner + at, count, where(replace, newest, winner))


@inlined
def clear(
    members: bool, winners: bool, groups: Groups, first: int, last: int, width: int, nobody: int
) -> None:
    """Make the groups from `first` to `last` empty."""
    fill(groups.values + first * width, (last - first) * width, 0)
    if winners:
        fill(groups.winner + first * width, (last - first) * width, nobody)
    if members:
        fill(groups.members + first, last - first, 0)
