"""The one kernel behind every reduction: each group's rows are read in order, with no atomics."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from graphtraj.ops.gpu.launch import (
    MEAN,
    MIN,
    REDUCTIONS,
    Block,
    Pointer,
    Scalar,
    beats,
    block,
    first_maximum,
    follow,
    launch,
    own_tile,
    store_rows,
    tiles,
)

_TILE = 2048  # elements that a program holds
_LONG = 1024  # rows of a group, on average, from which it is cut into pieces


@triton.jit
def piece_bounds(
    ptr: Pointer, pieces: Block, is_piece: Block, length: Scalar, PIECES: tl.constexpr
) -> Block:
    """The start and stop of `pieces`, where each group is cut into `PIECES` even ones."""
    start = tl.maximum(tl.load(ptr + pieces // PIECES, is_piece, 0), 0)
    size = tl.maximum(
        tl.minimum(tl.load(ptr + pieces // PIECES + 1, is_piece, 0), length) - start, 0
    )
    number = pieces % PIECES
    return start + size * number // PIECES, start + size * (number + 1) // PIECES


@triton.jit
def _reduce(
    values: Pointer,
    ptr: Pointer,
    order: Pointer,
    source: Pointer,
    weight: Pointer,
    won: Pointer,
    origin: Pointer,
    out: Pointer,
    winner: Pointer,
    count: Scalar,
    length: Scalar,
    stored: Scalar,
    none: Scalar,
    width: Scalar,
    REDUCE: tl.constexpr,
    PIECES: tl.constexpr,
    GROUPS: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    groups, columns = own_tile(width, GROUPS, COLUMNS)
    start, stop = piece_bounds(ptr, groups, groups < count, length, PIECES)
    best = tl.zeros((GROUPS, ROWS, COLUMNS), tl.float32)
    best_rows = tl.zeros((GROUPS, ROWS, COLUMNS), tl.int64) + none
    longest, done = tl.max(stop - start), tl.zeros((), tl.int64)
    while done < longest:
        places = start[:, None] + done + tl.arange(0, ROWS)[None, :]
        rows, is_row = follow(order, places, places < stop[:, None], length)
        read, is_row = follow(source, rows, is_row, stored)
        inside = is_row[:, :, None] & (columns < width)[None, None, :]
        offsets = read[:, :, None] * width + columns[None, None, :]
        if won is not None:
            inside &= tl.load(won + offsets, inside, -1) == rows[:, :, None]
        found = tl.load(values + offsets, inside, 0.0).to(tl.float32)
        if weight is not None:
            factor = tl.load(weight + rows, is_row, 0.0).to(tl.float32)
            found = tl.where(inside, found * factor[:, :, None], 0.0)
        if REDUCE < MIN:
            best += found
        else:
            names = rows[:, :, None]
            if origin is not None:
                names = tl.load(origin + offsets, inside, 0)
            if REDUCE == MIN:
                found = -found
            wins = inside & (names < none) & (beats(found, best) | (best_rows == none))
            best, best_rows = tl.where(wins, found, best), tl.where(wins, names, best_rows)
        done += ROWS

    if REDUCE < MIN:
        result = tl.sum(best, 1)
        if REDUCE == MEAN:
            result /= tl.maximum(stop - start, 1).to(tl.float32)[:, None]
    else:
        result, first = first_maximum(best, best_rows, none, 1)
        if REDUCE == MIN:
            result = tl.where(first < none, -result, 0.0)
        store_rows(winner, groups, groups < count, columns, width, first)
    store_rows(out, groups, groups < count, columns, width, result)


def tile_shape(length: int, groups: int, width: int) -> dict[str, int]:
    """A tile that fits groups of the average size."""
    columns = block(width)
    rows = block(length // max(groups, 1), 2, _TILE // columns)
    return {"GROUPS": block(_TILE // (rows * columns), 1, 256), "ROWS": rows, "COLUMNS": columns}


def reduce_segments(
    values: Tensor,
    ptr: Tensor,
    order: Tensor | None,
    reduce: str = "sum",
    source: Tensor | None = None,
    weight: Tensor | None = None,
    won: Tensor | None = None,
) -> list[Tensor]:
    """Reduce `weight[e] * values[source[e]]` over the rows e in `order[ptr[g]:ptr[g + 1]]`.

    Args:
        values: [N, W].
        ptr: [G + 1].
        order: [E], or None for rows that are in order.
        reduce: "sum", "mean", "min" or "max".
        source: [E], or None for `source[e] = e`.
        weight: [E], or None for 1.
        won: [N, W]. If given, a value counts only for the row e that this names.

    Returns:
        The result, [G, W], and the rows that won an extreme, [G, W] or else empty.
    """
    groups, width, is_extreme = len(ptr) - 1, values.shape[1], reduce in ("min", "max")
    length = len(values if source is None else source)

    def run(given: list[Tensor | None], rows: int, name: str, pieces: int) -> list[Tensor]:
        count, last = groups * pieces, pieces == 1
        out = values.new_empty(count, width, dtype=values.dtype if last else torch.float32)
        winner = ptr.new_empty(count if is_extreme else 0, width)
        shape, stored = tile_shape(rows, count, width), len(given[0])  # type: ignore[arg-type]
        launch(
            _reduce,
            tiles(count, shape["GROUPS"], width, shape["COLUMNS"]),
            *(*given, out, winner, count, rows, stored, length, width),
            REDUCE=REDUCTIONS[name],
            PIECES=pieces,
            **shape,
        )
        return [out, winner]

    given = [values, ptr, order, source, weight, won, None]
    if length < 2 * _LONG * groups or groups == 0:
        return run(given, length, reduce, 1)
    # Few long groups would keep few programs busy.
    pieces, name = block(length // (_LONG * groups), 2, 4096), reduce if is_extreme else "sum"
    partial, origin = run(given, length, name, pieces)
    if reduce == "mean":
        partial /= ptr.diff().clamp(min=1).repeat_interleave(pieces).unsqueeze(1)
    even = torch.arange(groups + 1, device=ptr.device) * pieces
    given = [partial, even, None, None, None, None, origin if is_extreme else None]
    return run(given, len(partial), name, 1)
