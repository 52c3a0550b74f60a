"""The fused MLP over listed edges. Nothing of an edge's size is kept for the backward pass, which
computes the hidden layer again."""

import torch
from torch import Tensor

from graphtraj.ops import reference
from graphtraj.ops.autograd import differentiable, in_float32, like_terms
from graphtraj.ops.checks import check_incoming
from graphtraj.ops.gpu.edge_tiles import each_edge, each_hidden_unit, each_receiver, mlp_constants
from graphtraj.ops.gpu.grouping import both_ends, check_edges, check_once
from graphtraj.ops.gpu.launch import REDUCTIONS, block, launch, tiles
from graphtraj.ops.gpu.reduction import gpu_spread
from graphtraj.ops.gpu.segments import reduce_segments
from graphtraj.ops.opaque import opaque

_EDGES = 64  # of a tile, at most


def reduce_to_receivers(
    terms: list[Tensor], source: Tensor, order: Tensor | None, ranges: list[Tensor], reduction: str
) -> list[Tensor]:
    """The result, and the edges that won a maximum. See `each_receiver`."""
    targets, channels, count = len(ranges[0]), len(terms[-1]), len(source)
    out = terms[0].new_empty(targets, channels)
    winner = source.new_empty(targets if reduction == "max" else 0, channels)
    edges = _EDGES // 2 if order is None else block(count // max(targets, 1), 16, _EDGES // 2)
    constants = mlp_constants(terms, edges)
    launch(
        each_receiver,
        tiles(targets, 1, channels, constants["COLUMNS"]),
        *(*terms, len(terms[0]), len(terms[1]), source, order, *ranges, count, out, winner),
        REDUCE=REDUCTIONS[reduction],
        **constants,
    )
    return [out, winner]


def _over_edges(terms: list[Tensor], edge_index: Tensor, grad: Tensor | None, out: Tensor) -> None:
    constants = mlp_constants(terms, _EDGES)
    programs = tiles(len(out), _EDGES, out.shape[1], constants["COLUMNS"])
    sizes = len(terms[0]), len(terms[1])
    launch(each_edge, programs, *terms, *sizes, *edge_index, len(out), grad, out, **constants)


def _allocate(
    terms: list[Tensor], graph: list[Tensor], targets: int, reduction: str
) -> list[Tensor]:
    rows, channels = targets if reduction else graph[0].shape[1], terms[-1].shape[0]
    winners = targets if reduction == "max" else 0
    return [terms[0].new_empty(rows, channels), graph[0].new_empty(winners, channels)]


@opaque(_allocate)
def gpu_edge_mlp(
    terms: list[Tensor], graph: list[Tensor], targets: int, reduction: str
) -> list[Tensor]:
    check_edges(graph[0], len(terms[0]), targets)
    if reduction:
        edge_index, ptr, order = graph
        check_once([ptr, order], None, lambda: check_incoming(ptr, order))
        return reduce_to_receivers(terms, edge_index[0], order, [ptr[:-1], ptr[1:]], reduction)
    out, nothing = _allocate(terms, graph, targets, reduction)
    _over_edges(terms, graph[0], None, out)
    return [out, nothing]


def _of_messages(graph: list[Tensor], grad: Tensor, winner: Tensor, reduction: str) -> Tensor:
    """The gradient of each edge's message, [E, C], from that of their reduction."""
    _, ptr, order = graph
    listed_for = reference.index_of_segments(ptr, len(order))
    # An edge's place in `order` is its own, so this writes each entry once.
    receiver = torch.full_like(order, -1).index_copy_(0, order.clamp(0, len(order) - 1), listed_for)
    return gpu_spread(grad, receiver, winner if reduction == "max" else ptr.diff(), reduction)


@opaque(like_terms)
def gpu_edge_mlp_backward(
    terms: list[Tensor], graph: list[Tensor], saved: list[Tensor], targets: int, reduction: str
) -> list[Tensor]:
    (source_term, target_term, left, right, inner, *_), edge_index = terms, graph[0]
    grad = _of_messages(graph, saved[0], saved[1], reduction) if reduction else saved[0]
    of_output = grad.new_empty(grad.shape, dtype=torch.float32)
    _over_edges(terms, edge_index, grad, of_output)

    hidden, of_hidden = of_output.new_empty(2, len(grad), source_term.shape[1])
    constants, sizes = mlp_constants(terms, _EDGES), (len(source_term), len(target_term))
    launch(
        each_hidden_unit,
        tiles(len(grad), _EDGES, hidden.shape[1], constants["UNITS"]),
        *(*terms, *sizes, *edge_index, len(grad), of_output, hidden, of_hidden),
        **constants,
    )
    outgoing, incoming = both_ends(terms, graph, targets)
    with torch.autocast(grad.device.type, enabled=False):
        found = [
            reduce_segments(of_hidden, *outgoing.rows)[0],
            reduce_segments(of_hidden, *incoming.rows)[0]
            if len(target_term)
            else target_term.clone(),
            *(of_hidden @ part for part in inner.float().split([left.shape[1], right.shape[1]], 1)),
            torch.cat([of_hidden.T @ left.float(), of_hidden.T @ right.float()], dim=1),
            of_output.T @ hidden,
            of_output.sum(0),
        ]
    return [gradient.to(term.dtype) for gradient, term in zip(found, terms, strict=True)]


edge_mlp = differentiable(
    in_float32(reference.edge_mlp), gpu_edge_mlp, gpu_edge_mlp_backward, both_ends
)
