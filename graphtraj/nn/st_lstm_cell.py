"""PredRNN's cell, and ConvLSTM's as the same cell without its second memory."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from graphtraj.nn.cell import Cell, Graph, increment, or_zeros, remember
from graphtraj.nn.grid_conv import Edges, GridConv


class STLSTMCell(Cell):
    r"""The spatiotemporal LSTM of `"PredRNN" <https://arxiv.org/abs/2103.09504>`_, with a
    `GridConv` for each :math:`*`.

    .. math::
        [i, f, g] &= W_x * X + W_h * H, &
        C' &= \sigma(f + \beta) \odot C + \sigma(i) \odot \tanh g

        [i', f', g'] &= W'_x * X + W_m * M, &
        M' &= \sigma(f' + \beta) \odot M + \sigma(i') \odot \tanh g'

        o &= W_{xo} * X + W_{ho} * H + W_o * [C', M'], &
        H' &= \sigma(o) \odot \tanh(W_{1 \times 1} [C', M'])

    Args:
        in_channels: Size of :math:`X`.
        hidden_channels: Size of :math:`H` and :math:`C`.
        kernel_size: Of the convolutions.
        memory_channels: Size of :math:`M`. By default `hidden_channels`.
        form: `"official"` has no biases and :math:`\beta = 1`. `"compact"` has biases and
            :math:`\beta = 0`.
        layer_norm: A number of nodes, to normalise each convolution over nodes and channels as
            the authors can. The cell then runs only on graphs of that size.
        **kwargs: Further arguments of `GridConv`.

    Shapes:
        - **input:** :math:`X` :math:`(*, N, F_{in})`, a graph as for `GridConv`, and the states
          `h`, `c` and `m`, :math:`(*, N, F)`, which are zeros by default
        - **output:** `h`, `c` and `m`; with `increments`, also the two terms
          :math:`\sigma(i) \odot \tanh g` that PredRNN-V2 decouples
    """

    states: tuple[str, ...] = "h", "c", "m"

    def __init__(
        self,
        in_channels: int,
        hidden_channels: int,
        kernel_size: int = 5,
        memory_channels: int | None = None,
        form: str = "official",
        layer_norm: int | None = None,
        **kwargs: Any,
    ) -> None:
        if form not in ("official", "compact"):
            raise ValueError(f"form must be 'official' or 'compact', not {form!r}")
        if in_channels < 1:
            raise ValueError(f"in_channels must be given and above 0, not {in_channels}")
        hidden, is_compact = hidden_channels, form == "compact"
        memory = hidden if memory_channels is None else memory_channels
        conv: Any = partial(GridConv, kernel_size=kernel_size, **kwargs)
        if layer_norm is None:
            shapes = {
                "xh": (in_channels + hidden, 4 * hidden),
                "xm": (in_channels + memory, 3 * memory),
            }
        else:  # each input's share of the gates is normalised by itself
            shapes = {"x": (in_channels, 4 * hidden + 3 * memory), "h": (hidden, 4 * hidden)}
            shapes["m"] = memory, 3 * memory
        convs = {name: conv(*shape, bias=is_compact) for name, shape in shapes.items() if shape[1]}
        convs["o"] = conv(hidden + memory, hidden, bias=False)
        convs["last"] = conv(hidden + memory, hidden, kernel_size=1, bias=is_compact)
        super().__init__(in_channels, hidden, kernel_size, layer_norm, **convs)
        self.memory_channels, self.forget_bias = memory, 0.0 if is_compact else 1.0

    def forward(
        self,
        x: Tensor,
        edge_index: Edges,
        edge_type: Tensor | None = None,
        h: Tensor | None = None,
        c: Tensor | None = None,
        m: Tensor | None = None,
        increments: bool = False,
    ) -> tuple[Tensor, ...]:
        graph, beta = (edge_index, edge_type), self.forget_bias
        h, c = or_zeros(h, x, self.hidden_channels), or_zeros(c, x, self.hidden_channels)
        m = or_zeros(m, x, self.memory_channels)
        of_c, o, of_m = self._gates(x, h, m, graph)
        c = remember(of_c, c, beta)
        if not self.memory_channels:  # ConvLSTM
            h = self._output(o, c, graph)
            return (h, c, increment(of_c, c)) if increments else (h, c)
        m = remember(of_m, m, beta)
        h = self._output(o, torch.cat([c, m], dim=-1), graph)
        return (h, c, m, increment(of_c, c), increment(of_m, m)) if increments else (h, c, m)

    def _output(self, o: Tensor, memories: Tensor, graph: Graph) -> Tensor:
        o = self.convolve("o", memories, graph) + o
        return o.sigmoid() * self.convolve("last", memories, graph).tanh()

    def _gates(self, x: Tensor, h: Tensor, m: Tensor, graph: Graph) -> tuple[Tensor, Tensor, Any]:
        """[i, f, g], o without the new memories' share, and [i', f', g'] if there is an M."""
        hidden, memory = self.hidden_channels, self.memory_channels
        if self.layer_norm is None:
            temporal = self.convolve("xh", torch.cat([x, h], dim=-1), graph)
            spatial = self.convolve("xm", torch.cat([x, m], dim=-1), graph) if memory else None
        else:
            temporal, spatial = self.convolve("x", x, graph).split([4 * hidden, 3 * memory], -1)
            temporal = temporal + self.convolve("h", h, graph)
            spatial = spatial + self.convolve("m", m, graph) if memory else None
        of_c, o = temporal.split([3 * hidden, hidden], dim=-1)
        return of_c, o, spatial


class ConvLSTMCell(STLSTMCell):
    """`STLSTMCell` without M, and with its other arguments. It takes and returns `h` and `c`."""

    states = "h", "c"

    def __init__(
        self, in_channels: int, hidden_channels: int, kernel_size: int = 5, **kwargs: Any
    ) -> None:
        super().__init__(in_channels, hidden_channels, kernel_size, 0, **kwargs)
