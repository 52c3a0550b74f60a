import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck
from torch.testing import assert_close

from graphtraj import ops


def circle_mlp(x, components, *layers):
    return ops.circle_mlp(x, components, layers[:2], layers[2:4], layers[4:])


def terms(rows, dtype=torch.float64):
    shapes = [(rows, 4), (rows, 3), (9, 3), (9,), (9, 9), (9,), (7, 13), (7,)]
    return [torch.randn(shape, dtype=dtype, requires_grad=True) for shape in shapes]


def test_kernels_equal_the_definition_on_any_number_of_threads():
    inputs = terms(3001)
    inputs[1].data[200:][torch.rand(2801) < 0.6] = 0

    def differentiated():
        out = circle_mlp(*inputs)
        return out, torch.autograd.grad(out, inputs, torch.arange(out.numel()).sin().view_as(out))

    found = differentiated()
    with ops.backend("reference"):
        assert_close(found, differentiated(), rtol=1e-10, atol=1e-10)
    torch.set_num_threads(3)
    assert_close(differentiated(), found, rtol=0, atol=0)


def test_gradients():
    assert gradcheck(circle_mlp, terms(5), fast_mode=True)
    assert gradgradcheck(circle_mlp, terms(5), fast_mode=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_tanh_to_a_few_units_in_the_last_place(dtype):
    special = torch.tensor([0, 1e-30, -1e-9, 1e30, -torch.inf, torch.nan])
    values = torch.cat([torch.linspace(-25, 25, 20_001), special]).to(dtype)
    x, components, *layers = (torch.zeros_like(term) for term in terms(len(values), dtype))
    x[:, 0], layers[4][:, 0] = values, 1
    found = circle_mlp(x, components, *layers)[:, 0]
    assert_close(found, values.tanh(), rtol=5 * torch.finfo(dtype).eps, atol=0, equal_nan=True)
    assert found[:-1].abs().max() == 1
