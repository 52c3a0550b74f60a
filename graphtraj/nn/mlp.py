"""The MLP that the layers share, and its inputs."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch_geometric.nn import MLP

# Edge features, or blocks of them that stand for their concatenation.
EdgeFeatures = Tensor | Sequence[Tensor]


def relu_mlp(
    in_channels: int,
    hidden_channels: int | Sequence[int],
    out_channels: int,
    norm: str | None = None,
    dropout: float = 0.0,
    plain_last: bool = False,
    act: str = "relu",
) -> MLP:
    """Linear layers, each followed by `norm`, the ReLU `act` and dropout; the last too, unless
    it is plain."""
    hidden = [hidden_channels] if isinstance(hidden_channels, int) else list(hidden_channels)
    # A side of a graph may have a single edge, of which batch norm could take no statistics.
    options = {"allow_single_element": True} if norm == "batch_norm" else None
    channels = [in_channels, *hidden, out_channels]
    return MLP(
        channels, act=act, norm=norm, norm_kwargs=options, dropout=dropout, plain_last=plain_last
    )


def total_channels(*widths: int) -> int:
    """The width of a concatenation, or -1 (lazy) if that of any part is."""
    return -1 if min(widths) < 0 else sum(widths)


def concatenated(edge_attr: EdgeFeatures) -> Tensor:
    return edge_attr if isinstance(edge_attr, Tensor) else torch.cat(list(edge_attr), dim=-1)
