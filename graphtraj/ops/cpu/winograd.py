"""Winograd's basis, in which a tile of a convolution is one product for each of n x n points.

With a patch d of n x n cells and a kernel g of k x k, the tile of `TILE` x `TILE` outputs is
`A.T @ ((G @ g @ G.T) * (B.T @ d @ B)) @ A`, where n = TILE + k - 1. For k = 5 that is 64
multiplications in place of 400. The matrices evaluate and interpolate polynomials (Toom-Cook).
"""

from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.polynomial.polynomial import polyfromroots

from graphtraj.ops.cpu.kernel import inlined
from graphtraj.ops.cpu.simd import Pointer, Values, emit_call, lanes, mangled

TILE = 4

# By kernel size: the points besides 0 and infinity, each taken with both signs. Reciprocal pairs
# close to 1 round the least. Points for a kernel of 7 would lose another digit.
POINTS = {3: (2 / 3, 3 / 2), 5: (1, 1 / 2, 2)}

# B.T, G and A lead into the basis; A.T and G.T lead out of it.
OF_PATCH, OF_KERNEL, OF_TILE, TO_TILE, TO_KERNEL = range(5)


@inlined
def patch_side(size: int) -> int:
    return TILE + size - 1


@cache
def _factors(which: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    """One of the matrices as two sparse ones, to apply in turn: the points p and -p share their
    even and odd parts."""
    if which in (TO_TILE, TO_KERNEL):
        halves, butterflies = _factors(OF_TILE if which == TO_TILE else OF_KERNEL, size)
        return butterflies.T, halves.T
    points = np.array([0, *(sign * point for point in POINTS[size] for sign in (1, -1))])
    others = [np.delete(points, number) for number in range(len(points))]
    if which == OF_PATCH:
        rows = [np.append(polyfromroots(roots), 0) for roots in others] + [polyfromroots(points)]
    else:
        terms = TILE if which == OF_TILE else size
        scales = (points[:, None] - others).prod(1, keepdims=True) if which == OF_KERNEL else 1
        rows = [*np.vander(points, terms, increasing=True) / scales, np.eye(terms)[-1]]
    butterflies = np.eye(len(rows))
    butterflies[1:-1, 1:-1] = np.kron(np.eye(len(POINTS[size])), [[1, 1], [1, -1]])
    halves = np.linalg.solve(butterflies, rows)
    return np.where(abs(halves) < 1e-12, 0, halves), butterflies


def _emit_product(builder: Any, matrix: np.ndarray, vectors: list[Any]) -> list[Any]:
    kind, results = vectors[0].type, []
    for row in matrix:
        (scale, vector), *others = (
            (kind([float(row[at])] * kind.count), vectors[at]) for at in np.flatnonzero(row)
        )
        result = builder.fmul(scale, vector)
        for term in others:
            result = emit_call(builder, f"llvm.fmuladd.{mangled(kind)}", kind, *term, result)
        results.append(result)
    return results


def _emit_rows(context: Any, builder: Any, pointer: Pointer, first: Any, stride: Any) -> Any:
    """A function from a row's number to the address of its vector."""
    kind = ir.VectorType(context.get_value_type(pointer.dtype), pointer.lanes).as_pointer()
    return lambda row: builder.bitcast(
        builder.gep(first, [builder.mul(stride, stride.type(row))]), kind
    )


@intrinsic(prefer_literal=True)
def _along_axis(
    _: Any, which: Any, size: Any, out: Pointer, out_step: Any, source: Pointer, step: Any
) -> Any:
    """Multiply vectors that lie `step` apart by a matrix. `size` is a constant of the kernel, so
    only one of the branches is kept."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        written = _emit_rows(context, builder, out, *arguments[2:4])
        read = _emit_rows(context, builder, source, *arguments[4:6])
        for known in POINTS:
            with builder.if_then(builder.icmp_signed("==", arguments[1], arguments[1].type(known))):
                factors = _factors(which.literal_value, known)
                vectors = [builder.load(read(row), align=1) for row in range(factors[0].shape[1])]
                for matrix in factors:
                    vectors = _emit_product(builder, matrix, vectors)
                for row, vector in enumerate(vectors):
                    builder.store(vector, written(row), align=1)

    return types.void(which, types.int64, out, types.int64, source, types.int64), emit


def _on_squares(which: int) -> Any:
    @inlined
    def transform(
        size: int, out: Values, out_step: int, source: Values, step: int, room: Values
    ) -> None:
        """`M @ source @ M.T`, for squares of vectors that lie row by row, `step` apart."""
        small = TILE if which in (OF_TILE, TO_TILE) else size
        before = small if which in (OF_KERNEL, OF_TILE) else patch_side(size)
        after = small if which in (TO_KERNEL, TO_TILE) else patch_side(size)
        width = lanes(room)
        for row in range(before):
            halfway = room + row * after * width
            _along_axis(which, size, halfway, width, source + row * before * step, step)
        for column in range(after):
            halfway = room + column * width
            _along_axis(
                which, size, out + column * out_step, after * out_step, halfway, after * width
            )

    return transform


of_patch, of_kernel, of_tile, to_tile, to_kernel = map(_on_squares, range(5))


@intrinsic
def transpose(_: Any, square: Pointer) -> Any:
    """Transpose as many vectors as one has lanes, in place."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        count, half = square.lanes, square.lanes // 2
        place = _emit_rows(context, builder, square, arguments[0], ir.IntType(64)(count))
        rows = [builder.load(place(row), align=1) for row in range(count)]
        mask = ir.VectorType(ir.IntType(32), count)
        zips = [
            mask([at + lane // 2 + lane % 2 * count for lane in range(count)]) for at in (0, half)
        ]
        for _ in range(half.bit_length()):
            pairs = zip(rows[:half], rows[half:], strict=True)
            rows = [builder.shuffle_vector(*pair, order) for pair in pairs for order in zips]
        for row, vector in enumerate(rows):
            builder.store(vector, place(row), align=1)

    return types.void(square), emit
