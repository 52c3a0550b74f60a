"""Kernels for the two-layer MLP over edges, which work on tiles of edges that stay in the cache.

    hidden = relu(source_term[source] + target_term[target] + [left, right] @ inner)
    output = relu(hidden @ outer + bias)

The backward pass computes the hidden layer again. Of the output it needs only which elements pass
the ReLU, so the forward pass leaves a `winner` for each maximum, or else a bit for each element.
"""

from typing import NamedTuple

from graphtraj.ops.cpu.kernel import Constant, Part, inlined, kernel, outside, share
from graphtraj.ops.cpu.matmul import (
    PADDING,
    Matrix,
    add_outer_products,
    keep_where_active,
    multiply,
    pack_layer,
    padded,
    row_of,
)
from graphtraj.ops.cpu.rows import MAX, MEAN, Groups, clear, fold
from graphtraj.ops.cpu.segments import first_segment
from graphtraj.ops.cpu.simd import Indices, Values, bits, from_bits, lanes, load, store, where
from graphtraj.ops.cpu.slabs import SLABS
from graphtraj.ops.cpu.vectors import add, copy, divide, fill, prefetch_row

TILE = 32  # edges; the backward pass loads and stores its weight gradients once for each tile
_FORWARD_TILE = 16
_CACHED_EDGES = 1 << 16  # a smaller graph stays in the cache, and prefetching only costs time
PER_EDGE = -1  # in place of a reduction: one output row for each edge

# The backward pass takes the edges in runs. Run r adds to slab r % SLABS of the parameters'
# gradients, whichever thread takes it, so the sums do not depend on the number of threads.
RUN = 16 * TILE


class Sizes(NamedTuple):
    """The MLP's widths. Compiling for them unrolls every loop over columns."""

    left: Constant
    right: Constant
    hidden: Constant
    channels: Constant
    has_target_term: Constant


class Inputs(NamedTuple):
    """`length` edges with terms. A reduction visits `order[ptr[i]:ptr[i + 1]]` for target i."""

    edge_index: Indices
    ptr: Indices
    order: Indices
    source_term: Values
    target_term: Values
    left: Values
    right: Values
    length: int
    sources: int
    targets: int


class _Weights(NamedTuple):
    """Both layers as [in, out] and as [out, in], and two single rows, all padded with zeros."""

    inner: Matrix
    outer: Matrix
    inner_back: Matrix
    outer_back: Matrix
    bias: Matrix
    zeros: Matrix


class _Tile(NamedTuple):
    features: Matrix
    hidden: Matrix
    output: Matrix


@inlined
def widths(sizes: Sizes) -> tuple[int, int, int]:
    """The padded widths of an edge's features, hidden layer and output."""
    return padded(sizes.left + sizes.right), padded(sizes.hidden), padded(sizes.channels)


@inlined
def workspace_size(sizes: Sizes, threads: int) -> int:
    """Elements for the weights, which come first, and a tile for each thread."""
    features, hidden, output = widths(sizes)
    return (
        2 * hidden * (features + output)
        + output
        + (features + hidden + output) * (1 + threads * TILE)
    )


@inlined
def weights_in(workspace: Values, sizes: Sizes) -> _Weights:
    features, hidden, output = widths(sizes)
    inner = Matrix(workspace, hidden)
    outer = Matrix(row_of(inner, features), output)
    inner_back = Matrix(row_of(outer, hidden), features)
    outer_back = Matrix(row_of(inner_back, hidden), hidden)
    bias = Matrix(row_of(outer_back, output), 0)
    return _Weights(inner, outer, inner_back, outer_back, bias, Matrix(bias.values + output, 0))


@inlined
def tile_in(workspace: Values, sizes: Sizes, worker: int) -> _Tile:
    width, hidden_width, output_width = widths(sizes)
    features = Matrix(workspace + workspace_size(sizes, worker), width)
    hidden = Matrix(row_of(features, TILE), hidden_width)
    return _Tile(features, hidden, Matrix(row_of(hidden, TILE), output_width))


@kernel
def pack(
    part: Part, sizes: Sizes, workspace: Values, inner: Matrix, outer: Matrix, bias: Values
) -> bool:
    """Lay out the weights, given as [out, in], in `workspace`."""
    weights = weights_in(workspace, sizes)
    fill(workspace, workspace_size(sizes, 0), 0)
    pack_layer(weights.inner, weights.inner_back, inner, sizes.hidden, sizes.left + sizes.right)
    pack_layer(weights.outer, weights.outer_back, outer, sizes.channels, sizes.hidden)
    copy(weights.bias.values, bias, sizes.channels)
    return True


@inlined
def _edge_at(reduce: int, inputs: Inputs, position: int) -> int:
    return position if reduce == PER_EDGE else inputs.order[position]


@inlined
def _ends(inputs: Inputs, edge: int) -> tuple[int, int]:
    return inputs.edge_index[edge], inputs.edge_index[inputs.length + edge]


@inlined
def _prefetch_tile(
    reduce: int, sizes: Sizes, inputs: Inputs, start: int, count: int, stop: int
) -> None:
    """Ask for the inputs of the tile from `start`, and for the indices of the one after it."""
    for position in range(start, min(start + count, stop)):
        edge = _edge_at(reduce, inputs, position)
        if outside(edge, inputs.length):
            return
        source, target = _ends(inputs, edge)
        prefetch_row(inputs.source_term + source * sizes.hidden, sizes.hidden)
        if sizes.has_target_term:
            prefetch_row(inputs.target_term + target * sizes.hidden, sizes.hidden)
        prefetch_row(inputs.left + edge * sizes.left, sizes.left)
        if sizes.right:
            prefetch_row(inputs.right + edge * sizes.right, sizes.right)
        if reduce != PER_EDGE:
            later = inputs.edge_index + inputs.order[min(position + count, stop - 1)]
            prefetch_row(later, 1)
            prefetch_row(later + inputs.length, 1)


@inlined
def _hidden_layer(
    reduce: int,
    sizes: Sizes,
    inputs: Inputs,
    weights: _Weights,
    tile: _Tile,
    start: int,
    count: int,
    stop: int,
) -> bool:
    """Fill `tile`, up to the hidden layer, for `count` of the positions from `start` to `stop`."""
    width = sizes.hidden
    for row in range(count):
        edge = _edge_at(reduce, inputs, start + row)
        if outside(edge, inputs.length):
            return False
        source, target = _ends(inputs, edge)
        if outside(source, inputs.sources) or outside(target, inputs.targets):
            return False
        copy(row_of(tile.features, row), inputs.left + edge * sizes.left, sizes.left)
        copy(
            row_of(tile.features, row) + sizes.left, inputs.right + edge * sizes.right, sizes.right
        )
        for column in range(0, width, lanes(inputs.left)):
            term = load(inputs.source_term + (source * width + column), width - column)
            if sizes.has_target_term:
                term = term + load(inputs.target_term + (target * width + column), width - column)
            store(row_of(tile.hidden, row) + column, PADDING, term)
    if inputs.length > _CACHED_EDGES:
        _prefetch_tile(reduce, sizes, inputs, start + count, count, stop)
    depth = sizes.left + sizes.right
    multiply(tile.hidden, tile.hidden, tile.features, 1, weights.inner, count, depth, True)
    return True


@inlined
def _word_of(position: int, column: int, channels: int, vector: int) -> int:
    """Where the bits of one vector of outputs are kept."""
    return position * ((channels + vector - 1) // vector) + column // vector


@kernel
def forward(
    part: Part, reduce: Constant, sizes: Sizes, inputs: Inputs, workspace: Values, out: Groups
) -> bool:
    """Write each edge's output, or reduce the outputs to their targets, in order."""
    weights, tile = weights_in(workspace, sizes), tile_in(workspace, sizes, part.worker)
    channels, first, last = sizes.channels, 0, 0
    if reduce == PER_EDGE:
        start, stop = share(inputs.length, part.number, part.total)
    else:
        first = first_segment(inputs.ptr, out.size, part.number, part.total)
        last = first_segment(inputs.ptr, out.size, part.number + 1, part.total)
        start, stop = inputs.ptr[first], inputs.ptr[last]
        if first > last or not 0 <= start <= stop <= inputs.length:
            return False
        # Outputs are not negative, so a maximum can start from 0, which takes no gradient.
        clear(False, reduce == MAX, out, first, last, channels, inputs.length)

    for begin in range(start, stop, _FORWARD_TILE):
        count = min(stop - begin, _FORWARD_TILE)
        if not _hidden_layer(reduce, sizes, inputs, weights, tile, begin, count, stop):
            return False
        multiply(
            tile.output, weights.bias, tile.hidden, 1, weights.outer, count, sizes.hidden, True
        )
        for row in range(count):
            edge, output = _edge_at(reduce, inputs, begin + row), row_of(tile.output, row)
            if reduce != MAX:
                for column in range(0, channels, lanes(output)):
                    word = _word_of(begin + row, column, channels, lanes(output))
                    out.winner[word] = bits(load(output + column, PADDING) <= 0)
            if reduce == PER_EDGE:
                copy(out.values + edge * channels, output, channels)
                continue
            _, target = _ends(inputs, edge)
            if not (
                first <= target < last
                and inputs.ptr[target] <= begin + row < inputs.ptr[target + 1]
            ):
                return False
            for column in range(0, channels, lanes(output)):
                value, at = load(output + column, PADDING), target * channels + column
                fold(reduce, reduce == MAX, out, at, channels - column, value, edge, False)

    if reduce == MEAN:
        for target in range(first, last):
            members = inputs.ptr[target + 1] - inputs.ptr[target]
            divide(out.values + target * channels, channels, members)
    return True


class Gradients(NamedTuple):
    """What the backward pass writes.

    `hidden`, `source` and `target` have `RUN` rows for each part, to be summed to the nodes
    afterwards. `parameters` has the slabs: inner and outer as [in, out], then the bias.
    """

    left: Values
    right: Values
    hidden: Values
    source: Indices
    target: Indices
    parameters: Values


@inlined
def slab_size(sizes: Sizes) -> int:
    features, hidden, output = widths(sizes)
    return features * hidden + hidden * output + output


@inlined
def _output_gradient(
    reduce: int,
    inputs: Inputs,
    position: int,
    grad: Groups,
    channels: int,
    output: Values,
    bias: Values,
) -> None:
    """Write one edge's gradient before the last ReLU to `output`, and add it to the bias's."""
    edge = _edge_at(reduce, inputs, position)
    group = edge if reduce == PER_EDGE else _ends(inputs, edge)[1]
    for column in range(0, channels, lanes(output)):
        at, count = group * channels + column, channels - column
        value = load(grad.values + at, count)
        if reduce == MEAN:
            value = value / (inputs.ptr[group + 1] - inputs.ptr[group])
        if reduce == MAX:
            value = where(load(grad.winner + at, count) == edge, value, 0)
        else:
            inactive = grad.winner[_word_of(position, column, channels, lanes(output))]
            value = where(from_bits(output, inactive), 0, value)
        store(output + column, PADDING, value)
        add(bias + column, PADDING, value)


@kernel
def backward(
    part: Part,
    reduce: Constant,
    sizes: Sizes,
    inputs: Inputs,
    workspace: Values,
    grad: Groups,
    grads: Gradients,
    first: int,
    last: int,
    first_run: int,
) -> bool:
    """Differentiate one run of the positions from `first` to `last`, in at most `SLABS` parts."""
    run = first_run + part.number
    weights, tile = weights_in(workspace, sizes), tile_in(workspace, sizes, part.worker)
    left, right, hidden, channels, _ = sizes
    grad_inner = Matrix(grads.parameters + run % SLABS * slab_size(sizes), tile.hidden.stride)
    grad_outer = Matrix(row_of(grad_inner, tile.features.stride), tile.output.stride)
    grad_bias = row_of(grad_outer, tile.hidden.stride)

    start = first + run * RUN
    stop = min(start + RUN, last)
    for begin in range(start, stop, TILE):
        count, slot = min(stop - begin, TILE), part.number * RUN + begin - start
        if not _hidden_layer(reduce, sizes, inputs, weights, tile, begin, count, stop):
            return False
        for row in range(count):
            edge, output = _edge_at(reduce, inputs, begin + row), row_of(tile.output, row)
            grads.source[slot + row], grads.target[slot + row] = _ends(inputs, edge)
            _output_gradient(reduce, inputs, begin + row, grad, channels, output, grad_bias)
            prefetch_row(grads.left + edge * left, left)

        grad_hidden = Matrix(grads.hidden + slot * tile.hidden.stride, tile.hidden.stride)
        add_outer_products(grad_outer, tile.hidden, hidden, tile.output, count)
        multiply(
            grad_hidden, weights.zeros, tile.output, 1, weights.outer_back, count, channels, False
        )
        keep_where_active(grad_hidden, tile.hidden, count)
        add_outer_products(grad_inner, tile.features, left + right, grad_hidden, count)
        multiply(
            tile.features, weights.zeros, grad_hidden, 1, weights.inner_back, count, hidden, False
        )

        for row in range(count):
            edge = _edge_at(reduce, inputs, begin + row)
            copy(grads.left + edge * left, row_of(tile.features, row), left)
            copy(grads.right + edge * right, row_of(tile.features, row) + left, right)
    return True
