"""Each command on a small input in a new process, and the first run ever, with nothing compiled."""

import os
import subprocess
import sys
from functools import partial
from tempfile import mkdtemp
from typing import Any

import torch

from benchmarks.sweep.families.commands import COMMANDS, arguments
from benchmarks.sweep.inputs import Draw
from benchmarks.sweep.rows import Case, Row, Target

_TASKS = "track", "forecast", "nowcast"


def _python(*words: str, **variables: str) -> str:
    """What a new process says on its standard error."""
    environment = os.environ | {"OMP_NUM_THREADS": str(torch.get_num_threads())} | variables
    ended = subprocess.run(
        [sys.executable, *words], env=environment, capture_output=True, text=True
    )
    if ended.returncode:
        raise RuntimeError(ended.stderr.strip()[-300:])
    return ended.stderr


def _start(command: str, draw: Draw, is_first: bool = False) -> Case:
    others = {"--help": ["--help"], "demo": ["demo", "-o", str(draw.folder)]}
    line, notes = others.get(command) or arguments(command, draw)[1], dict[str, Any]()
    run = partial(_python, "-m", "graphtraj.cli", *line)

    def first_run() -> None:
        notes["said"] = run(NUMBA_CACHE_DIR=mkdtemp(dir=draw.folder)).partition("\n")[0]

    floor = {"importing PyG": partial(_python, "-c", "import torch_geometric")}
    peers = floor if command in _TASKS else {}
    return Case(1, first_run if is_first else run, peers, tolerance=None, notes=notes)


_row = partial(Row, sizes=["small"], one_thread=False, rounds=0)

ROWS = [
    _row("graphtraj --help, cold", partial(_start, "--help"), target=Target(seconds=0.3), rounds=5),
    *(
        _row(
            f"graphtraj {task}, cold",
            partial(_start, task),
            target=Target(extra_seconds=1.5),
            rounds=2,
        )
        for task in _TASKS
    ),
    *(
        _row(
            f"graphtraj {task}, first run",
            partial(_start, task, is_first=True),
            target=Target(extra_seconds=20),
        )
        for task in _TASKS
    ),
    *(
        _row(f"graphtraj {command}, cold", partial(_start, command))
        for command in (*COMMANDS, "demo")
        if command not in _TASKS
    ),
]
