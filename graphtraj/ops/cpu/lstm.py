"""A small LSTM on the CPU: buffers for its kernels, and its gradients."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from graphtraj.ops import reference
from graphtraj.ops.backends import needs_plain_gradient, wants_gradient
from graphtraj.ops.cpu import lstm_tiles
from graphtraj.ops.cpu.kernel import register_lanes
from graphtraj.ops.cpu.lstm_tiles import TILE, Sizes, room_size, state_width
from graphtraj.ops.cpu.matmul import padded
from graphtraj.ops.cpu.memory import empty
from graphtraj.ops.cpu.slabs import SLABS, sum_slabs
from graphtraj.ops.cpu.threads import part_count, thread_count
from graphtraj.ops.opaque import opaque, quick_apply

# `terms` are as in `reference.lstm` throughout, with a hidden size that needs no padding.


def _sizes(terms: list[Tensor]) -> Sizes:
    inputs, first, _, head = terms
    return Sizes(inputs.shape[2], first.shape[1], head.shape[0], inputs.shape[1])


def _launch(
    body: Any, parts: int | None, terms: list[Tensor], results: list[Any], *others: Any
) -> None:
    (inputs, first, gates, head), sizes = terms, _sizes(terms)
    length, dtype, threads = first.shape[0], first.dtype, thread_count(16 * first.numel())
    weights = (
        gates.t().contiguous(),
        pad(head.t(), (0, padded(sizes.outputs) - sizes.outputs)).contiguous(),
    )
    rooms = first.new_zeros(threads, room_size(sizes))
    given = inputs.contiguous(), first.contiguous(), *results
    parts = parts or min(part_count(threads), length // (4 * TILE) + 1)
    body(dtype, register_lanes(dtype))(
        threads, parts, *sizes, *given, length, *weights, rooms, *others
    )


def _allocate(terms: list[Tensor]) -> list[Tensor]:
    inputs, first, _, head = terms
    shapes = first.shape, (*inputs.shape[:2], head.shape[0])
    return [empty(*shape, dtype=first.dtype) for shape in shapes]


@opaque(_allocate)
def small_lstm_forward(terms: list[Tensor]) -> list[Tensor]:
    results = _allocate(terms)
    _launch(lstm_tiles.lstm_forward, None, terms, results)
    return results


def _allocate_gradients(terms: list[Tensor], *_: Any) -> list[Tensor]:
    sizes, dtype = _sizes(terms), terms[0].dtype
    slab = 1, sizes.hidden * (4 * state_width(sizes) + padded(sizes.outputs))
    return [empty(*shape, dtype=dtype) for shape in (terms[0].shape, terms[1].shape, slab)]


@opaque(_allocate_gradients)
def small_lstm_backward(terms: list[Tensor], grads: list[Tensor]) -> list[Tensor]:
    """The gradients of the inputs and the first states, and a slab with those of the weights."""
    (*results, total), width = _allocate_gradients(terms), state_width(_sizes(terms))
    parts = min(terms[1].shape[0] // (8 * TILE) + 1, SLABS)
    slabs = total.new_zeros(parts, total.shape[1])
    transposed = [pad(weight, (0, width - weight.shape[1])).contiguous() for weight in terms[2:]]
    given = [grad.contiguous() for grad in grads]
    _launch(
        lstm_tiles.lstm_backward, parts, terms, [None, None], *transposed, *results, *given, slabs
    )
    sum_slabs(total, slabs)
    return [*results, total]


class _LSTM(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *terms: Tensor) -> Any:
        ctx.save_for_backward(*terms)
        return tuple(small_lstm_forward(list(terms)))

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Any:
        terms = list(ctx.saved_tensors)
        if needs_plain_gradient(grads[0]):
            return reference.gradients(reference.lstm, grads, terms)
        *results, slab = small_lstm_backward(terms, list(grads))
        sizes, (gates, head) = _sizes(terms), terms[2:]
        of_gates = slab.as_strided(gates.shape, (1, 4 * sizes.hidden))
        start = 4 * sizes.hidden * state_width(sizes)
        return *results, of_gates, slab.as_strided(head.shape, (1, padded(sizes.outputs)), start)


_apply = quick_apply(_LSTM)


def lstm(terms: list[Tensor]) -> tuple[Tensor, Tensor]:
    """As `reference.lstm`."""
    inputs, first, gates, head = terms
    hidden = first.shape[1]
    if extra := padded(hidden) - hidden:  # further units, without weights, stay at 0
        columns = pad(gates[:, :hidden], (0, extra)), gates[:, hidden:]
        gates = pad(torch.cat(columns, 1).unflatten(0, (4, hidden)), (0, 0, 0, extra)).flatten(0, 1)
        terms = [inputs, pad(first, (0, extra)), gates, pad(head, (0, extra))]
    last, outputs = _apply(*terms) if wants_gradient(terms) else small_lstm_forward(terms)
    return last[:, :hidden], outputs
