"""The one place that chooses which library multiplies large matrices."""

from typing import Any

import torch
from torch import Tensor

from graphtraj.ops.backends import needs_plain_gradient, runs_on_kernels

# Below this many multiplications, oneDNN's set-up for each new shape takes longer than it saves.
_LARGE = 1 << 25
_ONEDNN_WINS = torch.backends.cpu.get_cpu_capability() == "AVX512" and hasattr(
    torch.ops.mkldnn, "_linear_pointwise"
)


def _product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`x @ weight.T + bias`."""
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


class _OneDNNLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _product(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        (x, weight), (wants_x, wants_weight, wants_bias) = ctx.saved_tensors, ctx.needs_input_grad
        product = torch.nn.functional.linear if needs_plain_gradient(grad) else _product
        grad_x = product(grad, weight.t()) if wants_x else None
        grad_weight = product(grad.t(), x.t()) if wants_weight else None
        return grad_x, grad_weight, grad.sum(0) if wants_bias else None


def wide_linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """torch's `linear`, with large float32 products on the CPU done by oneDNN. On AMD processors
    with AVX-512 that is twice as fast as MKL, which torch would use. Without, it is slower."""
    if (
        _ONEDNN_WINS
        and not torch.compiler.is_compiling()
        and x.numel() * weight.shape[0] >= _LARGE
        and x.shape[-1] == weight.shape[1]
        and x.dtype == weight.dtype == torch.float32
        and runs_on_kernels(x)
        and torch.backends.mkldnn.enabled
        and not torch.is_autocast_enabled("cpu")
    ):
        rows = _OneDNNLinear.apply(x.reshape(-1, x.shape[-1]).contiguous(), weight, bias)
        return rows.view(*x.shape[:-1], -1)
    return torch.nn.functional.linear(x, weight, bias)
