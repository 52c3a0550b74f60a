"""The reductions on drawn shapes and groups, against loops and against their own laws."""

from functools import partial

import torch
from hypothesis import given
from hypothesis import strategies as some
from torch.testing import assert_close

from graphtraj import ops
from tests.helpers import with_gradients
from tests.ops.test_scatter import REDUCTIONS, by_loop


@some.composite
def groups(draw):
    """Small whole values [E, ...], which tie often and sum exactly; an index [E]; the groups."""
    size = draw(some.integers(1, 12))
    index = draw(some.lists(some.integers(0, size - 1), max_size=90))
    shape = draw(some.sampled_from([(), (3,), (16,), (2, 9), (75,)]))
    torch.manual_seed(draw(some.integers(0, 999)))
    index = torch.tensor(sorted(index) if draw(some.booleans()) else index, dtype=torch.int64)
    return torch.randint(-4, 5, (len(index), *shape)).float(), index, size


reductions = some.sampled_from(REDUCTIONS)


@given(case=groups(), reduce=reductions)
def test_scatter_is_its_loop_in_any_order_of_the_rows(case, reduce):
    src, index, size = case
    arguments = {"index": index, "reduce": reduce}
    expected = with_gradients(partial(by_loop, size=size, **arguments), src)
    assert_close(with_gradients(partial(ops.scatter, dim_size=size, **arguments), src), expected)
    order = torch.randperm(len(index))
    assert_close(ops.scatter(src[order], index[order], 0, size, reduce), expected[0])
    ptr = torch.searchsorted(index.sort().values, torch.arange(size + 1))
    assert_close(ops.segment_csr(src[index.argsort()], ptr, reduce=reduce), expected[0])


@given(case=groups())
def test_the_winner_holds_the_maximum_and_softmax_sums_to_one(case):
    src, index, size = case
    values, winner = ops.scatter_max(src, index, 0, dim_size=size)
    assert_close(torch.cat([src, src.new_zeros(1, *src.shape[1:])]).gather(0, winner), values)
    weights = ops.scatter_softmax(src, index, 0, size)
    assert_close(ops.scatter_softmax(src + 500, index, 0, size), weights)
    assert_close(by_loop(weights, index, size, "sum"), (winner < len(src)).float())


@given(case=groups(), reduce=reductions)
def test_gather_scatter_is_a_gather_and_then_a_scatter(case, reduce):
    src, target, size = case
    x, source = torch.randn(7, src.shape[1:].numel()), torch.randint(7, target.shape)
    weight, edge_index = torch.randn(len(target)), torch.stack([source, target])
    assert_close(
        with_gradients(lambda x, w: ops.gather_scatter(x, edge_index, w, size, reduce), x, weight),
        with_gradients(
            lambda x, w: by_loop(x[source] * w[:, None], target, size, reduce), x, weight
        ),
    )
