"""Every script in examples/ runs without arguments, and those that learn beat a baseline."""

from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread
from PIL import Image

from graphtraj.tracking import read_tracks
from graphtraj.tracking.frames import read_frames, write_video
from tests.helpers import walkers
from tests.manual.blocks import ROOT

pytestmark = pytest.mark.manual

NEEDS = {"yolo_loop": "supervision"}  # which `make peers` installs


def beats_persistence(found):
    assert min(found["errors"].values()) < 0.9 * found["errors"]["persistence"]


def beats_constant_velocity(model, picture):
    def check(found):
        scores = found["scores"]
        assert scores[model]["ade_per_agent"] < scores["constant velocity"]["ade_per_agent"]
        assert imread(picture).std() > 0.03

    return check


def links_boxes(found):
    assert found["f1"] > 0.85


def tracks_ten_people(_):
    assert 10 <= read_tracks("my-tracks.txt").id.max() < 30


def follows_eight_people(found):
    assert 8 <= len(found["identities"]) <= 14


CHECKS = {
    "layers_in_your_model": links_boxes,
    "radar_nowcast": beats_persistence,
    "rain_gauges": beats_persistence,
    "social_circle": beats_constant_velocity("ev2net", "social-circle.png"),
    "social_gan": beats_constant_velocity("social-gan", "social-gan.png"),
    "train_and_track": tracks_ten_people,
    "yolo_loop": follows_eight_people,
}
NAMES = sorted({script.stem for script in ROOT.glob("examples/*.py")} | set(CHECKS))


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.peers] * (name in NEEDS)) for name in NAMES]
)
def test_the_example_runs(name, run_script):
    if name in NEEDS:
        pytest.importorskip(NEEDS[name], reason="needs `make peers`")
    found = run_script(ROOT / "examples" / f"{name}.py")
    if name in CHECKS:
        CHECKS[name](found)


def test_futures_are_drawn_ahead_of_the_walkers(run_script):
    boxes, frame, person = walkers(range(1, 13), people=2, speed=8)
    ones, metres = np.ones(len(frame)), (boxes[:, :2] + [20, 100]) / 50
    for name in ("det", "gt"):
        Path("yard", name).mkdir(parents=True)
        table = np.column_stack([frame, person + 1, boxes, ones, metres, 0 * ones])
        np.savetxt(f"yard/{name}/{name}.txt", table[:, : 10 if name == "gt" else 7], "%g", ",")
    Path("yard/seqinfo.ini").write_text("[Sequence]\nframeRate=7\n")
    write_video("yard/video.avi", [Image.new("RGB", (800, 600))] * 12, 7)
    run_script(ROOT / "examples" / "tracks_to_futures.py", "yard", "out.mp4")
    last = np.asarray(list(read_frames("out.mp4"))[-1][1])
    assert last[280:320, 480:].max() > 100 > last[:150].max()  # ahead of the first walker
