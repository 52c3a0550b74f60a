"""MPNTrack's time-aware edge-to-node update."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch_geometric.nn import Linear, MessagePassing

from graphtraj import ops
from graphtraj.nn.by_kind import aggregate_by_kind
from graphtraj.nn.fusion import is_fusable, must_propagate, native_reduction
from graphtraj.nn.mlp import EdgeFeatures, concatenated, relu_mlp, total_channels
from graphtraj.nn.split_mlp import mlp_over_edges
from graphtraj.ops.checks import as_edge_index, checked

_PAST, _FUTURE, _NEITHER = range(3)


class TimeSplit(NamedTuple):
    """The edges that reach each node from earlier nodes, and from later ones."""

    past: ops.SortedRows
    future: ops.SortedRows


def _side(time_i: Tensor, time_j: Tensor) -> Tensor:
    """Where each sender j lies in time, seen from its receiver i."""
    return torch.where(time_j < time_i, _PAST, torch.where(time_j > time_i, _FUTURE, _NEITHER))


def split_by_time(edge_index: Tensor, time: Tensor) -> TimeSplit:
    """Sort a graph's edges for `TimeAwareConv`. Do it once to share the work among many steps."""
    nodes, time = time.shape[0], time.flatten()
    source, target = checked(as_edge_index(edge_index, time), nodes, "edge_index").unbind()
    side = _side(time.index_select(0, target), time.index_select(0, source))
    ptr, order = ops.sort_rows(side * nodes + target, 3 * nodes)
    return TimeSplit(
        ops.SortedRows(ptr[: nodes + 1], order), ops.SortedRows(ptr[nodes : 2 * nodes + 1], order)
    )


class TimeAwareConv(MessagePassing):
    r"""Aggregates a node's past and future apart, as in `"Learning a Neural Solver for Multiple
    Object Tracking" <https://arxiv.org/abs/1912.07515>`_.

    .. math::
        \mathbf{a}_i &= \bigoplus_{j:\, t_j < t_i}
            \mathrm{MLP}_{past}([\mathbf{x}_j, \mathbf{e}_{j \to i}])

        \mathbf{b}_i &= \bigoplus_{j:\, t_j > t_i}
            \mathrm{MLP}_{future}([\mathbf{x}_j, \mathbf{e}_{j \to i}])

        \mathbf{x}'_i &= \mathrm{ReLU}(\mathbf{W} [\mathbf{a}_i, \mathbf{b}_i] + \mathbf{c})

    An edge between nodes of the same time sends nothing. The layer is also a `node_model` for
    PyG's `MetaLayer`, whose argument `u` then carries the times.

    Args:
        in_channels: Size of a node's features, or -1 to take it from the first input.
        out_channels: Size of the messages and of a node's new features.
        edge_dim: Size of an edge's features, or -1.
        hidden_channels: The MLPs' hidden size, or several.
        aggr: `"sum"`, `"mean"` and `"max"` are fused. Any other aggregation of PyG's works too.
        norm: Normalisation in the MLPs, such as `"batch_norm"`.
        dropout: Dropout probability in the MLPs.
        **kwargs: Further arguments of `MessagePassing`.

    Shapes:
        - **input:** node features :math:`(N, F_{in})`, edge indices :math:`(2, E)`,
          edge features :math:`(E, D)`, times :math:`(N)` or :math:`(N, 1)`
        - **output:** node features :math:`(N, F_{out})`
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        edge_dim: int,
        hidden_channels: int | Sequence[int] = 56,
        aggr: Any = "sum",
        norm: str | None = None,
        dropout: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(aggr=aggr, **kwargs)
        self.in_channels, self.out_channels, self.edge_dim = in_channels, out_channels, edge_dim
        channels = total_channels(in_channels, edge_dim)
        self.past_mlp = relu_mlp(channels, hidden_channels, out_channels, norm, dropout)
        self.future_mlp = relu_mlp(channels, hidden_channels, out_channels, norm, dropout)
        # Some aggregations change the width, so theirs is taken from the first input.
        self.lin = Linear(2 * out_channels if native_reduction(self) else -1, out_channels)

    def reset_parameters(self) -> None:
        super().reset_parameters()
        self.past_mlp.reset_parameters()
        self.future_mlp.reset_parameters()
        self.lin.reset_parameters()

    def forward(
        self,
        x: Tensor,
        edge_index: Tensor,
        edge_attr: EdgeFeatures,
        time: Tensor,
        batch: Tensor | None = None,
        split: TimeSplit | None = None,
    ) -> Tensor:
        """`split` is `split_by_time(edge_index, time)`, if at hand. `batch` is ignored."""
        if time is None or time.shape not in ((x.shape[0],), (x.shape[0], 1)):
            found = None if time is None else list(time.shape)
            raise ValueError(f"time must have shape [{x.shape[0]}], one for each node, not {found}")
        mlps, reduce = (self.past_mlp, self.future_mlp), native_reduction(self)
        if must_propagate(self, TimeAwareConv) or not (reduce and all(map(is_fusable, mlps))):
            edge_index = as_edge_index(edge_index, x)
            # propagate_type: (x: Tensor, edge_attr: Tensor, time: Tensor)
            sides = self.propagate(
                edge_index, x=x, edge_attr=concatenated(edge_attr), time=time.reshape(-1, 1)
            )
        else:
            split = split_by_time(edge_index, time) if split is None else split
            past, future = (
                mlp_over_edges(mlp, x, edge_index, edge_attr, 1, incoming=edges, reduce=reduce)
                for mlp, edges in zip(mlps, split, strict=True)
            )
            sides = torch.cat([past, future], dim=1)
        return self.lin(sides).relu()

    def message(self, x_j: Tensor, edge_attr: Tensor, time_i: Tensor, time_j: Tensor) -> Tensor:
        features, side = torch.cat([x_j, edge_attr], dim=1), _side(time_i, time_j).squeeze(1)
        if torch.compiler.is_compiling() and not self.training:
            # Batch norm cannot be traced for a number of edges that depends on the data.
            sent = self.past_mlp(features), self.future_mlp(features)
            return torch.where((side == _PAST).unsqueeze(1), *sent)
        past, future = (side == _PAST).nonzero().squeeze(1), (side == _FUTURE).nonzero().squeeze(1)
        rows = torch.cat([self.past_mlp(features[past]), self.future_mlp(features[future])])
        silent = rows.new_zeros(features.shape[0], self.out_channels)
        return silent.index_copy(0, torch.cat([past, future]), rows)

    def aggregate(
        self, inputs: Tensor, index: Tensor, time_i: Tensor, time_j: Tensor, dim_size: int
    ) -> Tensor:
        side = _side(time_i, time_j).squeeze(1)
        return aggregate_by_kind(self, inputs, index, side, 3, dim_size)[:, :_NEITHER].flatten(1)

    def __repr__(self) -> str:
        sizes = f"{self.in_channels}, {self.out_channels}, edge_dim={self.edge_dim}"
        return f"{type(self).__name__}({sizes}, aggr={self.aggr})"
