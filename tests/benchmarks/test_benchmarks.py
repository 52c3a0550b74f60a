"""That the benchmarks run, check and report. How fast anything is belongs to them."""

import json

import pytest
import torch

from benchmarks import layers, scatter
from benchmarks.measure import peak_bytes
from graphtraj import ops

TINY_SCATTER = "--rows 300 --widths 3 --spreads skewed --rounds 1 --threads 1"


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    for module in (scatter, layers):
        monkeypatch.setattr(module, "memory_bandwidth", lambda: 1e10)


@pytest.mark.parametrize(
    ("module", "line", "cases"),
    [
        (scatter, TINY_SCATTER, 24),
        (layers, "--edges 600 --aggr sum --in-channels 8 --rounds 1 --threads 1", 4),
    ],
)
def test_reports(module, line, cases, tmp_path):
    module.main([*line.split(), "--out", str(tmp_path)])
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".json", ".md", ".png"]
    results = json.loads(next(tmp_path.glob("*.json")).read_text())["results"]
    assert len(results) == cases
    assert all(result["peak_bytes"] > 0 and result["speedup"] > 0 for result in results)


def test_a_wrong_result_is_not_timed(monkeypatch, tmp_path):
    right = ops.scatter
    monkeypatch.setattr(ops, "scatter", lambda *arguments: 1.1 * right(*arguments))
    with pytest.raises(AssertionError, match="different result"):
        scatter.main([*TINY_SCATTER.split(), "--out", str(tmp_path)])


def test_peak_memory_counts_what_is_held_at_once():
    assert (
        peak_bytes(lambda: [torch.ones(1000).add(torch.ones(1000)).sum() for _ in range(5)]) // 1000
        == 12
    )
