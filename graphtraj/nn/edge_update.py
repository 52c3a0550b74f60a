"""MPNTrack's node-to-edge update."""

from collections.abc import Sequence

import torch
from torch import Tensor

from graphtraj.nn.fusion import is_fusable, is_hooked
from graphtraj.nn.mlp import EdgeFeatures, concatenated, relu_mlp, total_channels
from graphtraj.nn.split_mlp import mlp_over_edges
from graphtraj.ops.checks import as_edge_index


class EdgeUpdate(torch.nn.Module):
    r"""Updates each edge from its two ends. It is an `edge_model` for PyG's `MetaLayer`.

    .. math::
        \mathbf{e}'_{j \to i} = \mathrm{MLP}([\mathbf{x}_i, \mathbf{x}_j, \mathbf{e}_{j \to i}])

    Args:
        in_channels: Size of a node's features, or -1 to take it from the first input.
        out_channels: Size of an edge's new features.
        edge_dim: Size of an edge's features, or -1.
        hidden_channels: The MLP's hidden size, or several.
        norm: Normalisation in the MLP, such as `"batch_norm"`.
        dropout: Dropout probability in the MLP.

    Shapes:
        - **input:** the features of each edge's sender and receiver :math:`(E, F_{in})`,
          edge features :math:`(E, D)`
        - **output:** edge features :math:`(E, F_{out})`
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        edge_dim: int,
        hidden_channels: int | Sequence[int] = 80,
        norm: str | None = None,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.in_channels, self.out_channels, self.edge_dim = in_channels, out_channels, edge_dim
        channels = total_channels(in_channels, in_channels, edge_dim)
        self.mlp = relu_mlp(channels, hidden_channels, out_channels, norm, dropout)

    def reset_parameters(self) -> None:
        self.mlp.reset_parameters()

    def forward(
        self,
        src: Tensor,
        dst: Tensor,
        edge_attr: EdgeFeatures,
        u: Tensor | None = None,
        batch: Tensor | None = None,
    ) -> Tensor:
        """`MetaLayer`'s call, with each edge's end nodes gathered. Ignores `u` and `batch`."""
        return self.mlp(torch.cat([dst, src, concatenated(edge_attr)], dim=-1))

    def on_graph(self, x: Tensor, edge_index: Tensor, edge_attr: EdgeFeatures) -> Tensor:
        """The same from node features `x` [N, F], which the fused path never gathers."""
        overridden = type(self).forward is not EdgeUpdate.forward
        if overridden or is_hooked(self) or not is_fusable(self.mlp):
            source, target = as_edge_index(edge_index, x).unbind()
            return self(x.index_select(0, source), x.index_select(0, target), edge_attr)
        return mlp_over_edges(self.mlp, x, edge_index, edge_attr, ends=2)

    def __repr__(self) -> str:
        sizes = f"{self.in_channels}, {self.out_channels}, edge_dim={self.edge_dim}"
        return f"{type(self).__name__}({sizes})"
