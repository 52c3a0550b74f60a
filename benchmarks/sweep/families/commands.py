"""The commands from file to file, in this process and so without their start."""

import contextlib
import io
from collections.abc import Callable
from functools import partial

from benchmarks.sweep import files
from benchmarks.sweep.inputs import Draw
from benchmarks.sweep.rows import Case, Row
from graphtraj.cli.app import main

Input = Callable[[Draw], tuple[int, object]]  # writes a command's input: its job, and its path


def _sequence(frames: int, draw: Draw, least: int = 30) -> tuple[int, object]:
    video = draw.video(frames, least)
    return video.last, files.write_sequence(draw.folder / "crowd", video)


def _tracks(frames: int, draw: Draw) -> tuple[int, object]:
    video = draw.video(frames, 2)
    return video.last, files.write_labels(draw.folder / "tracks.txt", video)


def _walkers(steps: int, draw: Draw) -> tuple[int, object]:
    walkers = draw.walkers(steps)
    return len(walkers), files.write_walkers(draw.folder / "walkers.csv", walkers)


def _rain(frames: int, pixels: float, draw: Draw) -> tuple[int, object]:
    rain = draw.rain(frames, pixels, least=65)
    return rain.size, files.write_rain(draw.folder / "radar" / "rain.nc", rain)


_BRIEFLY = "-o {out}/model.safetensors --epochs 1 --set steps_per_epoch=2"

# Each command's input, and its other arguments.
COMMANDS: dict[str, tuple[Input, str]] = {
    "track": (partial(_sequence, 500), "-o {out}/"),
    "forecast": (partial(_walkers, 600), "-o {out}/futures.csv --fps 2.5"),
    "nowcast": (partial(_rain, 6, 2e4), "-o {out}/next.nc"),
    "locate": (partial(_tracks, 1000), "-o {out}/positions.csv --scale 0.02"),
    "render": (partial(_tracks, 5), "-o {out}/tracks.mp4"),
    "evaluate track": (partial(_sequence, 80), "--no-baselines"),
    "evaluate forecast": (partial(_walkers, 80), "--fps 2.5"),
    "evaluate nowcast": (partial(_rain, 18, 1e4), ""),
    "train track": (partial(_sequence, 1000), f"{_BRIEFLY} --simulated 0"),
    "train forecast": (partial(_walkers, 600), f"{_BRIEFLY} --fps 2.5"),
    "train nowcast": (partial(_rain, 24, 5e4), _BRIEFLY),
}


def arguments(command: str, draw: Draw) -> tuple[int, list[str]]:
    """The job and the whole command line, with the input written."""
    write, options = COMMANDS[command]
    (job, path), out = write(draw), draw.folder / "out"
    return job, [*command.split(), str(path), *(word.format(out=out) for word in options.split())]


def _run(line: list[str]) -> None:
    said = io.StringIO()
    try:
        with contextlib.redirect_stdout(said), contextlib.redirect_stderr(said):
            main(line)
    except SystemExit as end:
        if end.code:
            raise RuntimeError(said.getvalue().strip()) from None


def _command(command: str, draw: Draw) -> Case:
    job, line = arguments(command, draw)
    return Case(job, partial(_run, line))


# Training has the family of epochs.
ROWS = [
    Row(f"graphtraj {name}", partial(_command, name)) for name in COMMANDS if "train" not in name
]
