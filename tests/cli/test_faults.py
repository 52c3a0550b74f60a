"""Commands in a process of their own, when the disk fills, memory runs out or they are stopped."""

import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from graphtraj.runtime.arrays import MOST_ROWS
from graphtraj.tracking import simulate_crowd
from tests.helpers import write_sequence

pytestmark = [
    pytest.mark.processes,
    pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's limits"),
]
TRACK, FORECAST = "track yard/det/det.txt", "forecast walk.csv --fps 25"
TRAIN = "train forecast walk.csv --fps 25 --epochs 1 --steps-per-epoch 1"
# Set after the imports, whose address space depends on the build of torch.
MEMORY_CAP = """
import graphtraj.tracking, graphtraj.forecasting, torch
torch.set_num_threads(1)
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 200 * 2**20,) * 2)
"""


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Runs a command after some Python, and checks that the earlier output is as it was."""
    monkeypatch.chdir(tmp_path)
    write_sequence(tmp_path / "yard", simulate_crowd(6, 60))
    Path("walk.csv").write_text("".join(f"{10 * t},1,{t / 2},0\n" for t in range(30)))
    Path("out").mkdir()
    Path("out/old").write_text("old")

    def run(line, before=""):
        code = f"import os, resource\n{before}\nfrom graphtraj.cli import main\nmain()"
        arguments = [sys.executable, "-c", code, *line.split(), "-o", "out/old"]
        done = subprocess.run(arguments, capture_output=True, text=True, timeout=240)
        assert Path("out/old").read_text() == "old" and "Traceback" not in done.stderr
        return done.returncode, done.stderr, len(list(Path("out").iterdir())) - 1

    return run


@pytest.mark.parametrize("line", [TRACK, FORECAST, TRAIN])
def test_a_full_disk(command, line):
    status, printed, leftovers = command(
        line, "resource.setrlimit(resource.RLIMIT_FSIZE, (999, 999))"
    )
    assert (status, leftovers) == (1, 0)
    assert "out/old" in printed and "was not written" in printed


@pytest.mark.parametrize(
    ("sent", "expected"),
    [(signal.SIGINT, (130, 0)), (signal.SIGTERM, (143, 0)), (signal.SIGKILL, (-9, 1))],
)
def test_a_signal_while_the_output_is_written(command, sent, expected):
    # A shell's background job, as this run may be, ignores Ctrl-C.
    listen = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    send = f"os.fsync = lambda _: os.kill(os.getpid(), {sent:d})"
    status, _, leftovers = command(FORECAST, f"{listen}\n{send}")
    assert (status, leftovers) == expected


@pytest.mark.parametrize("line", ["track big.csv", "forecast big.csv --fps 25"])
def test_under_a_memory_cap(command, line):
    Path("big.csv").write_bytes(b"frame,id,x,y,w,h\n" + b"1,1,9,8,7,6\n" * MOST_ROWS)
    assert command(line, MEMORY_CAP)[:2] == (
        1,
        "Error: big.csv has over 20,000,000 lines, the limit. Split it by time\n",
    )
    Path("big.csv").write_bytes(b"frame,id,x,y,w,h\n" + b"1,1,9,8,7,6\n" * (MOST_ROWS // 2))
    status, printed, _ = command(line, MEMORY_CAP)
    Path("big.csv").unlink()
    assert status == 1 and "not enough memory" in printed


def test_an_array_past_the_limit_is_refused_under_a_memory_cap(command):
    np.lib.format.open_memmap(
        "big.npy", "w+", np.float64, (10**9, 7)
    )  # sparse, so it takes no room
    assert command("track big.npy", MEMORY_CAP)[:2] == (
        1,
        "Error: big.npy has 56.0 GB, and the limit is 8 GB\n",
    )
