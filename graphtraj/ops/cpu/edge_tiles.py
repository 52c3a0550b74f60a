"""Kernels for the two-layer MLP over edges, which work on tiles of edges that stay in the cache.

    hidden = relu(source_term[source] + target_term[target] + features @ inner)
    output = relu(hidden @ outer + bias)

Nothing of the hidden width is stored for the backward pass: it computes each tile again.
"""

from typing import NamedTuple

from graphtraj.ops.cpu.kernel import Constant, Part, inlined, kernel, outlined, outside, share
from graphtraj.ops.cpu.matmul import PADDING, Matrix, multiply
from graphtraj.ops.cpu.rows import MAX, MEAN, Groups, copy, divide, fill, fold, prefetch_row
from graphtraj.ops.cpu.segments import first_segment
from graphtraj.ops.cpu.simd import Indices, Values, lanes, load, store, where

TILE = 48
PER_EDGE = -1  # in place of a reduction: one output row for each edge


class Edges(NamedTuple):
    """`length` edges. A reduction visits `order[ptr[i]:ptr[i + 1]]` for target i."""

    source: Indices
    target: Indices
    ptr: Indices
    order: Indices
    length: int


class Inputs(NamedTuple):
    """The node terms [nodes, hidden], and the edge features in two blocks side by side."""

    source_term: Values
    target_term: Values
    left: Values
    right: Values
    sources: int
    targets: int
    left_width: int
    right_width: int
    targets_have_term: bool


class Weights(NamedTuple):
    """Both layers as [in, out], padded with zeros. `bias` is one row."""

    inner: Matrix
    outer: Matrix
    bias: Matrix
    hidden: int
    channels: int


class Tile(NamedTuple):
    """One thread's scratch, `TILE` rows of each."""

    features: Matrix
    hidden: Matrix
    output: Matrix


@inlined
def _row(matrix: Matrix, row: int) -> Values:
    return matrix.values + row * matrix.stride


@inlined
def _rows_from(matrix: Matrix, row: int) -> Matrix:
    return Matrix(_row(matrix, row), matrix.stride)


@inlined
def _own_tile(scratch: Values, worker: int, inputs: Inputs, weights: Weights) -> Tile:
    features = (inputs.left_width + inputs.right_width + PADDING - 1) // PADDING * PADDING
    hidden, output = weights.inner.stride, weights.outer.stride
    start = scratch + worker * TILE * (features + hidden + output)
    return Tile(
        Matrix(start, features),
        Matrix(start + TILE * features, hidden),
        Matrix(start + TILE * (features + hidden), output),
    )


@inlined
def _edge_at(reduce: int, edges: Edges, position: int) -> int:
    return position if reduce == PER_EDGE else edges.order[position]


@inlined
def _run_tile(
    reduce: int, edges: Edges, start: int, stop: int, inputs: Inputs, weights: Weights, tile: Tile
) -> bool:
    """Fill `tile` for the first edges of the positions from `start` to `stop`."""
    count, width = min(stop - start, TILE), weights.hidden
    left, right = inputs.left_width, inputs.right_width
    for row in range(count):
        edge = _edge_at(reduce, edges, start + row)
        if outside(edge, edges.length):
            return False
        source, target = edges.source[edge], edges.target[edge]
        if outside(source, inputs.sources) or outside(target, inputs.targets):
            return False
        copy(_row(tile.features, row), inputs.left + edge * left, left)
        copy(_row(tile.features, row) + left, inputs.right + edge * right, right)
        for column in range(0, width, lanes(inputs.left)):
            term = load(inputs.source_term + (source * width + column), width - column)
            if inputs.targets_have_term:
                term = term + load(inputs.target_term + (target * width + column), width - column)
            store(_row(tile.hidden, row) + column, PADDING, term)
    # The next tile's inputs arrive while this one is multiplied.
    for position in range(start + count, min(start + 2 * TILE, stop)):
        edge = _edge_at(reduce, edges, position)
        prefetch_row(inputs.left + edge * left, left)
        prefetch_row(inputs.right + edge * right, right)
        if reduce != PER_EDGE:
            prefetch_row(edges.source + edge, 1)
            prefetch_row(edges.target + edge, 1)
    multiply(tile.hidden, tile.hidden, tile.features, 1, weights.inner, count, left + right, True)
    multiply(tile.output, weights.bias, tile.hidden, 1, weights.outer, count, width, True)
    return True


@kernel
def forward(
    part: Part,
    reduce: Constant,
    edges: Edges,
    inputs: Inputs,
    weights: Weights,
    out: Groups,
    scratch: Values,
) -> bool:
    """Write each edge's output, or reduce the outputs to their targets, in order."""
    tile, channels = _own_tile(scratch, part.worker, inputs, weights), weights.channels
    first = last = 0
    if reduce == PER_EDGE:
        start, stop = share(edges.length, part.number, part.total)
    else:
        first = first_segment(edges.ptr, out.size, part.number, part.total)
        last = first_segment(edges.ptr, out.size, part.number + 1, part.total)
        start, stop = edges.ptr[first], edges.ptr[last]
        if first > last or not 0 <= start <= stop <= edges.length:
            return False
        # Outputs are not negative, so a maximum can start from 0, which takes no gradient.
        fill(out.values + first * channels, (last - first) * channels, 0)
        if reduce == MAX:
            fill(out.winner + first * channels, (last - first) * channels, edges.length)

    for begin in range(start, stop, TILE):
        if not _run_tile(reduce, edges, begin, stop, inputs, weights, tile):
            return False
        for row in range(min(stop - begin, TILE)):
            edge = _edge_at(reduce, edges, begin + row)
            if reduce == PER_EDGE:
                copy(out.values + edge * channels, _row(tile.output, row), channels)
                continue
            target = edges.target[edge]
            if not first <= target < last:
                return False
            for column in range(0, channels, lanes(out.values)):
                value, at = load(_row(tile.output, row) + column, PADDING), target * channels + column
                fold(reduce, reduce == MAX, out, at, channels - column, value, edge, False)

    if reduce == MEAN:
        for target in range(first, last):
            members = edges.ptr[target + 1] - edges.ptr[target]
            divide(out.values + target * channels, channels, members)
    return True


class Transposes(NamedTuple):
    """Both layers as [out, in], padded with zeros, and a row of zeros to start products from."""

    inner: Matrix
    outer: Matrix
    zeros: Matrix


class Gradients(NamedTuple):
    """What the backward pass writes.

    `hidden`, `source` and `target` have `run` rows for each part, to be summed to the nodes
    afterwards. `parameters` has a slab for each part: inner, outer, then one row of bias.
    """

    left: Values
    right: Values
    hidden: Matrix
    source: Indices
    target: Indices
    parameters: Matrix


@outlined
def _keep_where_active(gradient: Matrix, activation: Matrix, rows: int) -> None:
    for at in range(0, rows * gradient.stride, lanes(gradient.values)):
        value = load(gradient.values + at, PADDING)
        store(gradient.values + at, PADDING, where(load(activation.values + at, PADDING) <= 0, 0, value))


@inlined
def _replace_output_by_gradient(
    reduce: int, edges: Edges, edge: int, grad: Groups, channels: int, output: Values, bias: Values
) -> None:
    group = edge if reduce == PER_EDGE else edges.target[edge]
    for column in range(0, channels, lanes(output)):
        at, count = group * channels + column, channels - column
        value = load(grad.values + at, count)
        if reduce == MEAN:
            value = value / (edges.ptr[group + 1] - edges.ptr[group])
        elif reduce == MAX:
            value = where(load(grad.winner + at, count) == edge, value, 0)
        value = where(load(output + column, PADDING) <= 0, 0, value)
        store(output + column, PADDING, value)
        store(bias + column, PADDING, load(bias + column, PADDING) + value)


@kernel
def backward(
    part: Part,
    reduce: Constant,
    edges: Edges,
    inputs: Inputs,
    weights: Weights,
    transposes: Transposes,
    grad: Groups,
    grads: Gradients,
    scratch: Values,
    wave_start: int,
    wave_stop: int,
    run: int,
) -> bool:
    """Differentiate one `run` of the positions from `wave_start` to `wave_stop`."""
    tile = _own_tile(scratch, part.worker, inputs, weights)
    left, right, channels = inputs.left_width, inputs.right_width, weights.channels
    grad_inner = Matrix(_row(grads.parameters, part.number), tile.hidden.stride)
    grad_outer = Matrix(_row(grad_inner, tile.features.stride), tile.output.stride)
    grad_bias = _row(grad_outer, tile.hidden.stride)
    hidden_transposed, features_transposed = Matrix(tile.hidden.values, 1), Matrix(tile.features.values, 1)

    start = wave_start + part.number * run
    stop = min(start + run, wave_stop)
    for begin in range(start, stop, TILE):
        if not _run_tile(reduce, edges, begin, stop, inputs, weights, tile):
            return False
        count, slot = min(stop - begin, TILE), begin - wave_start
        for row in range(count):
            edge = _edge_at(reduce, edges, begin + row)
            grads.source[slot + row], grads.target[slot + row] = edges.source[edge], edges.target[edge]
            output = _row(tile.output, row)
            _replace_output_by_gradient(reduce, edges, edge, grad, channels, output, grad_bias)

        grad_output, grad_hidden, zeros = tile.output, _rows_from(grads.hidden, slot), transposes.zeros
        multiply(grad_outer, grad_outer, hidden_transposed, tile.hidden.stride, grad_output, weights.hidden, count, False)
        multiply(grad_hidden, zeros, grad_output, 1, transposes.outer, count, channels, False)
        _keep_where_active(grad_hidden, tile.hidden, count)
        multiply(grad_inner, grad_inner, features_transposed, tile.features.stride, grad_hidden, left + right, count, False)
        multiply(tile.features, zeros, grad_hidden, 1, transposes.inner, count, weights.hidden, False)

        for row in range(count):
            edge = _edge_at(reduce, edges, begin + row)
            copy(grads.left + edge * left, _row(tile.features, row), left)
            copy(grads.right + edge * right, _row(tile.features, row) + left, right)
    return True


@kernel
def pad(
    part: Part, out: Matrix, matrix: Matrix, step: int, rows: int, columns: int
) -> bool:
    """Copy `matrix`, whose columns are `step` apart, into rows padded with zeros."""
    fill(out.values, rows * out.stride, 0)
    for row in range(rows):
        for column in range(columns):
            out.values[row * out.stride + column] = matrix.values[row * matrix.stride + column * step]
    return True
