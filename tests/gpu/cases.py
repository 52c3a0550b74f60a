"""A call of every op that has a Triton kernel, as a function of float tensors and their shapes."""

from functools import partial

import torch

from graphtraj import ops

REDUCTIONS = ("sum", "mean", "min", "max")


def _scatter(reduce, rows, size, shape, is_sorted=False):
    index = torch.randint(size - 1, (rows,))
    index = index.sort().values if is_sorted else index
    return partial(ops.scatter, index=index, dim_size=size, reduce=reduce), [(rows, *shape)]


def _skewed(rows):
    """Long groups among short and empty ones, with enough rows to be read in chunks."""
    return torch.multinomial(torch.tensor([0.1, 50, 0, 1, 0.4, 30, 0.01]), rows, replacement=True)


def _long(reduce):
    index = _skewed(17_000)
    if reduce == "softmax":
        return partial(ops.scatter_softmax, index=index, dim=0), [(len(index), 2)]
    return partial(ops.scatter, index=index, dim_size=7, reduce=reduce), [(len(index), 2)]


def _long_messages():
    edges = torch.stack([_skewed(17_000), _skewed(17_000)])
    return lambda x, weight: ops.gather_scatter(x, edges, weight, 7, "mean"), [(7, 2), (17_000,)]


def _segments(reduce):
    return partial(ops.segment_csr, indptr=torch.tensor([2, 2, 9, 40]), reduce=reduce), [(45, 3)]


def _softmax(rows, size, shape):
    index = torch.randint(size, (rows,))
    return partial(ops.scatter_softmax, index=index, dim=0, dim_size=size), [(rows, *shape)]


def _edges(senders, receivers, count):
    return torch.stack([torch.randint(senders, (count,)), torch.randint(receivers - 1, (count,))])


def _gather_scatter(reduce, weighted):
    edges = _edges(9, 6, 50)

    def call(x, weight=None):
        return ops.gather_scatter(x, edges, weight, 6, reduce)

    return call, [(9, 70), (50,)][: 1 + weighted]


def _edge_mlp(reduce, hidden=21, channels=7, features=(3, 2)):
    edges = _edges(9, 5, 90)
    # As in a time-aware layer, only some of the edges are listed.
    ptr, order = ops.sort_rows(edges[1] + 5 * (torch.arange(90) % 4 == 0), 10)
    incoming = ops.SortedRows(ptr[:6], order) if reduce else None

    def call(source, target, left, right, *weights):
        target = None if reduce == "mean" else target
        return ops.edge_mlp(
            source,
            target,
            edges,
            [left, right],
            *weights,
            incoming=incoming,
            reduce=reduce or "sum",
        )

    sizes = [(9, hidden), (5, hidden), (90, features[0]), (90, features[1])]
    return call, [*sizes, (hidden, sum(features)), (channels, hidden), (channels,)]


def _scenes():
    return ops.Senders.in_scenes(torch.tensor([0] * 35 + [1] + [2] * 4)[torch.randperm(40)])


def _pooling():
    senders = _scenes().of(torch.arange(0, 40, 5))

    def call(source, target, outer, bias):
        return ops.edge_mlp(source, target, senders, None, None, outer, bias, reduce="max")

    return call, [(40, 40), (8, 40), (70, 40), (70,)]


def _sectors():
    senders = _scenes().of(torch.arange(6))

    def call(x, pos, centre, heading):
        return ops.sector_sum(x, pos, senders, 5, centre, heading)

    return call, [(40, 15), (40, 2), (6, 2), (6,)]


def _grid():
    senders = ops.Senders.in_scenes(torch.arange(7) // 5)
    return partial(ops.grid_sum, senders=senders, cells=5, side=3.0), [(7, 3), (7, 2)]


def _memory():
    return lambda gates, memory: ops.gated_memory(gates[:, 4:-1], memory, 1), [(70, 56), (70, 17)]


def _lstm():
    def call(*terms):
        return torch.cat([part.flatten() for part in ops.lstm(*terms)])

    return call, [(5, 3, 2), (5, 6), (24, 2), (24, 6), (24,), (2, 6)]


CASES = {
    **{f"scatter-{r}": partial(_scatter, r, 150, 12, (5, 15)) for r in REDUCTIONS},
    **{f"sorted-{r}": partial(_scatter, r, 300, 40, (), True) for r in REDUCTIONS},
    **{f"long-{r}": partial(_long, r) for r in (*REDUCTIONS, "softmax")},
    "long-messages-mean": _long_messages,
    **{f"segments-{r}": partial(_segments, r) for r in REDUCTIONS},
    "softmax": partial(_softmax, 200, 7, (67,)),
    "softmax-narrow": partial(_softmax, 90, 30, ()),
    **{f"messages-{r}": partial(_gather_scatter, r, True) for r in REDUCTIONS},
    "messages-unweighted": partial(_gather_scatter, "max", False),
    **{f"mlp-{r or 'edges'}": partial(_edge_mlp, r) for r in ("", "sum", "mean", "max")},
    "mlp-wide": partial(_edge_mlp, "max", 40, 70, (35, 0)),
    "pooling": _pooling,
    "sectors": _sectors,
    "grid": _grid,
    "memory": _memory,
    "lstm": _lstm,
}


def case(name, dtype=torch.float32):
    """The function, and random inputs for it."""
    function, shapes = CASES[name]()
    return function, [torch.randn(shape).to(dtype) for shape in shapes]
