"""That the sweep covers the public names, checks what it times, saves records and finds gaps."""

import json
import sys
from dataclasses import asdict
from importlib import import_module

import pytest
import torch
from typer.main import get_command

from benchmarks import measure
from benchmarks.sweep import __main__ as sweep
from benchmarks.sweep import runner
from benchmarks.sweep.catalogue import EXEMPT, FAMILIES
from benchmarks.sweep.gaps import find_gaps
from benchmarks.sweep.inputs import Draw, leaf
from benchmarks.sweep.rows import BOTH, Case, Row, Target
from graphtraj.cli.app import app

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the sweep needs Linux")

PACKAGES = "ops", "nn", "graphs", "models", "tracking", "forecasting", "nowcasting"
ROWS = [row for rows in FAMILIES.values() for row in rows]


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    monkeypatch.setattr(measure, "memory_bandwidth", lambda: 1e10)
    monkeypatch.setattr(measure, "arithmetic_limit", lambda: 1e11)
    monkeypatch.setattr(runner, "_MOST_ROUNDS", 2)


def commands(command, name):
    if not hasattr(command, "commands"):
        return {name}
    return set().union(*(commands(c, f"{name} {word}") for word, c in command.commands.items()))


def run(folder, *options):
    sweep.main(["--seed", "3", "--threads", "1", "--out", str(folder), *options])


def saved(folder):
    return json.loads((folder / "sweep-3.json").read_text())["records"]


def test_every_public_name_and_command_has_a_row_or_a_reason():
    public = {name for part in PACKAGES for name in import_module(f"graphtraj.{part}").__all__}
    public |= commands(get_command(app), "graphtraj")
    covered = set().union(*(row.covered for row in ROWS))
    assert "graphtraj train track" in public
    assert public - covered == set(EXEMPT)
    assert all(EXEMPT.values())
    assert len({row.name for row in ROWS}) == len(ROWS)


def test_a_seed_repeats_the_sizes_and_only_the_amounts_grow(tmp_path):
    def drawn(seed, size):
        draw = Draw(seed, "row", size, False, tmp_path)
        return draw.odd(8, 500), draw.count(1e5), draw.grid(1e4)

    width, count, (rows, columns) = drawn(1, "large")
    assert drawn(1, "large") == (width, count, (rows, columns)) != drawn(2, "large")
    assert drawn(1, "tenfold")[:2] == (width, pytest.approx(10 * count, abs=10))
    assert width % 2 and rows != columns


def test_rows_run_and_are_summed_up(tmp_path, capsys):
    only = "scatter, max, unsorted|gated_memory|read_labels|train forecast, default"
    run(tmp_path, "--sizes", "tiny", "--only", only)
    *rivalled, epoch = saved(tmp_path)
    assert [record["agrees"] for record in rivalled] == [True] * 5
    assert rivalled[0]["limit"] == "bandwidth"
    assert sum(epoch["notes"]["shares"].values()) == pytest.approx(1)
    assert epoch["notes"]["shares"]["model"] > 0
    capsys.readouterr()
    sweep.main(["--summary", str(tmp_path / "sweep-3.json")])
    assert "| kernels | 1 (1) |" in capsys.readouterr().out


def test_wrong_and_interrupted_rows_lose_no_records(tmp_path, monkeypatch):
    x, built = leaf(5), []

    def case(peer):
        return lambda _: built.append(peer) or Case(1, x.sin, {"peer": peer}, [x])

    def interrupt():
        raise KeyboardInterrupt

    rows = [
        Row("wrong gradient", case(lambda: x.sin().detach() + 0 * x), BOTH),
        Row("right", case(x.sin)),
        Row("interrupted", case(interrupt)),
    ]
    monkeypatch.setattr(sweep, "FAMILIES", {"made up": rows})
    for options in ([], ["--resume"]):
        with pytest.raises(SystemExit, match="1"):
            run(tmp_path, "--sizes", "tiny", *options)
        errors = {(r["row"], r["pass"]): r.get("error") for r in saved(tmp_path)}
        assert len(saved(tmp_path)) == 3
        assert "different results" in errors.pop(("wrong gradient", "backward"))
        assert errors == {("wrong gradient", "forward"): None, ("right", "forward"): None}
    assert built.count(x.sin) == 1


def test_a_peer_that_would_take_too_long_is_left_out_visibly(tmp_path, monkeypatch, capsys):
    row = Row("row", lambda draw: Case(draw.count(10), lambda: 1, {"slow": lambda: 1}))
    monkeypatch.setattr(sweep, "FAMILIES", {"made up": [row]})
    monkeypatch.setattr(runner, "_PEER_SECONDS", 0)
    run(tmp_path, "--sizes", "tenfold")
    assert [record["peer"] for record in saved(tmp_path)] == ["slow", None]
    assert "slow left out: would take" in capsys.readouterr().out


def test_the_memory_of_a_call_counts_what_it_has_freed():
    assert 60e6 < measure.call_once(lambda: torch.ones(16_000_000).sum())[2] < 90e6


def record(row, size="large", target=None, **changes):
    usual = {"family": "kernels", "pass": "forward", "threads": 2, "job": 1, "limit": None}
    figures = {"seconds": 1, "bytes": 1e8, "peer": "peer", "peer_seconds": 2, "peer_bytes": 1e8}
    others = {"contenders": {"peer": 2}, "notes": {}, "target": asdict(target or Target())}
    return {"row": row, "size": size} | usual | figures | others | changes


def test_gaps_come_worst_first():
    records = [
        record("fine", target=Target(2), limit="arithmetic", notes={"shares": {"model": 0.9}}),
        record("fine", threads=1, seconds=1.7, limit="arithmetic"),
        record("fine", "tenfold", job=10, seconds=11, bytes=1e9, peer_seconds=20),
        record("slow", seconds=3),
        record("slower", seconds=9),
        record("hungry"),
        record("hungry", "tenfold", job=10, seconds=10, bytes=1e10, peer_seconds=20),
        record("short", target=Target(4)),
        record("late", "small", Target(extra_seconds=1.5), family="starts", seconds=6),
        record("serial", limit="arithmetic"),
        record("serial", threads=1, seconds=1.2, limit="arithmetic"),
        record("starved", notes={"shares": {"model": 0.5}}),
    ]
    rows = [[line.split()[0] for line in lines] for lines in find_gaps(records).values()]
    assert rows == [[], ["slower", "slow"], ["hungry"], ["late", "short"], ["serial"], ["starved"]]
