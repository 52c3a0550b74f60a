"""What is particular to the time-aware layers."""

import pytest
import torch
from torch.testing import assert_close
from torch_geometric import EdgeIndex
from torch_geometric.nn import MLP, MetaLayer, aggr

from graphtraj import ops
from graphtraj.nn import EdgeUpdate, TimeAwareConv, TimeAwareMetaLayer
from graphtraj.nn.linear import WideLinear
from tests.helpers import with_gradients
from tests.nn.suite import random_graph


def arguments(graph):
    return graph.x, graph.edge_index, graph.edge_attr, graph.time


@pytest.mark.parametrize(
    ("how", "reduce"),
    [
        ("sum", torch.sum),
        ("mean", torch.mean),
        ("max", torch.amax),
        (aggr.MinAggregation(), torch.amin),
    ],
)
def test_equation(how, reduce):
    conv, graph = TimeAwareConv(8, 10, 6, aggr=how), random_graph(12, 70)
    x, (source, target), edge_attr, time = arguments(graph)
    found = conv(*arguments(graph))
    for node in range(12):
        sides = []
        for mlp, is_side in [
            (conv.past_mlp, time < time[node]),
            (conv.future_mlp, time > time[node]),
        ]:
            edges = (target == node) & is_side[source]
            messages = mlp(torch.cat([x[source[edges]], edge_attr[edges]], 1))
            sides.append(reduce(messages, 0) if edges.any() else torch.zeros(10))
        assert_close(found[node], conv.lin(torch.cat(sides)).relu())


def test_the_default_path_is_fused(monkeypatch):
    calls, edge_mlp = [], ops.edge_mlp
    monkeypatch.setattr(ops, "edge_mlp", lambda *a, **k: calls.append(1) or edge_mlp(*a, **k))
    TimeAwareMetaLayer(EdgeUpdate(8, 6, 6), TimeAwareConv(8, 10, 6))(*arguments(random_graph(5, 9)))
    assert len(calls) == 3


def test_both_models_plug_into_pygs_meta_layer():
    models, graph = (EdgeUpdate(8, 6, 6), TimeAwareConv(8, 10, 6)), random_graph(12, 70)
    batch = torch.zeros(12).long()
    theirs, ours = MetaLayer(*models), TimeAwareMetaLayer(*models)
    expected = theirs(*arguments(graph), batch)
    assert_close(ours(*arguments(graph), batch), expected)
    assert_close(ours(*arguments(graph)[:3], time=graph.time)[:2], expected[:2])


def test_it_takes_any_models_that_meta_layer_does():
    def edges(src, dst, edge_attr, u, batch):
        return (src - 2 * dst)[:, :6] + edge_attr + u[batch]

    def nodes(x, edge_index, edge_attr, u, batch):
        return x[:, :6] + ops.scatter(edge_attr, edge_index[1], 0, len(x)) * u[batch]

    def graphs(x, edge_index, edge_attr, u, batch):
        return u + ops.scatter(x, batch)

    inputs = *arguments(random_graph(12, 70))[:3], torch.randn(2, 6), torch.arange(12) // 6
    for models in [(edges, nodes, graphs), (None, nodes, None), (edges, None, None)]:
        assert_close(TimeAwareMetaLayer(*models)(*inputs), MetaLayer(*models)(*inputs))


def test_large_whole_times_are_told_apart():
    conv, graph = TimeAwareConv(8, 10, 6), random_graph(12, 70)
    assert_close(conv(*arguments(graph)[:3], graph.time.long() + 10**17), conv(*arguments(graph)))


def test_edge_index_forms():
    layer = TimeAwareMetaLayer(EdgeUpdate(8, 6, 6), TimeAwareConv(8, 10, 6))
    x, edge_index, edge_attr, time = arguments(random_graph(12, 70))
    expected = layer(x, edge_index, edge_attr, time)
    for form in (edge_index.int(), EdgeIndex(edge_index)):
        assert_close(layer(x, form, edge_attr, time), expected)
        with torch.inference_mode():
            assert_close(layer(x, form, edge_attr, time), expected)


def test_reversed_flow():
    conv, reverse = TimeAwareConv(8, 10, 6), TimeAwareConv(8, 10, 6, flow="target_to_source")
    reverse.load_state_dict(conv.state_dict())
    x, edge_index, edge_attr, time = arguments(random_graph(12, 70))
    assert_close(
        reverse(x, edge_index.flip(0), edge_attr, time), conv(x, edge_index, edge_attr, time)
    )


def test_lazy_sizes_and_aggregations_that_widen():
    layer = TimeAwareMetaLayer(
        EdgeUpdate(-1, 6, -1), TimeAwareConv(-1, 10, -1, aggr=["sum", "max"])
    )
    inputs = arguments(random_graph(12, 70))
    first = layer(*inputs)
    assert first[0].shape == (12, 10)
    assert_close(layer(*inputs), first)


def test_what_a_user_replaces_is_not_fused_away():
    class Silent(TimeAwareConv):
        def message(self, x_j, edge_attr, time_i, time_j):
            return 0 * super().message(x_j, edge_attr, time_i, time_j)

    class Negative(EdgeUpdate):
        def forward(self, *arguments):
            return -super().forward(*arguments)

    layer, inputs = (
        TimeAwareMetaLayer(Negative(8, 6, 6), Silent(8, 10, 6)),
        arguments(random_graph(12, 70)),
    )
    x, edge_attr, _ = layer(*inputs)
    assert_close(x, layer.node_model.lin.bias.relu().expand(12, -1))
    assert edge_attr.min() < 0
    update = EdgeUpdate(8, 6, 6)
    update.mlp = MLP([22, 80, 6], norm=None)
    assert update.on_graph(*inputs[:3]).min() < 0


@pytest.mark.parametrize(
    ("position", "value", "message"),
    [
        (0, torch.ones(12, 9), "x has 9 channels"),
        (1, torch.full((2, 70), 12), r"edge_index\[0, 0\] is 12"),
        (2, None, r"\[E, D\]"),
    ],
)
def test_wrong_inputs_are_named(position, value, message):
    inputs = list(arguments(random_graph(12, 70)))
    inputs[position] = value
    with pytest.raises((ValueError, IndexError), match=message):
        TimeAwareConv(8, 10, 6)(*inputs)


def test_a_message_hook_sees_every_edge_in_order():
    conv, graph, seen = TimeAwareConv(8, 10, 6), random_graph(12, 70), []
    conv.register_message_forward_hook(lambda _, __, messages: seen.append(messages))
    conv(*arguments(graph))
    source_time, target_time = graph.time[graph.edge_index]
    assert seen[0].any(1).tolist() == (source_time != target_time).tolist()


def test_dropout_and_batch_norm_act_in_training():
    inputs = arguments(random_graph(12, 70))
    conv = TimeAwareConv(8, 10, 6, dropout=0.5)
    assert not torch.equal(conv(*inputs), conv(*inputs))
    conv = TimeAwareConv(8, 10, 6, norm="batch_norm")
    conv(*inputs)
    assert conv.past_mlp.norms[0].module.running_mean.any()
    one_edge = inputs[0], torch.tensor([[0], [1]]), inputs[2][:1], torch.arange(12)
    assert conv(*one_edge).isfinite().all()


@pytest.mark.parametrize("time", [None, torch.zeros(3), torch.zeros(12, 2)])
def test_missing_times_are_named(time):
    with pytest.raises(ValueError, match=r"time must have shape \[12\]"):
        TimeAwareConv(8, 10, 6)(*arguments(random_graph(12, 70))[:3], time)


def test_wide_linear_equals_torchs(monkeypatch):
    monkeypatch.setattr("graphtraj.ops.linear._ONEDNN_WINS", torch.backends.mkldnn.is_available())
    layer, x = WideLinear(1024, 128), torch.randn(300, 1024)
    weights = layer.weight, layer.bias

    def ours(x, weight, bias):
        return torch.func.functional_call(layer, {"weight": weight, "bias": bias}, x)

    expected = with_gradients(torch.nn.functional.linear, x, *weights)
    assert_close(with_gradients(ours, x, *weights), expected, atol=1e-3, rtol=1e-4)
