import json
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from graphtraj.tracking import read_tracks
from graphtraj.tracking.frames import read_frames, write_video
from tests.helpers import walkers


def test_from_yolo_labels_to_a_video_and_a_forecast(run):
    boxes, frame, _ = walkers(range(1, 31), speed=5)
    shares = np.hstack([boxes[:, :2] + boxes[:, 2:] / 2, boxes[:, 2:]]) / [1000, 800, 1000, 800]
    Path("labels").mkdir()
    for now in range(1, 31):
        np.savetxt(f"labels/clip_{now}.txt", np.insert(shares[frame == now], 0, 2, axis=1), "%g")
    assert "is an input" in run("track labels -o labels/clip_1.txt", status=1)
    assert "among the labels" in run("track labels -o labels/", status=1)
    run("track labels -o tracks.txt")
    assert "--image-size" in run("locate tracks.txt -o ground.csv --scale 0.02", status=1)
    run("track labels -o tracks.txt --fps 10 --image-size 1000 800")
    tracks = read_tracks("tracks.txt")
    np.testing.assert_allclose(tracks.boxes, boxes, atol=0.01)

    run("render tracks.txt -o tracks.mp4")
    assert len(list(read_frames("tracks.mp4"))) == 30
    Path("points.txt").write_text("0 0 0 0\n1000 0 20 0\n0 800 0 16\n1000 800 20 16\n")
    run("locate tracks.txt -o ground.csv --homography points.txt")
    run("forecast ground.csv -o futures.csv --fps 10")
    ahead = pd.read_csv("futures.csv").query("id == 1 and future == 1 and step == 5")
    np.testing.assert_allclose(ahead[["x", "y"]], [[(320 + 5 * 49) / 50, 6]], atol=0.4)


def test_names_of_classes_stay_text(run):
    boxes, frame, person = walkers(range(9), people=2)
    entries = [
        {"image_id": int(f), "bbox": list(box), "category_id": ["=cmd()", "a,b"][p]}
        for box, f, p in zip(boxes, frame, person, strict=True)
    ]
    Path("boxes.json").write_text(json.dumps(entries))
    run("track boxes.json -o out.txt")
    assert set(pd.read_csv("out.txt", header=None)[7]) == {"'=cmd()", "a,b"}
    assert sorted(read_tracks("out.txt").row) == list(range(18))


def test_the_example_draws_tracks_and_futures(run, monkeypatch):
    boxes, frame, person = walkers(range(1, 13), people=2, speed=8)
    ones, metres = np.ones(len(frame)), (boxes[:, :2] + [20, 100]) / 50
    for name in ("det", "gt"):
        Path("yard", name).mkdir(parents=True)
        table = np.column_stack([frame, person + 1, boxes, ones, metres, 0 * ones])
        np.savetxt(f"yard/{name}/{name}.txt", table[:, : 10 if name == "gt" else 7], "%g", ",")
    Path("yard/seqinfo.ini").write_text("[Sequence]\nframeRate=7\n")
    write_video("yard/video.avi", [Image.new("RGB", (800, 600))] * 12, 7)
    monkeypatch.setattr("sys.argv", ["example", "yard", "out.mp4"])
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "tracks_to_futures.py"))
    last = np.asarray(list(read_frames("out.mp4"))[-1][1])
    assert last[280:320, 480:].max() > 100 > last[:150].max()  # ahead of the first walker


def test_the_output_is_named_after_a_link_not_its_target(run):
    boxes, frame, person = walkers(range(1, 9))
    np.savetxt(
        "blob.txt", np.column_stack([frame, -1 + 0 * person, boxes, 1 + 0 * frame]), "%g", ","
    )
    Path("yard.txt").symlink_to("blob.txt")
    run("track yard.txt -o out/")
    assert [file.name for file in Path("out").iterdir()] == ["yard.txt"]
