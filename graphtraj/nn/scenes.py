"""How the social layers read their graph: from `edge_index`, or else from `batch`."""

import torch
from torch import Tensor

from graphtraj.ops import Senders
from graphtraj.ops.checks import as_edge_index, check_shapes


def senders_of(pos: Tensor, edge_index: Tensor | None, batch: Tensor | None) -> Senders:
    """Along the edges if there are any, or else within each scene. No `batch` is one scene."""
    nodes = pos.shape[0]
    if edge_index is not None:
        return Senders.along(as_edge_index(edge_index, pos), nodes)
    batch = pos.new_zeros(nodes, dtype=torch.int64) if batch is None else batch
    check_shapes([("batch", (nodes,))], [batch], pos.device)
    return Senders.in_scenes(batch)


def edges_of(pos: Tensor, edge_index: Tensor | None, batch: Tensor | None) -> Tensor:
    """The same graph as `senders_of`, with every pair stored."""
    if edge_index is None:
        return senders_of(pos, None, batch).edge_index()
    return as_edge_index(edge_index, pos)


def check_agents(x: Tensor, pos: Tensor, in_channels: int) -> None:
    """Raise unless `x` is [N, in_channels] and `pos` is [N, 2]."""
    nodes, channels = x.shape[0], x.shape[-1] if in_channels < 0 else in_channels
    check_shapes([("x", (nodes, channels)), ("pos", (nodes, 2))], [x, pos], x.device)


def senders_first(edge_index: Tensor, flow: str) -> Tensor:
    """The senders and the receivers of a layer with this `flow`, [2, E]."""
    return edge_index if flow == "source_to_target" else edge_index.flip(0)
