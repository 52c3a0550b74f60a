import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from PIL import Image

from graphtraj import Forecaster
from graphtraj.forecasting import simulate_walkers


@pytest.fixture
def walkers(tmp_path):
    walkers = simulate_walkers(12, 80)
    x, y = walkers.position.T
    table = pd.DataFrame({"frame": 6 * walkers.frame, "id": walkers.id, "x": x, "y": y})
    table.to_csv(tmp_path / "walk.csv", index=False)
    return walkers


def test_forecast_gives_what_python_does(run, walkers, forecaster):
    run("forecast walk.csv -o out/all.csv --fps 15 --plot out/all.png")
    table = pd.read_csv("out/all.csv")
    last, forecast = forecaster.predict_table(walkers)
    assert np.allclose(table[["x", "y"]], forecast.paths.reshape(-1, 2), atol=1e-4)
    assert table.frame[::240].tolist() == (6 * last.frame + 6).tolist()
    assert imread("out/all.png").std() > 0.03

    run("forecast walk.csv -o then.csv --dt 0.4 --at 180 --plot then.gif")
    assert set(pd.read_csv("then.csv").id) == set(walkers.id[walkers.frame == 30])
    with Image.open("then.gif") as animation:
        assert animation.n_frames == 13


def test_a_table_without_rows(run):
    Path("empty.csv").write_text("frame,id,x,y\n")
    run("forecast empty.csv -o out.csv --plot out.png")
    assert Path("out.csv").read_text() == "id,future,probability,step,frame,x,y\n"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("forecast walk.csv -o walk.csv", "is an input"),
        ("forecast walk.csv -o out.csv --plot out.txt", "must end in"),
        ("forecast walk.csv -o out.csv --fps 15 --at 9000", "nobody is present"),
        ("forecast walk.csv -o out.csv --fps 15 --dt 1", "either"),
        ("forecast walk.csv -o out.csv --model walk.csv", "not a model file"),
        ("train forecast walk.csv -o out.csv --set clip=high", "clip must be a number"),
        ("train forecast walk.csv -o out.csv --leave-out eth", "ETH/UCY's files"),
    ],
)
def test_errors_leave_nothing_behind(run, walkers, line, message):
    before = Path("walk.csv").read_bytes()
    assert message in run(line, status=1)
    assert list(Path().iterdir()) == [Path("walk.csv")] and Path("walk.csv").read_bytes() == before


def test_train_and_evaluate(run, walkers):
    sizes = "--steps-per-epoch 2 --set channels=16 --set num_layers=1 --set jitter=0"
    run(f"train forecast walk.csv -o m --model msn --no-circle {sizes} --epochs 1")
    network = Forecaster.load("m").network
    assert network.circle is None and network.core.channels == 16 and not Path("m.ckpt").exists()

    report = json.loads(run("evaluate forecast walk.csv --model m --json --protocol social-gan"))
    assert (report["protocol"], report["trained_on"]) == ("social-gan", ["walk.csv"])
    assert list(report["scores"]["all"]) == ["msn", "constant velocity", "k-means"]
    printed = run("evaluate forecast walk.csv")
    assert all(
        words in printed for words in ("Protocol standard", "per agent", "per scene", "Collide")
    )


def test_the_shipped_weights_are_known_to_have_seen_the_benchmark(run, real_data):
    report = json.loads(run(f"evaluate forecast {real_data}/ethucy --scene zara1 --json"))
    assert report["trained_on"] == ["crowds_zara01.txt"]
    scores = report["scores"]["zara1"]
    assert scores["default"]["ade_per_agent"] < scores["k-means"]["ade_per_agent"] < 0.22
