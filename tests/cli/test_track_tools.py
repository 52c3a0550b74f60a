import json
from pathlib import Path

import numpy as np
import pandas as pd

from graphtraj.tracking import read_tracks, simulate_crowd
from graphtraj.tracking.frames import read_frames
from tests.helpers import walkers, write_sequence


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


def test_the_output_is_named_after_a_link_not_its_target(run):
    boxes, frame, person = walkers(range(1, 9))
    np.savetxt(
        "blob.txt", np.column_stack([frame, -1 + 0 * person, boxes, 1 + 0 * frame]), "%g", ","
    )
    Path("yard.txt").symlink_to("blob.txt")
    run("track yard.txt -o out/")
    assert [file.name for file in Path("out").iterdir()] == ["yard.txt"]


def test_a_frame_number_of_a_trillion_allocates_nothing(run, tmp_path):
    folder = write_sequence(tmp_path / "yard", simulate_crowd(3, 40))
    for file in (folder / "det/det.txt", folder / "gt/gt.txt"):
        file.write_text(file.read_text().replace("\n40,", f"\n{10**12},"))
    (folder / "seqinfo.ini").write_text(f"[Sequence]\nframeRate=2\nseqLength={10**12}\n")
    run("track yard -o out")
    run("render out/yard.txt -o yard.gif --fps 2")
    assert "HOTA" in run("evaluate track yard") and "HOTA" in run("evaluate track yard --delay 2")
    run("train track yard -o a --epochs 1 --simulated 0 --set steps_per_epoch=3")
    run("train track yard -o b --epochs 1 --simulated 0 --model mpntrack --set windows_per_epoch=4")
    assert Path("a").is_file() and Path("b").is_file()
