"""The maximum of an MLP over `Senders`, whose pairs are never stored.

Its gradient is sparse: for each receiver i and channel c, only the winning sender j takes part.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from graphtraj.ops import reference
from graphtraj.ops.autograd import differentiable, in_float32, like_terms
from graphtraj.ops.gpu.edge_mlp import reduce_to_receivers
from graphtraj.ops.gpu.grouping import Grouping, check_graph
from graphtraj.ops.gpu.launch import (
    Pointer,
    Scalar,
    block,
    follow,
    launch,
    load_rows,
    own_tile,
    relu,
    store_rows,
    tiles,
)
from graphtraj.ops.opaque import opaque

_WINS = 32  # of a tile


@triton.jit
def _sum_over_wins(
    source_term: Pointer,
    target_term: Pointer,
    outer: Pointer,
    grad: Pointer,
    sender: Pointer,
    ptr: Pointer,
    order: Pointer,
    out: Pointer,
    senders: Scalar,
    count: Scalar,
    channels: Scalar,
    width: Scalar,
    OF_OUTER: tl.constexpr,
    WINS: tl.constexpr,
    UNITS: tl.constexpr,
) -> None:
    """For each group of wins `i * channels + c`: the sum of `grad[i, c]` times the hidden layer
    (`OF_OUTER`), or times the gradient that reaches it."""
    own, units = own_tile(width, 1, UNITS)
    done, stop = tl.load(ptr + tl.sum(own)), tl.load(ptr + tl.sum(own) + 1)
    total = tl.zeros((WINS, UNITS), tl.float32)
    while done < stop:
        places = done + tl.arange(0, WINS)
        wins, is_win = follow(order, places, places < stop, count)
        j, is_win = follow(sender, wins, is_win, senders)
        hidden = load_rows(source_term, j, is_win, units, width)
        hidden = relu(hidden + load_rows(target_term, wins // channels, is_win, units, width))
        if not OF_OUTER:
            hidden = tl.where(
                hidden <= 0, 0.0, load_rows(outer, wins % channels, is_win, units, width)
            )
        total += hidden * tl.load(grad + wins, is_win, 0.0).to(tl.float32)[:, None]
        done += WINS
    store_rows(out, own, own >= 0, units, width, tl.sum(total, 0)[None, :])


def _allocate(terms: list[Tensor], graph: list[Tensor]) -> list[Tensor]:
    shape = terms[1].shape[0], terms[3].shape[0]
    return [terms[0].new_empty(shape), graph[0].new_empty(shape)]


@opaque(_allocate)
def gpu_pool(terms: list[Tensor], graph: list[Tensor]) -> list[Tensor]:
    (source_term, target_term, outer, bias), (order, *ranges) = terms, graph
    check_graph(graph, len(source_term))
    nothing = outer.new_empty(0, 0)
    terms = [source_term, target_term, nothing, nothing, nothing, outer, bias]
    return reduce_to_receivers(terms, order, None, ranges, "max")


@opaque(like_terms)
def gpu_pool_backward(
    terms: list[Tensor], graph: list[Tensor], saved: list[Tensor]
) -> list[Tensor]:
    (grad, winner), (senders, width) = saved, terms[0].shape
    receivers, channels = grad.shape
    sender = torch.nn.functional.pad(graph[0], (0, 1), value=senders)[winner]
    wins = torch.arange(grad.numel(), device=grad.device).view_as(grad)
    groupings = [
        Grouping(sender.view(-1), senders).rows,
        (torch.arange(receivers + 1, device=grad.device) * channels, None),
        (torch.arange(channels + 1, device=grad.device) * receivers, wins.T),
    ]
    found, units = like_terms(terms[:3]), block(width, 16)
    for out, rows in zip(found, groupings, strict=True):
        launch(
            _sum_over_wins,
            tiles(len(out), 1, width, units),
            *(*terms[:3], grad, sender, *rows, out, senders, grad.numel(), channels, width),
            OF_OUTER=out is found[2],
            WINS=_WINS,
            UNITS=units,
        )
    of_bias = grad.masked_fill(sender == senders, 0).sum(0, dtype=torch.float32)
    return [*found, of_bias.to(terms[3].dtype)]


max_over_senders = differentiable(
    in_float32(reference.max_over_senders), gpu_pool, gpu_pool_backward
)
