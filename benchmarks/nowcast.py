"""The nowcaster against pysteps on radar events: skill, time and memory."""

import contextlib
import io
import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np
import torch
import xarray

from benchmarks import report
from benchmarks.measure import time_interleaved
from graphtraj.nowcasting import Nowcaster, Radar, read_events
from graphtraj.nowcasting.evaluation import BASELINES, Method, evaluate_nowcaster

_DRY, _WET = -15.0, -10.0  # dB of mm/h
_MEASURE = """
import sys, time, numpy, torch
from graphtraj import Nowcaster
torch.set_num_threads(int(sys.argv[2]))
rain, nowcaster = numpy.load(sys.argv[1]), Nowcaster.load()
nowcaster.predict(rain[:, :256, :256])
start = time.perf_counter()
nowcaster.predict(rain, 12, *map(float, sys.argv[3:]))
seconds = time.perf_counter() - start
status = open("/proc/self/status").read()
print(seconds, int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e9)
"""


def _as_dataset(frames: np.ndarray) -> xarray.Dataset:
    """As much of pysteps' data model as its methods read."""
    time = "time", np.arange(len(frames)).astype("M8[s]"), {"stepsize": 1}
    rain = {"rain": (("time", "y", "x"), frames)}
    return xarray.Dataset(rain, {"time": time}, {"precip_var": "rain"})


def pysteps_nowcast(name: str, rain: np.ndarray, horizon: int, *_: float) -> np.ndarray:
    """As in pysteps' examples: Lucas-Kanade motion from three frames, in decibels."""
    with contextlib.redirect_stdout(io.StringIO()), np.errstate(divide="ignore"):
        from pysteps import motion, nowcasts

        rain = np.nan_to_num(rain[-4:].astype(float))
        decibels = np.where(rain[1:] >= 10 ** (_WET / 10), 10 * np.log10(rain[1:]), _DRY)
        moving, method = motion.get_method("LK")(_as_dataset(decibels)), nowcasts.get_method(name)
        workers = {"num_workers": torch.get_num_threads()}
        if name == "sprog":
            found = method(moving, horizon, precip_thr=_WET, **workers).rain.values
            return np.where(found >= _WET, 10 ** (found / 10), 0)
        moving = _as_dataset(rain).merge(moving[["velocity_x", "velocity_y"]])
        return method(moving, horizon, **workers if name == "anvil" else {}).rain.values


PYSTEPS: dict[str, Method] = {
    f"pysteps {name}": partial(pysteps_nowcast, name)
    for name in ("extrapolation", "sprog", "anvil")
}


def _skill(events: Sequence[Radar], models: Sequence[Path]) -> dict[str, Any]:
    others = BASELINES | PYSTEPS | {path.stem: Nowcaster.load(path).predict for path in models}
    results, ratios = {}, []
    print(
        "| Event | Method | CSI 1 | CSI 4 | Bias 1 | Bias 4 | RMSE | MAE |",
        "|---" * 8 + "|",
        sep="\n",
    )
    for radar in events:
        name = Path(radar.name).name
        methods = results[name] = evaluate_nowcaster(Nowcaster.load(), radar, others=others)[
            "methods"
        ]
        for method, scores in methods.items():
            figures = [s[key] for key in ("csi", "bias") for s in scores["thresholds"].values()]
            cells = (f"{figure or 0:.3f}" for figure in (*figures, scores["rmse"], scores["mae"]))
            print(f"| {name} | {method} | {' | '.join(cells)} |", flush=True)
        for threshold, ours in methods[report.OURS]["thresholds"].items():
            if best := max(methods[m]["thresholds"][threshold]["csi"] or 0 for m in PYSTEPS):
                ratios.append(ours["csi"] / best)
    print(f"\nMean ratio of CSI to pysteps' best: {mean(ratios):.3f}\n")
    return results


def _time(events: Sequence[Radar], rounds: int, device: str) -> dict[str, Any]:
    methods = {
        report.OURS: Nowcaster.load(device=device).predict,
        "sprog": PYSTEPS["pysteps sprog"],
    }
    results = {}
    for radar in events:
        request = radar.context(5), 12, radar.step_minutes, radar.pixel_km
        runs = {name: partial(method, *request) for name, method in methods.items()}
        for run in runs.values():
            run()
        ours, theirs = (t.median for t in time_interleaved(runs, report.OURS, rounds).values())
        name = Path(radar.name).name
        results[name] = {report.OURS: ours, "sprog": theirs}
        print(
            f"{name} {radar.grid.shape}: {ours:.3f} s, S-PROG {theirs:.3f} s, {theirs / ours:.1f}x"
        )
    return results


def _memory(radar: Radar, copies: int) -> dict[str, float]:
    """The peak resident memory of a whole process, on Linux."""
    rain = np.tile(radar.context(5), (1, copies, copies))
    with tempfile.NamedTemporaryFile(suffix=".npy") as file:
        np.save(file.name, rain)
        given = file.name, torch.get_num_threads(), radar.step_minutes, radar.pixel_km
        printed = subprocess.check_output([sys.executable, "-c", _MEASURE, *map(str, given)])
    seconds, peak = map(float, printed.split())
    print(f"{rain.shape[1:]}: {seconds:.2f} s, {peak:.2f} GB")
    return {"pixels": rain[0].size, "seconds": seconds, "GB": peak}


def main(arguments: Sequence[str] | None = None) -> None:
    parser, parts = report.parser(__doc__), ["skill", "time", "memory"]
    parser.add_argument("data", type=Path, nargs="+", help="folders of radar files")
    parser.add_argument("--what", nargs="+", choices=parts, default=parts, help="to measure")
    parser.add_argument("--models", type=Path, nargs="+", default=[], help="to score as well")
    parser.add_argument("--copies", type=int, nargs="+", default=[1], help="to a side, for memory")
    options = parser.parse_args(arguments)
    torch.set_num_threads(options.threads)

    events = read_events(options.data)
    measures = {
        "skill": lambda: _skill(events, options.models),
        "time": lambda: _time(events, options.rounds, options.device),
        "memory": lambda: [_memory(radar, count) for radar in events for count in options.copies],
    }
    options.out.mkdir(parents=True, exist_ok=True)
    for what in options.what:
        text = json.dumps(measures[what](), indent=1)
        (options.out / f"nowcast-{what}.json").write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
