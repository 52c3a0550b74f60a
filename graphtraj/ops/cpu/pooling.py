"""The edge MLP's maximum over `Senders`, whose pairs exist only a tile at a time.

The gradient of a maximum is sparse: the backward pass visits one sender for each output element.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from graphtraj.ops import reference
from graphtraj.ops.autograd import differentiable
from graphtraj.ops.cpu.edge_mlp import packed_weights
from graphtraj.ops.cpu.edge_tiles import TILE, Sizes, tile_in, weights_in
from graphtraj.ops.cpu.kernel import Part, Width, inlined, kernel, outside, register_lanes, share
from graphtraj.ops.cpu.matmul import PADDING, multiply, padded, row_of
from graphtraj.ops.cpu.memory import empty
from graphtraj.ops.cpu.rows import MAX, Groups, Ranges, clear, fold, is_bad_range
from graphtraj.ops.cpu.simd import Counts, Values, lanes, load, local, store, where
from graphtraj.ops.cpu.threads import part_count, thread_count
from graphtraj.ops.cpu.vectors import add, fill
from graphtraj.ops.opaque import opaque
from graphtraj.ops.senders import Senders, check_senders

# `terms` are source_term, target_term, outer and bias, and `graph` is the fields of `Senders`.

_NOBODY = -1
_PAIRS = TILE // 2  # in a tile


@inlined
def _pool_tile(
    sizes: Sizes, workspace: Values, worker: int, pairs: Counts, count: int, out: Groups
) -> None:
    """Apply the second layer to a tile, and fold its `count` rows into their targets."""
    weights, tile = weights_in(workspace, sizes), tile_in(workspace, sizes, worker)
    multiply(tile.output, weights.bias, tile.hidden, 1, weights.outer, count, sizes.hidden, True)
    for row in range(count):
        source, at = pairs[2 * row], pairs[2 * row + 1] * sizes.channels
        for column in range(0, sizes.channels, lanes(workspace)):
            value = load(row_of(tile.output, row) + column, PADDING)
            fold(MAX, True, out, at + column, sizes.channels - column, value, source, False)


@kernel
def pool_forward(
    part: Part,
    sizes: Sizes,
    graph: Ranges,
    source_term: Values,
    target_term: Values,
    workspace: Values,
    out: Groups,
) -> bool:
    """Write each target's maxima, and the senders that they came from."""
    first, last = share(out.size, part.number, part.total)
    # Outputs are not negative, so a maximum can start from 0, which takes no gradient.
    clear(False, True, out, first, last, sizes.channels, _NOBODY)
    hidden, width = tile_in(workspace, sizes, part.worker).hidden, sizes.hidden
    pairs, count = local(out.winner, TILE), 0
    for target in range(first, last):
        if is_bad_range(graph, target):
            return False
        for position in range(graph.start[target], graph.stop[target]):
            source = graph.order[position]
            if outside(source, graph.sources):
                return False
            for column in range(0, width, lanes(workspace)):
                term = load(source_term + (source * width + column), width - column)
                term = term + load(target_term + (target * width + column), width - column)
                store(row_of(hidden, count) + column, PADDING, where(term <= 0, 0, term))
            pairs[2 * count], pairs[2 * count + 1] = source, target
            count += 1
            if count == _PAIRS:
                _pool_tile(sizes, workspace, part.worker, pairs, count, out)
                count = 0
    _pool_tile(sizes, workspace, part.worker, pairs, count, out)
    return True


class _Layer(NamedTuple):
    source_term: Values
    target_term: Values
    outer: Values


@kernel
def pool_backward(
    part: Part,
    terms: _Layer,
    grads: _Layer,
    grad: Groups,
    sources: int,
    channels: int,
    width: Width,
    span: int,
) -> bool:
    """Differentiate `span` hidden columns, on which no others depend, into the part's own block of
    each gradient, [parts, rows, span]. Threads that shared rows would fight over the cache."""
    first, targets = part.number * span, grad.size
    of_source = grads.source_term + part.number * sources * span
    of_target = grads.target_term + part.number * targets * span
    of_outer = grads.outer + part.number * channels * span
    fill(of_source, sources * span, 0)
    fill(of_outer, channels * span, 0)
    for target in range(targets):
        fill(of_target + target * span, span, 0)
        for channel in range(channels):
            source = grad.winner[target * channels + channel]
            if outside(source, sources):
                continue
            scale, columns = grad.values[target * channels + channel], min(span, width - first)
            for at in range(0, columns, lanes(terms.outer)):
                column, count = first + at, columns - at
                hidden = load(terms.source_term + (source * width + column), count)
                hidden = hidden + load(terms.target_term + (target * width + column), count)
                weight = load(terms.outer + (channel * width + column), count)
                passed = where(hidden <= 0, 0, weight * scale)
                add(of_outer + (channel * span + at), count, where(hidden <= 0, 0, hidden) * scale)
                add(of_source + (source * span + at), count, passed)
                add(of_target + (target * span + at), count, passed)
    return True


def _allocate(terms: list[Tensor], *_: Any) -> list[Tensor]:
    shape = terms[1].shape[0], terms[2].shape[0]
    return [empty(*shape, dtype=terms[0].dtype), empty(*shape, dtype=torch.int32)]


@opaque(_allocate)
def max_over_senders_forward(terms: list[Tensor], graph: list[Tensor]) -> list[Tensor]:
    """The maxima, and the sender of each."""
    source_term, target_term, outer, bias = (term.contiguous() for term in terms)
    (channels, hidden), targets, dtype = outer.shape, target_term.shape[0], outer.dtype
    sizes, threads = Sizes(0, 0, hidden, channels, True), thread_count(targets * hidden * channels)
    workspace, results = packed_weights(sizes, threads, outer, outer, bias), _allocate(terms)
    ranges = *graph, graph[0].shape[0], source_term.shape[0]
    arguments = *ranges, source_term, target_term, workspace, *results, None, targets
    if not pool_forward(dtype, register_lanes(dtype), *sizes)(
        threads, min(4 * part_count(threads), targets // 4 + 1), *arguments
    ):
        check_senders(Senders(*graph), source_term.shape[0])
    return results


def _allocate_gradients(terms: list[Tensor], *_: Any) -> list[Tensor]:
    return [empty(*term.shape, dtype=term.dtype) for term in terms[:3]]


@opaque(_allocate_gradients)
def max_over_senders_backward(terms: list[Tensor], grad: Tensor, winner: Tensor) -> list[Tensor]:
    """The gradients of the terms but the bias."""
    layer = [term.contiguous() for term in terms[:3]]
    (targets, channels), (sources, hidden) = grad.shape, terms[0].shape
    threads = thread_count(targets * channels * hidden // 8)
    span = min(padded(-(-hidden // threads)), hidden)
    parts = -(-hidden // span)
    blocks = [empty(parts, term.shape[0], span, dtype=grad.dtype) for term in layer]
    groups = grad.contiguous(), winner, None, targets
    pool_backward(grad.dtype, hidden)(
        threads, parts, *layer, *blocks, *groups, sources, channels, hidden, span
    )
    return [block.transpose(0, 1).flatten(1)[:, :hidden].contiguous() for block in blocks]


def _backward(terms: list[Tensor], _: list[Tensor], saved: list[Tensor]) -> list[Tensor]:
    grad, winner = saved
    grad_bias = grad.masked_fill(winner == _NOBODY, 0).sum(0)
    return [*max_over_senders_backward(terms, grad, winner), grad_bias]


max_over_senders = differentiable(reference.max_over_senders, max_over_senders_forward, _backward)
