"""Sums of each node's senders by where they stand around it. The pairs are never stored."""

import math

import torch
from torch import Tensor

from graphtraj.ops import reference
from graphtraj.ops.backends import all_run_on_kernels, triton_kernels
from graphtraj.ops.checks import accumulating_type, as_int, check_shapes
from graphtraj.ops.cpu import bins as cpu_bins
from graphtraj.ops.senders import Senders, as_senders


def sector_sum(
    x: Tensor,
    pos: Tensor,
    senders: Senders,
    sectors: int = 8,
    centre: Tensor | None = None,
    heading: Tensor | None = None,
) -> Tensor:
    """Sum `[x_j, distance, angle, 1]` over the senders j in each sector around each receiver i.

    The angle is that of `pos[j] - centre[i]`, less `heading[i]`, in [0, 2π]. A sender at the centre
    has the angle 0, and gives no gradient to positions.

    Args:
        x: The senders' features, [N, F].
        pos: Their positions, [N, 2].
        senders: Those of each of M receivers.
        sectors: How many equal sectors, from the heading anticlockwise.
        centre: The receivers' positions, [M, 2]. By default `pos`.
        heading: In radians from the x axis, [M]. By default 0.

    Returns:
        [M, sectors, F + 3].
    """
    centre = pos if centre is None else centre
    heading = centre.new_zeros(centre.shape[:1]) if heading is None else heading
    return _binned_sum([x, pos, centre, heading], senders, sectors, False)


def grid_sum(x: Tensor, pos: Tensor, senders: Senders, cells: int = 8, side: float = 2.0) -> Tensor:
    """Sum `x_j` over the senders j in each cell of a square around each node i.

    Node i itself, and senders on or beyond the border, are left out.

    Args:
        x: Features, [N, F].
        pos: Positions, [N, 2].
        senders: Those of each node.
        cells: Along a side. They are numbered in rows, from the least x and the greatest y.
        side: The square's length.

    Returns:
        [N, cells², F].
    """
    if not 0 < side < math.inf:
        raise ValueError(f"the grid's side must be positive, not {side}")
    sides = pos.new_full(pos.shape[:1], side, dtype=accumulating_type(pos.dtype))
    return _binned_sum([x, pos, pos, sides], senders, cells, True)


def _binned_sum(terms: list[Tensor], senders: Senders, bins: int, is_grid: bool) -> Tensor:
    x, pos, centre, _ = terms
    bins = as_int(bins)
    if bins < 1 or x.dim() != 2 or not pos.is_floating_point():
        raise ValueError("there must be at least one bin, x of shape [N, F] and float positions")
    sources, targets = x.shape[0], centre.shape[0]
    expected = [("pos", (sources, 2)), ("centre", (targets, 2)), ("heading", (targets,))]
    check_shapes(expected, terms[1:], x.device)
    graph = as_senders(senders, x, targets)
    dtype = accumulating_type(torch.promote_types(x.dtype, pos.dtype))
    terms = [term.to(dtype) for term in terms]
    if gpu := triton_kernels(terms, graph[0]):
        return gpu.binned_sum(terms, graph, bins, is_grid)
    fast = all_run_on_kernels(terms, graph[0])
    return (cpu_bins if fast else reference).binned_sum(terms, graph, bins, is_grid)
