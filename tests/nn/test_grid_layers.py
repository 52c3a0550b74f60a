import pytest
import torch
from torch.autograd import gradcheck
from torch.nn.functional import conv2d
from torch.testing import assert_close
from torch_geometric.nn import RGCNConv

from graphtraj import nn
from tests.helpers import with_gradients

GRID = nn.GridGraph(6, 9)


def convolve(layer, x):
    """What `conv2d` makes of the layer's weights."""
    size = layer.kernel_size
    weight = layer.weight.permute(2, 1, 0).unflatten(2, (size, size))
    out = conv2d(
        x.mT.unflatten(2, (GRID.height, GRID.width)), weight, layer.bias, padding=size // 2
    )
    return out.flatten(2).mT


@pytest.mark.parametrize(("size", "channels"), [(1, 3), (3, 3), (5, 64), (7, 2)])
@pytest.mark.parametrize("aggr", ["sum", "max", "min"])
def test_the_grid_its_edges_and_conv2d_agree(size, channels, aggr):
    layer, x = nn.GridConv(channels, 70, size, aggr=aggr), torch.randn(2, 54, channels)

    def through(function):
        results = with_gradients(function, x)
        return *results, *torch.autograd.grad(function(x).sin().sum(), list(layer.parameters()))

    expected = through(lambda x: convolve(layer, x))
    for graph in [(GRID,), GRID.edges(size)]:
        found = through(lambda x, graph=graph: layer(x, *graph))
        assert_close(found, expected, atol=1e-3, rtol=1e-4)


def test_a_grid_lists_no_edges(monkeypatch):
    monkeypatch.delattr(nn.GridGraph, "edges")
    assert nn.STLSTMCell(2, 4)(torch.randn(54, 2), GRID)[0].shape == (54, 4)


def test_a_masked_domain_is_a_grid_with_zeros():
    layer, x, mask = nn.GridConv(3, 4, 5), torch.randn(2, 54, 3), torch.rand(54) < 0.6
    data = GRID.to_data(5).subgraph(mask)
    found = layer(x[:, mask], data.edge_index, data.edge_type)
    assert_close(found, layer(x * mask[:, None], GRID)[:, mask])


@pytest.mark.parametrize("aggr", ["add", "mean"])
def test_on_any_graph_it_is_pygs_relational_convolution(aggr):
    ours, theirs = nn.GridConv(3, 4, aggr=aggr), RGCNConv(3, 4, 9, aggr=aggr, root_weight=False)
    theirs.load_state_dict(ours.state_dict())
    inputs = torch.randn(7, 3), torch.randint(7, (2, 200)), torch.randint(9, (200,))
    assert_close(ours(*inputs), theirs(*inputs))


def test_bad_graphs_are_refused():
    layer, x, edges = nn.GridConv(3, 4), torch.randn(5, 3), torch.tensor([[0], [1]])
    with pytest.raises(IndexError, match=r"edge_type\[0\] is 9"):
        layer(x, edges, torch.tensor([9]))
    for inputs, message in [
        ((x, edges), "edge_type"),
        ((x, GRID), "5 nodes"),
        ((x.t(), GRID), "3"),
    ]:
        with pytest.raises(ValueError, match=message):
            layer(*inputs)
    with pytest.raises(ValueError, match="odd"):
        nn.GridConv(3, 4, 4)


def states(*widths):
    return [torch.randn(2, 54, width) for width in widths]


def test_convlstm_is_its_equations():
    cell, (x, h, c) = nn.ConvLSTMCell(2, 4, 3, form="compact"), states(2, 4, 4)
    i, f, g, o = convolve(cell.convs.xh, torch.cat([x, h], 2)).chunk(4, 2)
    new_c = f.sigmoid() * c + i.sigmoid() * g.tanh()
    new_h = (o + convolve(cell.convs.o, new_c)).sigmoid() * convolve(cell.convs.last, new_c).tanh()
    assert_close(cell(x, GRID, h=h, c=c), (new_h, new_c))


def test_the_causal_lstm_is_its_equations():
    cell, (x, h, c, m) = nn.CausalLSTMCell(2, 4, 3), states(2, 4, 4, 4)

    def gates(name, source):
        return convolve(cell.convs[name], source).split(4, 2)

    xs, hs, cs, ms = gates("x", x), gates("h", h), gates("c", c), gates("m", m)
    i, f, g = (xs[n] + hs[n] + cs[n] for n in range(3))
    new_c = (f + 1).sigmoid() * c + i.sigmoid() * g.tanh()
    ns = gates("new_c", new_c)
    i, f, g = xs[3] + ns[0] + ms[0], xs[4] + ns[1] + ms[1], xs[5] + ns[2]
    new_m = (f + 1).sigmoid() * ms[2].tanh() + i.sigmoid() * g.tanh()
    o = xs[6] + hs[3] + ns[3] + gates("new_m", new_m)[0]
    new_h = o.tanh() * gates("last", torch.cat([new_c, new_m], 2))[0].tanh()
    assert_close(cell(x, GRID, h=h, c=c, m=m), (new_h, new_c, new_m))


def test_the_highway_is_its_equations():
    cell, (x, z) = nn.GradientHighway(2, 4, 3), states(2, 4)
    p, s = (convolve(cell.convs.x, x) + convolve(cell.convs.z, z)).chunk(2, 2)
    assert_close(cell(x, GRID, z=z), (s.sigmoid() * p.tanh() + (1 - s.sigmoid()) * z,))


def test_a_cell_s_gradients():
    cell, grid = nn.STLSTMCell(2, 3, 3, memory_channels=2).double(), nn.GridGraph(2, 3)
    inputs = [
        torch.randn(6, width, dtype=torch.float64, requires_grad=True) for width in (2, 3, 3, 2)
    ]
    assert gradcheck(lambda x, *state: cell(x, grid, None, *state, True), inputs, fast_mode=True)
