"""Kernels for SocialCircle's embedding and fuse layer, on tiles of rows that stay in the cache.

    out = tanh(x @ of_x + tanh(relu(components @ first + b) @ second + b') @ of_circle + b'')

Most sectors are empty, and all of those embed alike. So a tile embeds only its occupied rows, and
one row of zeros, number 0, that stands for the rest. The backward pass embeds them again.
"""

from typing import NamedTuple

from graphtraj.ops.cpu.kernel import Constant, Part, inlined, kernel, share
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
from graphtraj.ops.cpu.simd import Counts, Values, lanes, load, local, store, tanh
from graphtraj.ops.cpu.vectors import add_row, copy, fill

TILE = 64
_SLOTS = TILE + PADDING  # room for the row of zeros, and for `multiply` to round up


class Sizes(NamedTuple):
    x: Constant
    components: Constant
    hidden: Constant
    out: Constant


class Rows(NamedTuple):
    x: Values
    components: Values
    out: Values


class _Layers(NamedTuple):
    """Padded weights, as [in, out] or all as [out, in], and the three biases."""

    first: Matrix
    second: Matrix
    of_circle: Matrix
    of_x: Matrix
    biases: tuple[Matrix, Matrix, Matrix]


class _Tile(NamedTuple):
    x: Matrix
    components: Matrix
    hidden: Matrix
    circle: Matrix
    share: Matrix  # of the circle in the last layer
    out: Matrix
    spare: Matrix


@inlined
def widths(sizes: Sizes) -> tuple[int, int, int, int]:
    return padded(sizes.x), padded(sizes.components), padded(sizes.hidden), padded(sizes.out)


@inlined
def layers_size(sizes: Sizes) -> int:
    x, components, hidden, out = widths(sizes)
    return (components + hidden + 2) * hidden + (hidden + x + 1) * out


@inlined
def workspace_size(sizes: Sizes, threads: int) -> int:
    """Elements for the layers, their transposes, a row of zeros, and a tile for each thread."""
    x, components, hidden, out = widths(sizes)
    return 2 * layers_size(sizes) + (x + components + 3 * hidden + 2 * out) * (1 + threads * _SLOTS)


@inlined
def _layers_in(values: Values, sizes: Sizes, transposed: bool) -> _Layers:
    x, components, hidden, out = widths(sizes)
    values = values + transposed * layers_size(sizes)
    first = Matrix(values, components if transposed else hidden)
    second = Matrix(values + components * hidden, hidden)
    of_circle = Matrix(second.values + hidden * hidden, hidden if transposed else out)
    of_x = Matrix(of_circle.values + hidden * out, x if transposed else out)
    bias = of_x.values + x * out
    biases = Matrix(bias, 0), Matrix(bias + hidden, 0), Matrix(bias + 2 * hidden, 0)
    return _Layers(first, second, of_circle, of_x, biases)


@inlined
def _tile_in(workspace: Values, sizes: Sizes, worker: int) -> _Tile:
    x_width, components_width, hidden_width, out_width = widths(sizes)
    x = Matrix(workspace + workspace_size(sizes, worker), x_width)
    components = Matrix(row_of(x, _SLOTS), components_width)
    hidden = Matrix(row_of(components, _SLOTS), hidden_width)
    circle = Matrix(row_of(hidden, _SLOTS), hidden_width)
    own_share = Matrix(row_of(circle, _SLOTS), out_width)
    out = Matrix(row_of(own_share, _SLOTS), out_width)
    return _Tile(
        x, components, hidden, circle, own_share, out, Matrix(row_of(out, _SLOTS), hidden_width)
    )


class Parameters(NamedTuple):
    first: Values
    first_bias: Values
    second: Values
    second_bias: Values
    fuse: Values
    fuse_bias: Values


@kernel
def circle_pack(part: Part, sizes: Sizes, workspace: Values, given: Parameters) -> bool:
    """Lay out the weights, given as [out, in], in `workspace`."""
    x, components, hidden, out = sizes
    forth, back = _layers_in(workspace, sizes, False), _layers_in(workspace, sizes, True)
    fill(workspace, workspace_size(sizes, 0), 0)
    pack_layer(forth.first, back.first, Matrix(given.first, components), hidden, components)
    pack_layer(forth.second, back.second, Matrix(given.second, hidden), hidden, hidden)
    pack_layer(forth.of_x, back.of_x, Matrix(given.fuse, x + hidden), out, x)
    pack_layer(forth.of_circle, back.of_circle, Matrix(given.fuse + x, x + hidden), out, hidden)
    copy(forth.biases[0].values, given.first_bias, hidden)
    copy(forth.biases[1].values, given.second_bias, hidden)
    copy(forth.biases[2].values, given.fuse_bias, out)
    return True


@inlined
def _embed(
    sizes: Sizes, layers: _Layers, rows: Rows, begin: int, count: int, tile: _Tile, slot: Counts
) -> int:
    """Fill `tile` up to the circle, and `slot` with each row's place there. Returns the places."""
    used = 1
    fill(tile.components.values, tile.components.stride, 0)
    for row in range(count):
        copy(row_of(tile.x, row), rows.x + (begin + row) * sizes.x, sizes.x)
        given, is_occupied = rows.components + (begin + row) * sizes.components, False
        for column in range(sizes.components):
            row_of(tile.components, used)[column] = given[column]
            is_occupied |= given[column] != 0
        slot[row] = used * is_occupied
        used += is_occupied
    multiply(
        tile.hidden,
        layers.biases[0],
        tile.components,
        1,
        layers.first,
        used,
        sizes.components,
        True,
    )
    multiply(
        tile.circle, layers.biases[1], tile.hidden, 1, layers.second, used, sizes.hidden, False
    )
    for at in range(0, used * tile.circle.stride, lanes(rows.x)):
        store(tile.circle.values + at, PADDING, tanh(load(tile.circle.values + at, PADDING)))
    return used


@kernel
def circle_forward(
    part: Part, sizes: Sizes, rows: Rows, length: int, workspace: Values, slots: Counts
) -> bool:
    """Write `rows.out`. `slots` only lends its type."""
    layers, tile = _layers_in(workspace, sizes, False), _tile_in(workspace, sizes, part.worker)
    slot, (start, stop) = local(slots, TILE), share(length, part.number, part.total)
    for begin in range(start, stop, TILE):
        count = min(stop - begin, TILE)
        used = _embed(sizes, layers, rows, begin, count, tile, slot)
        multiply(
            tile.share,
            layers.biases[2],
            tile.circle,
            1,
            layers.of_circle,
            used,
            sizes.hidden,
            False,
        )
        for row in range(count):
            copy(row_of(tile.out, row), row_of(tile.share, slot[row]), tile.out.stride)
        multiply(tile.out, tile.out, tile.x, 1, layers.of_x, count, sizes.x, False)
        for row in range(count):
            for column in range(0, sizes.out, lanes(workspace)):
                value = tanh(load(row_of(tile.out, row) + column, PADDING))
                store(rows.out + ((begin + row) * sizes.out + column), sizes.out - column, value)
    return True


@inlined
def _through_tanh(into: Values, grad: Values, output: Values, width: int) -> None:
    for at in range(0, width, lanes(grad)):
        value, given = load(output + at, width - at), load(grad + at, width - at)
        store(into + at, PADDING, given - given * value * value)


@inlined
def _add_to_layer(
    weight: Matrix, bias: Matrix, inputs: Matrix, width: int, grad: Matrix, rows: int
) -> None:
    add_outer_products(weight, inputs, width, grad, rows)
    for row in range(rows):
        add_row(bias.values, row_of(grad, row), grad.stride)


@kernel
def circle_backward(
    part: Part,
    sizes: Sizes,
    rows: Rows,
    length: int,
    workspace: Values,
    slots: Counts,
    grads: Rows,
    slabs: Values,
) -> bool:
    """Differentiate a part's rows, given `grads.out`, into the part's own slab of parameters."""
    layers, back = _layers_in(workspace, sizes, False), _layers_in(workspace, sizes, True)
    slab, tile = slabs + part.number * layers_size(sizes), _tile_in(workspace, sizes, part.worker)
    fill(slab, layers_size(sizes), 0)
    total, zeros = _layers_in(slab, sizes, False), Matrix(workspace + 2 * layers_size(sizes), 0)
    slot, (start, stop) = local(slots, TILE), share(length, part.number, part.total)
    for begin in range(start, stop, TILE):
        count = min(stop - begin, TILE)
        used = _embed(sizes, layers, rows, begin, count, tile, slot)
        fill(tile.share.values, used * tile.share.stride, 0)
        for row in range(count):
            at = (begin + row) * sizes.out
            _through_tanh(row_of(tile.out, row), grads.out + at, rows.out + at, sizes.out)
            add_row(row_of(tile.share, slot[row]), row_of(tile.out, row), sizes.out)
        add_outer_products(total.of_x, tile.x, sizes.x, tile.out, count)
        multiply(tile.x, zeros, tile.out, 1, back.of_x, count, sizes.out, False)

        _add_to_layer(total.of_circle, total.biases[2], tile.circle, sizes.hidden, tile.share, used)
        multiply(tile.spare, zeros, tile.share, 1, back.of_circle, used, sizes.out, False)
        _through_tanh(
            tile.spare.values, tile.spare.values, tile.circle.values, used * tile.spare.stride
        )
        _add_to_layer(total.second, total.biases[1], tile.hidden, sizes.hidden, tile.spare, used)
        multiply(tile.circle, zeros, tile.spare, 1, back.second, used, sizes.hidden, False)
        keep_where_active(tile.circle, tile.hidden, used)
        _add_to_layer(
            total.first, total.biases[0], tile.components, sizes.components, tile.circle, used
        )
        multiply(tile.components, zeros, tile.circle, 1, back.first, used, sizes.hidden, False)
        fill(tile.components.values, tile.components.stride, 0)
        for row in range(count):
            copy(grads.x + (begin + row) * sizes.x, row_of(tile.x, row), sizes.x)
            into = grads.components + (begin + row) * sizes.components
            copy(into, row_of(tile.components, slot[row]), sizes.components)
    return True
