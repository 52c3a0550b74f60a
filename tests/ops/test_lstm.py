import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck
from torch.testing import assert_close

from graphtraj import ops


def terms(rows, outputs=2):
    shapes = [(rows, 6, 2), (rows, 7), (28, 2), (28, 7), (28,), (outputs, 7)]
    return [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]


def differentiated(lstm, inputs):
    results = lstm(*inputs)
    return results, torch.autograd.grad(sum(out.sin().sum() for out in results), inputs)


def torchs(inputs, hidden, of_input, of_state, bias, head):
    state, weights = (hidden[None], 0 * hidden[None]), [of_input, of_state, bias, 0 * bias]
    states = torch.lstm(inputs, state, weights, True, 1, 0.0, True, False, True)[0]
    return states[:, -1], states @ head.t()


@pytest.mark.parametrize("outputs", [0, 2])
def test_it_equals_torchs_lstm_on_any_number_of_threads(outputs):
    inputs = terms(333, outputs)
    found = differentiated(ops.lstm, inputs)
    assert_close(found, differentiated(torchs, inputs), rtol=1e-9, atol=1e-9)
    with ops.backend("reference"):
        assert_close(found, differentiated(ops.lstm, inputs), rtol=1e-9, atol=1e-9)
    torch.set_num_threads(3)
    assert_close(differentiated(ops.lstm, inputs), found, rtol=0, atol=0)


def test_gradients_and_compilation(compiled):
    inputs = terms(3)
    assert gradcheck(ops.lstm, inputs, fast_mode=True)
    assert gradgradcheck(ops.lstm, inputs, fast_mode=True)
    assert_close(differentiated(compiled(ops.lstm), inputs), differentiated(ops.lstm, inputs))
