"""Weighted messages along edges, reduced without being stored."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from graphtraj.ops import reference
from graphtraj.ops.autograd import differentiable, in_float32, like_terms
from graphtraj.ops.gpu.grouping import both_ends, check_edges, grouping
from graphtraj.ops.gpu.launch import Pointer, Scalar, block, follow, launch, load_rows, tiles
from graphtraj.ops.gpu.segments import reduce_segments
from graphtraj.ops.opaque import opaque

_EDGES = 32  # of a program


@triton.jit
def _products(
    x: Pointer,
    grad: Pointer,
    source: Pointer,
    target: Pointer,
    won: Pointer,
    out: Pointer,
    count: Scalar,
    senders: Scalar,
    receivers: Scalar,
    width: Scalar,
    EDGES: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """`out[e] = x[source[e]] @ grad[target[e]]`, over the columns that e has `won`."""
    edges = tl.program_id(0).to(tl.int64) * EDGES + tl.arange(0, EDGES)
    j, is_edge = follow(source, edges, edges < count, senders)
    i, is_edge = follow(target, edges, is_edge, receivers)
    total, done = tl.zeros((EDGES,), tl.float32), tl.zeros((), tl.int64)
    while done < width:
        columns = done + tl.arange(0, COLUMNS)
        terms = load_rows(x, j, is_edge, columns, width) * load_rows(
            grad, i, is_edge, columns, width
        )
        if won is not None:
            inside = is_edge[:, None] & (columns < width)[None, :]
            winner = tl.load(won + i[:, None] * width + columns[None, :], inside, -1)
            terms = tl.where(winner == edges[:, None], terms, 0.0)
        total += tl.sum(terms, 1)
        done += COLUMNS
    tl.store(out + edges, total.to(out.dtype.element_ty), edges < count)


def _allocate(terms: list[Tensor], graph: list[Tensor], size: int, reduce: str) -> list[Tensor]:
    x, winners = terms[0], size if reduce in ("min", "max") else 0
    return [x.new_empty(size, x.shape[1]), graph[0].new_empty(winners, x.shape[1])]


@opaque(_allocate)
def gpu_gather_scatter(
    terms: list[Tensor], graph: list[Tensor], size: int, reduce: str
) -> list[Tensor]:
    check_edges(graph[0], len(terms[0]), size)
    (x, *weight), (source, target) = terms, graph[0]
    (incoming := grouping(target, size)).check("edge_index[1]")  # which may save a sort
    out, winner = reduce_segments(x, *incoming.rows, reduce, source, (*weight, None)[0])
    return [out, source.new_empty(0, x.shape[1]) if winner is None else winner]


@opaque(like_terms)
def gpu_gather_scatter_backward(
    terms: list[Tensor], graph: list[Tensor], saved: list[Tensor], size: int, reduce: str
) -> list[Tensor]:
    (x, *weight), (source, target), (grad, winner) = terms, graph[0], saved
    outgoing, incoming = both_ends(terms, graph, size)
    if reduce == "mean":
        grad = grad.float() / incoming.rows[0].diff().clamp(min=1).unsqueeze(1)
    won = winner if len(winner) else None
    of_x, _ = reduce_segments(grad, *outgoing.rows, "sum", target, (*weight, None)[0], won)
    if not weight:
        return [of_x.to(x.dtype)]
    of_weight = torch.empty_like(weight[0], memory_format=torch.contiguous_format)
    launch(
        _products,
        tiles(len(source), _EDGES),
        *(x, grad, source, target, won, of_weight, len(source), len(x), size, x.shape[1]),
        EDGES=_EDGES,
        COLUMNS=block(x.shape[1]),
    )
    return [of_x.to(x.dtype), of_weight]


def _definition(terms: list[Tensor], graph: list[Tensor], size: int, reduce: str) -> Tensor:
    return reference.gather_scatter(terms[0], graph[0], (*terms, None)[1], size, reduce)


_apply = differentiable(
    in_float32(_definition), gpu_gather_scatter, gpu_gather_scatter_backward, both_ends
)


def gather_scatter(
    x: Tensor, edge_index: Tensor, weight: Tensor | None, size: int, reduction: str
) -> Tensor:
    return _apply([x] if weight is None else [x, weight], [edge_index], size, reduction)
