"""Kernels for a small LSTM, which take a tile of sequences through all their steps in the cache.

A row of `state` is [hidden, input, 1], so one product gives all gates with their bias. The backward
pass runs a tile forward again, and keeps its steps only until it has come back through them.
"""

from typing import Any, NamedTuple

from graphtraj.ops.cpu.gates import sigmoid
from graphtraj.ops.cpu.kernel import Part, inlined, kernel, share
from graphtraj.ops.cpu.matmul import PADDING, Matrix, add_outer_products, multiply, padded, row_of
from graphtraj.ops.cpu.simd import Values, lanes, load, store, tanh
from graphtraj.ops.cpu.vectors import add_row, copy, fill

TILE = 8


class Sizes(NamedTuple):
    """`hidden` is a multiple of `PADDING`."""

    inputs: int
    hidden: int
    outputs: int
    steps: int


class Sequences(NamedTuple):
    """Or their gradients."""

    inputs: Values  # [N, T, inputs]
    first: Values  # [N, hidden]
    last: Values  # [N, hidden]
    outputs: Values  # [N, T, outputs]


class Weights(NamedTuple):
    gates: Values  # [state, 4 hidden]
    head: Values  # [hidden, padded outputs]


class _Step(NamedTuple):
    """What a step starts from, and its activated gates."""

    state: Matrix
    cell: Matrix
    gates: Matrix
    output: Matrix


@inlined
def state_width(sizes: Sizes) -> int:
    return sizes.hidden + padded(sizes.inputs + 1)


@inlined
def room_size(sizes: Sizes) -> int:
    """A thread's elements: a row of zeros, and the steps, one after them and one for gradients."""
    width = state_width(sizes) + 5 * sizes.hidden + padded(sizes.outputs)
    return width * (1 + (sizes.steps + 2) * TILE)


@inlined
def _step_in(room: Values, sizes: Sizes, step: int) -> _Step:
    """Each field's rows go on into those of the next step."""
    rows, hidden, outputs = 1 + (sizes.steps + 2) * TILE, sizes.hidden, padded(sizes.outputs)
    width, at = state_width(sizes), step * TILE
    cell = room + (width + 5 * hidden + outputs) + (rows - 1) * width
    gates = cell + (rows - 1) * hidden
    return _Step(
        Matrix(room + (width + 5 * hidden + outputs + at * width), width),
        Matrix(cell + at * hidden, hidden),
        Matrix(gates + at * 4 * hidden, 4 * hidden),
        Matrix(gates + ((rows - 1) * 4 * hidden + at * outputs), outputs),
    )


@inlined
def _four(values: Values, apart: int) -> tuple[Any, Any, Any, Any]:
    first, second = load(values, PADDING), load(values + apart, PADDING)
    return first, second, load(values + 2 * apart, PADDING), load(values + 3 * apart, PADDING)


@inlined
def _store_four(values: Values, apart: int, four: tuple[Any, Any, Any, Any]) -> None:
    for number in range(4):
        store(values + number * apart, PADDING, four[number])


@inlined
def _run_tile(
    sizes: Sizes,
    given: Sequences,
    weights: Weights,
    room: Values,
    begin: int,
    count: int,
    keep: bool,
) -> _Step:
    """Returns the step after the last. Unless told to `keep` them, steps overwrite each other, and
    write their outputs."""
    inputs, hidden, outputs, steps = sizes
    zeros, after = Matrix(room, 0), _step_in(room, sizes, 0)
    fill(after.cell.values, TILE * hidden, 0)
    for row in range(TILE):  # the last sequence also fills the rest of a tile
        copy(row_of(after.state, row), given.first + (begin + min(row, count - 1)) * hidden, hidden)
    for step in range(steps):
        now, after = after, _step_in(room, sizes, (step + 1) * keep)
        for row in range(TILE):
            at = (begin + min(row, count - 1)) * steps + step
            for column in range(inputs):
                row_of(now.state, row)[hidden + column] = given.inputs[at * inputs + column]
            row_of(now.state, row)[hidden + inputs] = 1
        gates = Matrix(weights.gates, 4 * hidden)
        multiply(now.gates, zeros, now.state, 1, gates, TILE, hidden + inputs + 1, False)
        for row in range(TILE):
            for column in range(0, hidden, lanes(room)):
                i, f, g, o = _four(row_of(now.gates, row) + column, hidden)
                i, f, g, o = sigmoid(i), sigmoid(f), tanh(g), sigmoid(o)
                cell = f * load(row_of(now.cell, row) + column, PADDING) + i * g
                store(row_of(after.cell, row) + column, PADDING, cell)
                store(row_of(after.state, row) + column, PADDING, o * tanh(cell))
                if keep:
                    _store_four(row_of(now.gates, row) + column, hidden, (i, f, g, o))
        if outputs and not keep:
            head = Matrix(weights.head, padded(outputs))
            multiply(now.output, zeros, after.state, 1, head, TILE, hidden, False)
            for row in range(count):
                at = (begin + row) * steps + step
                copy(given.outputs + at * outputs, row_of(now.output, row), outputs)
    return after


@kernel
def lstm_forward(
    part: Part, sizes: Sizes, given: Sequences, length: int, weights: Weights, rooms: Values
) -> bool:
    """Write `given.last` and `given.outputs`."""
    room, hidden = rooms + part.worker * room_size(sizes), sizes.hidden
    start, stop = share(length, part.number, part.total)
    for begin in range(start, stop, TILE):
        count = min(stop - begin, TILE)
        end = _run_tile(sizes, given, weights, room, begin, count, False)
        for row in range(count):
            copy(given.last + (begin + row) * hidden, row_of(end.state, row), hidden)
    return True


@inlined
def _back_through_gates(now: _Step, after: _Step, grad: _Step, hidden: int) -> None:
    """Replace `now.gates` by their gradients, and move `grad.cell` one step back."""
    for row in range(TILE):
        for column in range(0, hidden, lanes(now.gates.values)):
            i, f, g, o = _four(row_of(now.gates, row) + column, hidden)
            before = load(row_of(now.cell, row) + column, PADDING)
            squashed = tanh(load(row_of(after.cell, row) + column, PADDING))
            of_hidden = load(row_of(grad.state, row) + column, PADDING) * o
            of_cell = load(row_of(grad.cell, row) + column, PADDING)
            of_cell = of_cell + of_hidden - of_hidden * squashed * squashed
            of_i, of_f, of_o = of_cell * g * i, of_cell * before * f, of_hidden * squashed
            gradients = of_i - of_i * i, of_f - of_f * f, of_cell * i - of_i * g, of_o - of_o * o
            _store_four(row_of(now.gates, row) + column, hidden, gradients)
            store(row_of(grad.cell, row) + column, PADDING, of_cell * f)


@kernel
def lstm_backward(
    part: Part,
    sizes: Sizes,
    given: Sequences,
    length: int,
    weights: Weights,
    rooms: Values,
    transposed: Weights,
    grads: Sequences,
    slabs: Values,
) -> bool:
    """Write the gradients of the inputs and the first states, and add to the part's own slab."""
    inputs, hidden, outputs, steps = sizes
    room, width = rooms + part.worker * room_size(sizes), state_width(sizes)
    grad, zeros, first = _step_in(room, sizes, steps + 1), Matrix(room, 0), _step_in(room, sizes, 0)
    slab = slabs + part.number * hidden * (4 * width + padded(outputs))
    of_gates, of_head = Matrix(slab, 4 * hidden), Matrix(slab + 4 * hidden * width, padded(outputs))
    start, stop = share(length, part.number, part.total)
    for begin in range(start, stop, TILE):
        count = min(stop - begin, TILE)
        _run_tile(sizes, given, weights, room, begin, count, True)
        fill(grad.state.values, TILE * width, 0)
        fill(grad.cell.values, TILE * hidden, 0)
        for row in range(count):
            add_row(row_of(grad.state, row), grads.last + (begin + row) * hidden, hidden)
        for step in range(steps - 1, -1, -1):
            now, after = _step_in(room, sizes, step), _step_in(room, sizes, step + 1)
            if outputs:
                fill(now.output.values, TILE * now.output.stride, 0)
                for row in range(count):
                    at = (begin + row) * steps + step
                    copy(row_of(now.output, row), grads.outputs + at * outputs, outputs)
                head = Matrix(transposed.head, width)
                multiply(grad.state, grad.state, now.output, 1, head, TILE, outputs, False)
            _back_through_gates(now, after, grad, hidden)
            gates = Matrix(transposed.gates, width)
            multiply(grad.state, zeros, now.gates, 1, gates, TILE, 4 * hidden, False)
            for row in range(count):
                at = (begin + row) * steps + step
                copy(grads.inputs + at * inputs, row_of(grad.state, row) + hidden, inputs)
        for row in range(count):
            copy(grads.first + (begin + row) * hidden, row_of(grad.state, row), hidden)
        add_outer_products(of_gates, first.state, hidden + inputs + 1, first.gates, steps * TILE)
        if outputs:
            hidden_states = _step_in(room, sizes, 1).state
            add_outer_products(of_head, hidden_states, hidden, first.output, steps * TILE)
    return True
