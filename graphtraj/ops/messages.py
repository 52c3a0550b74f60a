"""Fused message passing: primitives that never store a wide tensor for each edge."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import torch
from torch import Tensor

from graphtraj.ops import reference
from graphtraj.ops.backends import all_run_on_kernels, runs_on_kernels, triton_kernels
from graphtraj.ops.checks import (
    accumulating_type,
    as_edge_index,
    as_index,
    as_size,
    check_shapes,
    reduction_name,
)
from graphtraj.ops.cpu import edge_mlp as cpu_edge_mlp
from graphtraj.ops.cpu import gather_scatter as cpu_gather_scatter
from graphtraj.ops.cpu import pooling, sorting
from graphtraj.ops.senders import Senders, as_senders


def gather_scatter(
    x: Tensor,
    edge_index: Tensor,
    edge_weight: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    """`out[i] = reduce(edge_weight[e] * x[j] for every edge e from j to i)`.

    Args:
        x: Node values, [N, ...].
        edge_index: Edges, [2, E], in any order. Row 0 sends and row 1 receives.
        edge_weight: A factor for each edge, [E].
        dim_size: The number of receiving nodes. By default N.
        reduce: `"sum"`, `"mean"`, `"min"` or `"max"`. A node that receives nothing gives 0.

    Returns:
        [dim_size, ...].
    """
    edge_index, reduce, dtype = as_edge_index(edge_index, x), reduction_name(reduce), x.dtype
    if x.dim() == 0:
        raise ValueError("x must have shape [N, ...], but it is a scalar")
    size = x.shape[0] if dim_size is None else as_size(dim_size)
    if edge_weight is not None:
        if edge_weight.shape != edge_index.shape[1:] or edge_weight.device != x.device:
            raise ValueError(
                f"edge_weight must have shape [{edge_index.shape[1]}] and be on {x.device}, "
                f"not {list(edge_weight.shape)} on {edge_weight.device}"
            )
        dtype = torch.promote_types(dtype, edge_weight.dtype)
        edge_weight = _cast(edge_weight, accumulating_type(dtype))
    rows = x if x.dim() == 2 else x.reshape(x.shape[0], prod(x.shape[1:]))
    weights = [] if edge_weight is None else [edge_weight]
    if implementation := triton_kernels([rows, *weights], edge_index):
        rows = _cast(rows, dtype)
    else:
        rows = _cast(rows, accumulating_type(dtype))
        fast = all_run_on_kernels([rows, *weights], edge_index)
        implementation = cpu_gather_scatter if fast else reference
    out = implementation.gather_scatter(rows, edge_index, edge_weight, size, reduce)
    return _cast(out if x.dim() == 2 else out.view(size, *x.shape[1:]), dtype)


def _cast(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    return tensor if tensor.dtype is dtype else tensor.to(dtype)


class SortedRows(NamedTuple):
    """Rows listed by group: group g has the rows `order[ptr[g]:ptr[g + 1]]`.

    A slice of `ptr` with the same `order` describes a range of the groups.
    """

    ptr: Tensor
    order: Tensor


def sort_rows(index: Tensor, dim_size: int) -> SortedRows:
    """List the rows of a 1-D `index` by group, keeping their order within each group."""
    index = as_index(index, index, "index")
    if index.dim() != 1:
        raise ValueError(f"index must have shape [E], not {list(index.shape)}")
    fast = runs_on_kernels(index.new_empty(1, dtype=torch.float32), index)
    return SortedRows(*(sorting if fast else reference).sort_rows(index, as_size(dim_size)))


def edge_mlp(
    source_term: Tensor,
    target_term: Tensor | None,
    edge_index: Tensor | Senders,
    edge_attr: Tensor | Sequence[Tensor] | None,
    inner: Tensor | None,
    outer: Tensor,
    bias: Tensor,
    *,
    incoming: SortedRows | None = None,
    reduce: str = "sum",
) -> Tensor:
    """A two-layer MLP over edges, whose first layer has been applied to the nodes beforehand.

    A linear layer of a concatenation is a sum of linear layers, so for an edge e from j to i

        m[e] = relu(outer @ relu(source_term[j] + target_term[i] + inner @ edge_attr[e]) + bias)

    Args:
        source_term: The senders' share of the first layer, with its bias, [N, H].
        target_term: The receivers' share, [M, H], or None.
        edge_index: Edges, [2, E]. Or `Senders`, whose pairs the CPU never stores: then there are
            no `edge_attr`, `inner` or `incoming`, and `reduce` is `"max"`.
        edge_attr: Edge features, [E, F], or blocks that stand for their concatenation.
        inner: The first layer's weights for the edge features, [H, F].
        outer: The second layer's weights, [C, H].
        bias: The second layer's bias, [C].
        incoming: The edges to reduce to each of M receivers, such as `sort_rows(edge_index[1], M)`.
        reduce: `"sum"`, `"mean"` or `"max"`, if `incoming` is given.

    Returns:
        `m`, [E, C], or with `incoming` or `Senders` its reduction, [M, C].
    """
    if isinstance(edge_index, Senders):
        has_others = not (edge_attr is None and inner is None and incoming is None)
        if target_term is None or has_others or reduce != "max":
            raise ValueError(
                "Senders go with a target_term, reduce='max', and no edge_attr, inner or incoming"
            )
        return _max_over_senders([source_term, target_term, outer, bias], edge_index)
    if edge_attr is None or inner is None:
        raise ValueError("an edge_index goes with edge_attr and inner, which may have no columns")
    edge_index = as_edge_index(edge_index, source_term)
    left, *others = [edge_attr] if isinstance(edge_attr, Tensor) else edge_attr
    right = others[0] if others else left.new_empty(left.shape[0], 0)
    if len(others) > 1:
        right = torch.cat(others, dim=1)
    graph, reduction = [edge_index], ""
    targets = (source_term if target_term is None else target_term).shape[0]
    if incoming is not None:
        graph += [as_index(part, source_term, "incoming") for part in incoming]
        reduction, targets = reduction_name(reduce), incoming.ptr.numel() - 1
    if target_term is None:
        target_term = source_term.new_empty(0, source_term.shape[-1])
    terms = [source_term, target_term, left, right, inner, outer, bias]
    _check_edge_mlp(terms, graph, targets, reduction)

    if gpu := triton_kernels(terms, edge_index):
        return gpu.edge_mlp(terms, graph, targets, reduction)
    dtype = accumulating_type(source_term.dtype)
    terms = [_cast(term, dtype) for term in terms]
    fast = all_run_on_kernels(terms, edge_index)
    out = (cpu_edge_mlp if fast else reference).edge_mlp(terms, graph, targets, reduction)
    return _cast(out, source_term.dtype)


def _max_over_senders(terms: list[Tensor], senders: Senders) -> Tensor:
    source_term, target_term, _, bias = terms
    hidden, channels = source_term.shape[-1], bias.numel()
    expected = [
        ("source_term", (source_term.shape[0], hidden)),
        ("target_term", (target_term.shape[0], hidden)),
        ("outer", (channels, hidden)),
        ("bias", (channels,)),
    ]
    check_shapes(expected, terms, source_term.device)
    graph = as_senders(senders, source_term, target_term.shape[0])
    if gpu := triton_kernels(terms, graph[0]):
        return gpu.max_over_senders(terms, graph)
    terms = [_cast(term, accumulating_type(source_term.dtype)) for term in terms]
    fast = all_run_on_kernels(terms, graph[0])
    return _cast((pooling if fast else reference).max_over_senders(terms, graph), source_term.dtype)


def _check_edge_mlp(terms: list[Tensor], graph: list[Tensor], targets: int, reduction: str) -> None:
    source_term, target_term, left, right, *_, bias = terms
    edges, hidden, channels = graph[0].shape[1], source_term.shape[-1], bias.numel()
    expected = [
        ("source_term", (source_term.shape[0], hidden)),
        ("target_term", (targets if target_term.shape[0] else 0, hidden)),
        ("edge_attr", (edges, left.shape[-1])),
        ("edge_attr", (edges, right.shape[-1])),
        ("inner", (hidden, left.shape[-1] + right.shape[-1])),
        ("outer", (channels, hidden)),
        ("bias", (channels,)),
        ("incoming.ptr", (max(targets, 0) + 1,)),
        ("incoming.order", (edges,)),
    ]
    check_shapes(expected, terms + graph[1:], source_term.device)
    if reduction == "min":
        raise ValueError("edge_mlp reduces by 'sum', 'mean' or 'max', not 'min'")
