import json
import resource
from pathlib import Path

import numpy as np
import pytest
import xarray
from PIL import Image

from graphtraj.nowcasting import output, simulate_rain
from tests.nowcasting.files import times, write_frame, write_series

RAIN = simulate_rain(18, 64).read(range(18))


def written(path="out.nc"):
    return xarray.load_dataset(path)


def test_ten_frames_in_and_six_out_from_the_past_alone(run, tmp_path, nowcaster):
    for step in range(12):
        write_series(
            tmp_path / "in" / f"{20 - step}.nc", RAIN[step : step + 1], when=times(12)[[step]]
        )
    for _ in range(2):  # the second run must not read the first one's outputs
        run("nowcast in -o in/out.nc --horizon 6 --at 2024-05-02T02:29:57+02:00")
        out = written("in/out.nc")
        np.testing.assert_array_equal(out.precipitation_rate, nowcaster.predict(RAIN[:10], 6))
        np.testing.assert_array_equal(out.time, times(16)[10:])
    with Image.open("in/out.gif") as animation:
        assert animation.n_frames == 12


def test_a_missing_step_is_handled_and_named(run, tmp_path, nowcaster):
    kept, gappy = [0, 1, 2, 4, 5], RAIN[:6].copy()
    write_series(tmp_path / "a.nc", RAIN[kept], when=times(6)[kept])
    gappy[3] = np.nan
    run("nowcast a.nc -o out.nc --no-animation", warning="no frame 10 minutes before")
    np.testing.assert_array_equal(written().precipitation_rate, nowcaster.predict(gappy))


def test_an_array_needs_its_unit_and_gets_lead_times(run):
    np.save("a.npy", RAIN / 6)
    assert "--unit" in run("nowcast a.npy -o out.nc", 1)
    run("nowcast a.npy -o out.nc --unit mm/10min --step-minutes 10 --pixel-km 1 --no-animation")
    assert written().precipitation_rate.dims == ("forecast_period", "y", "x")


def test_nothing_is_overwritten(run, tmp_path):
    before = write_series(tmp_path / "a.nc", RAIN).read_bytes()
    Image.new("L", (2, 2)).save("out.gif")
    assert "is an input" in run("nowcast a.nc -o a.nc", 1)
    assert "is an input" in run("train nowcast a.nc -o a.nc", 1)
    assert "out.gif is no nowcast" in run("nowcast a.nc -o out.nc", 1)
    write_series(tmp_path / "b.nc", RAIN)
    assert "b.nc is no nowcast" in run("nowcast a.nc -o b.nc", 1)
    assert Path("a.nc").read_bytes() == before and not Path("out.nc").exists()


def test_sequences_of_one_name_keep_their_outputs(run, tmp_path):
    for place in ("north", "south"):
        (tmp_path / place).mkdir()
        write_series(tmp_path / place / "radar" / "a.nc", RAIN[:6])
    assert "would both give radar.nc" in run("nowcast north south -o out/", 1)
    for _ in range(2):
        run("nowcast north -o out/ --no-animation")
    before = Path("out/radar.nc").read_bytes()
    assert "another sequence" in run("nowcast south -o out/ --skip-finished", 1)
    assert Path("out/radar.nc").read_bytes() == before


def test_a_file_that_is_being_written_is_named_and_can_be_passed(run, tmp_path, nowcaster):
    levels = np.nan_to_num(RAIN[:4]).astype(np.uint8)
    *_, last = [write_frame(tmp_path / "in", frame, n, "nc") for n, frame in enumerate(levels)]
    last.write_bytes(last.read_bytes()[:5000])
    assert f"{last.name} is damaged, is still being written" in run("nowcast in -o out.nc", 1)
    run("nowcast in -o out.nc --at 2024-05-01T23:55 --no-animation")
    np.testing.assert_array_equal(written().precipitation_rate, nowcaster.predict(levels[:3]))


def test_frames_that_give_no_nowcast_are_named(run, tmp_path):
    write_series(tmp_path / "a.nc", RAIN[:3], when=times(99)[[0, 1, 98]])
    assert "a.nc, frame 2: motion needs two frames" in run("nowcast a.nc -o out.nc", 1)


@pytest.mark.parametrize("room", [0, 3000, 30_000])
def test_a_full_disk_leaves_the_earlier_outputs_whole(run, tmp_path, room):
    write_series(tmp_path / "in" / "a.nc", RAIN)
    run("nowcast in -o out.nc")
    before = {path: path.read_bytes() for path in tmp_path.glob("*.*")}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        errors = run("nowcast in -o out.nc", 1), run("train nowcast in -o model", 1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "out.nc: File too large" in errors[0] and "has no room for" in errors[1]
    assert {path: path.read_bytes() for path in tmp_path.glob("*.*")} == before


def test_ctrl_c_while_writing_leaves_the_earlier_output_whole(run, tmp_path, monkeypatch):
    def interrupted(*arguments):
        describe(*arguments)
        raise KeyboardInterrupt

    write_series(tmp_path / "in" / "a.nc", RAIN)
    run("nowcast in -o out.nc --no-animation")
    before, describe = Path("out.nc").read_bytes(), output._describe
    monkeypatch.setattr(output, "_describe", interrupted)
    run("nowcast in -o out.nc --horizon 2", 130)
    assert [path.read_bytes() for path in tmp_path.glob("*.*")] == [before]


def test_train_and_evaluate(run, tmp_path):
    write_series(tmp_path / "data" / "a.nc", RAIN)
    quick = "--epochs 1 --set steps_per_epoch=2 --set crop=24"
    run(f"train nowcast data -o new/model --from shipped {quick}")
    assert [path.name for path in Path("new").iterdir()] == ["model"]
    assert "width" in run(f"train nowcast data -o other --set width=3 {quick}", 1)
    line = "evaluate nowcast data --model new/model --threshold 1 --threshold 500 --horizon 3"
    (event,) = json.loads(run(f"{line} --json", warning="was trained on")).values()
    assert list(event["methods"]) == ["graphtraj", "persistence", "extrapolation"]
    ours = event["methods"]["graphtraj"]
    assert event["cases"] == 2 and ours["thresholds"]["500"]["csi"] is None
    assert f"{ours['leads'][2]['thresholds']['1']['fss']:.3f}" in run(f"{line} --by-lead")
