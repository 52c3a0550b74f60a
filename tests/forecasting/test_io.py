import csv
import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from graphtraj.forecasting import as_trajectories, read_trajectories, write_forecast
from graphtraj.runtime.errors import InputError

ROWS = [(10 * t, agent, 0.5 * t + 0.25, 1.5 * agent) for t in range(4) for agent in (1, 2)]


def written(tmp_path, text, name="walk.csv"):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return tmp_path / name


def lines(template, rows=ROWS):
    return "".join(template.format(*row, row[0] / 25, row[0] * 40) + "\n" for row in rows)


@pytest.mark.parametrize(
    "text",
    [
        lines("{0}.0\t{1}.0\t{2}\t{3}"),
        lines("{0:e} {1:e}  {2:e} {3:e}"),
        "\ufeffMy walk\n\nY (m),Track ID,speed,Frame,X (m)\n"
        + lines("{3},{1},9,{0},{2}", ROWS[::-1]),
        "frame;id;x;y\n" + lines("{0};{1:.1f};{2};{3}").replace(".", ",") + ";;;\n",
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    recording = read_trajectories(written(tmp_path, text), fps=25)
    assert recording.id.dtype == np.int64
    assert_array_equal(
        sorted(np.column_stack([recording.frame, recording.id, recording.position]).tolist()), ROWS
    )


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (lines("{0},{1},{2},{3}"), {"dt": 0.4}),
        ("time,id,x,y\n" + lines("{4},{1},{2},{3}"), {}),
        ("time,id,x,y\n" + lines("{4},{1},{2},{3}"), {"fps": 2.5}),
        ("t,id,x,y\n" + lines("{0},{1},{2},{3}"), {"fps": 25}),
        ("time,id,x,y,step\n" + lines("{4},{1},{2},{3},{2}"), {}),
        ("id,person,time,x,y\n" + lines("{0}{1},{1},{4},{2},{3}"), {}),
        ("track_id,frame_id,timestamp_ms,x,y\n" + lines("{1},{0},{5},{2},{3}"), {}),
        ("timestamp_ms,id,x,y\n" + lines("{5},{1},{2},{3}"), {}),
        ("frame,time,id,x,y\n" + lines("{0},{4},{1},{2},{3}"), {}),
    ],
)
def test_the_time_step_comes_from_an_option_or_the_file(tmp_path, text, options, recwarn):
    recording = read_trajectories(written(tmp_path, text), **options)
    assert recording.spacing / recording.fps == pytest.approx(0.4) and not recwarn


def test_the_time_step_is_never_assumed_silently(tmp_path):
    with pytest.warns(UserWarning, match="10 apart in frame, which is taken as 0.4 s"):
        assert read_trajectories(written(tmp_path, lines("{0},{1},{2},{3}"))).fps == 25
    every_6 = lines("{0},{1},{2},{3}", [(row[0] * 0.6, *row[1:]) for row in ROWS])
    with pytest.warns(UserWarning, match="6 apart"):  # the benchmark's name, but another file
        read_trajectories(written(tmp_path, every_6, "biwi_eth.txt"))
    at_25_hz = written(tmp_path, "".join(f"{t},1,{0.05 * t},0\n" for t in range(50)))
    with pytest.raises(InputError, match=r"0\.125 m/s.*--fps"):
        read_trajectories(at_25_hz)


@pytest.mark.parametrize("every", [1, 6, 10])
def test_rows_at_any_spacing_give_one_forecast(tmp_path, forecaster, every):
    text = "".join(f"{f},1,{0.05 * f},{0.02 * f}\n" for f in range(0, 121, every))
    result = forecaster.predict_table(read_trajectories(written(tmp_path, text), fps=25))
    expected = forecaster.predict(np.arange(50, 121, 10)[None, :, None] * [0.05, 0.02])
    assert_allclose(result.forecast.paths, expected.paths, atol=1e-3)


def test_trajnet(tmp_path):
    records = [{"scene": {"id": 0, "p": 1, "s": 0, "e": 30, "fps": 2.5, "tag": [1, []]}}]
    records += [{"track": dict(zip("fpxy", row, strict=True))} for row in ROWS]
    text = "\n".join(map(json.dumps, records)) + "\n\n"
    recording = read_trajectories(written(tmp_path, text, "a.ndjson"))
    assert recording.fps == 25
    assert_array_equal(np.column_stack([recording.frame, recording.id, recording.position]), ROWS)
    with pytest.raises(InputError, match=r"a\.ndjson, line 9: expected"):
        read_trajectories(written(tmp_path, text[:-9], "a.ndjson"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            lines("{0},{1},{2},{3}") + "\n10,2,0,0\n",
            r"walk.csv, line 10: id 2 is in frame 10 twice \(also at line 4\)",
        ),
        (lines("{0},{1},{2},{3}") + "40,1,nan,0\n", "line 9: x is 'nan'"),
        (lines("{0},{1},{2},{3}") + "40,1,2\n", "line 9: y is missing"),
        (lines("{0},{1},{2},{3}") + "40,#REF!,2,2\n", "line 9: id is missing"),
        ("".join(f"{t},1,{t / 20},0\n" for t in range(30)) + "30,l,2,0\n", "line 31: id is 'l'"),
        (lines("{0},{1},{2},{3}") + "40,,2,2\n", "line 9: id is missing"),
        ("frame,id,x,y\n0,a,n/a,1\n" + lines("{0},p{1},{2},{3}"), "line 2: x is 'n/a'"),
        ("frame,id,x,y\n#REF!,a,1,1\n" + lines("{0},p{1},{2},{3}"), "line 2: frame is '#REF!'"),
        ("time,id,x,y\n" + lines("{4},{1},{2},{3}"), "its own times, 0.4 s apart"),
        (lines("{0},1{0}{1},{2},{3}"), "every row has another id"),
        (lines("{0},{1},{2},0,{3}"), "without a header there must be 4 columns"),
        ("frame,id,lat,lon\n" + lines("{0},{1},{2},{3}"), "no column for x, y"),
        (lines("{0},{1},{0}00,{3}"), "must be in metres"),
    ],
)
def test_bad_tables(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_trajectories(written(tmp_path, text), fps=25)


@pytest.mark.parametrize(
    "ids", [["007", "7"], ["1.1", "1.10"], ["9007199254740993", "9007199254740992"]]
)
def test_ids_that_look_alike_stay_apart(tmp_path, ids):
    path = written(tmp_path, "".join(f"0,{name},1,2\n" for name in ids))
    assert list(map(str, read_trajectories(path, dt=0.4).id)) == ids


def test_the_csv_holds_the_forecast_and_ids_stay_text(tmp_path, forecaster):
    ids = ["=1+1", 'a "b", 5%d']
    recording = as_trajectories([0, 10, 10], [ids[0], *ids], [[0, 0], [0.5, 0], [3, 3]], 25)
    write_forecast(tmp_path / "out.csv", result := forecaster.predict_table(recording))
    with (tmp_path / "out.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["id", "future", "probability", "step", "frame", "x", "y"]
    assert [row[0] for row in rows] == ["'=1+1"] * 240 + [ids[1]] * 240
    numbers = np.array([row[1:] for row in rows], float).reshape(2, 20, 12, 6)
    assert_allclose(numbers[..., 4:], result.forecast.paths, atol=1e-4)
    assert_allclose(numbers[:, :, 0, 1], result.forecast.probability, rtol=1e-5)
    assert_array_equal(numbers[1, 3, :, [0, 2, 3]], [[4] * 12, range(1, 13), range(20, 140, 10)])
