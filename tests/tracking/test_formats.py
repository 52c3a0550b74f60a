"""YOLO, COCO and KITTI files of the same boxes."""

import json

import numpy as np
import pytest

from graphtraj.runtime.errors import InputError
from graphtraj.tracking import read_detections, read_labels

FRAMES, BOXES = [2, 2, 10], [[10, 20, 30, 40], [100, 50, 20, 10], [12, 20, 30, 40]]
KITTI = "{} 0 0 -1.5 {} {} {} {} 1.5 1.6 3.6 -6 0.6 38 1.3"


def write(folder, files):
    folder.mkdir(exist_ok=True, parents=True)
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder


def assert_the_boxes(found):
    found = found[found.usable_rows()]
    assert found.frame.tolist() == FRAMES
    np.testing.assert_allclose(found.boxes, BOXES)


@pytest.mark.parametrize(
    ("end", "score"), [("", None), (" 0.5", 0.5), (" 0.5 7", 0.5), (" 7", None)]
)
def test_yolo_folder(tmp_path, end, score):
    files = {
        "cam1_10.txt": f"\ufeff0 0.135 0.4 0.15 0.4{end}\r\n\r\n",
        "cam1_2.txt": f"0 0.125 0.4 0.15 0.4{end}\n3  0.55 0.55 0.1 0.1{end}",
        "cam1_3.txt": "",
        "classes.txt": "person\n",
    }
    write(tmp_path / "labels", files)
    found = read_detections(tmp_path, image_size=(200, 100))
    assert_the_boxes(found)
    assert sorted(found.category) == [0, 0, 3]
    assert found.score is None if score is None else (found.score == score).all()


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a_1.txt": "", "b_2.txt": ""}, "not two frames of one video"),
        ({"c1_1.txt": "", "c2_2.txt": ""}, "not two frames of one video"),
        ({"1.txt": "", "01.txt": ""}, "not two frames of one video"),
        ({"1.txt": "0 .5 .5 .1 .1\n0 .5 .5 .1"}, "1.txt, line 2: the row has 4 values"),
        ({"1.txt": "0" + " .5" * 10}, "YOLO's boxes have 5 to 7"),
        ({"1.txt": "\n0 .5 x .1 .1"}, "1.txt, line 2: a value is not a finite number"),
        ({"1.txt": "0 50 50 10 10"}, "shares of the image"),
        ({"notes.txt": "hello"}, "no label file"),
    ],
)
def test_bad_label_folders(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        read_detections(write(tmp_path, files))


@pytest.mark.parametrize("name", ["{}_cam1.txt", "v2_mp4-{0:04}_jpg.rf.a{0}f3.txt"])
@pytest.mark.parametrize("score", ["", " 0.5"])
def test_yolo_names_and_rows_that_only_sometimes_have_a_track(tmp_path, name, score):
    files = {name.format(2): f"0 .5 .5 .1 .1{score}", name.format(10): f"0 .5 .5 .1 .1{score} 1"}
    found = read_detections(write(tmp_path, files))
    assert sorted(found.frame) == [2, 10] and (found.score is None) == (score == "")


@pytest.mark.parametrize("kind", ["numbers", "names", "data set"])
def test_coco(tmp_path, kind):
    ids = {"numbers": FRAMES, "names": [f"v3_{f:04}" for f in FRAMES], "data set": [9, 9, 4]}[kind]
    content = [
        {"image_id": image, "category_id": 1, "bbox": box, "score": 0.9}
        for image, box in zip(ids, BOXES, strict=True)
    ]
    if kind == "data set":
        images = [{"id": 9, "file_name": "a/002.jp2"}, {"id": 4, "file_name": "a/010.jp2"}]
        content = {"images": images, "annotations": content}
    found = read_detections(write(tmp_path, {"r.json": json.dumps(content)}) / "r.json")
    assert_the_boxes(found)
    assert found.score.tolist() == [0.9] * 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[{"image_id": 1,\n "bbox": [1, 2', "not valid JSON.*line 2"),
        ('{"a": 1}', "no list of boxes"),
        ('[{"image_id": 1, "bbox": [1, 2, 3, 4]}, {"image_id": 1}]', "entry 2: bbox is missing"),
        ('[{"image_id": 1, "bbox": [1, 2, 3]}]', "entry 1: bbox must be"),
        ('[{"image_id": 1, "bbox": [1, 2, -3, 4]}]', "entry 1: the box"),
        ('[{"image_id": 1, "bbox": [1, 2, 3, 4], "score": "n/a"}]', "entry 1: score must be"),
        ('[{"image_id": [1], "bbox": [1, 2, 3, 4]}]', "not as in COCO"),
    ],
)
def test_bad_coco(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_detections(write(tmp_path, {"r.json": text}) / "r.json")


def test_kitti(tmp_path):
    rows = [(2, -1, KITTI.format("DontCare", 5, 5, 9, 9))] + [
        (frame, number % 2, KITTI.format(["Car", "Van"][number % 2], x, y, x + w, y + h))
        for number, (frame, (x, y, w, h)) in enumerate(zip(FRAMES, BOXES, strict=True))
    ]
    file = write(tmp_path, {"0.txt": "".join(f"{f} {i} {r}\n" for f, i, r in rows)}) / "0.txt"
    by_frame = {f"{f:06}.txt": "\n".join(r for g, _, r in rows if g == f) for f in FRAMES}
    for source in (file, write(tmp_path / "objects", by_frame)):
        found = read_detections(source)
        assert_the_boxes(found)
        assert found.category[found.usable_rows()].tolist() == ["car", "van", "car"]
    assert read_labels(file).id.tolist() == [0, 1, 0]


def test_yolo_rows_with_the_score_first_and_rows_written_twice(tmp_path):
    files = {
        "2.txt": "0 .9 .125 .4 .15 .4\n3 .8 .55 .55 .1 .1\n",
        "10.txt": "0 .95 .135 .4 .15 .4\n",
    }
    assert_the_boxes(read_detections(write(tmp_path, files), image_size=(200, 100)))
    with pytest.raises(InputError, match=r"2\.txt, line 3: a duplicate row"):
        read_detections(write(tmp_path, {"2.txt": 2 * files["2.txt"]}))
