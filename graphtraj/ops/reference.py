"""The definition of every primitive, in plain torch: the test oracle, and the path of any device,
shape or type that has no kernel. Arguments are already normalised by the public functions."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import conv2d, linear, pad

from graphtraj.ops.backends import choice
from graphtraj.ops.checks import check_incoming, checked
from graphtraj.ops.geometry import cell_of, polar, sampled, sector_of
from graphtraj.ops.senders import Senders, check_senders


def _along(vector: Tensor, dim: int, like: Tensor) -> Tensor:
    """A 1-D `vector` laid along `dim`, so that it broadcasts against `like`."""
    if vector.dim() != 1:
        return vector
    return vector.view([vector.shape[0] if d == dim else 1 for d in range(like.dim())])


def resized(shape: torch.Size, dim: int, size: int) -> tuple[int, ...]:
    """`shape` with `size` in place of its length along `dim`."""
    return (*shape[:dim], size, *shape[dim + 1 :])


def _positions(length: int, dim: int, like: Tensor) -> Tensor:
    return _along(torch.arange(length, device=like.device), dim, like)


def index_of_segments(ptr: Tensor, length: int) -> Tensor:
    """The segment of each of `length` rows. Rows in none get one past the last."""
    rows = torch.arange(length, device=ptr.device).expand(*ptr.shape[:-1], length).contiguous()
    return (torch.searchsorted(ptr.contiguous(), rows, right=True) - 1) % ptr.shape[-1]


def count_members(index: Tensor, dim: int, size: int, like: Tensor) -> Tensor:
    """How many rows each group has, shaped to broadcast against the reduction of `like`."""
    index = _along(index, dim, like)
    return index.new_zeros(resized(index.shape, dim, size)).scatter_add(
        dim, index, torch.ones_like(index)
    )


def divide(total: Tensor, members: Tensor) -> Tensor:
    """A mean from its sum. Integers round down, as in PyG and torch_scatter."""
    exact = total.is_floating_point() or total.is_complex()
    mean = total.div(members.clamp(min=1), rounding_mode=None if exact else "floor")
    return mean.to(total.dtype)


def _sum(src: Tensor, index: Tensor, dim: int, size: int) -> Tensor:
    if choice.name == "torch_scatter":
        import torch_scatter

        return torch_scatter.scatter_sum(src, index, dim, dim_size=size)
    return src.new_zeros(resized(src.shape, dim, size)).scatter_add(dim, index, src)


def _first_extreme(src: Tensor, index: Tensor, dim: int, size: int, reduce: str) -> Tensor:
    """The first row that holds each group's extreme or NaN, or the row count for an empty group."""
    # torch_scatter skips NaN and the ends of a type's range, and on CUDA breaks ties at random.
    if choice.name == "torch_scatter" and src.is_cpu and _within_limits(src):
        import torch_scatter

        return getattr(torch_scatter, f"scatter_{reduce}")(src, index, dim, dim_size=size)[1]
    shape, length = resized(src.shape, dim, size), src.shape[dim]
    best = src.new_zeros(shape).scatter_reduce(dim, index, src, f"a{reduce}", include_self=False)
    holds = (src == best.gather(dim, index)) | src.isnan()
    rows = torch.where(holds, _positions(length, dim, src), length)
    return index.new_full(shape, length).scatter_reduce(dim, index, rows, "amin")


def _within_limits(src: Tensor) -> bool:
    limits = torch.finfo(src.dtype) if src.is_floating_point() else torch.iinfo(src.dtype)
    return bool(((src > limits.min) & (src < limits.max)).all())


def reduce(
    src: Tensor, index: Tensor, dim: int, size: int, reduce: str, is_ptr: bool = False
) -> tuple[Tensor, Tensor | None]:
    """Reduce `src` along `dim` into `size` groups. Also returns the rows that won a min or max.

    `index` is 1-D, or has the shape of `src`. With `is_ptr` it holds boundaries along its last
    dimension, which is `dim`.
    """
    length = src.shape[dim]
    if is_ptr:
        index = index_of_segments(checked(index, length, "ptr"), length)
        index = index.view(*index.shape, *[1] * (src.dim() - dim - 1)) if index.dim() > 1 else index
        out, winner = _reduce(src, index, dim, size + 1, reduce)
        return out.narrow(dim, 0, size).contiguous(), None if winner is None else winner.narrow(
            dim, 0, size
        )
    return _reduce(src, checked(index, size), dim, size, reduce)


def _reduce(
    src: Tensor, index: Tensor, dim: int, size: int, reduce: str
) -> tuple[Tensor, Tensor | None]:
    expanded = _along(index, dim, src).expand_as(src)
    if reduce == "sum":
        return _sum(src, expanded, dim, size), None
    if reduce == "mean":
        wide = src if src.is_floating_point() or src.is_complex() else src.long()
        mean = divide(_sum(wide, expanded, dim, size), count_members(index, dim, size, src))
        return mean.to(src.dtype), None
    winner = _first_extreme(src.detach(), expanded, dim, size, reduce)
    # An empty group's winner is the row after the last, so a row of zeros goes there.
    return pad(src, [0, 0] * (src.dim() - dim - 1) + [0, 1]).gather(dim, winner), winner


def spread_rows(
    values: Tensor,
    index: Tensor,
    dim: int,
    length: int,
    reduce: str,
    is_ptr: bool,
    extra: Tensor | None,
) -> Tensor:
    """The adjoint of `reduce`, given as `extra` a mean's group sizes or an extreme's winners."""
    if extra is not None and reduce != "mean":
        rows = values.new_zeros(resized(values.shape, dim, length + 1))
        return rows.scatter_add(dim, extra.long(), values).narrow(dim, 0, length)
    if extra is not None:
        values = divide(values, extra.view(*extra.shape, *[1] * (values.dim() - dim - 1)))
    if is_ptr:
        index = index_of_segments(index, length)
        values = pad(values, [0, 0] * (values.dim() - dim - 1) + [0, 1])
    return values.index_select(dim, index)


def group_total(src: Tensor, index: Tensor, dim: int, size: int, reduction: str) -> Tensor:
    """For each row, the reduction of its whole group."""
    total, _ = reduce(src, index, dim, size, reduction)
    return total.gather(dim, _along(index, dim, src).expand_as(src))


def softmax(src: Tensor, index: Tensor, dim: int, size: int) -> Tensor:
    """exp(src), divided by its sum over each row's group."""
    exponential = (src - group_total(src.detach(), index, dim, size, "max")).exp()
    return exponential / group_total(exponential, index, dim, size, "sum")


def gather_scatter(
    x: Tensor, edge_index: Tensor, weight: Tensor | None, size: int, reduction: str
) -> Tensor:
    """Reduce `weight * x[source]` to each edge's target. `x` is [N, C]."""
    messages = x.index_select(0, checked(edge_index[0], x.shape[0], "edge_index[0]"))
    if weight is not None:
        messages = messages * weight.unsqueeze(1)
    return _reduce(messages, checked(edge_index[1], size, "edge_index[1]"), 0, size, reduction)[0]


def sort_rows(index: Tensor, size: int) -> list[Tensor]:
    """`ptr` [size + 1] and `order` [E], where group g has the rows `order[ptr[g]:ptr[g + 1]]`."""
    groups, order = checked(index, size).sort(stable=True)
    return [torch.searchsorted(groups, torch.arange(size + 1, device=index.device)), order]


def edge_mlp(terms: list[Tensor], graph: list[Tensor], targets: int, reduction: str) -> Tensor:
    """relu(outer relu(source_term[j] + target_term[i] + inner [left, right]) + bias) for j -> i.

    `terms` are these seven tensors, in the order of the first line below. `target_term` may have no
    rows, and is then left out. `graph` is [edge_index] and `reduction` is "" for one row for each
    edge. Else `graph` is [edge_index, ptr, order], and its edges are reduced to their `targets`.
    """
    source_term, target_term, left, right, inner, outer, bias = terms
    source = checked(graph[0][0], source_term.shape[0], "edge_index[0]")
    target = checked(graph[0][1], targets, "edge_index[1]")
    features = torch.cat([left, right], 1)
    if reduction:
        _, ptr, order = graph
        if not torch.compiler.is_compiling():
            check_incoming(ptr, order)
        position = torch.arange(order.shape[0], device=order.device)
        edges = order[(position >= ptr[0]) & (position < ptr[-1])]
        source, target, features = source[edges], target[edges], features[edges]
    hidden = source_term.index_select(0, source) + linear(features, inner)
    if target_term.shape[0]:
        hidden = hidden + target_term.index_select(0, target)
    out = linear(hidden.relu(), outer, bias).relu().to(source_term.dtype)
    return _reduce(out, target, 0, targets, reduction)[0] if reduction else out


def _pairs(graph: list[Tensor], nodes: int) -> Tensor:
    senders = Senders(*graph)
    if not torch.compiler.is_compiling():
        check_senders(senders, nodes)
    return senders.edge_index()


def max_over_senders(terms: list[Tensor], graph: list[Tensor]) -> Tensor:
    """`edge_mlp` with no edge features and the maximum. `graph` is the fields of `Senders`."""
    source_term, target_term, outer, bias = terms
    edge_index = _pairs(graph, source_term.shape[0])
    nothing, inner = outer.new_empty(edge_index.shape[1], 0), outer.new_empty(outer.shape[1], 0)
    terms, targets = [source_term, target_term, nothing, nothing, inner, outer, bias], len(graph[1])
    return _reduce(edge_mlp(terms, [edge_index], targets, ""), edge_index[1], 0, targets, "max")[0]


def binned_sum(terms: list[Tensor], graph: list[Tensor], bins: int, is_grid: bool) -> Tensor:
    """`ops.sector_sum` or `ops.grid_sum`. `terms` are x, pos, centre, and each receiver's heading
    or side. `graph` is the fields of `Senders`."""
    x, pos, centre, frame = terms
    source, target = _pairs(graph, x.shape[0])
    rows, offset = x.index_select(0, source), pos.index_select(0, source) - centre[target]
    if is_grid:
        place, bins = cell_of(offset, source == target, frame[target], bins), bins * bins
    else:
        distance, angle = polar(offset, frame[target])
        place = sector_of(angle, bins)
        rows = torch.cat([rows, torch.stack([distance, angle, torch.ones_like(angle)], 1)], 1)
    sums, _ = _reduce(rows, target * (bins + 1) + place, 0, centre.shape[0] * (bins + 1), "sum")
    return sums.unflatten(0, (centre.shape[0], bins + 1))[:, :bins]


def circle_mlp(terms: list[Tensor], _: list[Tensor]) -> Tensor:
    """`ops.circle_mlp`. `terms` are x, components, and each layer's weight and bias in turn."""
    x, components, *layers = terms
    components = components.where(components.any(1, keepdim=True), 0)
    circle = linear(linear(components, *layers[:2]).relu(), *layers[2:4]).tanh()
    return linear(torch.cat([x, circle], 1), *layers[4:]).tanh().to(x.dtype)


def lstm(terms: list[Tensor]) -> tuple[Tensor, Tensor]:
    """`ops.lstm`. `terms` are inputs, hidden, [weight_hh, weight_ih, bias] and head."""
    inputs, hidden, gates, head = terms
    cell, outputs = torch.zeros_like(hidden), []
    for step in pad(inputs, (0, 1), value=1).unbind(1):
        i, f, g, o = linear(torch.cat([hidden, step], 1), gates).chunk(4, dim=1)
        cell = f.sigmoid() * cell + i.sigmoid() * g.tanh()
        hidden = o.sigmoid() * cell.tanh()
        outputs.append(linear(hidden, head))
    return hidden, torch.stack(outputs, 1)


def gated_memory(terms: list[Tensor], _: list[Tensor], forget_bias: float) -> Tensor:
    """`ops.gated_memory`. `terms` are gates and memory."""
    i, f, g = terms[0].chunk(3, dim=1)
    return (f + forget_bias).sigmoid() * terms[1] + i.sigmoid() * g.tanh()


def kernel_size(weight: Tensor) -> int:
    """The odd k of a weight [k * k, I, O]."""
    return math.isqrt(len(weight)) | 1


def grid_conv(terms: list[Tensor]) -> Tensor:
    """`ops.grid_conv`. `terms` are x, weight and bias."""
    (x, weight, bias), size = terms, kernel_size(terms[1])
    filters = weight.unflatten(0, (size, size)).permute(3, 2, 0, 1).contiguous()
    return conv2d(x.permute(0, 3, 1, 2), filters, bias, padding=size // 2).permute(0, 2, 3, 1)


def warp_mix(terms: list[Tensor], given: list[Tensor]) -> Tensor:
    """`ops.warp_mix`. The one term is the cells, and `given` are images, rows and columns."""
    (cells,), (images, rows, columns) = terms, given
    for dim, pixels in ((2, rows), (3, columns)):
        size = cells.shape[dim]
        place = ((pixels + 0.5) * (size / images.shape[dim - 1]) - 0.5).clamp(0, size - 1)
        ends = (cells.index_select(dim, end.long()) for end in (place.floor(), place.ceil()))
        cells = torch.lerp(*ends, place.frac().view(-1, *[1] * (4 - dim)))  # type: ignore[call-overload]
    x, y = columns - cells[..., 0], rows.unsqueeze(1) - cells[..., 1]
    moved = sampled(images.permute(0, 3, 1, 2), x.flatten(1, 2), y.flatten(1, 2), "border")
    mixed = (cells[..., 3:] * moved.unflatten(2, x.shape[1:3]).movedim(1, 4)).sum(4)
    return cells[..., 2] + mixed + 0 * (x + y)  # a displacement of NaN must show in the result


def gradients(definition: Callable[..., Any], grad: Any, terms: list[Tensor], *others: Any) -> Any:
    """The gradients of `definition(terms, *others)`, in a form that can be differentiated again."""
    _, pullback = torch.func.vjp(  # type: ignore[misc]
        lambda *terms: definition(list(terms), *others), *terms
    )
    return pullback(grad)
