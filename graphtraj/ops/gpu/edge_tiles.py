"""The two-layer MLP on a tile of edges. Its hidden layer never leaves the registers.

Each kernel begins with the seven terms of `reference.edge_mlp`, and the rows of the first two.
"""

from typing import Any

import triton
import triton.language as tl
from torch import Tensor

from graphtraj.ops.gpu.launch import (
    MAX,
    MEAN,
    Block,
    Pointer,
    Scalar,
    Several,
    beats,
    block,
    first_maximum,
    follow,
    load_rows,
    own_tile,
    precision,
    relu,
    store_rows,
)


def mlp_constants(terms: list[Tensor], edges: int) -> dict[str, Any]:
    """The sizes that a kernel is compiled for, and its tiles. `terms` are as in `reference`."""
    source_term, _, left, right, *_, bias = terms
    hidden, widest = source_term.shape[1], max(left.shape[1], right.shape[1])
    return {
        "LEFT": left.shape[1],
        "RIGHT": right.shape[1],
        "HIDDEN": hidden,
        "CHANNELS": len(bias),
        "EDGES": edges,
        "FEATURES": block(widest, 16, 32),
        "UNITS": block(hidden, 16, 32),
        "COLUMNS": block(len(bias), 16, 64),
        "PRECISION": precision(source_term),
    }


@triton.jit
def _product(
    total: Block,
    features: Pointer,
    inner: Pointer,
    edges: Block,
    is_edge: Block,
    units: Block,
    WIDTH: tl.constexpr,
    STRIDE: tl.constexpr,
    HIDDEN: tl.constexpr,
    FEATURES: tl.constexpr,
    PRECISION: tl.constexpr,
) -> Block:
    """`total + features[edges] @ inner[units, :WIDTH].T`."""
    for first in range(0, WIDTH, FEATURES):
        columns = first + tl.arange(0, FEATURES)
        inside = (columns < WIDTH)[:, None] & (units < HIDDEN)[None, :]
        weights = tl.load(inner + units[None, :] * STRIDE + columns[:, None], inside, 0.0)
        given = load_rows(features, edges, is_edge, columns, WIDTH)
        total = tl.dot(given, weights.to(tl.float32), total, input_precision=PRECISION)
    return total


@triton.jit
def _hidden_layer(
    layer: Several,
    tile: Several,
    units: Block,
    LEFT: tl.constexpr,
    RIGHT: tl.constexpr,
    HIDDEN: tl.constexpr,
    FEATURES: tl.constexpr,
    PRECISION: tl.constexpr,
) -> Block:
    """The hidden `units` of a `tile`: its edges, senders, receivers, and which of them count."""
    source_term, target_term, receivers, left, right, inner = layer
    edges, j, i, is_edge = tile
    total = load_rows(source_term, j, is_edge, units, HIDDEN)
    total += load_rows(target_term, i, is_edge & (i < receivers), units, HIDDEN)
    total = _product(
        total, left, inner, edges, is_edge, units, LEFT, LEFT + RIGHT, HIDDEN, FEATURES, PRECISION
    )
    total = _product(
        total,
        right,
        inner + LEFT,
        edges,
        is_edge,
        units,
        RIGHT,
        LEFT + RIGHT,
        HIDDEN,
        FEATURES,
        PRECISION,
    )
    return tl.where((units < HIDDEN)[None, :], relu(total), 0.0)


@triton.jit
def _messages(
    layer: Several,
    outer: Pointer,
    bias: Pointer,
    tile: Several,
    columns: Block,
    LEFT: tl.constexpr,
    RIGHT: tl.constexpr,
    HIDDEN: tl.constexpr,
    CHANNELS: tl.constexpr,
    EDGES: tl.constexpr,
    FEATURES: tl.constexpr,
    UNITS: tl.constexpr,
    COLUMNS: tl.constexpr,
    PRECISION: tl.constexpr,
) -> Block:
    total = tl.zeros((EDGES, COLUMNS), tl.float32)
    for first in range(0, HIDDEN, UNITS):
        units = first + tl.arange(0, UNITS)
        hidden = _hidden_layer(layer, tile, units, LEFT, RIGHT, HIDDEN, FEATURES, PRECISION)
        weights = load_rows(outer, columns, columns < CHANNELS, units, HIDDEN)
        total = tl.dot(hidden, tl.trans(weights), total, input_precision=PRECISION)
    return relu(total + tl.load(bias + columns, columns < CHANNELS, 0.0).to(tl.float32)[None, :])


@triton.jit
def each_edge(
    source_term: Pointer,
    target_term: Pointer,
    left: Pointer,
    right: Pointer,
    inner: Pointer,
    outer: Pointer,
    bias: Pointer,
    senders: Scalar,
    receivers: Scalar,
    source: Pointer,
    target: Pointer,
    count: Scalar,
    grad: Pointer,
    out: Pointer,
    LEFT: tl.constexpr,
    RIGHT: tl.constexpr,
    HIDDEN: tl.constexpr,
    CHANNELS: tl.constexpr,
    EDGES: tl.constexpr,
    FEATURES: tl.constexpr,
    UNITS: tl.constexpr,
    COLUMNS: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    """Each edge's message or, given its `grad`, the gradient before the last ReLU."""
    edges, columns = own_tile(CHANNELS, EDGES, COLUMNS)
    j, is_edge = follow(source, edges, edges < count, senders)
    i = tl.maximum(tl.load(target + edges, is_edge, 0), 0)
    found = _messages(
        (source_term, target_term, receivers, left, right, inner),
        outer,
        bias,
        (edges, j, i, is_edge),
        columns,
        LEFT,
        RIGHT,
        HIDDEN,
        CHANNELS,
        EDGES,
        FEATURES,
        UNITS,
        COLUMNS,
        PRECISION,
    )
    if grad is not None:
        found = tl.where(found <= 0, 0.0, load_rows(grad, edges, is_edge, columns, CHANNELS))
    store_rows(out, edges, edges < count, columns, CHANNELS, found)


@triton.jit
def each_hidden_unit(
    source_term: Pointer,
    target_term: Pointer,
    left: Pointer,
    right: Pointer,
    inner: Pointer,
    outer: Pointer,
    bias: Pointer,
    senders: Scalar,
    receivers: Scalar,
    source: Pointer,
    target: Pointer,
    count: Scalar,
    grad: Pointer,
    hidden_out: Pointer,
    grad_out: Pointer,
    LEFT: tl.constexpr,
    RIGHT: tl.constexpr,
    HIDDEN: tl.constexpr,
    CHANNELS: tl.constexpr,
    EDGES: tl.constexpr,
    FEATURES: tl.constexpr,
    UNITS: tl.constexpr,
    COLUMNS: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    """Each edge's hidden layer, and the gradient before its ReLU, from that of `each_edge`."""
    edges, units = own_tile(HIDDEN, EDGES, UNITS)
    j, is_edge = follow(source, edges, edges < count, senders)
    i = tl.maximum(tl.load(target + edges, is_edge, 0), 0)
    layer = source_term, target_term, receivers, left, right, inner
    hidden = _hidden_layer(
        layer, (edges, j, i, is_edge), units, LEFT, RIGHT, HIDDEN, FEATURES, PRECISION
    )
    total = tl.zeros((EDGES, UNITS), tl.float32)
    for first in range(0, CHANNELS, COLUMNS):
        columns = first + tl.arange(0, COLUMNS)
        weights = load_rows(outer, columns, columns < CHANNELS, units, HIDDEN)
        given = load_rows(grad, edges, is_edge, columns, CHANNELS)
        total = tl.dot(given, weights, total, input_precision=PRECISION)
    store_rows(hidden_out, edges, edges < count, units, HIDDEN, hidden)
    store_rows(grad_out, edges, edges < count, units, HIDDEN, tl.where(hidden <= 0, 0.0, total))


@triton.jit
def each_receiver(
    source_term: Pointer,
    target_term: Pointer,
    left: Pointer,
    right: Pointer,
    inner: Pointer,
    outer: Pointer,
    bias: Pointer,
    senders: Scalar,
    receivers: Scalar,
    source: Pointer,
    order: Pointer,
    starts: Pointer,
    stops: Pointer,
    count: Scalar,
    out: Pointer,
    winner: Pointer,
    REDUCE: tl.constexpr,
    LEFT: tl.constexpr,
    RIGHT: tl.constexpr,
    HIDDEN: tl.constexpr,
    CHANNELS: tl.constexpr,
    EDGES: tl.constexpr,
    FEATURES: tl.constexpr,
    UNITS: tl.constexpr,
    COLUMNS: tl.constexpr,
    PRECISION: tl.constexpr,
) -> None:
    """Reduce the messages of the edges `order[starts[i]:stops[i]]`, or of that range itself. The
    `winner` of a maximum is `count` where no message is above 0: no gradient passes there."""
    own, columns = own_tile(CHANNELS, 1, COLUMNS)
    receiver = tl.sum(own)
    start = tl.maximum(tl.load(starts + receiver), 0)
    stop = tl.minimum(tl.load(stops + receiver), count)
    best = tl.zeros((EDGES, COLUMNS), tl.float32)
    best_edges, done = tl.zeros((EDGES, COLUMNS), tl.int64) + count, start
    while done < stop:
        places = done + tl.arange(0, EDGES)
        edges, is_edge = follow(order, places, places < stop, count)
        j, is_edge = follow(source, edges, is_edge, senders)
        found = _messages(
            (source_term, target_term, receivers, left, right, inner),
            outer,
            bias,
            (edges, j, receiver + tl.zeros((EDGES,), tl.int64), is_edge),
            columns,
            LEFT,
            RIGHT,
            HIDDEN,
            CHANNELS,
            EDGES,
            FEATURES,
            UNITS,
            COLUMNS,
            PRECISION,
        )
        if REDUCE == MAX:
            wins = is_edge[:, None] & beats(found, best)
            best = tl.where(wins, found, best)
            best_edges = tl.where(wins, edges[:, None], best_edges)
        else:
            best += tl.where(is_edge[:, None], found, 0.0)
        done += EDGES

    if REDUCE == MAX:
        result, first = first_maximum(best, best_edges, count, 0)
        store_rows(winner, own, own >= 0, columns, CHANNELS, first[None, :])
    else:
        result = tl.sum(best, 0)
        if REDUCE == MEAN:
            result /= tl.maximum(stop - start, 1).to(tl.float32)
    store_rows(out, own, own >= 0, columns, CHANNELS, result[None, :])
