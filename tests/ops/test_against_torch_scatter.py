"""Changing the import must be the whole migration."""

import inspect

import pytest
import torch
from torch.testing import assert_close

from graphtraj import ops
from tests.helpers import with_gradients

pytestmark = pytest.mark.peers
SCATTERS = ["scatter_add", "scatter_sum", "scatter_mean", "scatter_min", "scatter_max"]
LAYOUTS = [
    ((40,), (40,), -1),
    ((40, 3), (40,), 0),
    ((3, 40), (40,), -1),
    ((2, 40, 3), (40,), 1),
    ((2, 40, 3), (2, 40), 1),
    ((2, 40, 3), (1, 40, 1), -2),
    ((40, 3), (40, 3), 0),
]


@pytest.fixture
def theirs():
    return pytest.importorskip("torch_scatter", reason="needs `make peers`")


def values_of(result):
    return result[0] if isinstance(result, tuple) else result


@pytest.mark.parametrize("name", [*SCATTERS, "scatter_softmax", "segment_csr"])
def test_signatures(name, theirs):
    def described(module):
        parameters = inspect.signature(getattr(module, name)).parameters.values()
        return [(parameter.name, parameter.default) for parameter in parameters]

    assert described(ops) == described(theirs)


@pytest.mark.parametrize("name", [*SCATTERS, "scatter_softmax"])
@pytest.mark.parametrize(("shape", "index_shape", "dim"), LAYOUTS)
@pytest.mark.parametrize("dim_size", [None, 30])
def test_values_and_gradients(name, shape, index_shape, dim, dim_size, theirs):
    src, index = torch.randn(shape), torch.randint(20, index_shape)

    def results(module):
        op = getattr(module, name)
        gradients = with_gradients(lambda x: values_of(op(x, index, dim, dim_size=dim_size)), src)
        return op(src, index, dim, dim_size=dim_size), gradients

    assert_close(results(ops), results(theirs))


@pytest.mark.parametrize("name", SCATTERS)
@pytest.mark.parametrize(("shape", "index_shape", "dim"), LAYOUTS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.int64])
def test_out_and_ties(name, shape, index_shape, dim, dtype, theirs):
    src, index = torch.randint(-5, 5, shape).to(dtype), torch.randint(20, index_shape)
    out = torch.randint_like(theirs.scatter_sum(src, index, dim, dim_size=25), -5, 5)
    assert_close(*(getattr(module, name)(src, index, dim, out.clone()) for module in (ops, theirs)))


@pytest.mark.parametrize("reduce", ["sum", "add", "mean", "min", "max"])
@pytest.mark.parametrize(
    ("shape", "leading"), [((40,), ()), ((40, 3), ()), ((2, 40, 3), (1,)), ((2, 40, 3), (2,))]
)
def test_segment_csr(reduce, shape, leading, theirs):
    src, ptr = torch.randn(shape), torch.randint(41, (*leading, 12)).sort().values
    ptr[..., 0], ptr[..., -1] = 0, 40
    found, expected = (
        with_gradients(lambda x, module=module: module.segment_csr(x, ptr, reduce=reduce), src)
        for module in (ops, theirs)
    )
    assert_close(found, expected)


def test_the_backend_calls_it(theirs, monkeypatch):
    monkeypatch.setattr(theirs, "scatter_sum", lambda *_, **__: "theirs")
    with ops.backend("torch_scatter"):
        assert ops.scatter(torch.ones(2), torch.tensor([0, 0])) == "theirs"
