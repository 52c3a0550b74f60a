"""Reductions into groups, and the aggregations on them. The job is elements."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch_geometric.nn.resolver import aggregation_resolver

from benchmarks import scatter_peers
from benchmarks.aggregations import our_aggregation
from benchmarks.report import OURS
from benchmarks.scatter import OPS, draw_index
from benchmarks.sweep.inputs import Draw, leaf
from benchmarks.sweep.rows import BOTH, Case, Row
from graphtraj import ops

_REDUCTIONS = "sum", "mean", "min", "max"


def _groups(draw: Draw, order: str, spread: str, elements: float = 1e6) -> tuple[Tensor, int, int]:
    """An index, the number of groups, and a width."""
    width = draw.odd(1, 130)
    rows = draw.count(elements / width, 10)
    size = max(rows // draw.odd(3, 30), 2)
    return draw_index(rows, size, order, spread), size, width


def _case(contenders: dict[str, Callable[..., Any]], src: Tensor, job: int, moved: int) -> Case:
    runs = {name: partial(op, src) for name, op in contenders.items()}
    # Peers share a tied extreme's gradient out, and round sums over a huge group differently.
    return Case(job, runs.pop(OURS), runs, [src], moved=moved, tolerance=1e-2)


def _scatter(op: str, order: str, spread: str, draw: Draw, call: Any = None) -> Case:
    """A `call` with torch_scatter's signature takes the place of `ops.scatter`."""
    index, size, width = _groups(draw, order, spread)
    rows, ptr = len(index), ops.sort_rows(index, size).ptr if order == "sorted" else None
    if op == "gather_scatter":
        x, contenders = leaf(size, width), scatter_peers.weighted_sums(index, ptr, size)
        return _case(contenders, x, rows * width, 2 * x.nbytes + 20 * rows)
    src = leaf(rows, width) if width > 1 else leaf(rows)
    if op == "softmax":
        contenders, written = scatter_peers.softmaxes(index, ptr, size), src.nbytes
    else:
        contenders = scatter_peers.reductions(index, ptr, size, width, op)
        written = 4 * size * width
    if call and ptr is not None:
        contenders[OURS] = lambda src: call(src, ptr, reduce=op)
    elif call and op in ("min", "max"):
        contenders[OURS] = lambda src: call(src, index, 0, dim_size=size)[0]
    elif call:
        contenders[OURS] = lambda src: call(src, index, 0, dim_size=size)
    return _case(contenders, src, rows * width, src.nbytes + index.nbytes + written)


def _aggregation(name: str, draw: Draw) -> Case:
    index, size, width = _groups(draw, "unsorted", "skewed", 5e5)
    layers = {OURS: our_aggregation(name), "PyG": aggregation_resolver(name)}
    contenders: Any = {n: partial(f, index=index, dim_size=size) for n, f in layers.items()}
    src = leaf(len(index), width)
    return _case(contenders, src, src.numel(), src.nbytes + index.nbytes + 4 * size * width)


def _sort_rows(draw: Draw) -> Case:
    rows = draw.count(2e5, 20)
    index = draw_index(rows, size := rows // 10, "unsorted", "skewed")

    def plain() -> tuple[Tensor, Tensor]:
        counts = torch.bincount(index + 1, minlength=size + 1)
        return counts.cumsum(0), index.argsort(stable=True)

    ours = partial(ops.sort_rows, index, size)
    return Case(rows, ours, {"argsort": plain}, tolerance=0, moved=2 * index.nbytes + 8 * size)


_NAMES = {op: f"scatter, {op}" for op in _REDUCTIONS} | {"softmax": "scatter_softmax"}

ROWS = [
    *(
        Row(f"{_NAMES.get(op, op)}, {order}", partial(_scatter, op, order, "skewed"), BOTH)
        for op in OPS
        for order in ("sorted", "unsorted")
    ),
    *(
        Row(
            f"scatter_{op}",
            partial(_scatter, op, "unsorted", "uniform", call=getattr(ops, f"scatter_{op}")),
            BOTH,
            "scatter_add" if op == "sum" else "",
        )
        for op in _REDUCTIONS
    ),
    Row("segment_csr", partial(_scatter, "sum", "sorted", "uniform", call=ops.segment_csr), BOTH),
    Row("sort_rows", _sort_rows),
    *(
        Row(f"{name.capitalize()}Aggregation", partial(_aggregation, name), BOTH)
        for name in (*_REDUCTIONS, "var", "std", "softmax")
    ),
]
