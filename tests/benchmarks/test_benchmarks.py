"""That the benchmarks run, check and report. How fast anything is belongs to them."""

import json

import pytest
import torch

from benchmarks import aggregations, ethucy, layers, nowcast, predrnn, scatter, social
from benchmarks.measure import peak_bytes
from graphtraj import ops
from graphtraj.nowcasting import simulate_rain
from tests.nowcasting.files import write_series

TINY_SCATTER = "--rows 300 --widths 3 --spreads skewed --rounds 1 --threads 1"


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    for module in (aggregations, scatter, layers, predrnn, social):
        monkeypatch.setattr(module, "memory_bandwidth", lambda: 1e10)


@pytest.mark.parametrize(
    ("module", "line", "cases"),
    [
        (scatter, TINY_SCATTER, 24),
        (aggregations, "--edges 200 --width 3 --rounds 1 --threads 1", 8),
        (layers, "--edges 600 --aggr sum --in-channels 8 --rounds 1 --threads 1", 4),
        (
            social,
            "--what pool circle forecaster --sizes 3 --mixed --agents 9 --crowds 4 "
            "--rounds 1 --threads 1",
            5,
        ),
        (
            predrnn,
            "--what small compact conv masked-conv --side 8 --steps 1 --rounds 1 --threads 1",
            8,
        ),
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


def test_the_forecasting_table_is_made_once(real_data, tmp_path, capsys):
    line = (
        f"{real_data}/ethucy --rows default --scenes eth --effort 0.001 --jobs 1 --out {tmp_path}"
    )
    ethucy.main(line.split())
    table = capsys.readouterr().out
    assert "| constant velocity | likeliest | 1.075/2.282 |" in table
    next(tmp_path.glob("*/default-eth.safetensors")).unlink()
    ethucy.main(line.split())
    assert capsys.readouterr().out == table and not list(tmp_path.rglob("*.safetensors"))


@pytest.mark.peers
def test_the_nowcast_benchmark(tmp_path, capsys):
    write_series(tmp_path / "event" / "rain.nc", simulate_rain(18, 128).read(range(18)))
    nowcast.main(f"{tmp_path}/event --rounds 1 --threads 1 --out {tmp_path}".split())
    skill = json.loads((tmp_path / "nowcast-skill.json").read_text())["rain.nc"]
    assert skill["pysteps sprog"]["rmse"] < skill["persistence"]["rmse"]
    assert "S-PROG" in (printed := capsys.readouterr().out) and " GB" in printed


def test_peak_memory_counts_what_is_held_at_once():
    assert (
        peak_bytes(lambda: [torch.ones(1000).add(torch.ones(1000)).sum() for _ in range(5)]) // 1000
        == 12
    )
