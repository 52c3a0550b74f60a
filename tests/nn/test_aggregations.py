"""The aggregations against PyG's classes of the same names, alone and in PyG's layers."""

import pytest
import torch
from torch.testing import assert_close
from torch_geometric import EdgeIndex
from torch_geometric import nn as pyg
from torch_geometric.utils import to_torch_csr_tensor

from graphtraj import nn, ops

KINDS = ["Sum", "Mean", "Min", "Max", "Var", "Std", "Softmax"]
CASES = [
    *((kind, {}) for kind in KINDS),
    ("Var", {"semi_grad": True}),
    ("Std", {"semi_grad": True}),
    ("Softmax", {"t": 0.3, "semi_grad": True}),
    ("Softmax", {"t": 2.0, "learn": True}),
]
PTR = [0, 3, 3, 4, 11, 11]  # with empty groups, and one of a single row


def ours(kind, **options):
    return getattr(nn, f"{kind}Aggregation")(**options)


def theirs(kind, **options):
    return getattr(pyg, f"{kind}Aggregation")(**options)


def groups(how):
    ptr = torch.tensor(PTR)
    index = torch.repeat_interleave(ptr.diff())
    return {
        "unsorted": {"index": index[torch.randperm(11)], "dim_size": 5},
        "unsized": {"index": index},
        "ptr": {"ptr": ptr},
        "both": {"index": index, "ptr": ptr},
        "none": {},
    }[how]


def differentiate(module, x, *arguments, **options):
    x = x.clone().requires_grad_()
    out = module(x, *arguments, **options)
    return out, *torch.autograd.grad(out.sin().sum(), [x, *module.parameters()])


@pytest.mark.parametrize(("kind", "options"), CASES)
@pytest.mark.parametrize("how", ["unsorted", "unsized", "ptr", "both", "none"])
@pytest.mark.parametrize(
    ("shape", "dim"), [((11,), 0), ((11, 3), -2), ((11, 2, 3), 0), ((2, 11, 3), -2), ((3, 11), -1)]
)
def test_values_and_gradients_equal_pygs(kind, options, how, shape, dim):
    x, given = torch.randn(shape, dtype=torch.float64), groups(how)
    # Along an inner dimension, PyG's softmax takes `ptr` only with torch_scatter installed.
    by_index = groups("unsized") | {"dim_size": 5} if "ptr" in given else given
    expected = differentiate(theirs(kind, **options), x, **by_index, dim=dim)
    assert_close(differentiate(ours(kind, **options), x, **given, dim=dim), expected)


def test_softmax_learns_a_temperature_for_each_channel():
    x, given = torch.randn(11, 3), groups("unsorted")
    found, expected = (make("Softmax", learn=True, channels=3) for make in (ours, theirs))
    expected.t.data.normal_()
    found.load_state_dict(expected.state_dict())
    assert_close(differentiate(found, x, **given), differentiate(expected, x, **given))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("how", ["unsorted", "ptr"])
def test_gradcheck(kind, how):
    x, given = torch.randn(11, 2, dtype=torch.float64, requires_grad=True), groups(how)
    assert torch.autograd.gradcheck(lambda x: ours(kind)(x, **given), x)


@pytest.mark.parametrize("kind", KINDS)
def test_rows_outside_ptr_are_left_out(kind):
    x = torch.randn(11, 3)
    expected = theirs(kind)(x[2:9], torch.tensor([0, 0, 0, 1, 1, 1, 1]))
    assert_close(ours(kind)(x, ptr=torch.tensor([2, 5, 9])), expected)


@pytest.mark.parametrize("kind", KINDS)
def test_a_bad_index_is_refused_as_by_pyg(kind):
    with pytest.raises(ValueError, match="invalid 'dim_size'"):
        ours(kind)(torch.randn(3, 2), torch.tensor([0, 1, 4]), dim_size=2)


@pytest.mark.parametrize("kind", KINDS)
def test_compiles_with_ptr(kind, compiled):
    x, ptr, layer = torch.randn(11, 3), torch.tensor(PTR), ours(kind)
    assert_close(compiled(lambda x: layer(x, ptr=ptr))(x), layer(x, ptr=ptr))


def sage(make):
    return pyg.SAGEConv(4, 6, aggr=make("Mean"))


def sage_of_a_list(make):
    return pyg.SAGEConv(4, 6, aggr=[make(kind) for kind in KINDS])


def edge_conv(make):
    return pyg.EdgeConv(torch.nn.Linear(8, 6), aggr=make("Max"))


def pna(make):
    aggregators = [make(kind) for kind in ("Mean", "Min", "Max", "Std")]
    scalers = ["identity", "amplification"]
    return pyg.PNAConv(4, 6, aggregators, scalers, torch.tensor([1, 2, 3]), towers=2)


def with_same_weights(build):
    found, expected = build(ours).double(), build(str.lower).double()
    found.load_state_dict(expected.state_dict())
    return found, expected


def distinct_edges():
    """Repeated edges would tie."""
    return (torch.rand(9, 9) < 0.5).nonzero().t().contiguous()


@pytest.mark.parametrize(
    ("build", "reductions"), [(sage, 1), (sage_of_a_list, 9), (edge_conv, 1), (pna, 5)]
)
@pytest.mark.parametrize("is_sorted", [False, True])
def test_pygs_layers_run_on_our_kernels(build, reductions, is_sorted, monkeypatch):
    (found, expected), calls, scatter = with_same_weights(build), [], ops.scatter
    monkeypatch.setattr(ops, "scatter", lambda *a, **k: calls.append(a) or scatter(*a, **k))
    x, edges = torch.randn(9, 4, dtype=torch.float64), distinct_edges()
    given = EdgeIndex(edges, sparse_size=(9, 9)).sort_by("col")[0] if is_sorted else edges
    assert_close(differentiate(found, x, given), differentiate(expected, x, edges))
    assert len(calls) == reductions


@pytest.mark.parametrize("build", [sage, edge_conv, pna])
def test_pygs_layers_compile(build, compiled):
    layer, x, edges = build(ours), torch.randn(9, 4), distinct_edges()
    assert_close(differentiate(compiled(layer), x, edges), differentiate(layer, x, edges))


@pytest.mark.filterwarnings("ignore:Sparse")
def test_a_sparse_adjacency_keeps_its_fused_product():
    (found, expected), messages = with_same_weights(sage), []
    found.register_message_forward_hook(lambda *arguments: messages.append(arguments))
    x, edges = torch.randn(9, 4, dtype=torch.float64), distinct_edges()
    adjacency = to_torch_csr_tensor(edges.flip(0), size=9).double()
    assert_close(found(x, adjacency), expected(x, edges))
    assert not messages


@pytest.mark.filterwarnings("ignore:Sparse")
def test_a_sparse_adjacency_does_not_pass_a_subclass_by():
    class Doubled(nn.MeanAggregation):
        def forward(self, x, index=None, ptr=None, dim_size=None, dim=-2):
            return 2 * super().forward(x, index, ptr, dim_size, dim)

    x, edges = torch.randn(9, 4), distinct_edges()
    adjacency = to_torch_csr_tensor(edges.flip(0), size=9)
    expected = 2 * pyg.SimpleConv("mean")(x, edges)
    assert_close(pyg.SimpleConv(Doubled())(x, adjacency), expected)


@pytest.mark.parametrize("kind", KINDS)
def test_integers_give_pygs_values(kind):
    x, given = torch.randint(5, (11, 3)), groups("unsorted")
    assert_close(ours(kind)(x, **given), theirs(kind)(x, **given))
