import json
import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread

from graphtraj.tracking import Tracker, read_detections, read_tracks, simulate_crowd
from tests.helpers import run_python, write_sequence


@pytest.fixture
def sequences(tmp_path):
    for name, seed in [("north door", 1), ("[red]yard", 2)]:
        write_sequence(tmp_path / "data" / name, simulate_crowd(6, 60, fps=10, seed=seed))
    return tmp_path / "data"


def test_help_loads_no_torch():
    code = """
import contextlib, io, sys
from graphtraj.cli import main
from graphtraj.cli.tracking import train
with contextlib.suppress(SystemExit), contextlib.redirect_stdout(io.StringIO()) as text:
    main(["--help"])
print("evaluate" in text.getvalue(), "torch" in sys.modules)
"""
    assert run_python(code) == "True False"


def test_demo(run):
    printed = run("demo")
    assert "HOTA" in printed and "constant velocity" in printed and "CSI" in printed
    for name in ("tracks", "futures", "rain"):
        assert imread(f"graphtraj-demo/{name}.png").std() > 0.05


def test_demo_without_extras(run, monkeypatch):
    for module in ("trackeval", "xarray", "netCDF4", "h5py", "pyproj", "pysteps"):
        monkeypatch.setitem(sys.modules, module, None)
    assert "-m pip install 'trackeval>=1.3'" in run("demo")


def test_a_file_a_sequence_and_a_folder_give_what_python_does(run, tmp_path, tracker):
    write_sequence(tmp_path / "data" / "yard", simulate_crowd(6, 60, fps=10), labels=False)
    for line in ["data -o all", "data/yard -o one", "data/yard/det/det.txt -o deep/er/yard.txt"]:
        run(f"track {line}")
    run("track data/yard/det/det.txt -o new/")
    texts = {Path(folder, "yard.txt").read_text() for folder in ("all", "one", "deep/er", "new")}
    assert len(texts) == 1
    expected = tracker.track_detections(read_detections("data/yard/det/det.txt"), 10)
    found = read_tracks("all/yard.txt")
    np.testing.assert_array_equal([found.frame, found.id], [expected.frame, expected.id])
    np.testing.assert_allclose(found.boxes, expected.boxes)


def test_finished_outputs_can_be_skipped(run, sequences):
    run("track data -o out")
    kept, lost = Path("out/north door.txt"), Path("out/[red]yard.txt")
    whole = lost.read_text()
    kept.write_text("mine")
    lost.unlink()
    run("track data -o out --skip-finished", warning="north door: finished already")
    assert (kept.read_text(), lost.read_text()) == ("mine", whole)


def test_no_rows_give_an_empty_file(run):
    Path("empty.txt").touch()
    run("track empty.txt -o out.txt")
    assert Path("out.txt").read_text() == ""


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("track nothing.txt -o old.txt", "nothing.txt: no such file"),
        ("track bad.txt -o old.txt", "bad.txt, line 2: top is 'x'"),
        ("track bad.txt -o ./bad.txt", "is an input"),
        ("track yard/det/det.txt -o yard/gt/gt.txt", "is an input"),
        ("track yard -o old.txt", "not a writable folder"),
        ("track yard/gt -o out", "holds no sequence"),
        ("track yard -o out --model bad.txt", "not a model file"),
        ("track yard -o out --fps 0", "frame rate"),
        ("train track yard -o yard/gt/gt.txt", "is an input"),
        ("evaluate track unlabelled", "gt.txt: no such file"),
        ("evaluate track yard --results out", "yard.txt: no such file"),
    ],
)
def test_errors_are_one_line_and_change_nothing(run, tmp_path, line, message):
    write_sequence(tmp_path / "yard", simulate_crowd(3, 9))
    write_sequence(tmp_path / "unlabelled", simulate_crowd(3, 9), labels=False)
    Path("bad.txt").write_text("1,-1,50,60,7,8,1\n2,-1,50,x,7,8,1\n")
    Path("old.txt").write_text("old")

    def files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    before, printed = files(), run(line, status=1)
    assert message in printed
    assert printed.count("\n") == 1
    assert files() == before


def test_evaluate(run, sequences):
    scores = json.loads(run("evaluate track data --json --no-baselines"))["graphtraj"]
    assert list(scores) == ["[red]yard", "north door", "all"]
    assert scores["all"]["HOTA"] > 70
    run("track data -o out")
    again = json.loads(run("evaluate track data --results out --json --no-baselines"))["results"]
    assert again["all"] == pytest.approx(scores["all"])
    live = json.loads(run("evaluate track data --json --no-baselines --delay 0"))["graphtraj"]
    assert 60 < live["all"]["HOTA"] < scores["all"]["HOTA"]
    table = run("evaluate track data --half")
    assert all(word in table for word in ("[red]yard", "graphtraj", "overlap", "IDF1"))
    assert f"{scores['all']['HOTA']:.1f} " not in table.partition("graphtraj")[2][:12]


@pytest.mark.parametrize(
    ("options", "kind"),
    [
        ("--set steps_per_epoch=2 --set num_steps=1", "HierarchyNet"),
        ("--model mpntrack --set windows_per_epoch=4 --set k=9", "LinkNetwork"),
    ],
)
def test_train_on_labels_alone_then_track(run, tmp_path, sequences, options, kind):
    write_sequence(tmp_path / "labels", simulate_crowd(4, 40), detections=False)
    options += " --half --epochs 2 --simulated 1 --resume"
    run(f"train track data --whole labels -o model {options}")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data", "labels", "model"]
    assert type(Tracker.load("model").network).__name__ == kind
    run("track data -o out --model model --rounding greedy")
    assert len(list(Path("out").iterdir())) == 2
