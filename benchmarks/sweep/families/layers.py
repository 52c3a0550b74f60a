"""The layers of `graphtraj.nn`. The job is edges, pairs of agents, or cells."""

from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch_geometric.utils import scatter

from benchmarks import predrnn, social
from benchmarks.layers import draw_graph
from benchmarks.plain_mpntrack import PlainMPNTrack
from benchmarks.report import OURS
from benchmarks.scatter import draw_index
from benchmarks.sweep.inputs import Draw, leaf, pairs
from benchmarks.sweep.rows import BACKWARD, BOTH, Case, Row, Target, against_reference, on_reference
from graphtraj import nn
from graphtraj.models import MPNTrack


def _on_edges(name: str, draw: Draw) -> Case:
    width, features, out = draw.odd(16, 64), draw.odd(6, 32), draw.odd(16, 48)
    edge_index, time = draw_graph(draw.count(3e4, 60), draw.odd(10, 60))
    x, edge_attr = leaf(len(time), width), leaf(edge_index.shape[1], features)
    layer = getattr(nn, name)(width, out, features)
    call = layer.on_graph if name == "EdgeUpdate" else partial(layer, time=time)
    run, wanted = partial(call, x, edge_index, edge_attr), [x, edge_attr, *layer.parameters()]
    return against_reference(len(edge_attr), run, wanted, tolerance=1e-2)


def _meta_layer(draw: Draw) -> Case:
    edge_index, time = draw_graph(draw.count(3e4, 60), draw.odd(10, 60))
    x, edge_attr, model = leaf(len(time), 32), leaf(edge_index.shape[1], 32), MPNTrack(8)
    plain = PlainMPNTrack(model)
    return Case(
        len(edge_attr),
        lambda: model.step(x, edge_index, edge_attr, time=time)[0],
        {"plain": lambda: plain.step(x, edge_attr, edge_index, plain.sides(edge_index, time))[0]},
        [x, edge_attr, *model.step.parameters()],
        tolerance=1e-2,
    )


def _split(draw: Draw) -> Case:
    edge_index, time = draw_graph(draw.count(1e5, 60), draw.odd(10, 60))
    return against_reference(edge_index.shape[1], partial(nn.split_by_time, edge_index, time), ())


def _social(name: str, sizes: list[int], draw: Draw) -> Case:
    wanted, ours, plain = social.layer_runs(name, sizes, draw.odd(8, 40))
    return Case(pairs(sizes), ours, {"plain": plain}, wanted, tolerance=1e-2)


def _even(name: str, draw: Draw) -> Case:
    size = draw.odd(5, 40)
    return _social(name, [size] * draw.count(600 / size, 1), draw)


def _uneven(name: str, draw: Draw) -> Case:
    case = _social(name, draw.scenes(120, 150), draw)
    # Nobody would pad all scenes to the huge one, as the plain circle does.
    return replace(case, peers=on_reference(case.ours)) if name == "SocialCircleConv" else case


def _crowd(name: str, draw: Draw) -> Case:
    return replace(_social(name, [round(5000 * draw.scale**0.5)], draw), peers={})


def _social_grid(draw: Draw) -> Case:
    layer: Any = nn.SocialGridConv(draw.odd(16, 48), draw.odd(16, 48))
    sizes = draw.scenes(200, 300)
    history, batch = social.draw_scenes(sizes)
    x = leaf(len(batch), layer.in_channels)
    run = partial(layer, x, history[:, -1].contiguous(), batch=batch)
    return against_reference(pairs(sizes), run, [x, *layer.parameters()], tolerance=1e-2)


def _angular_bins(draw: Draw) -> Case:
    width = draw.odd(3, 40)
    rows = draw.count(5e5 / width, 40)
    layer: Any = nn.AngularBinAggregation(8)
    x, size = leaf(rows, width), rows // 20
    index = draw_index(rows, size, "unsorted", "skewed")
    angle = (torch.randint(-8, 8, [rows]) + 0.1 + 0.8 * torch.rand(rows)) * torch.pi / 4

    def plain() -> torch.Tensor:
        sector = (angle * (4 / torch.pi)).floor().long() % 8
        return scatter(x, 8 * index + sector, 0, 8 * size, "mean").view(size, -1)

    return Case(rows, partial(layer, x, index, dim_size=size, angle=angle), {"PyG": plain}, [x])


def of_modules(job: int, contenders: predrnn.Contenders) -> Case:
    """Of modules that each have their own copy of the weights."""
    runs = {name: run for name, (_, run) in contenders.items()}
    weights = {name: list(module.parameters()) for name, (module, _) in contenders.items()}
    return Case(job, runs.pop(OURS), runs, weights.pop(OURS), weights)


def _grid_conv(name: str, draw: Draw) -> Case:
    shape = draw.grid(2000)
    return of_modules(shape[0] * shape[1], predrnn.layers(name, 1, shape))


def _cell(name: str, draw: Draw) -> Case:
    inputs, width, grid = draw.odd(8, 32), draw.odd(16, 40), nn.GridGraph(*draw.grid(1000))
    cell = getattr(nn, name)(inputs, width)
    x = leaf(2, grid.num_nodes, inputs)
    states = {state: leaf(2, grid.num_nodes, width) for state in cell.states}
    wanted = [x, *states.values(), *cell.parameters()]
    return against_reference(grid.num_nodes, lambda: cell(x, grid, **states)[0], wanted)


def _stack(draw: Draw) -> Case:
    width, grid = draw.odd(12, 32), nn.GridGraph(*draw.grid(1000))
    stack: Any = nn.RecurrentStack([nn.STLSTMCell(width, width, 3) for _ in "ab"], nn.MemoryFlow(2))
    x = leaf(1, grid.num_nodes, width)
    return against_reference(
        grid.num_nodes,
        lambda: stack(x, grid, state=stack(x, grid).state).output,
        [x, *stack.parameters()],
    )


_SOCIAL = {"SocialPoolConv": Target(5, 8), "SocialCircleConv": Target(5, 5)}
_CELLS = "STLSTMCell", "ConvLSTMCell", "CausalLSTMCell", "GradientHighway"

ROWS = [
    *(Row(name, partial(_on_edges, name), BOTH) for name in ("EdgeUpdate", "TimeAwareConv")),
    Row("TimeAwareMetaLayer", _meta_layer, BOTH),
    Row("split_by_time", _split),
    *(Row(f"{n}, even scenes", partial(_even, n), BOTH, target=t) for n, t in _SOCIAL.items()),
    *(Row(f"{name}, one huge scene", partial(_uneven, name), BOTH) for name in _SOCIAL),
    *(
        Row(
            f"{name}, 5,000 agents",
            partial(_crowd, name),
            [BACKWARD],
            target=Target(gigabytes=1),
            sizes=["large"],
            one_thread=False,
        )
        for name in _SOCIAL
    ),
    Row("SocialGridConv", _social_grid, BOTH),
    Row("AngularBinAggregation", _angular_bins, BOTH),
    Row("GridConv, on a grid", partial(_grid_conv, "conv"), BOTH),
    Row("GridConv, on edges", partial(_grid_conv, "masked-conv"), BOTH),
    *(Row(name, partial(_cell, name), BOTH) for name in _CELLS),
    Row("RecurrentStack", _stack, BOTH),
]
