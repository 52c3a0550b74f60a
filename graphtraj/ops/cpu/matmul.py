"""Products of small matrices that are already in the cache, for use inside kernels.

A BLAS call would pack its operands first, which at these sizes costs as much as multiplying them.
"""

from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from graphtraj.ops.cpu.kernel import inlined
from graphtraj.ops.cpu.simd import (
    REGISTER_BYTES,
    Values,
    emit_call,
    emit_splat,
    lanes,
    load,
    mangled,
    store,
    where,
)
from graphtraj.ops.cpu.vectors import copy

# A block of this many rows by up to three vectors fills the registers with running sums.
_BLOCK_ROWS = 8 if REGISTER_BYTES == 64 else 4

# Matrices are padded to a multiple of this, which any block of rows and any vector divides.
PADDING = 16


@inlined
def padded(size: int) -> int:
    return (size + PADDING - 1) // PADDING * PADDING


class Matrix(NamedTuple):
    """Row i begins at `values[i * stride]`. A stride of 0 repeats one row."""

    values: Values
    stride: int


@intrinsic(prefer_literal=True)
def _multiply_block(
    _: Any,
    vectors: Any,
    column: Any,
    out: Any,
    start: Any,
    left: Any,
    step: Any,
    right: Any,
    depth: Any,
    relu: Any,
) -> Any:
    """One block of `multiply`, unrolled so that its sums stay in registers."""
    pointer, count = out[0], vectors.literal_value

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        _, first_column, out, start, left, step, right, depth, relu = arguments
        vector = ir.VectorType(context.get_value_type(pointer.dtype), pointer.lanes)

        def address(matrix: Any, row: Any, column: Any) -> Any:
            values, stride = cgutils.unpack_tuple(builder, matrix)
            return builder.gep(values, [builder.add(builder.mul(row, stride), column)])

        def vector_at(matrix: Any, row: Any, number: int) -> Any:
            first = address(
                matrix, row, builder.add(first_column, depth.type(number * vector.count))
            )
            return builder.bitcast(first, vector.as_pointer())

        rows = [depth.type(row) for row in range(_BLOCK_ROWS)]
        sums = [
            [
                cgutils.alloca_once_value(builder, builder.load(vector_at(start, row, n), align=1))
                for n in range(count)
            ]
            for row in rows
        ]
        with cgutils.for_range(builder, depth) as loop:
            factors = [builder.load(vector_at(right, loop.index, n), align=1) for n in range(count)]
            for row, row_sums in zip(rows, sums, strict=True):
                scalar = builder.load(address(left, row, builder.mul(loop.index, step)))
                scale = emit_splat(builder, scalar, vector.count)
                for factor, total in zip(factors, row_sums, strict=True):
                    name, so_far = f"llvm.fmuladd.{mangled(vector)}", builder.load(total)
                    builder.store(emit_call(builder, name, vector, scale, factor, so_far), total)

        # max(floor, x) with this operand order is one instruction, and keeps NaN.
        lowest = builder.select(relu, vector.element(0), vector.element(float("-inf")))
        floor = emit_splat(builder, lowest, vector.count)
        for row, row_sums in zip(rows, sums, strict=True):
            for number, total in enumerate(row_sums):
                value = builder.load(total)
                value = builder.select(builder.fcmp_ordered(">", floor, value), floor, value)
                builder.store(value, vector_at(out, row, number), align=1)

    return types.void(
        vectors, types.int64, out, start, left, types.int64, right, types.int64, types.boolean
    ), emit


@inlined
def multiply(
    out: Matrix,
    start: Matrix,
    left: Matrix,
    step: int,
    right: Matrix,
    rows: int,
    depth: int,
    relu: bool,
) -> None:
    """`out = start + left @ right`, with a ReLU if asked, for `rows` rows rounded up to a block.

    `left` is [rows, depth], with its columns `step` apart, so it may be a transpose. `right` is
    [depth, out.stride], and `out.stride` is a multiple of `PADDING`. `start` may be `out`.
    """
    # Triples of vectors, then pairs, so that a lone vector, which is slower, is never left over.
    width = lanes(out.values)
    vectors = out.stride // width
    pairs = 0 if vectors == 1 else -vectors % 3
    first_pair = (vectors - 2 * pairs) * width
    for row in range(0, rows, _BLOCK_ROWS):
        target = Matrix(out.values + row * out.stride, out.stride)
        initial = Matrix(start.values + row * start.stride, start.stride)
        scales = Matrix(left.values + row * left.stride, left.stride)
        if vectors == 1:
            _multiply_block(1, 0, target, initial, scales, step, right, depth, relu)
            continue
        for column in range(0, first_pair, 3 * width):
            _multiply_block(3, column, target, initial, scales, step, right, depth, relu)
        for column in range(first_pair, out.stride, 2 * width):
            _multiply_block(2, column, target, initial, scales, step, right, depth, relu)


@inlined
def row_of(matrix: Matrix, row: int) -> Values:
    return matrix.values + row * matrix.stride


@inlined
def keep_where_active(gradient: Matrix, activation: Matrix, rows: int) -> None:
    for at in range(0, rows * gradient.stride, lanes(gradient.values)):
        inactive = load(activation.values + at, PADDING) <= 0
        store(
            gradient.values + at, PADDING, where(inactive, 0, load(gradient.values + at, PADDING))
        )


@inlined
def add_outer_products(total: Matrix, inputs: Matrix, width: int, grad: Matrix, rows: int) -> None:
    """`total += inputs.T @ grad`: a layer's weight gradient from `rows` edges."""
    multiply(total, total, Matrix(inputs.values, 1), inputs.stride, grad, width, rows, False)


@inlined
def pack_layer(forth: Matrix, back: Matrix, layer: Matrix, outputs: int, inputs: int) -> None:
    """Copy `layer`, [outputs, inputs], to `back`, and its transpose to `forth`."""
    for row in range(outputs):
        copy(row_of(back, row), row_of(layer, row), inputs)
        for column in range(inputs):
            row_of(forth, column)[row] = row_of(layer, row)[column]
