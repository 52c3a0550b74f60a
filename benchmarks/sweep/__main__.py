"""Times every public op, layer, model, transform, dataset, reader, metric, pipeline and command
beside its fastest peer, on freshly drawn inputs, and lists the worst gaps. It needs Linux."""

import argparse
import gc
import json
import re
import secrets
import warnings
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from time import perf_counter
from typing import Any

import torch

from benchmarks.report import describe_machine
from benchmarks.sweep import tables
from benchmarks.sweep.catalogue import FAMILIES
from benchmarks.sweep.inputs import SCALES
from benchmarks.sweep.rows import SIZES, Row
from benchmarks.sweep.runner import Plan, machine_limits, measure_row
from graphtraj.runtime.files import atomic_path


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks.sweep", description=__doc__)
    add, threads = parser.add_argument, [torch.get_num_threads(), 1]
    add("--only", metavar="PATTERN", default="", help="a regular expression to find in family/row")
    add("--sizes", nargs="+", choices=SCALES, default=SIZES, help="tenfold brings large with it")
    add("--threads", nargs="+", type=int, default=threads, help="by default, all and one")
    add("--seed", type=int, help="repeats a sweep, and updates its file; by default, a new one")
    add("--resume", action="store_true", help="skip the rows that this seed has finished")
    add("--out", type=Path, default=Path("benchmark-results"), help="the folder for the JSON")
    add("--list", action="store_true", help="only name the rows")
    add("--summary", type=Path, metavar="JSON", help="only print a sweep's summary, as Markdown")
    return parser


def _run(family: str, row: Row, plan: Plan, sweep: dict[str, Any], path: Path) -> None:
    """Each record is saved at once, in place of an earlier one of the same case."""
    start = perf_counter()
    sweep["finished"].pop(row.name, None)
    is_whole = True
    for measured in measure_row(row, plan):
        record = {"family": family, "row": row.name, **measured, "target": asdict(row.target)}
        is_whole &= "error" not in record
        sweep["records"] = [
            *(earlier for earlier in sweep["records"] if not _replaces(record, earlier)),
            record,
        ]
        _save(sweep, path)
        print(tables.record_line(record, sweep["records"]), flush=True)
    if is_whole:
        sweep["finished"][row.name] = round(perf_counter() - start, 1)
        _save(sweep, path)


def _replaces(record: dict[str, Any], earlier: dict[str, Any]) -> bool:
    keys = ["row", "pass", "size"] + ["threads"] * ("threads" in record and "threads" in earlier)
    return all(record[key] == earlier[key] for key in keys)


def _save(sweep: dict[str, Any], path: Path) -> None:
    with atomic_path(path) as scratch:
        scratch.write_text(json.dumps(sweep), encoding="utf-8")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = _parser()
    options = parser.parse_args(arguments)
    if options.summary:
        print(tables.summary(json.loads(options.summary.read_text(encoding="utf-8"))))
        return
    rows = [(family, row) for family, members in FAMILIES.items() for row in members]
    rows = [(f, row) for f, row in rows if re.search(options.only, f"{f}/{row.name}")]
    if not rows:
        parser.error(f"no row matches {options.only}; --list names them")
    if options.resume and options.seed is None:
        parser.error("--resume needs the --seed of that sweep")
    if options.list:
        print(*(f"{family}/{row.name}" for family, row in rows), sep="\n")
        return

    seed = secrets.randbelow(10**6) if options.seed is None else options.seed
    sizes = {*options.sizes, *["large"] * ("tenfold" in options.sizes)}
    plan = Plan(seed, [s for s in SCALES if s in sizes], sorted(set(options.threads), reverse=True))
    machine = {"seed": seed, **describe_machine()}
    for threads in plan.threads:
        bandwidth, arithmetic = (limit / 1e9 for limit in machine_limits(threads))
        machine[f"{threads} thread(s)"] = f"{bandwidth:.0f} GB/s and {arithmetic:.0f} GFLOP/s"
    path, sweep = options.out / f"sweep-{seed}.json", dict[str, Any](records=[], finished={})
    if path.exists():
        sweep = json.loads(path.read_text(encoding="utf-8"))
    sweep["machine"] = machine
    print(*(f"{key}: {value}" for key, value in machine.items()), "", tables.HEAD, sep="\n")
    warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
    try:
        for family, row in rows:
            if not (options.resume and row.name in sweep["finished"]):
                _run(family, row, plan, sweep, path)
    except KeyboardInterrupt:
        print(f"\nInterrupted. To go on, add --seed {seed} --resume")
    names = {row.name for _, row in rows}
    records = [record for record in sweep["records"] if record["row"] in names]
    print(*tables.gap_lines(records), "", f"Seed {seed}. The records are in {path}", sep="\n")
    if not names <= sweep["finished"].keys():
        raise SystemExit(1)


if __name__ == "__main__":
    gc.freeze()  # or a timed call may pay for a search through all that the peers have imported
    main()
