"""Two real processes on this machine's loopback, as torchrun, SLURM and Lightning start them."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

from graphtraj.cli import main
from graphtraj.nowcasting import simulate_rain
from graphtraj.runtime.devices import Hardware
from graphtraj.runtime.errors import InputError
from graphtraj.runtime.ranks import ranks
from graphtraj.tracking import Tracker, simulate_crowd
from tests.helpers import write_sequence
from tests.nowcasting.files import write_series
from tests.runtime.replicas import TRAINERS

pytestmark = pytest.mark.processes
ENVIRONMENT = os.environ | {
    "OMP_NUM_THREADS": "1",
    "GLOO_SOCKET_IFNAME": "lo",
    "PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[2]), *sys.path]),
}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


def python(line, status=0, **environment):
    done = subprocess.run(
        [sys.executable, *line.split()],
        capture_output=True,
        text=True,
        timeout=400,
        env=ENVIRONMENT | environment,
    )
    assert done.returncode == status, done.stderr[-3000:]
    return done


def torchrun(line, status=0, **environment):
    launcher = "-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1"
    return python(f"{launcher} --master-port {free_port()} -m {line}", status, **environment)


def srun(line):
    """As SLURM would start one task on each of two nodes. Gives what each printed."""
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port(), "SLURM_LOCALID": "0"}
    shared |= {f"SLURM_{n}": "2" for n in ("NTASKS", "NNODES", "STEP_NUM_TASKS", "STEP_NUM_NODES")}
    shared |= {"SLURM_JOB_ID": "7", "SLURM_NTASKS_PER_NODE": "1"}
    tasks = [
        subprocess.Popen(
            [sys.executable, "-m", *line.split()],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            env=ENVIRONMENT | shared | {"SLURM_PROCID": rank, "SLURM_NODEID": rank},
        )
        for rank in "01"
    ]
    printed = [task.communicate(timeout=400)[0] for task in tasks]
    assert [task.returncode for task in tasks] == [0, 0], printed
    return printed


@pytest.fixture
def sequences(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed in range(3):
        write_sequence(tmp_path / "data" / f"yard{seed}", simulate_crowd(4, 40, fps=10, seed=seed))


def alone(line, capsys):
    with pytest.raises(SystemExit) as exit_:
        main(line.split())
    assert exit_.value.code == 0
    return capsys.readouterr().out


def test_replicas_stay_equal_and_a_killed_run_ends_as_an_unbroken_one(tmp_path):
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    for folder in (whole, broken):
        folder.mkdir()
    torchrun(f"tests.runtime.replicas {whole} {' '.join(TRAINERS)}")
    for name, train in TRAINERS.items():
        first, second = (torch.load(whole / f"{name}-{rank}.pt") for rank in range(2))
        assert_close(first, second, atol=0, rtol=0)
        key, single = next(train().network.named_parameters())
        assert not torch.equal(first[f"network.{key}"], single)  # it saw other batches too
    with pytest.raises(InputError, match="different processes"):
        TRAINERS["tracker"](checkpoint=whole / "tracker.ckpt", resume=True)

    torchrun(f"tests.runtime.replicas {broken} social-gan", 1, STOP_AT="3")
    assert [file.name for file in broken.iterdir()] == ["social-gan.ckpt"]
    torchrun(f"tests.runtime.replicas {broken} social-gan")
    assert_close(*(torch.load(f / "social-gan-1.pt") for f in (whole, broken)), atol=0, rtol=0)


@pytest.mark.usefixtures("sequences")
def test_one_process_writes_the_model_however_they_were_started():
    line = "graphtraj.cli train track data --epochs 1 --simulated 0 --set steps_per_epoch=2 -o"
    assert [text.count("Wrote") for text in srun(f"{line} by-slurm")] == [1, 0]
    done = python(f"-m {line} by-lightning --devices 2", MASTER_PORT=free_port())
    assert done.stderr.count("Wrote") == done.stderr.count("Epoch 1/1") == 1
    assert sorted(file.name for file in Path().iterdir()) == ["by-lightning", "by-slurm", "data"]
    assert_close(
        *(Tracker.load(name).network.state_dict() for name in ("by-lightning", "by-slurm"))
    )


@pytest.mark.usefixtures("sequences")
def test_ranks_share_a_folder_and_score_as_one_process_does(capsys):
    printed = srun("graphtraj.cli track data -o shared")
    assert [text.count("tracks, in") for text in printed] == [2, 1]
    alone("track data -o single", capsys)
    for file in Path("single").iterdir():
        assert file.read_text() == Path("shared", file.name).read_text()

    line = "evaluate track data --json --no-baselines"
    assert json.loads(torchrun(f"graphtraj.cli {line}").stdout) == json.loads(alone(line, capsys))
    Path("data/yard1/det/det.txt").write_text("1,-1,5,x,7,8,1\n")
    failed = torchrun(f"graphtraj.cli {line}", 1)
    assert "Error: data/yard1/det/det.txt, line 1" in failed.stderr and not failed.stdout


def test_ranks_share_radar_sequences(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name in ("north", "south"):
        rain = simulate_rain(9, 64, seed=ord(name[0])).read(range(9))
        (tmp_path / "radar").mkdir(exist_ok=True)
        write_series(tmp_path / "radar" / name / "rain.nc", rain)
    printed = srun("graphtraj.cli nowcast radar/north radar/south -o out/ --no-animation")
    assert ["north.nc" in printed[0], "south.nc" in printed[1]] == [True, True]
    assert sorted(file.name for file in Path("out").iterdir()) == ["north.nc", "south.nc"]
    line = "evaluate nowcast radar/north radar/south --horizon 2 --json"
    notice, scores = srun(f"graphtraj.cli {line}")[0].split("\n", 1)
    assert notice == "Process 1 of 2 takes 1 of 2 inputs"
    assert json.loads(scores) == json.loads(alone(line, capsys))


def test_a_batch_script_is_one_process(monkeypatch):
    monkeypatch.setenv("SLURM_NTASKS", "4")
    monkeypatch.setenv("SLURM_PROCID", "0")
    assert ranks().size == Hardware().processes == 1
