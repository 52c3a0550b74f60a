"""Convolution as message passing: one weight matrix for each type of edge."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import Parameter
from torch_geometric.nn import MessagePassing

from graphtraj import ops
from graphtraj.graphs.grid import GridGraph, stencil_radius
from graphtraj.nn.by_kind import aggregate_by_kind
from graphtraj.nn.fusion import must_propagate, native_reduction
from graphtraj.ops.checks import as_edge_index, as_index, checked
from graphtraj.ops.linear import wide_linear

Edges = Tensor | GridGraph


class GridConv(MessagePassing):
    r"""A convolution that runs on any graph with typed edges.

    .. math::
        \mathbf{x}'_i = \mathbf{b} + \sum_{t=0}^{k^2 - 1} \mathbf{W}_t^\top
            \sum_{j \in \mathcal{N}_t(i)} \mathbf{x}_j

    where :math:`\mathcal{N}_t(i)` send to :math:`i` along edges of type :math:`t`. Given a
    `GridGraph` in place of `edge_index`, this is `Conv2d(..., padding=k // 2)` with
    `weight[t, i, o] = conv.weight[o, i, t // k, t % k]`, and it runs on `ops.grid_conv`.

    Args:
        in_channels: Size of a node's features.
        out_channels: Size of its output.
        kernel_size: :math:`k`, which is odd. At 1 the layer is linear, and reads no edges.
        bias: Whether there is a :math:`\mathbf{b}`.
        aggr: Over the senders of one type. Any aggregation of PyG's that keeps the width.
        **kwargs: Further arguments of `MessagePassing`.

    Shapes:
        - **input:** features :math:`(*, N, F_{in})`, and either a `GridGraph` of :math:`N` cells,
          or edge indices :math:`(2, E)` and edge types :math:`(E)`
        - **output:** features :math:`(*, N, F_{out})`
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int = 3,
        bias: bool = True,
        aggr: Any = "sum",
        **kwargs: Any,
    ) -> None:
        super().__init__(aggr=aggr, **kwargs)
        if in_channels < 1:
            raise ValueError(f"in_channels must be given and above 0, not {in_channels}")
        self.in_channels, self.out_channels = in_channels, out_channels
        self.kernel_size, self.num_types = kernel_size, (2 * stencil_radius(kernel_size) + 1) ** 2
        self.weight = Parameter(torch.empty(self.num_types, in_channels, out_channels))
        self.bias = Parameter(torch.empty(out_channels)) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        bound = (self.num_types * self.in_channels) ** -0.5  # as Conv2d
        torch.nn.init.uniform_(self.weight, -bound, bound)
        if self.bias is not None:
            torch.nn.init.uniform_(self.bias, -bound, bound)

    def forward(self, x: Tensor, edge_index: Edges, edge_type: Tensor | None = None) -> Tensor:
        if x.dim() < 2 or x.shape[-1] != self.in_channels:
            raise ValueError(f"x must have shape [..., N, {self.in_channels}], not {list(x.shape)}")
        if self.kernel_size == 1:
            return self._transform(x)
        reduce = None if must_propagate(self, GridConv) else native_reduction(self)
        if isinstance(grid := edge_index, GridGraph):
            if x.shape[-2] != grid.num_nodes:
                raise ValueError(f"x has {x.shape[-2]} nodes, but {grid} has {grid.num_nodes}")
            if reduce is not None:  # any of which leaves a lone sender as it is
                images = x.reshape(-1, grid.height, grid.width, self.in_channels)
                out = ops.grid_conv(images, self.weight, self.bias)
                return out.reshape(*x.shape[:-1], self.out_channels)
            edge_index, edge_type = grid.edges(self.kernel_size, x.device)
        return self._transform(self._by_type(x, edge_index, edge_type, reduce))

    def _by_type(
        self, x: Tensor, edge_index: Any, edge_type: Tensor | None, reduce: str | None
    ) -> Tensor:
        """What each node receives along each type of edge, [*, N, types * F]."""
        edge_index = as_edge_index(edge_index, x)
        if edge_type is None or edge_type.shape != edge_index.shape[1:]:
            raise ValueError(f"edge_type must be given, with shape [{edge_index.shape[1]}]")
        edge_type = checked(as_index(edge_type, x, "edge_type"), self.num_types, "edge_type")
        if reduce is None:
            # propagate_type: (x: Tensor, edge_type: Tensor)
            received = self.propagate(edge_index, x=x, edge_type=edge_type)
        else:
            edges = torch.stack([edge_index[0], edge_index[1] * self.num_types + edge_type])
            size = x.shape[-2] * self.num_types
            received = ops.gather_scatter(x.movedim(-2, 0), edges, None, size, reduce)
            received = received.movedim(0, -2)
        return received.reshape(*x.shape[:-1], self.num_types * self.in_channels)

    def _transform(self, received: Tensor) -> Tensor:
        return wide_linear(received, self.weight.flatten(0, 1).t(), self.bias)

    def message(self, x_j: Tensor) -> Tensor:
        return x_j

    def aggregate(self, inputs: Tensor, index: Tensor, edge_type: Tensor, dim_size: int) -> Tensor:
        return aggregate_by_kind(self, inputs, index, edge_type, self.num_types, dim_size)

    def __repr__(self) -> str:
        sizes = f"{self.in_channels}, {self.out_channels}, kernel_size={self.kernel_size}"
        return f"{type(self).__name__}({sizes})"
