"""The fused primitives against their unfused formulas."""

from contextlib import nullcontext
from functools import partial

import pytest
import torch
from torch.testing import assert_close
from torch_geometric import EdgeIndex

from graphtraj import ops
from tests.helpers import with_gradients
from tests.ops.test_scatter import REDUCTIONS, by_loop


@pytest.fixture(params=["kernels", "reference"])
def any_backend(request):
    with nullcontext() if request.param == "kernels" else ops.backend(request.param):
        yield


def random_edges(senders, receivers, count):
    return torch.stack([torch.randint(senders, (count,)), torch.randint(receivers, (count,))])


def edge_mlp_terms(nodes, edges, dtype=torch.float64):
    shapes = [(nodes, 21), (nodes, 21), (edges, 3), (edges, 2), (21, 5), (7, 21), (7,)]
    return [torch.randn(shape, dtype=dtype) for shape in shapes]


def fused(edge_index, reduce, *terms):
    source_term, target_term, left, right, *weights = terms
    options = {}
    if reduce:
        options = {"incoming": ops.sort_rows(edge_index[1], len(target_term)), "reduce": reduce}
    return ops.edge_mlp(source_term, target_term, edge_index, [left, right], *weights, **options)


def unfused(edge_index, reduce, source_term, target_term, left, right, inner, outer, bias):
    source, target = edge_index
    hidden = source_term[source] + target_term[target] + torch.cat([left, right], 1) @ inner.T
    out = (hidden.relu() @ outer.T + bias).relu()
    return by_loop(out, target, len(target_term), reduce) if reduce else out


@pytest.mark.usefixtures("any_backend")
class TestEveryBackend:
    @pytest.mark.parametrize("reduce", REDUCTIONS)
    @pytest.mark.parametrize("edges", [0, 200])
    def test_gather_scatter(self, reduce, edges):
        x, weight = torch.randn(9, 5, 15), torch.randn(edges)
        shuffled = random_edges(9, 12, edges)
        for edge_index in (shuffled, shuffled[:, shuffled[1].argsort()]):
            source, target = edge_index

            def expected(x, weight, source=source, target=target):
                return by_loop(x[source] * weight[:, None, None], target, 14, reduce)

            op = partial(ops.gather_scatter, edge_index=edge_index, dim_size=14, reduce=reduce)
            found = with_gradients(lambda x, weight, op=op: op(x, edge_weight=weight), x, weight)
            assert_close(found, with_gradients(expected, x, weight), atol=1e-4, rtol=1e-4)

    def test_gather_scatter_defaults_and_pyg_edge_index(self):
        x, edge_index = torch.tensor([1.0, 2, 4]), torch.tensor([[0, 2, 1], [1, 1, 0]])
        for form in (
            edge_index,
            edge_index.int(),
            EdgeIndex(edge_index),
            edge_index.T.contiguous().T,
        ):
            assert ops.gather_scatter(x, form).tolist() == [2, 5, 0]
        assert ops.gather_scatter(x.half(), edge_index).dtype == torch.float16

    @pytest.mark.parametrize("row", [0, 1])
    def test_an_edge_to_nowhere_is_named(self, row):
        edge_index = random_edges(6, 6, 50)
        incoming = ops.sort_rows(edge_index[1], 6)
        edge_index[row, 17] = 6
        a, b, left, right, *weights = edge_mlp_terms(6, 50)
        for call in [
            lambda: ops.gather_scatter(torch.ones(6), edge_index),
            lambda: ops.edge_mlp(a, b, edge_index, [left, right], *weights),
            lambda: ops.edge_mlp(a, b, edge_index, [left, right], *weights, incoming=incoming),
        ]:
            with pytest.raises(IndexError, match=rf"edge_index\[{row}\]\[17\] is 6"):
                call()

    @pytest.mark.parametrize("reduce", [None, "sum", "mean", "max"])
    @pytest.mark.parametrize("edges", [0, 1, 33, 9000])
    def test_edge_mlp(self, reduce, edges):
        edge_index, terms = random_edges(20, 18, edges), edge_mlp_terms(20, edges)
        assert_close(
            with_gradients(partial(fused, edge_index, reduce), *terms),
            with_gradients(partial(unfused, edge_index, reduce), *terms),
        )

    @pytest.mark.parametrize("reduce", [None, "sum", "max"])
    def test_edge_mlp_propagates_nan(self, reduce):
        edge_index, terms = random_edges(6, 6, 40), edge_mlp_terms(6, 40)
        terms[2][11, 0] = float("nan")
        expected = unfused(edge_index, reduce, *terms)
        assert expected.isnan().any()
        assert_close(fused(edge_index, reduce, *terms), expected, equal_nan=True)

    def test_sort_rows(self):
        ptr, order = ops.sort_rows(torch.tensor([2, 0, 2, 0, 3]), 5)
        assert (ptr.tolist(), order.tolist()) == ([0, 2, 2, 4, 5, 5], [1, 3, 0, 2, 4])
        with pytest.raises(IndexError, match=r"index\[1\] is 5"):
            ops.sort_rows(torch.tensor([0, 5]), 5)


@pytest.mark.parametrize("reduce", ["mean", "max"])
def test_first_and_second_derivatives(reduce):
    edge_index = random_edges(4, 4, 9)
    terms = [term.requires_grad_() for term in edge_mlp_terms(4, 9)]
    x, weight = (torch.randn(shape).double().requires_grad_() for shape in [(4, 3), (9,)])
    for function, inputs in [
        (partial(fused, edge_index, reduce), terms),
        (lambda x, weight: ops.gather_scatter(x, edge_index, weight, 5, reduce), (x, weight)),
    ]:
        assert torch.autograd.gradcheck(function, inputs)
        assert torch.autograd.gradgradcheck(function, inputs, fast_mode=True)


@pytest.mark.parametrize("number", range(1, 7))
def test_edge_mlp_names_a_wrong_shape(number):
    terms = edge_mlp_terms(6, 40)
    terms[number] = terms[number][..., :-1] if number in (1, 4, 5) else terms[number][:-1]
    with pytest.raises(ValueError, match="must have shape"):
        fused(random_edges(6, 6, 40), "sum", *terms)


def test_edge_mlp_refuses_a_sorting_that_points_outside():
    edge_index, (a, b, left, right, *weights) = random_edges(6, 6, 40), edge_mlp_terms(6, 40)
    ptr, order = ops.sort_rows(edge_index[1], 6)
    for incoming in (ops.SortedRows(ptr + 1, order), ops.SortedRows(ptr, order - 1)):
        with pytest.raises(ValueError, match="does not group these edges"):
            ops.edge_mlp(a, b, edge_index, [left, right], *weights, incoming=incoming)


def test_gather_scatter_names_a_wrong_shape():
    with pytest.raises(ValueError, match=r"\[2, E\], not \[3, 2\]"):
        ops.gather_scatter(torch.ones(3), torch.zeros(3, 2).long())
    with pytest.raises(ValueError, match=r"edge_weight must have shape \[3\]"):
        ops.gather_scatter(torch.ones(3), torch.zeros(2, 3).long(), torch.ones(2))


def test_edge_mlp_without_edge_features():
    edge_index, terms = random_edges(6, 6, 40), edge_mlp_terms(6, 40)
    terms[2:5] = [term[:, :0] for term in terms[2:5]]
    assert_close(
        with_gradients(partial(fused, edge_index, "max"), *terms),
        with_gradients(partial(unfused, edge_index, "max"), *terms),
    )
