"""Inputs large enough to be shared among threads, workers and processes."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import torch
from torch.testing import assert_close

from graphtraj import ops
from graphtraj.ops.cpu import threads
from tests.helpers import run_python, with_gradients
from tests.ops.test_messages import edge_mlp_terms, fused, random_edges


def skewed(rows, size):
    return (size * torch.rand(rows) ** 4).long()


def assert_repeatable_and_right(function, *inputs, runs=1):
    first = with_gradients(function, *inputs)
    for count in [2, 3, 7] + [2] * runs:
        torch.set_num_threads(count)
        assert_close(with_gradients(function, *inputs), first, rtol=0, atol=0)
        assert torch.get_num_threads() == count
    torch.set_num_threads(1)
    with ops.backend("reference"):
        expected = with_gradients(function, *(tensor.double() for tensor in inputs))
    assert_close(first, expected, check_dtype=False, rtol=1e-3, atol=1e-2)


@pytest.mark.parametrize("reduce", ["sum", "mean", "max"])
@pytest.mark.parametrize(
    ("shape", "size"),
    [((70_000,), 5), ((70_000,), 90_000), ((30_000, 3), 700), ((3_000, 75), 300), ((3_000, 75), 2)],
)
def test_scatter_is_the_same_on_any_thread_count(reduce, shape, size):
    src, index = torch.randn(shape), skewed(shape[0], size)
    ordered = index.sort().values
    nearly = torch.cat([ordered[1:], ordered[:1]])
    for form in (index, ordered, nearly):
        assert_repeatable_and_right(
            partial(ops.scatter, index=form, dim_size=size, reduce=reduce), src
        )
    ptr = ops.sort_rows(index, size).ptr
    assert_repeatable_and_right(partial(ops.scatter, ptr=ptr, reduce=reduce), src)


def test_twenty_runs_are_equal():
    op = partial(ops.scatter, index=skewed(30_000, 700), dim=1, reduce="sum")
    assert_repeatable_and_right(op, torch.randn(2, 30_000, 3), runs=20)


def test_first_tie_wins_across_chunks():
    index = torch.arange(100_000) % 3
    torch.set_num_threads(2)
    assert ops.scatter_max(torch.ones(100_000), index, dim_size=4)[1].tolist() == [0, 1, 2, 100_000]


def test_softmax_is_the_same_on_any_thread_count():
    op = partial(ops.scatter_softmax, index=skewed(30_001, 700), dim=0)
    assert_repeatable_and_right(op, torch.randn(30_001, 3))


@pytest.mark.parametrize("reduce", ["mean", "max"])
def test_gather_scatter_is_the_same_on_any_thread_count(reduce):
    edge_index = random_edges(600, 600, 4_000)
    op = partial(ops.gather_scatter, edge_index=edge_index, reduce=reduce)
    assert_repeatable_and_right(
        lambda x, w: op(x, edge_weight=w), torch.randn(600, 75), torch.randn(4_000)
    )


@pytest.mark.parametrize("reduce", [None, "sum", "max"])
def test_edge_mlp_is_the_same_on_any_thread_count(reduce):
    op = partial(fused, random_edges(300, 300, 20_000), reduce)
    assert_repeatable_and_right(op, *edge_mlp_terms(300, 20_000))


def test_several_python_threads():
    src, index = torch.randn(30_000, 3), skewed(30_000, 700)
    expected = [ops.scatter(src * scale, index) for scale in range(12)]
    torch.set_num_threads(2)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda scale: ops.scatter(src * scale, index), range(12)))
    assert_close(found, expected, rtol=0, atol=0)


def test_python_threads_serve_where_torch_has_no_openmp(monkeypatch):
    monkeypatch.setattr(threads, "_openmp_parallel", None)
    assert_repeatable_and_right(
        partial(ops.scatter, index=skewed(30_000, 700)), torch.randn(30_000, 3)
    )


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_forked_workers_after_the_parent_used_its_threads():
    code = """
import torch
from graphtraj import ops
torch.set_num_threads(2)
src, index = torch.ones(90_000, 3), torch.arange(90_000) % 9
ops.scatter(src, index)
loader = torch.utils.data.DataLoader(
    range(4), num_workers=2, multiprocessing_context="fork", timeout=100,
    worker_init_fn=lambda _: torch.set_num_threads(2),
    collate_fn=lambda _: ops.scatter(src, index, 0, 9),
)
print([int(out[0, 0]) for out in loader])
"""
    assert run_python(code) == "[10000, 10000, 10000, 10000]"


def test_kernels_for_a_processor_without_wide_vectors(tmp_path):
    code = """
import torch
from graphtraj import ops
from graphtraj.ops.cpu.simd import REGISTER_BYTES
from tests.ops.test_messages import *
edge_index, terms = random_edges(20, 18, 70), edge_mlp_terms(20, 70, torch.float32)
found, expected = (with_gradients(partial(f, edge_index, "max"), *terms) for f in (fused, unfused))
assert_close(found, expected, rtol=1e-4, atol=1e-3)
print(REGISTER_BYTES)
"""
    generic = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    assert run_python(code, env=generic) == "16"


def test_warp_mix_is_the_same_on_any_thread_count():
    images, points = torch.rand(2, 64, 64, 5), torch.arange(64.0)

    def of_cells(cells):
        return ops.warp_mix(images.to(cells), cells, points, points)

    assert_repeatable_and_right(of_cells, torch.randn(2, 3, 8, 8, 8))
