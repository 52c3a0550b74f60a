"""Compares one case's contenders, and writes a benchmark's table, JSON and plot."""

import argparse
import json
import os
import platform
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import torch
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, NullFormatter

from benchmarks.measure import Run, Timing, peak_bytes, time_interleaved
from graphtraj.ops import backends

OURS = "graphtraj"


@dataclass(frozen=True)
class Result:
    """One case: what it was, every contender's time, and how we did against the fastest peer."""

    case: dict[str, str | int]
    seconds: dict[str, Timing]
    peer: str
    speedup: float
    peak_bytes: int
    peer_peak_bytes: int
    bandwidth_share: float


def parser(description: str | None) -> argparse.ArgumentParser:
    """The options that every benchmark has."""
    options = argparse.ArgumentParser(
        description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    options.add_argument("--threads", type=int, default=torch.get_num_threads(), help="for all")
    options.add_argument("--rounds", type=int, default=7, help="samples of each contender")
    options.add_argument("--seed", type=int, default=0, help="of the inputs")
    options.add_argument("--out", type=Path, default=Path("benchmark-results"), help="folder")
    options.add_argument("--device", choices=["cpu", "cuda"], default="cpu", help="for all")
    return options


def set_up(options: argparse.Namespace) -> None:
    """For the benchmarks of kernels. On a GPU, inputs are made there, and ours are Triton's."""
    if options.device == "cuda":
        if not torch.cuda.is_available():
            raise SystemExit("--device cuda needs a GPU, and torch sees none")
        torch.set_default_device("cuda")
        backends.choice.name = os.environ.get("GRAPHTRAJ_BACKEND") or "triton"
    torch.set_num_threads(options.threads)
    torch.manual_seed(options.seed)


def on_gpu() -> bool:
    return torch.empty(0).device.type == "cuda"


def with_compiled(name: str, plain: Callable[..., Any]) -> dict[str, Callable[..., Any]]:
    """A peer and, on a GPU, the same under `torch.compile`."""
    if not on_gpu():
        return {name: plain}
    torch.compiler.reset()  # or it would give up after a few cases
    return {name: plain, f"{name}, compiled": torch.compile(plain)}


def compare(
    case: dict[str, str | int], runs: Mapping[str, Run], rounds: int, least_seconds: float = 0
) -> Result:
    """Measure `runs`. `least_seconds` is how long memory needs to move the inputs and outputs, for
    a case that memory limits."""
    device = torch.empty(0).device.type
    torch.set_default_device(None)  # which adds to the cost of every call
    for run in runs.values() if device == "cuda" else []:
        run()  # which may compile
    seconds = time_interleaved(runs, OURS, rounds)
    peer = min((name for name in runs if name != OURS), key=lambda name: seconds[name].median)
    ours = seconds[OURS].median
    peaks = peak_bytes(runs[OURS], device), peak_bytes(runs[peer], device)
    torch.set_default_device(None if device == "cpu" else device)
    result = Result(case, seconds, peer, seconds[peer].median / ours, *peaks, least_seconds / ours)
    print(_table_row(result), flush=True)
    return result


def _table_row(result: Result) -> str:
    cells = [
        *map(str, result.case.values()),
        f"{result.seconds[OURS].median * 1e3:.3f}",
        result.peer,
        f"{result.seconds[result.peer].median * 1e3:.3f}",
        f"{result.speedup:.2f}x",
        f"{result.peak_bytes / 1e6:.2f}",
        f"{result.peer_peak_bytes / 1e6:.2f}",
        f"{result.bandwidth_share:.0%}" if result.bandwidth_share else "",
    ]
    return "| " + " | ".join(cells) + " |"


def _summary(results: Sequence[Result], by: Sequence[str]) -> list[str]:
    lines = ["| Cases | Count | Geometric mean | Worst | Best |", "|---|---|---|---|---|"]
    subsets = {"all": list(results)}
    for key in by:
        for result in results:
            subsets.setdefault(f"{key} {result.case[key]}", []).append(result)
    for name, subset in subsets.items():
        ratios = [result.speedup for result in subset]
        figures = (geometric_mean(ratios), min(ratios), max(ratios))
        lines.append(
            f"| {name} | {len(ratios)} | " + " | ".join(f"{f:.2f}x" for f in figures) + " |"
        )
    behind = [r for r in results if r.speedup < 0.9]
    late = sum(r.seconds[OURS].median - r.seconds[r.peer].median > 15e-6 for r in behind)
    return [*lines, "", f"Cases under 0.9x: {len(behind)}, of which over 15 µs behind: {late}."]


def _plot(results: Sequence[Result], size: str, series: str, path: Path) -> None:
    figure = Figure(figsize=(13, 4), layout="constrained")
    panels = {
        "Speed-up over the fastest peer": [r.speedup for r in results],
        "Peak memory, relative to that peer": [r.peak_bytes / r.peer_peak_bytes for r in results],
        "Share of memory bandwidth": [r.bandwidth_share for r in results],
    }
    panels = {title: values for title, values in panels.items() if any(values)}
    names = list(dict.fromkeys(result.case[series] for result in results))
    for axes, (title, values) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        for number, name in enumerate(names):
            chosen = [i for i, result in enumerate(results) if result.case[series] == name]
            shift = 1.08 ** (number - (len(names) - 1) / 2) if len(names) > 2 else 1
            sizes = [int(results[i].case[size]) * shift for i in chosen]
            axes.loglog(sizes, [values[i] for i in chosen], ".", label=name, alpha=0.7)
        axes.axhline(1, color="grey", linewidth=0.8)
        axes.set(title=title, xlabel=size)
        axes.set_yscale("log", base=2)
        axes.yaxis.set_major_formatter(FormatStrFormatter("%.3g"))
        axes.xaxis.set_minor_formatter(NullFormatter())
    figure.axes[-1].legend(title=series, loc="upper left", bbox_to_anchor=(1, 1))
    figure.savefig(path, dpi=110)


def _processor() -> str:
    if on_gpu():
        return torch.cuda.get_device_name()
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return names[0] if names else platform.processor()


def describe_machine() -> dict[str, Any]:
    versions = {package: version(package) for package in ("torch", "torch-geometric", "numba")}
    return {"processor": _processor(), **versions}


def write(
    name: str,
    results: Sequence[Result],
    folder: Path,
    bandwidth: float,
    size: str,
    by: Sequence[str],
) -> None:
    """Write `name`.md, .json and .png, summed up `by` some keys and plotted over `size`."""
    machine = describe_machine() | {
        "threads": torch.get_num_threads(),
        "memory GB/s": round(bandwidth / 1e9, 1),
    }
    columns = [
        *results[0].case,
        "ms",
        "Fastest peer",
        "Its ms",
        "Speed-up",
        "MB",
        "Its MB",
        "Bandwidth",
    ]
    summary = [", ".join(f"{k}: {v}" for k, v in machine.items()), "", *_summary(results, by), ""]
    table = [
        "| " + " | ".join(columns) + " |",
        "|---" * len(columns) + "|",
        *map(_table_row, results),
    ]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{name}.md").write_text("\n".join([*summary, *table, ""]), encoding="utf-8")
    content = {"machine": machine, "results": [asdict(result) for result in results]}
    (folder / f"{name}.json").write_text(json.dumps(content, indent=1), encoding="utf-8")
    _plot(results, size, by[0], folder / f"{name}.png")
    print("", *summary, f"Wrote {folder / name}.md, .json and .png", sep="\n")
