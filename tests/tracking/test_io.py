import numpy as np
import pytest

from graphtraj.runtime.errors import InputError
from graphtraj.tracking import Tracks, read_detections, read_labels, read_tracks, write_tracks
from graphtraj.tracking.folders import find_sequences

CLEAN = "780,-1,10.5,20,30,40.25,0.9\n781,-1,1200,21,31,41,0.5\n"
HEADER = "frame,id,bb_left,bb_top,bb_width,bb_height,conf\n"


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "det.txt").write_bytes(text.encode(encoding))
        return tmp_path / "det.txt"

    return save


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.strip(),
        "0," + CLEAN.replace("\n7", "\n1,7"),
        CLEAN.replace(",", ", "),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "   ").replace("780", "  780"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", " ").replace(".", ","),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", ",-1,-1,-1\n"),
        CLEAN.replace("\n", ",-4.15,-7.35,0\n"),
        CLEAN.replace("\n", "\n\n,,,,,,\n   \n"),
        CLEAN.replace("780", "7.8e+02").replace("781", "781.0"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        HEADER + CLEAN,
        "# " + HEADER + CLEAN,
        HEADER + ",,px,px,px,px,\n" + CLEAN,
        "Detections of the north door\n" + CLEAN.replace(",", " "),
        "Detections, camera 3, exported on 2 May 2026\n\n" + HEADER.upper() + CLEAN,
        "Detections of the north door camera\n" + CLEAN,
        ',Score,"Frame ID",note,x1,y1,x2,y2\n0,0.9,780,"a, b",10.5,20,40.5,60.25\n'
        "1,0.5,781,,1200,21,1231,62\n",
        "frame,cx,cy,w,h,confidence\n780,25.5,40.125,30,40.25,0.9\n781,1215.5,41.5,31,41,0.5\n",
    ],
)
def test_files_as_people_save_them(saved, text):
    rows = read_detections(saved(text))
    assert rows.frame.tolist() == [780, 781]
    assert rows.boxes.tolist() == [[10.5, 20, 30, 40.25], [1200, 21, 31, 41]]
    assert rows.score.tolist() == [0.9, 0.5]
    assert rows.category is rows.embedding is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "\n782,-1,nan,1,1,1,1\n", "line 4: left is 'nan'"),
        (CLEAN.replace("10.5", "ten"), "line 1: left is 'ten'"),
        (HEADER + CLEAN + "782,-1,5,6,7\n", "line 4: height is missing"),
        (HEADER + CLEAN + "782,-1,5,6,7", "line 4: the file ends in the middle of a row"),
        (CLEAN + "782,-1,5,6,7,8\n", "line 3: score is missing"),
        (CLEAN + "782,-1,5,6,-7,8,1", "line 3: .* negative width"),
        (CLEAN + "782.5,-1,5,6,7,8,1", "line 3: the frame is 782.5"),
        (CLEAN * 30 + "782,-1,5,6,7,8,1,2,3\n", "line 61"),
        (CLEAN.replace(",", ";").replace("1200", "1,200"), "line 2: '1,200' has a comma"),
        ("1;-1;1,020;20;30;40\n", "line 1: '1,020' has a comma"),
        (HEADER + "7," + CLEAN, "line 2: the row has 8 columns"),
        ((HEADER + "7," + CLEAN).replace(",", " "), "the header names only 7"),
        ("1,-1\n" + CLEAN, "line 1: left is missing"),
        (
            HEADER.replace("id", "note") + CLEAN + CLEAN.replace("-1", '"a'),
            "line 4: a quotation mark",
        ),
        ("1,10,20,30,40\n", "only 5 columns"),
        ("1,10,20,30,40,0.9\n", "column 6 looks like a score"),
        ("4," + CLEAN.replace("\n7", "\n4,7"), "column 3 looks like an unset id"),
        ("a,b,c,d,e,f,g\n" + CLEAN, "the header names no box"),
        (HEADER.replace("frame", "when") + CLEAN, "no column called frame"),
        (HEADER.replace(",id", ",frame") + CLEAN, "more than one column called frame"),
        ("Dear reader,\nthis is a letter.\n", "no row of numbers"),
    ],
)
def test_bad_files_are_named_with_their_line(saved, text, message):
    with pytest.raises(InputError, match=f"det.txt.*{message}"):
        read_detections(saved(text))


def test_utf_16_is_named(saved):
    with pytest.raises(InputError, match="not UTF-8"):
        read_detections(saved(CLEAN, "utf-16"))


@pytest.mark.parametrize("text", ["", "\n\n", HEADER])
def test_no_rows(saved, text):
    assert read_detections(saved(text)).boxes.shape == (0, 4)


def test_classes_as_numbers_or_names(saved):
    assert read_detections(saved(CLEAN.replace("\n", ",2,-1,-1\n"))).category.tolist() == [2, 2]
    mixed = CLEAN.replace("0.9", "0.9,-1").replace("41,0.5", "41,0.5,0")
    assert read_detections(saved(mixed)).category.tolist() == [-1, 0]
    named = "frame,x,y,w,h,label\n1,50,60,7,8,car\n1,50,60,7,8, Bus\n"
    assert read_detections(saved(named)).category.tolist() == ["car", "bus"]


def test_embeddings_in_columns_or_in_a_file(saved, tmp_path):
    embedding, table = (
        np.random.default_rng(0).random((2, 16), np.float32),
        np.loadtxt(saved(CLEAN), delimiter=","),
    )
    for spare in (0, 3):
        np.save(tmp_path / "det.npy", np.hstack([table, -np.ones((2, spare)), embedding]))
        rows = read_detections(tmp_path / "det.npy")
        np.testing.assert_array_equal(rows.embedding, embedding)
        assert rows.category is None
    np.save(tmp_path / "own.npy", embedding)
    np.testing.assert_array_equal(
        read_detections(saved(CLEAN), embeddings=tmp_path / "own.npy").embedding, embedding
    )
    with pytest.raises(InputError, match=r"own\.npy has 2 rows, but .*det\.txt has 4"):
        read_detections(saved(CLEAN + CLEAN.replace("78", "79")), embeddings=tmp_path / "own.npy")


def test_an_array_is_never_unpickled_or_trusted_for_its_size(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([[{}]]))
    with (tmp_path / "huge.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<f8", "fortran_order": False, "shape": (10**12, 7)}
        )
    for name in ("objects.npy", "huge.npy"):
        with pytest.raises(InputError, match="damaged"):
            read_detections(tmp_path / name)


def test_labels_of_each_benchmark(saved):
    mot17 = read_labels(saved("2,1,9,8,7,6,0,7,0.25\n1,1,9,8,7,6,1,1,1\n"))
    assert (mot17.scored.tolist(), mot17.category.tolist(), mot17.visibility.tolist()) == (
        [True, False],
        [1, 7],
        [1, 0.25],
    )
    for text in ("1,9,499,158,31,75,1,-4.1,-7.3,0\n", "1,9,499,158,31,75\n"):
        labels = read_labels(saved(text))
        assert (labels.id, labels.scored, labels.category, labels.visibility) == (9, True, 1, 1)
    with pytest.raises(InputError, match="line 2: frame 1 already has the id 9"):
        read_labels(saved("1,9,499,158,31,75\n" * 2))


def test_tracks_survive_writing(tmp_path):
    boxes = np.array([[0.000123, 0.5, 0.01, 0.25], [5_000_000.25, -3, 40, 100]])
    write_tracks(
        tmp_path / "out.txt", Tracks(np.array([0, 10**12]), boxes, np.array([1, 2]), np.arange(2))
    )
    assert (tmp_path / "out.txt").read_text().splitlines()[
        1
    ] == "1000000000000,2,5000000.25,-3,40,100,1,-1,-1,1"
    np.testing.assert_array_equal(read_tracks(tmp_path / "out.txt").boxes, boxes)


def test_sequence_info(tmp_path):
    (tmp_path / "det").mkdir()
    (tmp_path / "det" / "det.txt").write_text(CLEAN)
    (folder,) = find_sequences(tmp_path, "detections")
    video = folder.read()
    assert (video.fps, video.first, video.last, video.labels) == (30, 780, 781, None)
    (tmp_path / "seqinfo.ini").write_text(
        "\ufeff[Sequence]\r\nframerate = 12.5\r\nseqLength=837\r\n"
    )
    assert folder.fps() == 12.5
    assert [(half.first, half.last) for half in folder.read().halves()] == [(1, 419), (420, 837)]
    (tmp_path / "seqinfo.ini").write_text("[Sequence]\nframeRate=fast\n")
    with pytest.raises(InputError, match=r"seqinfo\.ini: cannot read frameRate"):
        folder.read()
