"""Every Triton kernel against the plain definition."""

import pytest
import torch
from torch.testing import assert_close

from graphtraj import ops
from graphtraj.models import MPNTrack
from tests.gpu.cases import CASES, REDUCTIONS, case
from tests.helpers import with_gradients

pytestmark = [pytest.mark.triton, pytest.mark.filterwarnings("ignore::RuntimeWarning")]
NAN, INF = float("nan"), float("inf")


@pytest.fixture(autouse=True)
def launches(device, monkeypatch):
    """Turns the backend on, and fails a test in which no kernel ran."""
    from graphtraj.ops.gpu import launch

    seen, start = [], launch.start
    monkeypatch.setattr(launch, "start", lambda *a, **k: (seen.append(a[0]), start(*a, **k)))
    with ops.backend("triton"):
        yield seen
    assert seen


def assert_as_defined(function, *inputs, **tolerance):
    found = with_gradients(function, *inputs)
    with ops.backend("reference"):
        expected = with_gradients(function, *inputs)
    assert_close(found, expected, equal_nan=True, **tolerance)


@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients(name):
    function, inputs = case(name)
    assert_as_defined(function, *inputs, atol=3e-4, rtol=1e-4)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("name", CASES)
def test_half_precision_accumulates_in_float32(name, dtype):
    function, inputs = case(name, dtype)
    found = with_gradients(function, *inputs)
    with ops.backend("reference"):
        expected = with_gradients(function, *inputs)
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.dtype == theirs.dtype
        # Rounding the result once may cost 1%; rounding a running sum would cost far more.
        assert (ours.float() - theirs.float()).norm() <= 0.02 * theirs.float().norm()


@pytest.mark.parametrize("reduce", REDUCTIONS)
@pytest.mark.parametrize("rows", [60, 17_000])
def test_ties_nan_and_infinity(reduce, rows):
    src, index = torch.randint(-2, 2, (rows, 6)).float(), torch.randint(3, (rows,))
    src[:, 1], src[:, 2], src[[20, 7, 41], 3], src[30, 4] = -INF, INF, NAN, INF
    assert_as_defined(lambda x: ops.scatter(x, index, 0, 4, reduce), src)
    if reduce in ("min", "max"):
        op = getattr(ops, f"scatter_{reduce}")
        with ops.backend("reference"):
            expected = op(src, index, 0, dim_size=4)[1]
        assert_close(op(src, index, 0, dim_size=4)[1], expected)


def test_softmax_of_extreme_values():
    src = torch.tensor([-INF, 0, 1e4, 1e4, -INF, NAN, 1, -3e38, -3e38, INF, 0])
    index = torch.tensor([0, 0, 1, 1, 2, 3, 3, 4, 4, 5, 5])
    with ops.backend("reference"):
        expected = ops.scatter_softmax(src, index)
    assert_close(ops.scatter_softmax(src, index), expected, equal_nan=True)


@pytest.mark.parametrize(
    "name", ["messages-max", "mlp-sum", "mlp-max", "pooling", "sectors", "grid"]
)
def test_nan_reaches_only_its_own_receivers(name):
    function, inputs = case(name)
    inputs[0][3, 1] = NAN
    with ops.backend("reference"):
        expected = function(*inputs)
    assert_close(function(*inputs), expected, equal_nan=True, atol=3e-4, rtol=1e-4)


def test_axes_and_diagonals_begin_their_sectors():
    pos = torch.tensor([[1.0, 0], [2, 2], [0, 1], [-3, 3], [-1, 0], [-1, -1], [0, -5], [1, -1]])
    senders = ops.Senders(torch.arange(8), torch.tensor([0]), torch.tensor([8]))
    sums = ops.sector_sum(torch.arange(8.0).unsqueeze(1), pos, senders, 8, torch.zeros(1, 2))
    assert sums[0, :, 0].tolist() == list(range(8))


def test_any_dim_and_any_strides():
    index = torch.randint(4, (50,))[::2]
    assert_as_defined(lambda x: ops.scatter(x.mT, index, 1, 6, "max"), torch.randn(2, 3, 25))


@pytest.mark.parametrize("bad", [-1, 4, 2**32])
def test_a_bad_index_raises_also_after_a_good_call(bad):
    x, edges = torch.ones(4, 2, requires_grad=True), torch.tensor([[0, 1, 2, 3], [3, 2, 1, 0]])
    calls = [
        lambda: ops.scatter(x, edges[1], 0, 4),
        lambda: ops.scatter_softmax(x, edges[1], 0, 4),
        lambda: ops.gather_scatter(x, edges),
        lambda: ops.edge_mlp(x, x, edges, x, x[:2], x, x[:, 0]),
        lambda: ops.grid_sum(x, x, ops.Senders(edges[1], 0 * edges[0], edges[0])),
    ]
    alive = [call() for call in calls]
    edges[1, 2] = bad
    for call in calls:
        with pytest.raises(IndexError, match=f"is {bad}, which is out of range"):
            call()
    assert len(alive) == 5


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_senders_that_change_are_checked_again(mode, device):
    with mode():
        x, senders = torch.ones(3, 2), ops.Senders.in_scenes(torch.zeros(3).long())
        ops.grid_sum(x, x, senders)
        if device == "cuda" and mode is torch.inference_mode:
            pytest.skip("a failed assertion on the device would end the process")
        senders.order[1] = 7
        with pytest.raises(IndexError, match="is 7"):
            ops.grid_sum(x, x, senders)


def test_a_changed_index_is_sorted_again():
    src, index = torch.arange(4.0).requires_grad_(), torch.tensor([1, 0, 1, 0])
    first = ops.scatter(src, index)
    index[0] = 0
    assert (first.tolist(), ops.scatter(src, index).tolist()) == ([4, 2], [4, 2])
    index[1] = 1
    assert ops.scatter(src, index).tolist() == [3, 3]


@pytest.mark.parametrize("name", ["scatter-mean", "softmax-narrow", "mlp-max", "sectors", "lstm"])
def test_second_derivatives(name):
    function, inputs = case(name)

    def slope(*terms):
        return torch.autograd.grad(function(*terms).square().sum(), terms[0], create_graph=True)[0]

    assert_as_defined(slope, *inputs, atol=1e-2, rtol=1e-3)


@pytest.mark.parametrize("name", [n for n in CASES if not n.endswith(("sum", "min", "mean"))])
def test_compiled_and_repeatable(name, compiled):
    function, inputs = case(name)
    expected = with_gradients(function, *inputs)
    assert_close(with_gradients(compiled(function), *inputs), expected, atol=1e-4, rtol=1e-4)
    torch.use_deterministic_algorithms(True, warn_only=True)  # cuBLAS wants a setting of its own
    try:
        assert_close(*(with_gradients(function, *inputs) for _ in range(2)), atol=0, rtol=0)
    finally:
        torch.use_deterministic_algorithms(False)


def test_a_models_steps_neither_sort_nor_wait(monkeypatch):
    inputs = torch.randn(9, 4), torch.randint(9, (2, 30)), torch.randn(30, 6), torch.arange(9)
    calls = []
    for name in ("sort", "tolist", "item", "__bool__", "nonzero"):
        method = getattr(torch.Tensor, name)

        def counted(self, *arguments, name=name, method=method, **options):
            calls.append(name)
            return method(self, *arguments, **options)

        monkeypatch.setattr(torch.Tensor, name, counted)

    def count(steps):
        calls.clear()
        model = MPNTrack(4, 6, 4, 4, steps, edge_hidden=8, message_hidden=8)
        model(*(tensor.clone() for tensor in inputs)).sum().backward()
        return sorted(calls)

    assert "sort" in count(2) == count(5)


def test_a_cuda_graph_replays_on_another_graph(device):
    model = MPNTrack(4, num_steps=3)
    inputs = torch.randn(9, 4), torch.randint(9, (2, 30)), torch.randn(30, 6), torch.arange(9)
    with torch.no_grad():
        model(*inputs)
        if device != "cuda":
            pytest.skip("needs a GPU")
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            out = model(*inputs)
        inputs[1].random_(9)
        graph.replay()
        assert_close(out, model(*inputs))


def test_more_than_two_billion_elements(device):
    rows, index = 2**25 + 3, torch.tensor([1, 0, 1])
    edges = torch.stack([torch.tensor([0, 2**24, rows - 1]), index])
    # Untouched pages take no memory on the CPU, and only three rows are read.
    x = torch.empty(rows, 65, dtype=torch.float16)
    x[edges[0]] = torch.tensor([[1.0], [2], [4]]).half()
    assert ops.gather_scatter(x, edges, dim_size=2)[:, -1].tolist() == [2, 5]
    if device == "cuda":
        x.fill_(1)[-1] = 3
        assert ops.scatter(x, torch.arange(rows) // 4, reduce="max")[-2:, -1].tolist() == [1, 3]
