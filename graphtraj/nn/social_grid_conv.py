"""Social LSTM's grid pooling, as Social GAN offers it."""

from typing import Any

from torch import Tensor
from torch_geometric.nn import MessagePassing

from graphtraj import ops
from graphtraj.nn.by_kind import aggregate_by_kind
from graphtraj.nn.fusion import must_propagate, native_reduction
from graphtraj.nn.mlp import relu_mlp
from graphtraj.nn.scenes import check_agents, edges_of, senders_first, senders_of
from graphtraj.ops.checks import accumulating_type
from graphtraj.ops.geometry import cell_of


class SocialGridConv(MessagePassing):
    r"""The grid pooling of `"Social GAN" <https://arxiv.org/abs/1803.10892>`_: a square of side
    :math:`L` around each agent, with :math:`G \times G` cells.

    .. math::
        \mathbf{x}'_i = \mathrm{ReLU}\Big(\mathbf{b} + \sum_{c} \mathbf{W}_c
            \sum_{j \in \mathcal{N}(i),\, j \ne i,\, \mathrm{cell}(i, j) = c} \mathbf{x}_j\Big)

        \mathrm{cell}(i, j) = \lfloor (x_j - x_i + L/2) G / L \rfloor
            + G \lfloor (y_i - y_j + L/2) G / L \rfloor

    Agents on or beyond the border are left out. Without an `edge_index`, :math:`\mathcal{N}(i)` is
    the whole scene of :math:`i`, and with the default `aggr` its pairs are never stored. Cells are
    steps, so the gradient of the positions is 0.

    Args:
        in_channels: Size of an agent's features, or -1 to take it from the first input.
        out_channels: Size of the pooled features.
        side: :math:`L`, in the units of the positions.
        cells: :math:`G`.
        aggr: Within a cell. Any aggregation of PyG's that keeps the width.
        act: Such as `"leaky_relu"`.
        norm: Such as `"batch_norm"`.
        dropout: Dropout probability of the output.
        **kwargs: Further arguments of `MessagePassing`.

    Shapes:
        - **input:** features :math:`(N, F_{in})`, positions :math:`(N, 2)`,
          and edge indices :math:`(2, E)` or scenes :math:`(N)`
        - **output:** features :math:`(N, F_{out})`
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        side: float = 2.0,
        cells: int = 8,
        aggr: Any = "sum",
        act: str = "relu",
        norm: str | None = None,
        dropout: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(aggr=aggr, **kwargs)
        self.in_channels, self.out_channels = in_channels, out_channels
        self.side, self.cells = side, cells
        channels = max(cells * cells * in_channels, -1)
        self.mlp = relu_mlp(channels, [], out_channels, norm, dropout, act=act)

    def reset_parameters(self) -> None:
        super().reset_parameters()
        self.mlp.reset_parameters()

    def forward(
        self, x: Tensor, pos: Tensor, edge_index: Tensor | None = None, batch: Tensor | None = None
    ) -> Tensor:
        check_agents(x, pos, self.in_channels)
        if must_propagate(self, SocialGridConv) or native_reduction(self) != "sum":
            edge_index = edges_of(pos, edge_index, batch)
            source, target = senders_first(edge_index, self.flow)
            side = pos.new_tensor(self.side, dtype=accumulating_type(pos.dtype))  # as the op has it
            cell = cell_of(pos[source] - pos[target], source == target, side, self.cells)
            # propagate_type: (x: Tensor, cell: Tensor)
            grid = self.propagate(edge_index, x=x, cell=cell)
        else:
            grid = ops.grid_sum(x, pos, senders_of(pos, edge_index, batch), self.cells, self.side)
        return self.mlp(grid.flatten(1).to(x.dtype))

    def message(self, x_j: Tensor) -> Tensor:
        return x_j

    def aggregate(self, inputs: Tensor, index: Tensor, cell: Tensor, dim_size: int) -> Tensor:
        places = self.cells**2 + 1  # the last is for those in no cell
        return aggregate_by_kind(self, inputs, index, cell, places, dim_size)[:, :-1]
