"""The social layers against their formulas, written densely and one agent at a time."""

import math

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from torch_geometric.nn import LSTMAggregation, SimpleConv

from benchmarks.measure import peak_bytes
from graphtraj import nn
from graphtraj.graphs import scene_edges

BATCH = torch.tensor([7, 0, 7, 7, 3, 0, 7, 7, 0])  # unsorted, with gaps and a lone agent
N = len(BATCH)


@pytest.fixture(autouse=True)
def _batch_on_the_tests_device(_place, monkeypatch):
    monkeypatch.setitem(globals(), "BATCH", BATCH.to(torch.get_default_device()))


def mates(i):
    return [j for j in range(N) if BATCH[j] == BATCH[i]]


def both_graphs():
    edges = scene_edges(torch.zeros(N, 2), BATCH)
    return {"batch": BATCH}, {"edge_index": edges[:, torch.randperm(edges.shape[1])]}


def assert_same(layer, formula, *inputs):
    """In values and in all gradients, through `batch` and through `edge_index`."""
    wanted = [tensor.requires_grad_() for tensor in inputs] + list(layer.parameters())

    def differentiated(out):
        cotangent = torch.arange(out.numel()).sin().view_as(out).to(out.dtype)
        return out, torch.autograd.grad(out, wanted, cotangent, materialize_grads=True)

    expected = differentiated(formula(*inputs))
    for graph in both_graphs():
        assert_close(differentiated(layer(*inputs, **graph)), expected)


@pytest.mark.parametrize("options", [{}, {"act": "leaky_relu"}, {"aggr": "mean"}], ids=str)
def test_pooling(options):
    layer = nn.SocialPoolConv(6, 19, 4, 37, **options).double()
    reduce = torch.mean if "aggr" in options else torch.amax

    def formula(x, pos):
        rows = (
            torch.cat([layer.embedding(pos[mates(i)] - pos[i]), x[mates(i)]], 1) for i in range(N)
        )
        return torch.stack([reduce(layer.mlp(pairs), 0) for pairs in rows])

    assert_same(layer, formula, torch.randn(N, 6).double(), torch.randn(N, 2).double())


def test_grid_pooling():
    layer = nn.SocialGridConv(3, 5).double()

    def formula(x, pos):
        grid = x.new_zeros(N, 64, 3)
        for i in range(N):
            for j in mates(i):
                dx, dy = (pos[j] - pos[i]).tolist()
                if j != i and max(abs(dx), abs(dy)) < 1:
                    grid[i, math.floor((dx + 1) * 4) + 8 * math.floor((1 - dy) * 4)] += x[j]
        return layer.mlp(grid.flatten(1))

    # On quarter metres, many agents stand on the cells' edges and on the border.
    pos = torch.randint(5, (N, 2)).double() / 4
    assert_same(layer, formula, torch.randn(N, 3).double(), pos)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"sectors": 5},
        {"sectors": 5, "pad_components": True, "act": "relu", "eps": 1e-4, "swap_axes": True},
        {"relative_speed": True},
        {"relative_speed": True, "heading_difference": True},
    ],
    ids=str,
)
def test_circle(options):
    layer = nn.SocialCircleConv(4, 7, hidden_channels=9, **options).double()
    sectors = layer.sectors

    def pair(history, i, j):
        moved, offset = history[:, -1] - history[:, 0], history[j, -1] - history[i, -1]
        speed, course = moved.norm(dim=1), torch.atan2(moved[:, 1], moved[:, 0])
        angle = distance = torch.zeros(()).double()
        if i != j:
            angle, distance = torch.atan2(offset[1], offset[0]), offset.norm()
            angle = (math.pi / 2 - angle if layer.swap_axes else angle) % math.tau
        row = [(speed[j] + 1e-4) / (speed[i] + 1e-4) if layer.relative_speed else speed[j]]
        row += [distance, angle] + [(course[j] - course[i]) % math.tau] * layer.heading_difference
        return int(angle.item() * sectors / math.tau), torch.stack(row)

    def formula(x, history):
        means = x.new_zeros(N, 8, 3 + layer.heading_difference)
        for i in range(N):
            pairs = [pair(history, i, j) for j in mates(i)]
            for sector in {sector for sector, _ in pairs}:
                rows = [row for own, row in pairs if own == sector]
                means[i, sector] = sum(rows) / (len(rows) + layer.eps)
        is_kept = (torch.arange(8) < sectors) | layer.pad_components
        return layer.lin(torch.cat([x, layer.embedding(means) * is_kept[:, None]], 2)).tanh()

    assert_same(layer, formula, torch.randn(N, 8, 4).double(), torch.randn(N, 8, 2).double())


def test_a_circle_turns_with_its_heading():
    layer, history = nn.SocialCircleConv(1), torch.randn(N, 8, 2).double()
    turned = torch.view_as_real(torch.view_as_complex(history) * complex(math.cos(2), math.sin(2)))
    heading = 20 * torch.randn(N).double()
    assert_close(
        layer.components(turned, None, BATCH, heading + 2),
        layer.components(history, None, BATCH, heading),
    )


def test_missing_early_positions_repeat_the_first_known():
    layer, history = nn.SocialCircleConv(1), torch.randn(N, 8, 2)
    history[2, :5] = history[2, 5]
    short = history.clone()
    short[2, :5] = math.nan
    assert_close(layer.components(short), layer.components(history))


def test_angular_bins():
    x, index = torch.tensor([[1.0], [2], [4], [8], [16]]), torch.tensor([0, 0, 0, 0, 2])
    angle = torch.tensor([0, 1, -1e-9, math.pi, 2 * math.pi + 2])
    expected = torch.tensor([[1.5, 0, 8, 4], [0, 0, 0, 0], [0, 16, 0, 0]])
    aggregation = nn.AngularBinAggregation(4)
    assert_close(aggregation(x, index, angle=angle), expected)
    assert_close(aggregation(x, ptr=torch.tensor([0, 4, 4, 5]), angle=angle), expected)
    # As any layer's `aggr`, it reads the last channel.
    edges = torch.stack([torch.arange(5), index])
    out = SimpleConv(aggr=aggregation)(torch.cat([x, angle[:, None]], 1), edges)
    assert_close(out[:3, ::2], expected)


@pytest.mark.parametrize(
    "layer", [nn.SocialPoolConv(4, 4, 4, 16), nn.SocialGridConv(4, 4, cells=2)]
)
def test_map_coordinates_and_lazy_sizes(layer):
    x, pos = torch.randn(N, 4), torch.randn(N, 2).double()
    far = pos + 1e6 * BATCH[:, None]
    for graph in both_graphs():
        assert_close(layer(x, far, **graph), layer(x, pos.float(), batch=BATCH))
    lazy = type(layer)(-1, 3)
    assert_close(lazy(x, pos), lazy(x, pos))


@pytest.mark.parametrize("kind", ["pool", "grid", "circle"])
def test_the_pairs_of_a_scene_are_never_stored(kind):
    agents = 3000
    x, history = torch.randn(agents, 8, 2), torch.rand(agents, 8, 2, requires_grad=True)
    layer, *inputs = {
        "pool": (nn.SocialPoolConv(2, 4, 4, 16), x[:, 0], history[:, 0]),
        "grid": (nn.SocialGridConv(2, 4, cells=2), x[:, 0], history[:, 0]),
        "circle": (nn.SocialCircleConv(2, 4, hidden_channels=4), x, history),
    }[kind]
    assert peak_bytes(lambda: layer(*inputs).sum().backward()) < agents**2


def test_wrong_shapes_are_named():
    with pytest.raises(ValueError, match=r"pos must have shape \[9, 2\]"):
        nn.SocialPoolConv(4, 4)(torch.randn(N, 4), torch.randn(N, 3))
    with pytest.raises(ValueError, match=r"batch must have shape \[9\]"):
        nn.SocialGridConv(4, 4)(torch.randn(N, 4), torch.randn(N, 2), batch=BATCH[1:])
    with pytest.raises(ValueError, match="a step for each of the 8 sectors"):
        nn.SocialCircleConv(4)(torch.randn(N, 5, 4), torch.randn(N, 8, 2))


@pytest.mark.parametrize(
    ("build", "shapes"),
    [
        (lambda **options: nn.SocialPoolConv(3, 5, 4, 8, **options), [(N, 3), (N, 2)]),
        (lambda **options: nn.SocialGridConv(3, 5, **options), [(N, 3), (N, 2)]),
        (lambda **options: nn.SocialCircleConv(3, 5, **options), [(N, 8, 3), (N, 8, 2)]),
    ],
)
def test_reversed_flow(build, shapes):
    layer, reverse = build(), build(flow="target_to_source")
    reverse.load_state_dict(layer.state_dict())
    inputs, edges = [torch.rand(shape) for shape in shapes], torch.randint(N, [2, 30])
    assert_close(reverse(*inputs, edges.flip(0)), layer(*inputs, edges))


def test_pooling_takes_a_sequence_aggregation_on_unsorted_edges():
    layer = nn.SocialPoolConv(3, 5, 4, 8, aggr=LSTMAggregation(5, 5))
    x, pos, edges = torch.randn(N, 3), torch.randn(N, 2), torch.randint(N, [2, 30])
    assert_close(layer(x, pos, edges), layer(x, pos, edges[:, edges[1].argsort(stable=True)]))


@pytest.mark.parametrize(("side", "step"), [(10.0, 1.0), (0.7, 0.07)])
def test_both_paths_of_the_grid_agree_on_the_borders_of_its_cells(side, step):
    layer = nn.SocialGridConv(2, 5, side, np.int64(10))
    pos = (step * torch.cartesian_prod(*[torch.arange(7.0).double()] * 2)).float()
    x = torch.randn(len(pos), 2)
    fused = layer(x, pos)
    layer.register_message_forward_hook(lambda *_: None)
    assert_close(fused, layer(x, pos))
