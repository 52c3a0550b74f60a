"""Tables as people save them give what the clean file gives, or an error that names the cause."""

import csv
from dataclasses import asdict
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as some

from graphtraj.forecasting import read_trajectories, write_forecast
from graphtraj.runtime.errors import InputError
from graphtraj.tracking import read_detections, read_labels, read_tracks, write_tracks
from graphtraj.tracking.ground import on_ground, write_positions

SPELLINGS = {
    "frame": ["frame", "Frame ID", "FRAME_NO", "frameIndex"],
    "id": ["id", "Track ID", "object_id"],
    "left": ["bb_left", "X", "x1", "Left (px)", "bbox_x"],
    "top": ["bb_top", "Y", "y1", "Top (px)", "ymin"],
    "width": ["bb_width", "W", "Width [px]"],
    "height": ["bb_height", "h", "box_height"],
    "score": ["conf", "Confidence", "score"],
    "x": ["x", "X (m)", "pos_x"],
    "y": ["y", "Y [m]", "position_y"],
}
TITLES = ["North door", "Camera 3, run 7 of 12, 25 fps", "# exported 2026-05-31 13:45", "sep=;"]


def detections(count=30):
    rng = np.random.default_rng(count)
    sides = rng.uniform([0, 0, 20, 50], [1800, 900, 80, 200], (count, 4)).round(2).T
    table = {"frame": 780 + np.arange(count) // 3, "id": -1}
    table |= zip(["left", "top", "width", "height"], sides, strict=True)
    return pd.DataFrame(table | {"score": rng.random(count).round(2)})


def walks(count=30):
    step, agent = divmod(np.arange(count), 3)
    x, y = (0.52 * step - 1.01 * agent).round(2), 1.5 * agent + 0.25
    return pd.DataFrame({"frame": 780 + 10 * step, "id": agent + 1, "x": x, "y": y})


@some.composite
def saved(draw, table):
    """The bytes of `table`, with any of the habits of people and their programs."""
    separator = draw(some.sampled_from([",", ", ", "\t", ";", " ", "    "]))
    is_spaced, has_header = separator.startswith(" "), draw(some.booleans())
    frame = draw(some.sampled_from(["{:d}", "{:.1f}", "{:.18e}"]))
    cells = table.astype(str).assign(frame=table.frame.map(frame.format))
    if "," not in separator and draw(some.booleans()):
        cells = cells.map(lambda cell: cell.replace(".", ","))
    cells = cells.iloc[draw(some.permutations(range(len(cells))))]
    if has_header:
        cells.columns = [draw(some.sampled_from(SPELLINGS[name])) for name in cells]
        extras = {"note": "ok", "speed": "3", "camera": "north"}
        cells = cells.assign(
            **{name: extras[name] for name in draw(some.sets(some.sampled_from(sorted(extras))))}
        )
        cells = cells[draw(some.permutations(sorted(cells)))]
    if draw(some.booleans()):
        cells.insert(0, "index" if is_spaced else "", [str(row) for row in range(len(cells))])
    lines = [separator.join(row) for row in cells.to_numpy()]
    for _ in range(draw(some.integers(0, 2))):
        blank = draw(some.sampled_from(["", "  ", separator * (cells.shape[1] - 1)]))
        lines.insert(draw(some.integers(0, len(lines))), blank)
    if has_header:
        names = [name.replace(" ", "_") if is_spaced else name for name in cells]
        lines = [
            *draw(some.lists(some.sampled_from(TITLES), max_size=2)),
            separator.join(names),
            *lines,
        ]
    newline = draw(some.sampled_from(["\n", "\r\n"]))
    text = newline.join(lines) + draw(some.sampled_from([newline, ""]))
    return text.encode(draw(some.sampled_from(["utf-8", "utf-8-sig"])))


def in_order(*columns):
    return sorted(np.column_stack(columns).tolist())


@pytest.fixture
def write(tmp_path):
    def write(content):
        if isinstance(content, pd.DataFrame):
            content = content.to_csv(index=False)
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@given(content=saved(detections()))
def test_detections_saved_in_any_way(write, content):
    found = read_detections(write(content))
    assert in_order(found.frame, found.boxes, found.score) == in_order(
        detections().drop(columns="id")
    )
    assert found.category is found.embedding is found.fps is None


@given(content=saved(walks()))
def test_trajectories_saved_in_any_way(write, content):
    found = read_trajectories(write(content), fps=25)
    assert in_order(found.frame, found.id, found.position) == in_order(walks())


@given(data=some.data(), kind=some.sampled_from(["detections", "walks"]))
def test_a_damaged_file_is_read_or_named_but_never_crashes(write, data, kind):
    content = bytearray(data.draw(saved(detections() if kind == "detections" else walks())))
    for _ in range(data.draw(some.integers(1, 3))):
        at = data.draw(some.integers(0, len(content)))
        content[at : at + data.draw(some.integers(0, 9))] = data.draw(
            some.sampled_from(
                [b"", b'"', b"\n", b",", b"\0", b"\xff", b"e999", b"-", b":", b"True"]
            )
        )
    read = read_detections if kind == "detections" else lambda path: read_trajectories(path, 25)
    try:
        assert len(read(write(bytes(content)))) <= 33
    except InputError as error:
        assert "table.csv" in str(error)


def test_a_file_that_is_cut_off_anywhere_in_its_last_row(write):
    whole = (
        detections()
        .assign(a=-1, b=-1, c=0.5)
        .to_csv(index=False, header=False, float_format="%.2f")
    )
    for lost in range(2, len(whole.splitlines()[-1]) + 1):
        with pytest.raises(InputError, match=r"table\.csv, line 30: the file ends in the middle"):
            read_detections(write(whole[:-lost]))
    assert len(read_detections(write(whole[:-1]))) == 30
    with pytest.raises(InputError, match="line 31: the file is damaged"):
        read_detections(write(whole + "\0" * 99))


@pytest.mark.parametrize(
    "save",
    [
        lambda table: table.set_axis(range(7), axis=1).to_csv(),
        lambda table: table.set_axis(range(7), axis=1).to_csv(index=False),
        lambda table: table.set_axis([f"V{n}" for n in range(1, 8)], axis=1).to_csv(index=False),
        lambda table: table.to_string(),
        lambda table: table.to_csv(quoting=csv.QUOTE_ALL),
        lambda table: table.rename(index=str).to_csv(
            sep=" ", index_label=False, quoting=csv.QUOTE_NONNUMERIC
        ),
    ],
)
def test_what_pandas_and_r_write(write, save):
    found = read_detections(write(save(detections())))
    assert in_order(found.frame, found.boxes, found.score) == in_order(
        detections().drop(columns="id")
    )


def dated(form, start=datetime(2026, 5, 31, 23, 59, 28)):
    return lambda seconds: seconds.map(lambda s: (start + timedelta(seconds=s)).strftime(form))


CLOCKS = [
    ("time", lambda seconds: seconds.round(3)),
    ("Time (ms)", lambda seconds: (1000 * seconds).round().astype(int)),
    ("timestamp", lambda seconds: 1_780_000_000 + seconds),
    ("timestamp", lambda seconds: 1_780_000_000_000 + (1000 * seconds).round().astype(int)),
    ("timestamp", lambda seconds: 1_780_000_000 * 10**9 + (1e9 * seconds).round().astype(int)),
    ("datetime", dated("%Y-%m-%d %H:%M:%S.%f")),
    ("Timestamp", dated("%Y-%m-%dT%H:%M:%S.%f+02:00")),
    ("time", dated("%H:%M:%S.%f", datetime(2026, 5, 31, 13, 59, 28))),
]


@pytest.mark.parametrize(("name", "clock"), CLOCKS)
@pytest.mark.parametrize("fps", [25, 30])
def test_timestamps_in_place_of_a_detections_frames(write, name, clock, fps):
    table = detections(90).query("frame != 790")
    timed = table.assign(frame=clock(table.frame / fps)).rename(columns={"frame": name})[::-1]
    texts = [timed.to_csv(index=False), timed.to_csv(index=False, header=False)]
    for text in texts[: 1 if "ms" in name else 2]:
        found = read_detections(write(text))[::-1]
        assert found.fps == fps and found.frame[0] in (1, 780)
        assert (found.frame - found.frame[0]).tolist() == (table.frame - 780).tolist()
    assert (np.diff(read_detections(write(timed), fps=2 * fps).frame) % 2 == 0).all()
    with pytest.raises(InputError, match=f"its own times, {fps} a second"):
        read_detections(write(timed), fps=10)


def test_the_tracker_takes_the_rate_of_the_timestamps(write, tracker):
    table = detections(90).assign(left=np.tile([0, 300, 600], 30), top=5, width=40, height=90)
    table = table[(table.frame < 790) | (table.frame > 798)]
    timed = table.assign(frame=table.frame / 4).rename(columns={"frame": "time_s"})
    found = tracker.track_detections(read_detections(write(timed)))
    clean = read_detections(write(table))
    np.testing.assert_equal(asdict(found), asdict(tracker.track_detections(clean, 4)))
    assert len(found) != len(tracker.track_detections(clean))


def test_times_without_a_unit_are_settled_by_an_option(write):
    table = detections(90)
    path = write(table.assign(frame=40 * table.frame).to_csv(index=False, header=False))
    with pytest.raises(InputError, match=r"40 apart, in frames, seconds or milli.*--columns"):
        read_detections(path)
    with pytest.raises(InputError, match="40 apart"):
        read_detections(path, fps=25)
    assert read_detections(path, fps=30).frame[0] == 40 * 780
    found = read_detections(path, fps=25, columns="time,id,x,y,w,h")
    assert found.frame.tolist() == table.frame.tolist()
    assert read_detections(path, columns="time_ms,id,x,y,w,h").fps == 25
    assert read_detections(path, columns="frame,id,x,y,w,h").frame[0] == 40 * 780


@pytest.mark.parametrize(("name", "clock"), CLOCKS)
def test_timestamps_in_place_of_a_walks_frames(write, forecaster, name, clock):
    table = walks()
    expected = forecaster.predict_table(read_trajectories(write(table), 25), at=850).forecast
    timed = table.assign(frame=clock(table.frame / 25)).rename(columns={"frame": name})
    texts = [timed.to_csv(index=False), timed.to_csv(index=False, header=False)]
    for text in texts[: 1 if "ms" in name else 2]:
        found = forecaster.predict_table(read_trajectories(write(text)), at=timed[name][21])
        np.testing.assert_allclose(found.forecast.paths, expected.paths, atol=1e-3)


def test_forecasts_go_on_in_dates(write, forecaster, tmp_path):
    for zone, first in [("", "2026-06-01T00:00:03.200"), ("+02:00", "2026-05-31T22:00:03.200Z")]:
        table = walks().assign(frame=dated(f"%Y-%m-%d %H:%M:%S.%f{zone}")(walks().frame / 25))
        recording = read_trajectories(write(table.rename(columns={"frame": "time"})))
        write_forecast(tmp_path / "out.csv", forecaster.predict_table(recording))
        assert pd.read_csv(tmp_path / "out.csv").time[0] == first


@pytest.mark.parametrize(
    ("names", "sides", "options"),
    [
        ("x0 y0 x1 y1", "left top right bottom", {}),
        ("xtl ytl xbr ybr", "left top right bottom", {}),
        ("x_center y_center width height", "cx cy width height", {}),
        ("x y w h", "cx cy width height", {"box_format": "cxcywh"}),
        ("xmin ymin xmax ymax width height", "left top right bottom id id", {}),
        ("cx_norm cy_norm w_norm h_norm", "cx cy width height", {"image_size": (2000, 2000)}),
        ("x1n y1n x2n y2n", "left top right bottom", {"image_size": (2000, 2000)}),
        ("a b c d", "left top right bottom", {"columns": "x1,y1,x2,y2,frame"}),
    ],
)
def test_boxes_by_header_or_by_option(write, names, sides, options):
    table = detections().eval("right = left + width\nbottom = top + height")
    table = table.eval("cx = left + width / 2\ncy = top + height / 2")
    boxes = table[sides.split()].set_axis(names.split(), axis=1) / options.get("image_size", [1])[0]
    found = read_detections(write(boxes.assign(frame=table.frame)), **options)
    np.testing.assert_allclose(found.boxes, table[["left", "top", "width", "height"]])


@pytest.mark.parametrize(
    ("text", "message", "options", "left"),
    [
        ("1;-1;1,020;20;30;40\n", "'1,020' has a comma.*--decimal", {"decimal": "."}, 1020),
        ("1;-1;1,020;20;30;40\n", "'1,020' has a comma.*--decimal", {"decimal": ","}, 1.02),
        ("1;-1;1.020;20;30;40\n", "'1.020' has a point.*--decimal", {"decimal": ","}, 1020),
        ("1;-1;1.020,5;20;30,5;40\n", "'1.020,5' has a.*--decimal", {"decimal": ","}, 1020.5),
        ('1,-1,"1,020.5",20,30,40\n', "'1,020.5' has a comma.*--decimal", {"decimal": "."}, 1020.5),
        ("1,10,20,30,40,0.9\n", "looks like a score.*--columns", {"columns": "frame,x,y,w,h"}, 10),
        (
            "0,1,1,50,6,7,8\n1,1,2,90,6,7,8\n2,2,1,51,6,7,8\n",
            "may be the frame or an index.*--columns",
            {"columns": ",frame,id,x,y,w,h"},
            50,
        ),
    ],
)
def test_what_is_ambiguous_names_the_option_that_settles_it(write, text, message, options, left):
    with pytest.raises(InputError, match=message):
        read_detections(write(text))
    assert read_detections(write(text), **options).boxes[0, 0] == left


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (
            "1,-1,50,6,7,8\n2,-1,50,6,7,8\n\n1,-1,50,6,7,8\n",
            {},
            r"line 4: a duplicate row.*at line 1",
        ),
        ("frame,x,y,w,h\n1,50,6,7,8\n2,1,050,6,7,8\n", {}, "line 3: the row has more than the 5"),
        ("frame,x1,y1,x2,y2\n1,5,6,7,8\n", {"box_format": "ltwh"}, "names boxes as xyxy"),
        ("time,x,y,w,h\n01/02/2026 10:00:00,50,6,7,8\n", {}, "line 2: the time is '01/02/2026"),
        ("time,x,y,w,h\n23:59:59.9,50,6,7,8\n00:00:00.0,50,6,7,8\n", {}, "cross midnight"),
        ("1;-1;50,5;6;7;8\n", {"decimal": "."}, "line 1: left is '50,5'"),
        ("1,-1,50,6,7,8\n", {"columns": "a,b,c,d,e,f,g"}, "has 6 columns, but --columns names 7"),
        (f"frame,x,y,w,h,class\n1,50,6,7,8,{'a' * 201}\n", {}, "line 2: class has over 200"),
        ("1," * 10**6, {}, "line 1: over 1,000,000 characters"),
    ],
    ids=range(9),
)
def test_errors_name_the_file_and_the_cause(write, text, options, message):
    with pytest.raises(InputError, match=rf"table\.csv.*{message}"):
        read_detections(write(text), **options)


def test_two_objects_on_one_spot_and_padding_are_no_duplicates(write):
    assert len(read_detections(write("1,1,50,6,7,8\n1,2,50,6,7,8\n" + "1,0,0,0,0,0\n" * 2))) == 4


def test_ids_as_text_stay_text_from_tracks_to_positions(write, tmp_path):
    path = write("frame,id,x,y,w,h\n1,=A1,50,6,7,8\n1,bob,90,6,7,8\n2,=A1,51,6,7,8\n")
    assert read_labels(path).id.tolist() == [1, 2, 1]
    write_tracks(tmp_path / "tracks.txt", read_tracks(path))
    write_positions(tmp_path / "ground.csv", on_ground(read_tracks(path), scale=0.1))
    for name in ("tracks.txt", "ground.csv"):
        ids = [line.split(",")[1] for line in (tmp_path / name).read_text().splitlines()]
        assert ids[-3:] == ["'=A1", "bob", "'=A1"]


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("space", " \u00a0\u202f")
def test_spaces_between_thousands_separate_no_columns(write, separator, space):
    rows = [f"{frame},1_010.5,20,1_100,200,Traffic light 2" for frame in range(20)]
    text = "\n".join(["frame,x1,y1,x2,y2,class", *rows, ""])
    found = read_detections(write(text.replace(",", separator).replace("_", space)))
    assert found.boxes.tolist() == [[1010.5, 20, 89.5, 180]] * 20


@pytest.mark.parametrize("separator", ",;\t")
def test_a_date_in_words_is_named_as_the_cause(write, separator):
    rows = [f"3 May 2026 10:00:{second:02},p1,{second}.5,2" for second in range(20)]
    text = "\n".join(["time,id,x,y", *rows, ""]).replace(",", separator)
    with pytest.raises(InputError, match="line 2: the time is '3 May 2026 10:00:00'"):
        read_trajectories(write(text))


@pytest.mark.parametrize(
    ("above", "row"),
    [
        ("", "{}\t7\t101 200"),
        ("", "{} ped_a\t101\t200"),
        ("Exported 2026-05-03 10:00\t\t\t\n", "{}\t7\t101\t200"),
        ("frame\tid\tx\ty\n", "{}\tCam 1 Person 2\t101\t200"),
        ("date\tframe\tid\tx\ty\n", "3 May 2026\t{}\t7\t101\t200"),
        ("frame\tid\tx y\n", "{}\t7\t101 200"),
        ("id frame y x\n", "7\t{}\t200\t101"),
    ],
)
def test_spaces_among_tabs(write, above, row):
    found = read_trajectories(write(above + "".join(row.format(n) + "\n" for n in range(9))), dt=1)
    assert found.frame.tolist() == list(range(9)) and found.position.tolist() == [[101, 200]] * 9


def test_first_rows_with_spaces_are_no_title(write):
    text = "0 7 1 2\n1 7 1 2\n" + "".join(f"{n}\t7\t1\t2\n" for n in range(2, 30))
    assert len(read_trajectories(write(text), dt=1)) == 30


def test_a_space_typed_for_a_comma_joins_no_numbers(write):
    rows = [f"{n},1,100{' ' if n == 20 else ','}200,50,120,1,1,1\n" for n in range(1, 31)]
    with pytest.raises(InputError, match="line 20: left is '100 200'"):
        read_detections(write("".join(rows)))
