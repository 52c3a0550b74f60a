"""The reductions against their definitions, written as loops."""

from contextlib import nullcontext
from functools import partial
from importlib.util import find_spec

import pytest
import torch
from torch.testing import assert_close

from graphtraj import ops
from tests.helpers import with_gradients

REDUCTIONS = ["sum", "mean", "min", "max"]
NAN, INF = float("nan"), float("inf")


@pytest.fixture(
    params=["kernels", "reference", pytest.param("torch_scatter", marks=pytest.mark.peers)]
)
def any_backend(request):
    if request.param == "torch_scatter" and not find_spec("torch_scatter"):
        pytest.skip("needs `make peers`")
    with nullcontext() if request.param == "kernels" else ops.backend(request.param):
        yield


def by_loop(src, index, size, reduce, dim=0):
    groups = []
    for group in range(size):
        rows = src.index_select(dim, (index == group).nonzero().flatten())
        if rows.shape[dim] == 0 or reduce == "sum":
            groups.append(rows.sum(dim))
        else:
            groups.append(rows.mean(dim) if reduce == "mean" else getattr(rows, reduce)(dim).values)
    return torch.stack(groups, dim)


def boundaries(index, size):
    return torch.searchsorted(index, torch.arange(size + 1))


@pytest.mark.usefixtures("any_backend")
class TestEveryBackend:
    @pytest.mark.parametrize("reduce", REDUCTIONS)
    @pytest.mark.parametrize("shape", [(), (3,), (5, 15)])
    def test_random_groups(self, reduce, shape):
        for rows, size in [(1, 1), (31, 9), (32, 2), (33, 60), (700, 11)]:
            # Few distinct values, so that there are many ties.
            src, index = torch.randint(-4, 4, (rows, *shape)).float(), torch.randint(size, (rows,))
            for order in (index, index.sort().values):
                expected = with_gradients(
                    partial(by_loop, index=order, size=size, reduce=reduce), src
                )
                found = with_gradients(
                    partial(ops.scatter, index=order, dim_size=size, reduce=reduce), src
                )
                assert_close(found, expected)
                assert_close(ops.scatter(src, order, 0, size, reduce), expected[0])
            by_ptr = partial(ops.segment_csr, indptr=boundaries(order, size), reduce=reduce)
            assert_close(with_gradients(by_ptr, src), expected)

    @pytest.mark.parametrize("reduce", ["mean", "max"])
    @pytest.mark.parametrize("dim", [0, 1, 2, -1, -2])
    def test_any_dim_and_broadcast_index(self, reduce, dim):
        src = torch.randn(5, 25, 3)
        index = torch.randint(4, (src.shape[dim],))
        expected = with_gradients(lambda x: by_loop(x, index, 6, reduce, dim % 3), src)
        lying = index.view([-1 if d == dim % 3 else 1 for d in range(3)])
        for form in (index, lying, lying.expand_as(src), lying.expand_as(src).contiguous()):
            op = partial(ops.scatter, index=form, dim=dim, dim_size=6, reduce=reduce)
            assert_close(with_gradients(op, src), expected)
        index = index.sort().values
        expected = with_gradients(lambda x: by_loop(x, index, 6, reduce, dim % 3), src)
        for form in ({"index": index, "dim_size": 6}, {"ptr": boundaries(index, 6)}):
            assert_close(
                with_gradients(partial(ops.scatter, dim=dim, reduce=reduce, **form), src), expected
            )

    def test_index_for_each_element(self):
        src, index = torch.tensor([[1.0, 2, 3], [4, 5, 6]]), torch.tensor([[0, 1, 0], [2, 2, 1]])
        assert ops.scatter_sum(src, index).tolist() == [[4, 2, 0], [0, 6, 9]]
        values, rows = ops.scatter_max(src, index)
        assert (values.tolist(), rows.tolist()) == ([[3, 2, 0], [0, 6, 5]], [[2, 1, 3], [3, 2, 1]])

    def test_maximum_of_negative_values(self):
        src = torch.tensor([-0.1, -0.2, -0.3])
        assert_close(ops.scatter(src, torch.tensor([0, 1, 0]), reduce="max"), src[:2])

    @pytest.mark.parametrize("reduce", REDUCTIONS)
    def test_empty_groups_are_zero_and_take_no_gradient(self, reduce):
        src = torch.tensor([-1.0, -2, 3, 4], requires_grad=True)
        out = ops.scatter(src, torch.tensor([0, 0, 2, 2]), reduce=reduce)
        assert out[1] == 0
        assert torch.autograd.grad(out[1], src)[0].tolist() == [0, 0, 0, 0]
        no_edges = partial(ops.scatter, index=torch.zeros(0).long(), dim_size=6, reduce=reduce)
        assert_close(
            with_gradients(no_edges, torch.zeros(0, 3)), (torch.zeros(6, 3), torch.zeros(0, 3))
        )

    def test_first_tie_takes_the_whole_gradient_even_at_zero(self):
        src = torch.tensor([-1.0, 0, 0, 0], requires_grad=True)
        values, rows = ops.scatter_max(src, torch.tensor([0, 0, 0, 0]), dim_size=2)
        assert rows.tolist() == [1, 4]
        assert rows.dtype == torch.int64
        assert torch.autograd.grad(values.sum(), src)[0].tolist() == [0, 1, 0, 0]

    @pytest.mark.parametrize("width", [1, 3, 75])
    @pytest.mark.parametrize("flipped", [False, True])
    def test_nan_propagates_and_infinity_counts(self, width, flipped):
        src = torch.tensor([1, NAN, 5, NAN, -INF, -INF, INF, 2])[:, None].repeat(1, width)
        index = torch.tensor([0, 0, 0, 0, 1, 1, 2, 2])
        for op, values, rows in [
            (ops.scatter_max, [NAN, -INF, INF], [1, 4, 6]),
            (ops.scatter_min, [NAN, -INF, 2], [1, 4, 7]),
        ]:
            found = op(src, 2 - index if flipped else index, 0)
            found = [part.flip(0)[:, -1] if flipped else part[:, -1] for part in found]
            assert_close(found, [torch.tensor(values), torch.tensor(rows)], equal_nan=True)

    @pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
    @pytest.mark.parametrize("reduce", ["sum", "mean"])
    def test_half_precision_accumulates_in_float32(self, dtype, reduce):
        src, index = (torch.rand(300_000) / 4).to(dtype), torch.randint(4, (300_000,))
        expected = by_loop(src.double(), index, 4, reduce).to(dtype)
        assert_close(ops.scatter(src, index, reduce=reduce), expected)

    @pytest.mark.parametrize("dtype", [torch.int8, torch.int32, torch.int64])
    def test_integers(self, dtype):
        src, index = torch.tensor([-3, 2, 7, 4], dtype=dtype), torch.tensor([0, 0, 2, 2])
        found = [ops.scatter(src, index, reduce=reduce) for reduce in REDUCTIONS]
        assert [out.tolist() for out in found] == [[-1, 0, 11], [-1, 0, 5], [-3, 0, 4], [2, 0, 7]]
        assert {out.dtype for out in found} == {dtype}
        many = torch.full((300,), 100, dtype=dtype)
        assert ops.scatter_mean(many, torch.zeros(300).long()).item() == 100

    def test_strided_inputs_and_int32_indices(self):
        index = torch.randint(5, (40,))
        for src in (
            torch.randn(3, 20).T,
            torch.randn(40, 6)[::2, 1:4],
            torch.randn(3).expand(20, 3),
        ):
            expected = with_gradients(lambda x: by_loop(x, index[::2], 5, "max"), src)
            for form in (index[::2], index.int()[::2]):
                op = partial(ops.scatter, index=form, dim_size=5, reduce="max")
                assert_close(with_gradients(op, src), expected)

    def test_out_takes_part(self):
        src, index = torch.tensor([1.0, 5, 2]), torch.tensor([0, 0, 1])
        out = torch.tensor([4.0, 2, -7])
        assert ops.scatter_add(src, index, out=out) is out
        assert out.tolist() == [10, 4, -7]
        assert ops.scatter_mean(src, index, out=torch.tensor([4.0, 2, -7])).tolist() == [5, 4, -7]
        values, rows = ops.scatter_max(src, index, out=torch.tensor([4.0, 2, -7]))
        assert (values.tolist(), rows.tolist()) == ([5, 2, -7], [1, 3, 3])
        assert ops.segment_csr(src, torch.tensor([0, 2, 3, 3]), out).tolist() == [6, 2, 0]

    def test_rows_outside_every_segment_are_left_out(self):
        op = partial(ops.segment_csr, indptr=torch.tensor([1, 3, 4]), reduce="mean")
        out, gradient = with_gradients(op, torch.arange(6.0))
        assert out.tolist() == [1.5, 3]
        assert (gradient != 0).tolist() == [False, True, True, True, False, False]

    def test_boundaries_for_each_batch(self):
        src, ptr = torch.arange(8.0).view(2, 4), torch.tensor([[0, 1, 4], [0, 3, 3]])
        assert ops.segment_csr(src, ptr).tolist() == [[0, 6], [15, 0]]
        assert ops.segment_csr(src, ptr[:1]).tolist() == [[0, 6], [4, 18]]

    @pytest.mark.parametrize(("shape", "dim"), [((30,), 0), ((30, 3), 0), ((2, 30), 1)])
    def test_softmax(self, shape, dim):
        src, index = 50 * torch.randn(shape), torch.randint(5, (30,))

        def dense(x):
            same = (index[:, None] == index).float().log()
            return (
                (x.movedim(dim, -1)[..., None, :] + same)
                .softmax(-1)
                .diagonal(0, -2, -1)
                .movedim(-1, dim)
            )

        op = partial(ops.scatter_softmax, index=index, dim=dim)
        assert_close(with_gradients(op, src), with_gradients(dense, src))

    @pytest.mark.parametrize("bad", [-1, 5, 2**40])
    @pytest.mark.parametrize("reduce", ["sum", "max"])
    def test_index_out_of_range_is_named(self, bad, reduce):
        for index in (torch.randint(5, (3000,)), torch.randint(5, (3000,)).sort().values):
            for position in (0, 1500, 2999):
                broken = index.clone()
                broken[position] = bad
                with pytest.raises(IndexError, match=rf"index\[{position}\] is {bad}, .* size 5"):
                    ops.scatter(torch.ones(3000, 3), broken, 0, 5, reduce)

    @pytest.mark.parametrize(
        ("ptr", "message"),
        [([0, 9], r"ptr\[1\] is 9"), ([-1, 2], "is -1"), ([0, 3, 2], "decrease")],
    )
    def test_bad_boundaries_are_named(self, ptr, message):
        with pytest.raises((IndexError, ValueError), match=message):
            ops.segment_csr(torch.ones(4), torch.tensor(ptr))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            {"index": torch.zeros(3).long()},
            r"index of shape \[3\] does not match src of shape \[4, 2\]",
        ),
        ({"index": torch.zeros(4, 2, 1).long()}, "does not match"),
        ({"index": torch.zeros(4)}, "must hold integers"),
        ({"index": [0, 0, 0, 0]}, "must be a tensor"),
        ({"index": torch.zeros(4, device="meta").long()}, "is on meta"),
        ({"index": None}, "index or ptr"),
        ({"dim": 2}, "dim 2 is out of range"),
        ({"dim_size": -1}, "must not be negative"),
        ({"reduce": "median"}, "'median'"),
        ({"out": torch.zeros(1, 3)}, r"out must be .* \[1, 2\]"),
        ({"ptr": torch.tensor([0, 4]), "dim_size": 3}, r"ptr must have shape \[3 \+ 1\]"),
    ],
)
@pytest.mark.cpu_only
def test_wrong_arguments_are_named(arguments, message):
    with pytest.raises((ValueError, TypeError, IndexError), match=message):
        ops.scatter(**{"src": torch.ones(4, 2), "index": torch.zeros(4).long()} | arguments)


@pytest.mark.parametrize("kind", [*REDUCTIONS, "softmax"])
def test_first_and_second_derivatives(kind):
    src, index = torch.randn(9, 3, dtype=torch.float64, requires_grad=True), torch.randint(4, (9,))
    if kind == "softmax":
        functions = [partial(ops.scatter_softmax, index=index, dim=0)]
    else:
        functions = [
            partial(ops.scatter, index=index, dim_size=5, reduce=kind),
            partial(ops.segment_csr, indptr=torch.tensor([1, 4, 4, 8]), reduce=kind),
        ]
    for function in functions:
        assert torch.autograd.gradcheck(
            function, src, check_forward_ad=True, check_batched_grad=True
        )
        assert torch.autograd.gradgradcheck(function, src)
