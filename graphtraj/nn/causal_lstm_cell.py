"""The two units of PredRNN++."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from graphtraj.nn.cell import Cell, or_zeros, remember
from graphtraj.nn.grid_conv import Edges, GridConv


class CausalLSTMCell(Cell):
    r"""The causal LSTM of PredRNN++ (Wang et al., ICML 2018), as in its authors' code. Each gate
    is a bias-free `GridConv` of the inputs that it lists.

    .. math::
        C' &= \sigma(f(X, H, C) + 1) \odot C + \sigma(i(X, H, C)) \odot \tanh g(X, H, C)

        M' &= \sigma(f'(X, C', M) + 1) \odot \tanh(W * M)
            + \sigma(i'(X, C', M)) \odot \tanh g'(X, C')

        H' &= \tanh o(X, H, C', M') \odot \tanh(W_{1 \times 1} [C', M'])

    Arguments and shapes are those of `STLSTMCell`, without `form` and `increments`.
    """

    states = "h", "c", "m"

    def __init__(
        self,
        in_channels: int,
        hidden_channels: int,
        kernel_size: int = 5,
        memory_channels: int | None = None,
        layer_norm: int | None = None,
        **kwargs: Any,
    ) -> None:
        hidden, memory = hidden_channels, memory_channels or hidden_channels
        conv: Any = partial(GridConv, kernel_size=kernel_size, bias=False, **kwargs)
        convs = {
            "x": conv(in_channels, 4 * hidden + 3 * memory),
            "h": conv(hidden, 4 * hidden),
            "c": conv(hidden, 3 * hidden),
            "m": conv(memory, 3 * memory),
            "new_c": conv(hidden, 3 * memory + hidden),
            "new_m": conv(memory, hidden),
            "last": conv(hidden + memory, hidden, kernel_size=1),
        }
        super().__init__(in_channels, hidden, kernel_size, layer_norm, **convs)
        self.memory_channels = memory

    def forward(
        self,
        x: Tensor,
        edge_index: Edges,
        edge_type: Tensor | None = None,
        h: Tensor | None = None,
        c: Tensor | None = None,
        m: Tensor | None = None,
    ) -> tuple[Tensor, Tensor, Tensor]:
        hidden, memory, graph = self.hidden_channels, self.memory_channels, (edge_index, edge_type)
        h, c, m = or_zeros(h, x, hidden), or_zeros(c, x, hidden), or_zeros(m, x, memory)
        x_c, x_m, x_o = self.convolve("x", x, graph).split([3 * hidden, 3 * memory, hidden], -1)
        h_c, h_o = self.convolve("h", h, graph).split([3 * hidden, hidden], -1)
        c = remember(x_c + h_c + self.convolve("c", c, graph), c, 1)

        c_m, c_o = self.convolve("new_c", c, graph).split([3 * memory, hidden], -1)
        m_m, kept = self.convolve("m", m, graph).split([2 * memory, memory], -1)
        m = remember(x_m + c_m + pad(m_m, (0, memory)), kept.tanh(), 1)

        o = self.convolve("new_m", m, graph) + x_o + h_o + c_o
        return o.tanh() * self.convolve("last", torch.cat([c, m], dim=-1), graph).tanh(), c, m


class GradientHighway(Cell):
    r"""The gradient highway unit of PredRNN++.

    .. math::
        [p, s] = W_x * X + W_z * Z, \qquad
        Z' = \sigma(s) \odot \tanh p + (1 - \sigma(s)) \odot Z

    Arguments are as for `STLSTMCell`. It takes the state `z`, and returns `(z,)`.
    """

    states = ("z",)

    def __init__(
        self,
        in_channels: int,
        hidden_channels: int,
        kernel_size: int = 5,
        layer_norm: int | None = None,
        **kwargs: Any,
    ) -> None:
        x, z = (
            GridConv(channels, 2 * hidden_channels, kernel_size, bias=False, **kwargs)
            for channels in (in_channels, hidden_channels)
        )
        super().__init__(in_channels, hidden_channels, kernel_size, layer_norm, x=x, z=z)

    def forward(
        self, x: Tensor, edge_index: Edges, edge_type: Tensor | None = None, z: Tensor | None = None
    ) -> tuple[Tensor]:
        z, graph = or_zeros(z, x, self.hidden_channels), (edge_index, edge_type)
        p, s = (self.convolve("x", x, graph) + self.convolve("z", z, graph)).chunk(2, dim=-1)
        return (z + s.sigmoid() * (p.tanh() - z),)
