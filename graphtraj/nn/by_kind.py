"""Aggregates each kind of edge apart, on the layers' plain paths."""

from torch import Tensor
from torch_geometric.nn import MessagePassing

from graphtraj import ops
from graphtraj.nn.fusion import native_reduction


def aggregate_by_kind(
    layer: MessagePassing, inputs: Tensor, index: Tensor, kind: Tensor, kinds: int, dim_size: int
) -> Tensor:
    """The layer's aggregation for each receiver and each of `kinds` of edge, [..., N, kinds, F]."""
    index, size = kinds * index + kind, kinds * dim_size
    if reduce := native_reduction(layer):
        out = ops.scatter(inputs, index, -2, size, reduce)
    else:
        index, order = index.sort(stable=True)  # as PyG's sequence aggregations require
        out = layer.aggr_module(inputs[..., order, :], index, dim_size=size)
    return out.unflatten(-2, (dim_size, kinds))
