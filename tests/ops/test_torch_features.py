"""The ops under torch's compiler, autocast and transforms, and the choice of backend."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from graphtraj import ops
from graphtraj.ops.backends import runs_on_kernels
from tests.helpers import with_gradients
from tests.ops.test_messages import edge_mlp_terms, fused, random_edges

OPS = {
    "sum": lambda x, index: ops.scatter(x, index, 0, 6),
    "size from the index": lambda x, index: ops.scatter(x, index),
    "mean": lambda x, index: ops.scatter_mean(x, index.int(), 0, dim_size=6),
    "max": lambda x, index: ops.scatter_max(x, index, 0, dim_size=6)[0],
    "broadcast": lambda x, index: ops.scatter_min(x.T, index.expand(3, -1), dim_size=6)[0],
    "out": lambda x, index: ops.scatter_max(x, index, 0, out=x.new_zeros(6, 3))[0],
    "softmax": lambda x, index: ops.scatter_softmax(x, index, 0, 6),
    "segment": lambda x, index: ops.segment_csr(x, torch.tensor([0, 2, 2, 9]), reduce="max"),
    "gather": lambda x, index: ops.gather_scatter(
        x, torch.stack([index.flip(0), index]), x[:, 0], 6, "mean"
    ),
    "gather max": lambda x, index: ops.gather_scatter(
        x, torch.stack([index.flip(0), index]), x[:, 0], 6, "max"
    ),
}


def inputs(rows=20):
    return torch.randn(rows, 3), torch.randint(5, (rows,))


@pytest.mark.parametrize("name", OPS)
def test_compiled_equals_eager_as_sizes_change(name, compiled):
    op = compiled(OPS[name])
    for x, index in (inputs(20), inputs(31)):
        expected = with_gradients(partial(OPS[name], index=index), x)
        assert_close(with_gradients(partial(op, index=index), x), expected)


@pytest.mark.parametrize("name", ["mean", "segment", "gather max"])
def test_the_plain_definition_compiles(name, compiled):
    x, index = inputs()
    expected = with_gradients(partial(OPS[name], index=index), x)
    with ops.backend("reference"):
        assert_close(with_gradients(partial(compiled(OPS[name]), index=index), x), expected)


@pytest.mark.parametrize("backend", ["numba", "reference"])
def test_compiled_code_checks_its_index(backend, compiled):
    with ops.backend(backend), pytest.raises(IndexError, match=r"index\[1\] is -1"):
        compiled(OPS["sum"])(torch.ones(2, 3), torch.tensor([0, -1]))


@pytest.mark.skipif(not shutil.which("g++"), reason="torch's default backend needs a C++ compiler")
def test_the_default_compiler_backend():
    edge_index, terms = random_edges(6, 6, 40), edge_mlp_terms(6, 40)

    def function(*terms):
        return ops.scatter(fused(edge_index, None, *terms), edge_index[0], 0, 6, "max")

    found = with_gradients(torch.compile(function, fullgraph=True), *terms)
    assert_close(found, with_gradients(function, *terms))


@pytest.mark.parametrize("name", OPS)
def test_autocast_keeps_the_input_type(name):
    x, index = inputs()
    for dtype in (torch.float32, torch.bfloat16):
        expected = with_gradients(partial(OPS[name], index=index), x.to(dtype))
        with torch.autocast("cpu", torch.bfloat16):
            assert_close(with_gradients(partial(OPS[name], index=index), x.to(dtype)), expected)
        assert expected[0].dtype == dtype


def test_transforms_see_the_op():
    (x, index), op = inputs(), OPS["max"]
    assert_close(torch.vmap(op, (0, None))(torch.stack([x, -x]), index)[1], op(-x, index))
    jacobian = torch.autograd.functional.jacobian(lambda x: op(x, index), x)
    assert_close(torch.func.jacrev(op)(x, index), jacobian)


def test_other_devices_take_the_plain_definition():
    x, index = (tensor.to("meta") for tensor in inputs())
    assert OPS["max"](x, index).shape == (6, 3)
    with ops.backend("numba"), pytest.raises(ValueError, match="takes CPU tensors"):
        OPS["max"](x, index)


@pytest.mark.parametrize("name", ["sum", "mean", "max", "gather", "gather max", "softmax"])
def test_compiled_code_meets_no_rows(name, compiled):
    index, x = torch.zeros(0).long(), torch.ones(0, 3)
    if name.startswith("gather"):
        x, reduce = torch.ones(4, 3), "max" if name.endswith("max") else "mean"
        op = partial(ops.gather_scatter, edge_index=index.expand(2, 0), reduce=reduce)
    else:
        op = partial(OPS[name], index=index)
    torch.full((6, 3), 777.0)  # leaves stale memory for the result to land on
    assert_close(with_gradients(compiled(op), x), with_gradients(op, x), rtol=0, atol=0)


@pytest.mark.parametrize("name", OPS)
def test_a_gradient_that_autograd_knows_to_be_zero(name):
    x, index = inputs()
    OPS[name](x.requires_grad_(), index).sgn().sum().backward()
    assert not x.grad.any()


def test_a_lazily_negated_view():
    assert ops.scatter(torch.tensor([1 + 2j]).conj().imag, torch.tensor([0])).item() == -2


@pytest.mark.parametrize("size", [torch.tensor(7), np.int64(7)])
def test_a_size_that_is_not_an_int(size):
    x, index = inputs()
    assert ops.scatter(x, index, 0, size).shape == (7, 3)
    assert ops.gather_scatter(x, index.expand(2, -1), dim_size=size).shape == (7, 3)
    assert ops.sort_rows(index, size).ptr.shape == (8,)


def test_results_are_ordinary_tensors():
    x, index = inputs()
    out = ops.scatter(x.requires_grad_(), index, reduce="max")
    out.mul_(2).sum().backward()
    assert set(x.grad.unique().tolist()) == {0, 2}
    assert ops.scatter(x.detach(), index).resize_(100).shape == (100,)


def test_a_backend_holds_for_one_block_and_one_thread():
    fast = partial(runs_on_kernels, *inputs())
    with ops.backend("reference"), ThreadPoolExecutor(1) as pool:
        assert not fast()
        assert pool.submit(fast).result()
    assert fast()


def test_a_backend_that_does_not_exist():
    with pytest.raises(ValueError, match="fast"), ops.backend("fast"):
        pass
