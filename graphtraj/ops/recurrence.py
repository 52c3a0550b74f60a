"""Recurrent steps: a whole small LSTM, and the gated memory of a larger cell."""

import torch
from torch import Tensor

from graphtraj.ops import reference
from graphtraj.ops.backends import all_run_on_kernels, triton_kernels
from graphtraj.ops.checks import accumulating_type, check_shapes
from graphtraj.ops.cpu import gates as cpu_gates
from graphtraj.ops.cpu import lstm as cpu_lstm


def lstm(
    inputs: Tensor,
    hidden: Tensor,
    weight_ih: Tensor,
    weight_hh: Tensor,
    bias: Tensor,
    head: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """One layer of `torch.nn.LSTM` from a cell state of 0, which on the CPU stores no steps.

    Args:
        inputs: [N, T, I].
        hidden: The first hidden state, [N, H].
        weight_ih, weight_hh, bias: [4H, I], [4H, H] and [4H], with the gates in torch's order.
        head: Weights that read each new hidden state, [O, H]. By default, O is 0.

    Returns:
        The last hidden state, [N, H], and what the head read, [N, T, O].
    """
    if inputs.dim() != 3 or inputs.shape[1] == 0:
        raise ValueError(f"inputs must have shape [N, T, I], not {list(inputs.shape)}")
    width, dtype = hidden.shape[-1], hidden.dtype
    head = hidden.new_empty(0, width) if head is None else head
    expected = [
        ("hidden", (inputs.shape[0], width)),
        ("weight_ih", (4 * width, inputs.shape[2])),
        ("weight_hh", (4 * width, width)),
        ("bias", (4 * width,)),
        ("head", (head.shape[0], width)),
    ]
    check_shapes(expected, [hidden, weight_ih, weight_hh, bias, head], inputs.device)
    gates = torch.cat([weight_hh, weight_ih, bias.unsqueeze(1)], dim=1)
    terms = [term.to(accumulating_type(dtype)) for term in (inputs, hidden, gates, head)]
    fast = all_run_on_kernels(terms)
    last, outputs = (cpu_lstm if fast else triton_kernels(terms, hidden) or reference).lstm(terms)
    return last.to(dtype), outputs.to(dtype)


def gated_memory(gates: Tensor, memory: Tensor, forget_bias: float = 0) -> Tensor:
    """`sigmoid(f + forget_bias) * memory + sigmoid(i) * tanh(g)`.

    Args:
        gates: i, f and g, [N, 3C]. They may be columns of a wider tensor.
        memory: [N, C].
        forget_bias: A constant.

    Returns:
        The new memory, [N, C], with the type of the old one.
    """
    if memory.dim() != 2:
        raise ValueError(f"memory must have shape [N, C], not {list(memory.shape)}")
    check_shapes([("gates", (memory.shape[0], 3 * memory.shape[1]))], [gates], memory.device)
    if gpu := triton_kernels([gates, memory], memory):
        return gpu.gated_memory([gates, memory], float(forget_bias))
    terms = [term.to(accumulating_type(memory.dtype)) for term in (gates, memory)]
    implementation = cpu_gates if all_run_on_kernels(terms) else reference
    return implementation.gated_memory(terms, [], float(forget_bias)).to(memory.dtype)
