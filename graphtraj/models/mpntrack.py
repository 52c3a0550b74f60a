"""MPNTrack: classifies the candidate links between detections."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor

from graphtraj.models.mpntrack_weights import read_mpntrack
from graphtraj.nn import EdgeUpdate, TimeAwareConv, TimeAwareMetaLayer, split_by_time
from graphtraj.nn.linear import WideLinear
from graphtraj.nn.mlp import relu_mlp

Hidden = int | Sequence[int]


class MPNTrack(torch.nn.Module):
    r"""The network of `"Learning a Neural Solver for Multiple Object Tracking"
    <https://arxiv.org/abs/1912.07515>`_. The defaults are the paper's.

    Nodes and edges are encoded, one `TimeAwareMetaLayer` is applied `num_steps` times, and an MLP
    turns each edge's state into the logit of its being a link of a track.

    Args:
        in_channels: Size of a node's input, after `cnn` if there is one.
        edge_dim: Size of an edge's input, without the distance that `cnn` adds.
        node_channels: Size of a node's state.
        edge_channels: Size of an edge's state.
        num_steps: Steps of message passing. With 0, the encoded edges are classified.
        num_classified_steps: How many of the last steps `all_steps` classifies. By default, all
            but the first.
        aggr: How a node aggregates its past and its future: `"sum"`, `"mean"` or `"max"`.
        reattach_edges: Whether each step also reads the edges' initial state.
        reattach_nodes: Whether each step also reads the nodes' initial state.
        node_encoder_hidden: Hidden sizes of the node encoder.
        edge_encoder_hidden: Hidden sizes of the edge encoder.
        edge_hidden: Hidden sizes of the edge update.
        message_hidden: Hidden sizes of the past and future messages.
        classifier_hidden: Hidden sizes of the classifier.
        batch_norm: Whether the MLPs use batch norm.
        dropout: Dropout probability in the MLPs.
        cnn: A module from image crops [N, C, H, W] to features [N, in_channels], or to a pair of
            such features and an embedding. `x` is then the crops, and the distance between the
            embeddings (or else the features) of an edge's ends is appended to its input.

    Shapes:
        - **input:** node features :math:`(N, F)`, edge indices :math:`(2, E)` with both directions
          of each link, edge features :math:`(E, D)`, times :math:`(N)`
        - **output:** logits :math:`(E)`, or :math:`(S, E)` with `all_steps`
    """

    def __init__(
        self,
        in_channels: int = 2048,
        edge_dim: int = 6,
        node_channels: int = 32,
        edge_channels: int = 16,
        num_steps: int = 12,
        num_classified_steps: int | None = None,
        aggr: Any = "sum",
        reattach_edges: bool = True,
        reattach_nodes: bool = False,
        node_encoder_hidden: Hidden = 128,
        edge_encoder_hidden: Hidden = (18, 18),
        edge_hidden: Hidden = 80,
        message_hidden: Hidden = 56,
        classifier_hidden: Hidden = 8,
        batch_norm: bool = False,
        dropout: float = 0.0,
        cnn: torch.nn.Module | None = None,
    ) -> None:
        super().__init__()
        if num_classified_steps is None:
            num_classified_steps = max(num_steps - 1, 1)
        if num_steps < 0 or not 1 <= num_classified_steps <= max(num_steps, 1):
            raise ValueError(f"cannot classify {num_classified_steps} of {num_steps} steps")
        self.num_steps, self.num_classified_steps = num_steps, num_classified_steps
        self.reattach_edges, self.reattach_nodes = reattach_edges, reattach_nodes

        norm = "batch_norm" if batch_norm else None
        mlp = partial(relu_mlp, norm=norm, dropout=dropout)
        node_width = node_channels * (2 if reattach_nodes else 1)
        edge_width = edge_channels * (2 if reattach_edges else 1)
        self.cnn = cnn
        self.node_encoder = mlp(in_channels, node_encoder_hidden, node_channels)
        self.node_encoder.lins[0] = WideLinear(*self.node_encoder.channel_list[:2])
        self.edge_encoder = mlp(edge_dim + (cnn is not None), edge_encoder_hidden, edge_channels)
        self.step = TimeAwareMetaLayer(
            EdgeUpdate(node_width, edge_channels, edge_width, edge_hidden, norm, dropout),
            TimeAwareConv(
                node_width, node_channels, edge_channels, message_hidden, aggr, norm, dropout
            ),
        )
        self.classifier = mlp(edge_channels, classifier_hidden, 1, plain_last=True)

    def reset_parameters(self) -> None:
        """Start afresh, except for `cnn`, which is usually pretrained."""
        for module in (self.node_encoder, self.edge_encoder, self.step, self.classifier):
            module.reset_parameters()

    def forward(
        self,
        x: Tensor,
        edge_index: Tensor,
        edge_attr: Tensor,
        time: Tensor,
        all_steps: bool = False,
    ) -> Tensor:
        """The last step's logits or, with `all_steps`, those of every classified step."""
        if self.cnn is not None:
            seen = self.cnn(x)
            x, embedding = (seen, seen) if isinstance(seen, Tensor) else seen
            change = embedding[edge_index[0]] - embedding[edge_index[1]]
            edge_attr = torch.cat([edge_attr, change.norm(dim=1, keepdim=True)], dim=1)
        nodes = initial_nodes = self.node_encoder(x)
        edges = initial_edges = self.edge_encoder(edge_attr)

        split, logits = split_by_time(edge_index, time), []
        for remaining in reversed(range(self.num_steps)):
            x = torch.cat([initial_nodes, nodes], dim=1) if self.reattach_nodes else nodes
            blocks = (initial_edges, edges) if self.reattach_edges else edges
            if remaining == 0:  # nothing would read the nodes' last update
                edges = self.step.edge_model.on_graph(x, edge_index, blocks)
                break
            nodes, edges, _ = self.step(x, edge_index, blocks, time=time, split=split)
            if all_steps and remaining < self.num_classified_steps:
                logits.append(self.classifier(edges).squeeze(1))
        last = self.classifier(edges).squeeze(1)
        return torch.stack([*logits, last]) if all_steps else last

    @classmethod
    def from_original(cls, state_dict: Mapping[str, Tensor], **settings: Any) -> Self:
        """The model that holds the authors' weights, with every size read from their shapes.

        `settings` are the arguments that weights do not show, such as `aggr` and `num_steps`.
        """
        sizes, weights, without_norm = read_mpntrack(state_dict, settings.get("cnn") is not None)
        model = cls(**(sizes | settings))
        for name in without_norm:
            mlp: Any = model.get_submodule(name)
            mlp.norms = torch.nn.ModuleList(torch.nn.Identity() for _ in mlp.norms)
        cnn, model.cnn = model.cnn, None  # which keeps its own weights
        model.load_state_dict(weights)
        model.cnn = cnn
        return model
