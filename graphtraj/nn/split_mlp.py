"""The layers' MLPs over edges, with their first layer applied to the nodes beforehand.

A linear layer of a concatenation is a sum of linear layers, so `ops.edge_mlp` can add per edge what
was projected per node. Each function takes an MLP that `is_fusable`.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear
from torch_geometric.nn import MLP, Linear

from graphtraj import ops
from graphtraj.nn.mlp import EdgeFeatures
from graphtraj.nn.scenes import edges_of, senders_of
from graphtraj.ops.linear import wide_linear


def mlp_over_edges(
    mlp: MLP, x: Tensor, edge_index: Tensor, edge_attr: EdgeFeatures, ends: int, **reduction: Any
) -> Tensor:
    """`mlp([x_j, e])` for each edge from j to i or, if it reads two `ends`, `mlp([x_i, x_j, e])`.
    `reduction` is `incoming` and `reduce`, as in `ops.edge_mlp`."""
    first, second = mlp.lins
    blocks = [edge_attr] if edge_attr is None or isinstance(edge_attr, Tensor) else edge_attr
    if x.dim() != 2 or any(block is None or block.dim() != 2 for block in blocks):
        raise ValueError("x and edge_attr must have shapes [N, F] and [E, D]")
    widths = [x.shape[1]] * ends + [sum(block.shape[1] for block in blocks)]
    if sum(widths) != first.weight.shape[1]:
        raise ValueError(
            f"x has {widths[0]} channels and edge_attr has {widths[-1]}, "
            "which are not the layer's in_channels and edge_dim"
        )
    *of_target, of_source, of_edge = first.weight.split_with_sizes(widths, 1)
    terms = linear(x, of_source, first.bias), linear(x, of_target[0]) if of_target else None
    weights = of_edge, second.weight, second.bias
    return ops.edge_mlp(*terms, edge_index, edge_attr, *weights, **reduction)


def max_over_offsets(
    embedding: Linear,
    mlp: MLP,
    x: Tensor,
    pos: Tensor,
    edge_index: Tensor | None,
    batch: Tensor | None,
) -> Tensor:
    """The maximum of `mlp([embedding(pos_j - pos_i), x_j])` over the senders j of each node i."""
    first, second = mlp.lins
    of_offset, of_x = first.weight.tensor_split([embedding.out_channels], dim=1)
    of_pos, outer = of_offset @ embedding.weight, (second.weight, second.bias)
    bias = linear(embedding.bias, of_offset, first.bias)
    if edge_index is not None and pos.dtype != x.dtype:  # map coordinates, in scenes unknown
        source, target = edges = edges_of(pos, edge_index, None)
        offset = (pos[source] - pos[target]).to(x.dtype)
        incoming = ops.sort_rows(target, x.shape[0])
        terms = linear(x, of_x, bias), None
        return ops.edge_mlp(*terms, edges, offset, of_pos, *outer, incoming=incoming, reduce="max")
    # Each end of an offset is projected apart, so large coordinates would lose their digits.
    senders = senders_of(pos, edge_index, batch)
    origin = pos[:1] if edge_index is not None else pos[senders.order[senders.start]]
    pos = (pos - origin.detach().nan_to_num(0, 0, 0)).to(x.dtype)
    source_term = wide_linear(torch.cat([pos, x], 1), torch.cat([of_pos, of_x], 1), bias)
    target_term = linear(-pos, of_pos)
    return ops.edge_mlp(source_term, target_term, senders, None, None, *outer, reduce="max")
