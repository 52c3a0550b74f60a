"""The primitives over `Senders`, against their plain definitions and numeric gradients."""

import math

import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck
from torch.testing import assert_close

from graphtraj import ops


def pool(source, target, outer, bias, senders):
    return ops.edge_mlp(source, target, senders, None, None, outer, bias, reduce="max")


def sectors(x, pos, centre, heading, senders):
    return ops.sector_sum(x, pos, senders, 5, centre, heading)


def grid(x, pos, senders):
    return ops.grid_sum(x, pos, senders, 3, 2.5)


def case(op, nodes, dtype=torch.float32):
    shapes = {
        pool: [(nodes, 70), (nodes, 70), (10, 70), (10,)],
        sectors: [(nodes, 1), (nodes, 2), (nodes, 2), (nodes,)],
        grid: [(nodes, 3), (nodes, 2)],
    }[op]
    inputs = [torch.randn(shape, dtype=dtype, requires_grad=True) for shape in shapes]
    return inputs, ops.Senders.in_scenes(torch.randint(3, (nodes,)) ** 2 // 3)


def differentiated(op, inputs, senders):
    out = op(*inputs, senders)
    cotangent = torch.arange(out.numel()).sin().view_as(out).to(out.dtype)
    return out, torch.autograd.grad(out, inputs, cotangent, materialize_grads=True)


OPS = pytest.mark.parametrize("op", [pool, sectors, grid])


@OPS
def test_kernels_equal_the_definition_on_any_number_of_threads(op):
    inputs, senders = case(op, 400, torch.float64)
    found = differentiated(op, inputs, senders)
    with ops.backend("reference"):
        assert_close(found, differentiated(op, inputs, senders))
    torch.set_num_threads(3)
    assert_close(differentiated(op, inputs, senders), found, rtol=0, atol=0)


@OPS
def test_gradients(op):
    inputs, senders = case(op, 6, torch.float64)
    assert gradcheck(lambda *a: op(*a, senders), inputs, fast_mode=True)
    assert gradgradcheck(lambda *a: op(*a, senders), inputs, fast_mode=True)


@OPS
@pytest.mark.parametrize("backend", ["auto", "reference"])
def test_senders_that_do_not_exist_are_refused(op, backend):
    inputs, (order, start, stop) = case(op, 6)
    with ops.backend(backend):
        for bad in [
            (order + 1, start, stop),
            (order - 1, start, stop),
            (order, start, stop + 1),
            (order, start - 1, stop),
        ]:
            with pytest.raises(IndexError):
                op(*inputs, ops.Senders(*bad))
        with pytest.raises(ValueError, match="stops before"):
            op(*inputs, ops.Senders(order, stop, start))


@pytest.mark.parametrize("backend", ["auto", "reference"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_axes_and_diagonals_begin_their_sectors(backend, dtype):
    compass = [[1, 0], [1, 1], [0, 1], [-1, 1], [-1, 0], [-1, -1], [0, -1], [1, -1]]
    pos = torch.tensor([[0, 0], *compass, [1, -1e-30]], dtype=dtype) * 0.7
    with ops.backend(backend):
        out = ops.sector_sum(pos[:, :0], pos, ops.Senders.in_scenes(torch.zeros(10).long()))[0]
    assert out[:, -1].tolist() == [2, 1, 1, 1, 1, 1, 1, 2]
    assert_close(out[:7, 1], torch.arange(7).to(dtype) * math.pi / 4)


@pytest.mark.parametrize("op", [pool, sectors])
def test_nan_reaches_its_own_scene_only(op):
    inputs, _ = case(op, 6)
    inputs[0 if op is pool else 1].data[0, 0] = math.nan
    senders = ops.Senders.in_scenes(torch.tensor([0, 0, 0, 1, 1, 1]))
    out = op(*inputs, senders)
    assert out.flatten(1).isnan().any(1).tolist() == [True] * 3 + [False] * 3
    with ops.backend("reference"):
        assert_close(op(*inputs, senders), out, equal_nan=True, atol=1e-4, rtol=1e-4)


def test_the_first_of_tied_senders_takes_the_gradient():
    source = torch.ones(3, 70, requires_grad=True)
    senders = ops.Senders.in_scenes(torch.zeros(3).long())
    pool(source, torch.zeros(3, 70), torch.ones(10, 70), torch.zeros(10), senders).sum().backward()
    assert source.grad[:, 0].tolist() == [30, 0, 0]
