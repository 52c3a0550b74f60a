"""Message passing with weighted copies as messages, on the CPU, without storing the messages."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from graphtraj.ops import reference
from graphtraj.ops.backends import needs_plain_gradient
from graphtraj.ops.checks import check_index
from graphtraj.ops.cpu.kernel import Part, kernel, outside, share
from graphtraj.ops.cpu.memory import empty
from graphtraj.ops.cpu.reduction import reduce_rows
from graphtraj.ops.cpu.rows import Groups, Rows
from graphtraj.ops.cpu.simd import Indices, Values, lanes, load, splat, total
from graphtraj.ops.cpu.threads import part_count, thread_count
from graphtraj.ops.cpu.vectors import prefetch_row
from graphtraj.ops.opaque import opaque, quick_apply

_EDGES_AHEAD = 8


@kernel
def _dot_ends(part: Part, rows: Rows, groups: Groups, target: Indices, out: Values) -> bool:
    start, stop = share(rows.length, part.number, part.total)
    width = rows.width
    for edge in range(start, stop):
        if outside(rows.source[edge], rows.stored) or outside(target[edge], groups.size):
            return False
        ahead = min(edge + _EDGES_AHEAD, stop - 1)
        prefetch_row(rows.values + rows.source[ahead] * width, width)
        prefetch_row(groups.values + target[ahead] * width, width)
        sent = rows.values + rows.source[edge] * width
        received = groups.values + target[edge] * width
        products = splat(out, 0)
        for column in range(0, width, lanes(out)):
            count = width - column
            products = products + load(sent + column, count) * load(received + column, count)
        out[edge] = total(products)
    return True


def _allocate(x: Tensor, y: Tensor, source: Tensor, target: Tensor) -> Tensor:
    return empty(source.shape[0], dtype=x.dtype)


@opaque(_allocate)
def dot_ends(x: Tensor, y: Tensor, source: Tensor, target: Tensor) -> Tensor:
    """For each edge, the dot product of `x[source]` and `y[target]`."""
    x, y, source, target = (tensor.contiguous() for tensor in (x, y, source, target))
    out, (stored, width) = _allocate(x, y, source, target), x.shape
    threads = thread_count(len(out) * width)
    rows, groups = (x, source, None, len(out), stored, width), (y, None, None, len(y))
    if not _dot_ends(x.dtype, width)(threads, part_count(threads), *rows, *groups, target, out):
        check_index(source, stored, "edge_index[0]")
        check_index(target, len(y), "edge_index[1]")
    return out


class _GatherScatter(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, edge_index: Tensor, weight: Tensor | None, size: int, reduce: str
    ) -> Tensor:
        winners = reduce in ("min", "max")
        source, target = edge_index.unbind()
        out, *extra = reduce_rows(x, target, 0, size, reduce, False, winners, source, weight)
        ctx.save_for_backward(x if weight is not None else None, edge_index, weight, *extra)
        ctx.settings = x.shape[0], reduce
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        x, edge_index, weight, *extra = ctx.saved_tensors
        (nodes, reduce), (source, target) = ctx.settings, edge_index.unbind()
        wants_x, _, wants_weight = ctx.needs_input_grad[:3]
        grad_x = grad_weight = None
        plain = needs_plain_gradient(grad)
        if reduce in ("min", "max"):
            grad_x, grad_weight = _through_winners(grad, extra[0], x, nodes, source, weight)
            return grad_x, None, grad_weight, None, None

        if reduce == "mean":
            grad = grad / extra[0].clamp(min=1).unsqueeze(1)
        if wants_x and plain:
            grad_x = reference.gather_scatter(grad, edge_index.flip(0), weight, nodes, "sum")
        elif wants_x:
            (grad_x,) = reduce_rows(grad, source, 0, nodes, "sum", False, False, target, weight)
        if wants_weight and plain:
            grad_weight = (x[source] * grad[target]).sum(1)
        elif wants_weight:
            grad_weight = dot_ends(x, grad, source, target)
        return grad_x, None, grad_weight, None, None


def _through_winners(
    grad: Tensor, winner: Tensor, x: Tensor, nodes: int, source: Tensor, weight: Tensor | None
) -> tuple[Tensor, Tensor | None]:
    """The gradients of a min or max, which visit one edge for each node and channel."""
    # A node that receives nothing has the edge after the last as its winner.
    edge, is_empty = winner.long(), winner == source.shape[0]
    grad, sender, grad_weight = grad.masked_fill(is_empty, 0), pad(source, (0, 1)).take(edge), None
    if weight is not None:
        weight, sent = pad(weight, (0, 1)), x.gather(0, sender)
        products = (grad * sent).flatten()
        grad_weight = torch.zeros_like(weight).index_add_(0, edge.flatten(), products)[:-1]
        grad = grad * weight.take(edge)
    return grad.new_zeros(nodes, grad.shape[1]).scatter_add_(0, sender, grad), grad_weight


_apply = quick_apply(_GatherScatter)


def gather_scatter(
    x: Tensor, edge_index: Tensor, weight: Tensor | None, size: int, reduce: str
) -> Tensor:
    """As `reference.gather_scatter`."""
    if torch.is_grad_enabled() and (
        x.requires_grad or (weight is not None and weight.requires_grad)
    ):
        return _apply(x, edge_index, weight, size, reduce)
    source, target = edge_index.unbind()
    return reduce_rows(x, target, 0, size, reduce, False, False, source, weight)[0]
