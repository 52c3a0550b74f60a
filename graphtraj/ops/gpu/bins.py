"""Sums of each receiver's senders by sector or by cell. One program serves one receiver."""

import math
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from graphtraj.ops import reference
from graphtraj.ops.autograd import differentiable, like_terms
from graphtraj.ops.backends import wants_gradient
from graphtraj.ops.gpu.grouping import check_graph
from graphtraj.ops.gpu.launch import (
    Block,
    Pointer,
    Scalar,
    Several,
    block,
    follow,
    launch,
    load_rows,
    tiles,
)
from graphtraj.ops.opaque import opaque

_PI = tl.constexpr(math.pi)
_TURNS = tl.constexpr((1 + 2 * torch.finfo(torch.float32).eps) / math.tau)  # see `sector_of`
_SENDERS = 16  # of a tile


@triton.jit
def _atan2(y: Block, x: Block) -> Block:
    """By the series of the arctangent, within an eighth of a turn. Triton's own is not in its
    interpreter. Axes and diagonals come out exact."""
    small, large = tl.minimum(tl.abs(x), tl.abs(y)), tl.maximum(tl.abs(x), tl.abs(y))
    is_steep = small > 0.41421357 * large
    ratio = tl.where(is_steep, small - large, small) / tl.where(is_steep, small + large, large)
    series = tl.zeros_like(ratio)
    for term in tl.static_range(9):
        series = 1.0 / (17 - 2 * term) - ratio * ratio * series
    angle = ratio * series + tl.where(is_steep, _PI / 4, 0.0)
    angle = tl.where(tl.abs(y) > tl.abs(x), _PI / 2 - angle, angle)
    angle = tl.where(x < 0, _PI - angle, angle)
    return tl.where((x != x) | (y != y), float("nan"), tl.where(y < 0, -angle, angle))


@triton.jit
def _place(
    scene: Several, i: Scalar, j: Block, is_sender: Block, bins: Scalar, IS_GRID: tl.constexpr
) -> Block:
    """Each sender's bin or -1, its offset, its distance and its angle."""
    pos, centre, frame = scene
    dx = tl.load(pos + 2 * j, is_sender, 0.0) - tl.load(centre + 2 * i)
    dy = tl.load(pos + 2 * j + 1, is_sender, 0.0) - tl.load(centre + 2 * i + 1)
    distance, angle = tl.sqrt(dx * dx + dy * dy), tl.zeros_like(dx)
    if IS_GRID:
        side = tl.load(frame + i).to(tl.float64)
        across, down = dx.to(tl.float64), dy.to(tl.float64)
        is_sender &= (2 * tl.abs(across) < side) & (2 * tl.abs(down) < side) & (j != i)
        column = tl.minimum(((across / side + 0.5) * bins).to(tl.int64), bins - 1)
        place = column + bins * tl.minimum(((0.5 - down / side) * bins).to(tl.int64), bins - 1)
    else:
        angle = _atan2(dy, dx) - tl.load(frame + i)
        angle -= 2 * _PI * tl.floor(angle / (2 * _PI))
        angle = tl.where((dx == 0) & (dy == 0), 0.0, angle)
        turns = tl.where(angle == angle, angle, 0.0) * _TURNS
        place = tl.maximum(tl.minimum((turns * bins).to(tl.int64), bins - 1), 0)
    return tl.where(is_sender, place, -1), dx, dy, distance, angle


@triton.jit
def _sum_bins(
    x: Pointer,
    pos: Pointer,
    centre: Pointer,
    frame: Pointer,
    order: Pointer,
    starts: Pointer,
    stops: Pointer,
    senders: Scalar,
    count: Scalar,
    width: Scalar,
    bins: Scalar,
    places: Scalar,
    out_width: Scalar,
    out: Pointer,
    IS_GRID: tl.constexpr,
    SENDERS: tl.constexpr,
    BINS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    across, down = tl.cdiv(out_width, COLUMNS), tl.cdiv(places, BINS)
    program = tl.program_id(0).to(tl.int64)
    i, columns = program // (across * down), program % across * COLUMNS + tl.arange(0, COLUMNS)
    own = program // across % down * BINS + tl.arange(0, BINS)
    done, stop = tl.maximum(tl.load(starts + i), 0), tl.minimum(tl.load(stops + i), count)
    total = tl.zeros((BINS, COLUMNS), tl.float32)
    while done < stop:
        rows = done + tl.arange(0, SENDERS)
        j, is_sender = follow(order, rows, rows < stop, senders)
        place, _, _, distance, angle = _place((pos, centre, frame), i, j, is_sender, bins, IS_GRID)
        values, extra = load_rows(x, j, place >= 0, columns, width), (columns - width)[None, :]
        values = tl.where(
            extra == 0, distance[:, None], tl.where(extra == 1, angle[:, None], values)
        )
        values = tl.where(extra == 2, 1.0, values)
        # A product with 0 or 1 would carry a NaN into the other bins.
        is_in = (own[:, None] == place[None, :])[:, :, None]
        total += tl.sum(tl.where(is_in, values[None, :, :], 0.0), 1)
        done += SENDERS
    inside = (own < places)[:, None] & (columns < out_width)[None, :]
    tl.store(out + (i * places + own[:, None]) * out_width + columns[None, :], total, inside)


@triton.jit
def _sum_bins_backward(
    x: Pointer,
    pos: Pointer,
    centre: Pointer,
    frame: Pointer,
    order: Pointer,
    starts: Pointer,
    stops: Pointer,
    senders: Scalar,
    count: Scalar,
    width: Scalar,
    bins: Scalar,
    places: Scalar,
    out_width: Scalar,
    grad: Pointer,
    of_x: Pointer,
    of_pos: Pointer,
    of_centre: Pointer,
    of_frame: Pointer,
    IS_GRID: tl.constexpr,
    SENDERS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    i = tl.program_id(0).to(tl.int64)
    done, stop = tl.maximum(tl.load(starts + i), 0), tl.minimum(tl.load(stops + i), count)
    sum_x, sum_y = tl.zeros((SENDERS,), tl.float32), tl.zeros((SENDERS,), tl.float32)
    sum_turn = tl.zeros((SENDERS,), tl.float32)
    while done < stop:
        rows = done + tl.arange(0, SENDERS)
        j, is_sender = follow(order, rows, rows < stop, senders)
        place, dx, dy, distance, _ = _place((pos, centre, frame), i, j, is_sender, bins, IS_GRID)
        cells, first = i * places + place, tl.zeros((), tl.int64)
        while first < width:
            columns = first + tl.arange(0, COLUMNS)
            found = load_rows(grad, cells, place >= 0, columns, out_width)
            inside = (place >= 0)[:, None] & (columns < width)[None, :]
            tl.atomic_add(of_x + j[:, None] * width + columns[None, :], found, inside, "relaxed")
            first += COLUMNS
        if not IS_GRID:
            is_apart = is_sender & ((dx != 0) | (dy != 0))
            distance = tl.where(is_apart, distance, 1.0)
            outward = tl.load(grad + cells * out_width + width, is_apart, 0.0) / distance
            turn = tl.load(grad + cells * out_width + width + 1, is_apart, 0.0)
            around = turn / distance / distance
            of_dx = tl.where(is_apart, outward * dx - around * dy, 0.0)
            of_dy = tl.where(is_apart, outward * dy + around * dx, 0.0)
            tl.atomic_add(of_pos + 2 * j, of_dx, is_apart, "relaxed")
            tl.atomic_add(of_pos + 2 * j + 1, of_dy, is_apart, "relaxed")
            sum_x, sum_y, sum_turn = sum_x + of_dx, sum_y + of_dy, sum_turn + turn
        done += SENDERS
    tl.store(of_centre + 2 * i, -tl.sum(sum_x))
    tl.store(of_centre + 2 * i + 1, -tl.sum(sum_y))
    tl.store(of_frame + i, -tl.sum(sum_turn))


def _allocate(terms: list[Tensor], _: list[Tensor], bins: int, is_grid: bool) -> list[Tensor]:
    x, _pos, centre, _frame = terms
    shape = (bins * bins, x.shape[1]) if is_grid else (bins, x.shape[1] + 3)
    return [x.new_empty(centre.shape[0], *shape)]


def _arguments(terms: list[Tensor], graph: list[Tensor], bins: int, sums: Tensor) -> list[Any]:
    sizes = len(terms[0]), len(graph[0]), terms[0].shape[1], bins, *sums.shape[1:]
    return [*terms, *graph, *sizes, sums]


@opaque(_allocate)
def gpu_bins(terms: list[Tensor], graph: list[Tensor], bins: int, is_grid: bool) -> list[Tensor]:
    check_graph(graph, len(terms[0]))
    (out,) = _allocate(terms, graph, bins, is_grid)
    rows, columns = block(out.shape[1], 1, 16), block(out.shape[2], 1, 16)
    launch(
        _sum_bins,
        len(out) * tiles(out.shape[1], rows, out.shape[2], columns),
        *_arguments(terms, graph, bins, out),
        IS_GRID=is_grid,
        SENDERS=_SENDERS,
        BINS=rows,
        COLUMNS=columns,
    )
    return [out]


@opaque(like_terms)
def gpu_bins_backward(
    terms: list[Tensor], graph: list[Tensor], saved: list[Tensor], bins: int, is_grid: bool
) -> list[Tensor]:
    found = [gradient.zero_() for gradient in like_terms(terms)]
    launch(
        _sum_bins_backward,
        len(saved[0]),
        *_arguments(terms, graph, bins, saved[0]),
        *found,
        IS_GRID=is_grid,
        SENDERS=_SENDERS,
        COLUMNS=block(terms[0].shape[1]),
    )
    return found


_apply = differentiable(reference.binned_sum, gpu_bins, gpu_bins_backward)


def binned_sum(terms: list[Tensor], graph: list[Tensor], bins: int, is_grid: bool) -> Tensor:
    # A sender's receivers are not listed, so its gradient is added up atomically, in any order.
    if torch.are_deterministic_algorithms_enabled() and wants_gradient(terms):
        return reference.binned_sum(terms, graph, bins, is_grid)
    return _apply(terms, graph, bins, is_grid)
