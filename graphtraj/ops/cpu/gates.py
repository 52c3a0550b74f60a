"""The gated update of a recurrent memory on the CPU, in one pass each way."""

from typing import Any, NamedTuple

from torch import Tensor

from graphtraj.ops import reference
from graphtraj.ops.autograd import differentiable, like_terms
from graphtraj.ops.cpu.kernel import Part, inlined, kernel, register_lanes, share
from graphtraj.ops.cpu.matmul import Matrix, row_of
from graphtraj.ops.cpu.memory import empty
from graphtraj.ops.cpu.simd import Values, lanes, load, store, tanh
from graphtraj.ops.cpu.threads import part_count, thread_count
from graphtraj.ops.opaque import opaque

# `terms` are as in `reference.gated_memory` throughout.


class _Terms(NamedTuple):
    gates: Matrix
    memory: Matrix
    forget_bias: Values
    rows: int
    width: int


@inlined
def sigmoid(x: Any) -> Any:
    return tanh(x * 0.5) * 0.5 + 0.5


@inlined
def _gates(terms: _Terms, row: int, column: int) -> tuple[Any, Any, Any, Any]:
    """One vector of the three gates, and of the memory."""
    gates, width, count = row_of(terms.gates, row) + column, terms.width, terms.width - column
    i, g = load(gates, count), load(gates + 2 * width, count)
    f = load(gates + width, count) + terms.forget_bias[0]
    return sigmoid(i), sigmoid(f), tanh(g), load(row_of(terms.memory, row) + column, count)


@kernel
def _update(part: Part, terms: _Terms, out: Values) -> bool:
    start, stop = share(terms.rows, part.number, part.total)
    for row in range(start, stop):
        for column in range(0, terms.width, lanes(out)):
            i, f, g, memory = _gates(terms, row, column)
            store(out + (row * terms.width + column), terms.width - column, f * memory + i * g)
    return True


@kernel
def _update_backward(
    part: Part, terms: _Terms, grad: Matrix, of_gates: Values, of_memory: Values
) -> bool:
    (start, stop), width = share(terms.rows, part.number, part.total), terms.width
    for row in range(start, stop):
        for column in range(0, width, lanes(of_gates)):
            (i, f, g, memory), count = _gates(terms, row, column), width - column
            upstream = load(row_of(grad, row) + column, count)
            out = of_gates + (3 * row * width + column)
            store(out, count, upstream * g * (i - i * i))
            store(out + width, count, upstream * memory * (f - f * f))
            store(out + 2 * width, count, upstream * (i - i * g * g))
            store(of_memory + (row * width + column), count, upstream * f)
    return True


def _as_matrix(tensor: Tensor) -> tuple[Tensor, int]:
    """Gates are columns of a wider tensor, and are read where they lie."""
    tensor = tensor if tensor.stride(1) == 1 else tensor.contiguous()
    return tensor, tensor.stride(0)


def _launch(body: Any, terms: list[Tensor], forget_bias: float, *others: Any) -> None:
    memory, threads = terms[1], thread_count(8 * terms[1].numel())
    matrices = [field for term in terms for field in _as_matrix(term)]
    bias = memory.new_full([1], forget_bias)
    body(memory.dtype, register_lanes(memory.dtype))(
        threads, part_count(threads), *matrices, bias, *memory.shape, *others
    )


def _allocate(terms: list[Tensor], *_: Any) -> list[Tensor]:
    return [empty(*terms[1].shape, dtype=terms[1].dtype)]


@opaque(_allocate)
def gated_memory_forward(terms: list[Tensor], graph: list[Tensor], bias: float) -> list[Tensor]:
    results = _allocate(terms)
    _launch(_update, terms, bias, *results)
    return results


@opaque(like_terms)
def gated_memory_backward(
    terms: list[Tensor], graph: list[Tensor], saved: list[Tensor], bias: float
) -> list[Tensor]:
    results = [empty(*term.shape, dtype=term.dtype) for term in terms]
    _launch(_update_backward, terms, bias, *_as_matrix(saved[0]), *results)
    return results


gated_memory = differentiable(reference.gated_memory, gated_memory_forward, gated_memory_backward)
