"""What the recurrent cells share."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import LayerNorm, Module, ModuleDict

from graphtraj import ops
from graphtraj.nn.grid_conv import Edges, GridConv

Graph = tuple[Edges, Tensor | None]  # edge_index and edge_type


class Cell(Module):
    """A recurrent cell whose gates are `GridConv`s, each with an optional layer norm.

    `forward(x, edge_index, edge_type=None, **states)` returns the new `states` in their order.
    """

    states: tuple[str, ...]

    def __init__(
        self,
        in_channels: int,
        hidden_channels: int,
        kernel_size: int,
        layer_norm: int | None,
        **convs: GridConv,
    ) -> None:
        super().__init__()
        self.in_channels, self.hidden_channels = in_channels, hidden_channels
        self.kernel_size, self.layer_norm = kernel_size, layer_norm
        self.convs, self.norms = ModuleDict(convs), ModuleDict()
        for name, conv in convs.items():
            if layer_norm is not None and name != "last":
                self.norms[name] = LayerNorm([layer_norm, conv.out_channels])

    def reset_parameters(self) -> None:
        part: Any
        for part in (*self.convs.values(), *self.norms.values()):
            part.reset_parameters()

    def convolve(self, name: str, x: Tensor, graph: Graph) -> Tensor:
        if self.layer_norm not in (None, x.shape[-2]):
            raise ValueError(f"the layer norm is for {self.layer_norm} nodes, not {x.shape[-2]}")
        out = self.convs[name](x, *graph)
        return self.norms[name](out) if name in self.norms else out

    def __repr__(self) -> str:
        sizes = f"{self.in_channels}, {self.hidden_channels}, kernel_size={self.kernel_size}"
        return f"{type(self).__name__}({sizes})"


def or_zeros(state: Tensor | None, x: Tensor, channels: int) -> Tensor:
    return x.new_zeros(*x.shape[:-1], channels) if state is None else state


def remember(gates: Tensor, memory: Tensor, forget_bias: float) -> Tensor:
    """`ops.gated_memory`, for any leading dimensions."""
    rows = ops.gated_memory(gates.flatten(0, -2), memory.flatten(0, -2), forget_bias)
    return rows.view(memory.shape)


def increment(gates: Tensor, memory: Tensor) -> Tensor:
    """What `gates` write to `memory`, apart from what they keep of it."""
    return remember(gates, torch.zeros_like(memory), 0)
