"""Social GAN's max pooling."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.nn import Linear, MessagePassing

from graphtraj.nn.by_kind import aggregate_by_kind
from graphtraj.nn.fusion import is_fusable, is_hooked, must_propagate, native_reduction
from graphtraj.nn.mlp import relu_mlp, total_channels
from graphtraj.nn.scenes import check_agents, edges_of
from graphtraj.nn.split_mlp import max_over_offsets


class SocialPoolConv(MessagePassing):
    r"""The pooling module of `"Social GAN: Socially Acceptable Trajectories with Generative
    Adversarial Networks" <https://arxiv.org/abs/1803.10892>`_.

    .. math::
        \mathbf{x}'_i = \max_{j \in \mathcal{N}(i)} \mathrm{MLP}(
            [\mathbf{W} (\mathbf{p}_j - \mathbf{p}_i) + \mathbf{b}, \mathbf{x}_j])

    Without an `edge_index`, :math:`\mathcal{N}(i)` is the whole scene of :math:`i`, itself
    included. With the default `aggr`, `act`, `norm` and `dropout`, its pairs are never stored.

    Args:
        in_channels: Size of an agent's features, or -1 to take it from the first input.
        out_channels: Size of the pooled features: the paper's bottleneck.
        pos_channels: Size of the embedded offset.
        hidden_channels: The MLP's hidden size.
        aggr: Any aggregation of PyG's.
        act: Such as `"leaky_relu"`.
        norm: Such as `"batch_norm"`, whose statistics then span the pairs of all scenes.
        dropout: Dropout probability in the MLP.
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
        pos_channels: int = 64,
        hidden_channels: int = 512,
        aggr: Any = "max",
        act: str = "relu",
        norm: str | None = None,
        dropout: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(aggr=aggr, **kwargs)
        self.in_channels, self.out_channels = in_channels, out_channels
        self.embedding = Linear(2, pos_channels)
        channels = total_channels(pos_channels, in_channels)
        self.mlp = relu_mlp(channels, hidden_channels, out_channels, norm, dropout, act=act)

    def reset_parameters(self) -> None:
        super().reset_parameters()
        self.embedding.reset_parameters()
        self.mlp.reset_parameters()

    def forward(
        self, x: Tensor, pos: Tensor, edge_index: Tensor | None = None, batch: Tensor | None = None
    ) -> Tensor:
        check_agents(x, pos, self.in_channels)
        if (
            must_propagate(self, SocialPoolConv)
            or native_reduction(self) != "max"
            or not is_fusable(self.mlp)
            or is_hooked(self.embedding)
        ):
            # propagate_type: (x: Tensor, pos: Tensor)
            return self.propagate(edges_of(pos, edge_index, batch), x=x, pos=pos)
        with torch.autocast(x.device.type, enabled=False):  # bfloat16 would blur the positions
            x = x.to(self.embedding.weight.dtype)
            return max_over_offsets(self.embedding, self.mlp, x, pos, edge_index, batch)

    def message(self, x_j: Tensor, pos_i: Tensor, pos_j: Tensor) -> Tensor:
        return self.mlp(torch.cat([self.embedding((pos_j - pos_i).to(x_j.dtype)), x_j], dim=1))

    def aggregate(self, inputs: Tensor, index: Tensor, dim_size: int) -> Tensor:
        return aggregate_by_kind(self, inputs, index, torch.zeros_like(index), 1, dim_size)[:, 0]
