"""The one kernel behind every reduction: each group's rows are read in order, with no atomics.

One long group would keep one program busy while all others idle. So the rows are cut into chunks,
and a first launch reduces each chunk that lies within one group. The second reads a group's rows
before its first such chunk, then the chunks' results, and then the rest.
"""

from math import isqrt
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from graphtraj.ops.gpu.launch import (
    MEAN,
    MIN,
    REDUCTIONS,
    SOFTMAX,
    Block,
    Pointer,
    Scalar,
    Several,
    beats,
    block,
    count_below,
    first_maximum,
    follow,
    launch,
    own_tile,
    store_rows,
    tiles,
)

_TILE = 2048  # elements that a program holds
_FEW_ROWS = 16_384  # for which a second launch costs more than it can save
_LOWEST = tl.constexpr(torch.finfo(torch.float32).min)  # finite, so that exp(-inf - it) is 0


@triton.jit
def _fold(
    state: Several,
    start: Block,
    stop: Block,
    tile: Several,
    values: Pointer,
    extras: Pointer,
    order: Pointer,
    source: Pointer,
    weight: Pointer,
    won: Pointer,
    stored: Scalar,
    REDUCE: tl.constexpr,
    WEIGHS_CELLS: tl.constexpr,
) -> Block:
    """Take the rows `order[start:stop]` into `state`, which holds each lane's result and extra.
    With `extras`, the rows are themselves such results."""
    best, extra = state
    lanes, columns, length, width = tile
    longest, done = tl.max(stop - start), tl.zeros((), tl.int64)
    while done < longest:
        places = start[:, None] + done + lanes[None, :]
        rows, is_row = follow(order, places, places < stop[:, None], length)
        read, is_row = follow(source, rows, is_row, stored)
        inside = is_row[:, :, None] & (columns < width)[None, None, :]
        offsets = read[:, :, None] * width + columns[None, None, :]
        if won is not None:
            inside &= tl.load(won + offsets, inside, -1) == rows[:, :, None]
        found = tl.load(values + offsets, inside, 0.0).to(tl.float32)
        if WEIGHS_CELLS:
            found *= tl.load(weight + offsets, inside, 0.0).to(tl.float32)
        elif weight is not None:
            factor = tl.load(weight + rows, is_row, 0.0).to(tl.float32)
            found = tl.where(inside, found * factor[:, :, None], 0.0)
        if REDUCE < MIN:
            best += found
        elif REDUCE == SOFTMAX:
            found = tl.where(inside, found, float("-inf"))
            higher = tl.maximum(best, found)
            terms = tl.exp(found - higher)
            if extras is not None:
                terms *= tl.load(extras + offsets, inside, 0.0)
            best, extra = higher, extra * tl.exp(best - higher) + terms
        else:
            names = rows[:, :, None]
            if extras is not None:
                names = tl.load(extras + offsets, inside, 0)
            if REDUCE == MIN:
                found = -found
            wins = inside & (names < length) & (beats(found, best) | (extra == length))
            best, extra = tl.where(wins, found, best), tl.where(wins, names.to(extra.dtype), extra)
        done += lanes.shape[0]
    return best, extra


@triton.jit
def _reduce(
    values: Pointer,
    ptr: Pointer,
    order: Pointer,
    source: Pointer,
    weight: Pointer,
    won: Pointer,
    of_chunks: Pointer,
    chunk_extras: Pointer,
    out: Pointer,
    extras: Pointer,
    count: Scalar,
    size: Scalar,
    length: Scalar,
    stored: Scalar,
    width: Scalar,
    chunk: Scalar,
    REDUCE: tl.constexpr,
    IS_CHUNKS: tl.constexpr,
    WEIGHS_CELLS: tl.constexpr,
    NAMES: tl.constexpr,
    GROUPS: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """Reduce `count` chunks, or else the `size` groups, which may draw on those `of_chunks`."""
    own, columns = own_tile(width, GROUPS, COLUMNS)
    is_own, tile = own < count, (tl.arange(0, ROWS), columns, length, width)
    if IS_CHUNKS:
        start = own * chunk
        after = count_below(ptr, size + 1, start + 1)
        end = tl.load(ptr + after, is_own & (after <= size), 0)
        stop = tl.where(end >= start + chunk, start + chunk, start)
    else:
        start = tl.maximum(tl.load(ptr + own, is_own, 0), 0)
        stop = tl.minimum(tl.load(ptr + own + 1, is_own, 0), length)
    zeros = tl.zeros((GROUPS, ROWS, COLUMNS), tl.float32)
    if REDUCE == SOFTMAX:
        state = zeros + _LOWEST, zeros
    else:
        state = zeros, (zeros.to(tl.int64) + length).to(NAMES)

    rest = start
    if of_chunks is not None:
        first, last = tl.cdiv(start, chunk), stop // chunk
        if tl.max(last - first) > 0:
            rest = tl.where(last > first, last * chunk, start)
            head = tl.where(last > first, first * chunk, start)
            state = _fold(
                state,
                start,
                head,
                tile,
                values,
                None,
                order,
                source,
                weight,
                won,
                stored,
                REDUCE,
                WEIGHS_CELLS,
            )
            state = _fold(
                state,
                first,
                last,
                tile,
                of_chunks,
                chunk_extras,
                None,
                None,
                None,
                None,
                length,
                REDUCE,
                False,
            )
    best, extra = _fold(
        state,
        rest,
        stop,
        tile,
        values,
        None,
        order,
        source,
        weight,
        won,
        stored,
        REDUCE,
        WEIGHS_CELLS,
    )

    if REDUCE < MIN:
        result = tl.sum(best, 1)
        if REDUCE == MEAN and not IS_CHUNKS:
            result /= tl.maximum(stop - start, 1).to(tl.float32)[:, None]
    elif REDUCE == SOFTMAX:
        result = tl.max(best, 1)
        total = tl.sum(extra * tl.exp(best - result[:, None, :]), 1)
        store_rows(extras, own, is_own, columns, width, total)
    else:
        result, winner = first_maximum(best, extra, length, 1)
        if REDUCE == MIN:
            result = tl.where(winner < length, -result, 0.0)
        store_rows(extras, own, is_own, columns, width, winner)
    store_rows(out, own, is_own, columns, width, result)


def _tile_shape(rows_each: int, width: int) -> dict[str, int]:
    """A tile that fits groups of that many rows."""
    columns = block(width)
    rows = block(rows_each, 2, _TILE // columns)
    return {"GROUPS": block(_TILE // (rows * columns), 1, 256), "ROWS": rows, "COLUMNS": columns}


def reduce_segments(
    values: Tensor,
    ptr: Tensor,
    order: Tensor | None,
    reduce: str = "sum",
    source: Tensor | None = None,
    weight: Tensor | None = None,
    won: Tensor | None = None,
    dtype: torch.dtype | None = None,
) -> tuple[Tensor, Any]:
    """Reduce `weight[e] * values[source[e]]` over the rows e in `order[ptr[g]:ptr[g + 1]]`.

    Args:
        values: [N, W].
        ptr: [G + 1].
        order: [E], or None for rows that are in order.
        reduce: "sum", "mean", "min", "max", or "softmax" for the maximum too.
        source: [E], or None for `source[e] = e`.
        weight: [E], [N, W] for one to each value, or None for 1.
        won: [N, W]. If given, a value counts only for the row e that this names.
        dtype: Of the result. By default that of `values`.

    Returns:
        The result, [G, W], and an extra of that shape: the rows that won an extreme, or for
        "softmax" the sum of `exp(value - result)`. A sum or a mean has None.
    """
    (stored, width), size = values.shape, ptr.shape[0] - 1
    length = stored if source is None else source.shape[0]
    chunk = block(isqrt(length) // 4, 64, 4096)  # which balances the reading of rows and of chunks

    def run(count: int, of_chunks: Any, dtype: torch.dtype | None, is_chunks: bool) -> Any:
        out, extras = values.new_empty((count, width), dtype=dtype), None
        if reduce not in ("sum", "mean"):
            extras = (out if reduce == "softmax" else ptr).new_empty((count, width))
        shape = _tile_shape(length // max(count, 1), width)
        launch(
            _reduce,
            tiles(count, shape["GROUPS"], width, shape["COLUMNS"]),
            *(values, ptr, order, source, weight, won, *of_chunks, out, extras),
            *(count, size, length, stored, width, chunk),
            REDUCE=REDUCTIONS[reduce],
            IS_CHUNKS=is_chunks,
            WEIGHS_CELLS=weight is not None and weight.dim() == 2,
            NAMES=tl.int32 if length < 2**31 else tl.int64,
            **shape,
        )
        return out, extras

    of_chunks = None, None
    if length > _FEW_ROWS:
        of_chunks = run(length // chunk, of_chunks, torch.float32, True)
    return run(size, of_chunks, dtype, False)
