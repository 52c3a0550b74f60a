"""The gates of an LSTM's step, in one pass."""

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.nn.functional import linear, pad

from graphtraj.ops import reference
from graphtraj.ops.autograd import differentiable, like_terms
from graphtraj.ops.gpu.launch import Block, Pointer, Scalar, launch, tiles
from graphtraj.ops.opaque import opaque

_CELLS = 1024  # of a program


@triton.jit
def _tanh(x: Block) -> Block:
    """Near 0 by its series, since the difference of exponentials loses digits there."""
    square = x * x
    series = x * (1 + square * (-1 / 3 + square * (2 / 15 + square * (-17 / 315))))
    return tl.where(square < 0.04, series, 2 * tl.sigmoid(2 * x) - 1)


@triton.jit
def _step(
    gates: Pointer,
    memory: Pointer,
    grad: Pointer,
    out: Pointer,
    of_gates: Pointer,
    count: Scalar,
    width: Scalar,
    stride: Scalar,
    forget_bias: Scalar,
    GATES: tl.constexpr,
    CELLS: tl.constexpr,
) -> None:
    """The new memory and, with four gates, after it the hidden state. Given their `grad`, the
    gradients of the old memory and of the gates."""
    cells = tl.program_id(0).to(tl.int64) * CELLS + tl.arange(0, CELLS)
    inside, row, column = cells < count, cells // width, cells % width
    own = gates + row * stride + column
    i = tl.sigmoid(tl.load(own, inside, 0.0).to(tl.float32))
    f = tl.sigmoid(tl.load(own + width, inside, 0.0).to(tl.float32) + forget_bias)
    g = _tanh(tl.load(own + 2 * width, inside, 0.0).to(tl.float32))
    old = tl.load(memory + cells, inside, 0.0).to(tl.float32)
    new = f * old + i * g
    if GATES == 4:
        o, shown = tl.sigmoid(tl.load(own + 3 * width, inside, 0.0).to(tl.float32)), _tanh(new)
    if grad is None:
        tl.store(out + cells, new.to(out.dtype.element_ty), inside)
        if GATES == 4:
            tl.store(out + count + cells, (o * shown).to(out.dtype.element_ty), inside)
    else:
        kind: tl.constexpr = of_gates.dtype.element_ty
        of_new = tl.load(grad + cells, inside, 0.0).to(tl.float32)
        results = of_gates + row * GATES * width + column
        if GATES == 4:
            of_hidden = tl.load(grad + count + cells, inside, 0.0).to(tl.float32)
            tl.store(results + 3 * width, (of_hidden * shown * o * (1 - o)).to(kind), inside)
            of_new += of_hidden * o * (1 - shown * shown)
        tl.store(results, (of_new * g * i * (1 - i)).to(kind), inside)
        tl.store(results + width, (of_new * old * f * (1 - f)).to(kind), inside)
        tl.store(results + 2 * width, (of_new * i * (1 - g * g)).to(kind), inside)
        tl.store(out + cells, (of_new * f).to(out.dtype.element_ty), inside)


def _run(terms: list[Tensor], forget_bias: float, *tensors: Tensor | None) -> None:
    gates, memory = terms
    gates = gates if gates.stride(1) == 1 and gates.stride(0) else gates.contiguous()
    # Columns of a wider matrix are read where they lie.
    flat = gates.as_strided([(len(gates) - 1) * gates.stride(0) + gates.shape[1]], [1])
    launch(
        _step,
        tiles(memory.numel(), _CELLS),
        *(flat, memory, *tensors, memory.numel(), memory.shape[1], gates.stride(0), forget_bias),
        GATES=gates.shape[1] // memory.shape[1],
        CELLS=_CELLS,
    )


def _allocate(terms: list[Tensor], *_: object) -> list[Tensor]:
    gates, memory = terms
    return [memory.new_empty(gates.shape[1] // memory.shape[1] - 2, *memory.shape)]


@opaque(_allocate)
def gpu_gates(terms: list[Tensor], graph: list[Tensor], forget_bias: float) -> list[Tensor]:
    (out,) = _allocate(terms)
    _run(terms, forget_bias, None, out, None)
    return [out]


@opaque(like_terms)
def gpu_gates_backward(
    terms: list[Tensor], graph: list[Tensor], saved: list[Tensor], forget_bias: float
) -> list[Tensor]:
    of_gates, of_memory = like_terms(terms)
    _run(terms, forget_bias, saved[0], of_memory, of_gates)
    return [of_gates, of_memory]


def _definition(terms: list[Tensor], _: list[Tensor], forget_bias: float) -> Tensor:
    gates, width = terms[0].float(), terms[1].shape[1]
    states = [reference.gated_memory([gates[:, : 3 * width], terms[1].float()], [], forget_bias)]
    if gates.shape[1] > 3 * width:
        states.append(gates[:, 3 * width :].sigmoid() * states[0].tanh())
    return torch.stack(states).to(terms[1].dtype)


_apply = differentiable(_definition, gpu_gates, gpu_gates_backward)


def gated_memory(terms: list[Tensor], forget_bias: float) -> Tensor:
    return _apply(terms, [], forget_bias).squeeze(0)


def lstm(terms: list[Tensor]) -> tuple[Tensor, Tensor]:
    inputs, hidden, weights, head = terms
    cell, states = torch.zeros_like(hidden), []
    for step in pad(inputs, (0, 1), value=1).unbind(1):
        cell, hidden = _apply([linear(torch.cat([hidden, step], 1), weights), cell], [], 0.0)
        states.append(hidden)
    return hidden, linear(torch.stack(states, 1), head)
