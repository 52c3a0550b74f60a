"""What all kernels share: how they are started, and how they find their tile.

Kernels compute in float32, and address memory in int64. They mask every index that they follow, so
a bad one is harmless even where no check has come first.
"""

from typing import Any, TypeAlias

import torch
import triton
import triton.language as tl
from torch import Tensor

# Triton's compiler reads annotations too, and knows only its own names.
Pointer: TypeAlias = tl.tensor
Scalar: TypeAlias = tl.tensor
Block: TypeAlias = tl.tensor
Several: TypeAlias = tl.tuple

SUM, MEAN, MIN, MAX, SOFTMAX = (tl.constexpr(number) for number in range(5))
REDUCTIONS = {"sum": 0, "mean": 1, "min": 2, "max": 3, "softmax": 4}

_ROW_TILE = 2048  # elements


def block(size: int, least: int = 1, most: int = 64) -> int:
    """The power of two that covers `size`, within limits."""
    return min(max(1 << max(size - 1, 0).bit_length(), least), most)


def tiles(rows: int, rows_each: int, columns: int = 1, columns_each: int = 1) -> int:
    """How many cover a matrix. `triton.cdiv` would take microseconds."""
    return (-rows // rows_each) * (-columns // columns_each)


def row_tiles(rows: int, width: int) -> tuple[int, dict[str, int]]:
    """The programs and their tile, for a kernel that treats each row by itself."""
    columns = block(width)
    shape = {"ROWS": _ROW_TILE // columns, "COLUMNS": columns}
    return tiles(rows, shape["ROWS"], width, columns), shape


def start(kernel: Any, programs: int, *arguments: Any, **constants: Any) -> None:
    with torch.cuda.device(arguments[0].get_device()):  # which for the CPU's -1 does nothing
        kernel[(programs,)](*arguments, **constants)


def launch(kernel: Any, programs: int, *arguments: Any, **constants: Any) -> None:
    """Run `programs` copies on the first argument's device. A tensor that is not contiguous is
    copied, so results must be."""
    if programs:
        given = (a.contiguous() if isinstance(a, Tensor) else a for a in arguments)
        start(kernel, programs, *given, **constants)


def precision(values: Tensor) -> str:
    """Of products: TF32 where torch allows it, or where the inputs hold no more than that."""
    is_exact = values.dtype == torch.float32 and torch.backends.cuda.matmul.fp32_precision != "tf32"
    return "ieee" if is_exact else "tf32"


@triton.jit
def own_tile(width: Scalar, ROWS: tl.constexpr, COLUMNS: tl.constexpr) -> Block:
    """This program's rows and columns of a matrix that is `width` wide."""
    across, program = tl.cdiv(width, COLUMNS), tl.program_id(0).to(tl.int64)
    rows = program // across * ROWS + tl.arange(0, ROWS)
    return rows, program % across * COLUMNS + tl.arange(0, COLUMNS)


@triton.jit
def load_rows(matrix: Pointer, rows: Block, is_row: Block, columns: Block, width: Scalar) -> Block:
    """`matrix[rows][:, columns]` in float32, with 0 where there is no such row or column."""
    inside = is_row[:, None] & (columns < width)[None, :]
    return tl.load(matrix + rows[:, None] * width + columns[None, :], inside, 0.0).to(tl.float32)


@triton.jit
def store_rows(
    matrix: Pointer, rows: Block, is_row: Block, columns: Block, width: Scalar, values: Block
) -> None:
    inside = is_row[:, None] & (columns < width)[None, :]
    place = matrix + rows[:, None] * width + columns[None, :]
    tl.store(place, values.to(matrix.dtype.element_ty), inside)


@triton.jit
def follow(index: Pointer, places: Block, is_place: Block, size: Scalar) -> Block:
    """`index[places]`, and which of those lie in [0, size). Without an index, the places."""
    if index is not None:
        places = tl.load(index + places, is_place, -1)
    return places, is_place & (places >= 0) & (places < size)


@triton.jit
def count_below(rising: Pointer, length: Scalar, limits: Block) -> Block:
    """`searchsorted`: for each of the int64 `limits`, how many entries of `rising` are less."""
    low, span = tl.zeros_like(limits), tl.zeros((), tl.int64) + length
    high = low + length
    while span > 0:
        middle = (low + high) >> 1
        is_below = (low < high) & (tl.load(rising + middle, low < high, 0) < limits)
        low, high = tl.where(is_below, middle + 1, low), tl.where(is_below, high, middle)
        span >>= 1
    return low


@triton.jit
def relu(values: Block) -> Block:
    return tl.where(values < 0, 0.0, values)  # which, unlike a maximum, keeps NaN


@triton.jit
def beats(values: Block, best: Block) -> Block:
    """Whether a later value replaces the maximum so far. The first NaN wins."""
    return (values > best) | ((values != values) & (best == best))


@triton.jit
def first_maximum(best: Block, rows: Block, none: Scalar, AXIS: tl.constexpr) -> Block:
    """Along `AXIS`: the maximum of `best` or 0, and the least of the `rows` holding it, or `none`.
    An entry whose row is `none` takes no part."""
    is_there = rows < none
    is_nan = is_there & (best != best)
    has_nan = tl.max(is_nan.to(tl.int32), AXIS) > 0
    top = tl.max(tl.where(is_there & (best == best), best, float("-inf")), AXIS)
    holds = tl.where(tl.expand_dims(has_nan, AXIS), is_nan, best == tl.expand_dims(top, AXIS))
    winner = tl.min(tl.where(holds, rows, none), AXIS)
    return tl.where(has_nan, float("nan"), tl.where(winner < none, top, 0.0)), winner
