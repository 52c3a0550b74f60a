"""The fused ops. Each job is that of its definition: edges, pairs, rows or pixels."""

from functools import partial

import torch
from torch import Tensor

from benchmarks.scatter import draw_index
from benchmarks.social import draw_scenes
from benchmarks.sweep.inputs import Draw, leaf, pairs
from benchmarks.sweep.rows import BOTH, Case, Row, against_reference
from graphtraj import ops


def _layer(inputs: int, outputs: int) -> tuple[Tensor, Tensor]:
    return leaf(outputs, inputs, scale=inputs**-0.5), leaf(outputs, scale=0.1)


def _edge_mlp(reduce: str | None, draw: Draw) -> Case:
    features, hidden, width = draw.odd(8, 40), draw.odd(40, 100), draw.odd(12, 40)
    edges = draw.count(3e4, 40)
    nodes = edges // 20
    target = draw_index(edges, nodes, "unsorted", "skewed")
    edge_index = torch.stack([torch.randint(nodes, [edges]), target])
    ends = leaf(nodes, hidden), leaf(nodes, hidden)
    others = leaf(edges, features), _layer(features, hidden)[0], *_layer(hidden, width)
    run = partial(ops.edge_mlp, *ends, edge_index, *others)
    if reduce:
        run = partial(run, incoming=ops.sort_rows(target, nodes), reduce=reduce)
    moved = edges * (16 + 4 * features) + 4 * (nodes if reduce else edges) * width
    flops = 2 * edges * hidden * (features + width)
    return against_reference(edges, run, [*ends, *others], moved=moved, flops=flops, tolerance=1e-2)


def _pooling(draw: Draw) -> Case:
    hidden, width, sizes = draw.odd(64, 200), draw.odd(8, 40), draw.scenes(150, 300)
    senders, nodes = ops.Senders.in_scenes(draw_scenes(sizes)[1]), sum(sizes)
    ends, outer = (leaf(nodes, hidden), leaf(nodes, hidden)), _layer(hidden, width)
    run = partial(ops.edge_mlp, *ends, senders, None, None, *outer, reduce="max")
    # Backward visits only the pairs that won, and so counts as no product over all.
    flops = 2 * pairs(sizes) * hidden * width / (3 if draw.training else 1)
    limits = {"moved": 4 * nodes * (2 * hidden + width), "flops": flops}
    return against_reference(pairs(sizes), run, [*ends, *outer], tolerance=1e-2, **limits)


def _binned(op: str, draw: Draw) -> Case:
    width, sizes = draw.odd(1, 16), draw.scenes(300, 300)
    history, batch = draw_scenes(sizes)
    x, pos = leaf(len(batch), width), history[:, -1].contiguous()
    run = partial(getattr(ops, op), x, pos, ops.Senders.in_scenes(batch))
    written = len(x) * (8 * (width + 3) if op == "sector_sum" else 64 * width)
    moved = x.nbytes + pos.nbytes + 4 * written
    # Roughly: an offset, its polar form or a test of the border, and in a sector the sum.
    flops = pairs(sizes) * (20 + width if op == "sector_sum" else 6)
    return against_reference(pairs(sizes), run, [x], moved=moved, flops=flops, tolerance=1e-2)


def _circle_mlp(draw: Draw) -> Case:
    width, hidden, out = (draw.odd(32, 96) for _ in range(3))
    rows = draw.count(2e4)
    x, components = leaf(rows, width), torch.rand(rows, 3)
    layers = _layer(3, hidden), _layer(hidden, hidden), _layer(width + hidden, out)
    return against_reference(
        rows,
        partial(ops.circle_mlp, x, components, *layers),
        [x, *(tensor for layer in layers for tensor in layer)],
        moved=4 * rows * (width + 3 + out),
        flops=2 * rows * sum(weight.numel() for weight, _ in layers),
    )


def _lstm(draw: Draw) -> Case:
    width = draw.odd(2, 20)
    hidden = draw.odd(24, 64)
    steps = draw.odd(7, 21)
    rows = draw.count(1500)
    x, first, plain = leaf(rows, steps, width), leaf(rows, hidden), torch.nn.LSTM(width, hidden)
    *weights, unused = plain.parameters()
    unused.data.zero_()  # torch's second bias
    return Case(
        rows,
        lambda: ops.lstm(x, first, *weights)[0],
        {"LSTM": lambda: plain(x.transpose(0, 1), (first[None], 0 * first[None]))[1][0][0]},
        [x, first, *weights],
        moved=x.nbytes + 2 * first.nbytes,
        flops=8 * rows * steps * hidden * (width + hidden),
    )


def _gated_memory(draw: Draw) -> Case:
    width = draw.odd(7, 130)
    rows = draw.count(5e5 / width)
    terms = leaf(rows, 3 * width), leaf(rows, width)
    return against_reference(
        rows, partial(ops.gated_memory, *terms, 1), terms, moved=20 * rows * width
    )


def _grid_conv(size: int, draw: Draw) -> Case:
    inputs, outputs = draw.odd(24, 80), draw.odd(48, 130)
    x = leaf(3, *draw.grid(3e4 / size**2), inputs)
    terms, cells = (x, leaf(size**2, inputs, outputs), leaf(outputs)), x.numel() // inputs
    limits = {"moved": 4 * cells * (inputs + outputs), "flops": 2 * cells * terms[1].numel()}
    return against_reference(cells, partial(ops.grid_conv, *terms), terms, **limits)


def _warp_mix(draw: Draw) -> Case:
    bands, (height, width) = draw.odd(3, 8), draw.grid(3e4, least=9)
    images = torch.rand(1, height, width, bands)
    cells = leaf(1, 6, height // 8, width // 8, 3 + bands)
    points = torch.arange(height).float(), torch.arange(width).float()
    run, moved = partial(ops.warp_mix, images, cells, *points), images.nbytes + 24 * height * width
    # In float32, `grid_sample` rounds a few points into the next pixel, which has another slope.
    return against_reference(
        height * width, run, [cells], moved=moved + cells.nbytes, tolerance=2e-2
    )


ROWS = [
    Row("edge_mlp, for each edge", partial(_edge_mlp, None), BOTH),
    Row("edge_mlp, summed", partial(_edge_mlp, "sum"), BOTH),
    Row("edge_mlp, over scenes", _pooling, BOTH),
    Row("sector_sum", partial(_binned, "sector_sum"), BOTH),
    Row("grid_sum", partial(_binned, "grid_sum"), BOTH),
    Row("circle_mlp", _circle_mlp, BOTH),
    Row("lstm", _lstm, BOTH),
    Row("gated_memory", _gated_memory, BOTH),
    *(Row(f"grid_conv, kernel {size}", partial(_grid_conv, size), BOTH) for size in (3, 5, 7)),
    Row("warp_mix", _warp_mix, BOTH),
]
