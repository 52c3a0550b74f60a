"""MPNTrack's message passing for tracklets: it scores links and nodes."""

import torch
from torch import Tensor
from torch.nn import ReLU, Sequential

from graphtraj.nn import EdgeUpdate, TimeAwareConv, split_by_time
from graphtraj.nn.linear import WideLinear


def _encoder(in_channels: int, hidden_channels: int, out_channels: int) -> Sequential:
    return Sequential(
        WideLinear(in_channels, hidden_channels),
        ReLU(inplace=True),
        WideLinear(hidden_channels, out_channels),
    )


class TrackletNet(torch.nn.Module):
    r"""Scores the candidate links between tracklets, and the tracklets themselves, at any of
    several levels, as in `"Unifying Short and Long-Term Tracking with Graph Hierarchies"
    <https://arxiv.org/abs/2212.03038>`_.

    .. math::
        \mathbf{e}_{ij} &\leftarrow \mathbf{e}_{ij} + \mathrm{EdgeUpdate}(\mathbf{x}_i,
            \mathbf{x}_j, \mathbf{e}_{ij})

        \mathbf{x}_i &\leftarrow \mathbf{x}_i + \mathrm{TimeAwareConv}(\mathbf{x}, \mathbf{e})_i

    Unlike in `MPNTrack`, a link has one state for both directions, which halves the work on edges,
    and each step has its own weights. One more edge update follows the last step.

    Args:
        in_channels: Size of a node's input.
        edge_dim: Size of a link's input.
        num_levels: Each level has a learned embedding, which is added to nodes and links.
        channels: Size of the states of nodes and links.
        hidden_channels: Hidden size of the MLPs on links.
        num_steps: Steps of message passing.

    Shapes:
        - **input:** node features :math:`(N, F)`, links from earlier to later nodes :math:`(2, L)`,
          link features :math:`(L, D)`, times :math:`(N)`, the level
        - **output:** logits of the links :math:`(L)` and of the nodes :math:`(N)`
    """

    def __init__(
        self,
        in_channels: int,
        edge_dim: int,
        num_levels: int = 1,
        channels: int = 32,
        hidden_channels: int = 64,
        num_steps: int = 2,
    ) -> None:
        super().__init__()
        self.node_encoder = _encoder(in_channels, hidden_channels, channels)
        self.edge_encoder = _encoder(edge_dim, hidden_channels, channels)
        self.level_embedding = torch.nn.Parameter(torch.zeros(num_levels, 2, channels))
        self.edge_updates = torch.nn.ModuleList(
            EdgeUpdate(channels, channels, channels, hidden_channels) for _ in range(num_steps + 1)
        )
        self.convs = torch.nn.ModuleList(
            TimeAwareConv(channels, channels, channels, channels, "max") for _ in range(num_steps)
        )
        self.link_head = _encoder(channels, channels, 1)
        self.node_head = _encoder(channels, channels, 1)

    def forward(
        self, x: Tensor, links: Tensor, link_attr: Tensor, time: Tensor, level: int = 0
    ) -> tuple[Tensor, Tensor]:
        of_nodes, of_links = self.level_embedding[level]
        x, state = self.node_encoder(x).add_(of_nodes), self.edge_encoder(link_attr).add_(of_links)
        edge_index = torch.cat([links, links.flip(0)], dim=1)
        split = split_by_time(edge_index, time)
        for number, update in enumerate(self.edge_updates):
            state = state + update.on_graph(x, links, state)  # type: ignore[operator]
            if number < len(self.convs):
                x = x + self.convs[number](x, edge_index, state.repeat(2, 1), time, split=split)
        return self.link_head(state).squeeze(1), self.node_head(x).squeeze(1)
