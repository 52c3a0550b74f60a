import gzip
import shutil
from pathlib import Path

import netCDF4
import numpy as np
import pytest
import xarray
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from graphtraj.nowcasting import read_events, read_radar, write_nowcast
from graphtraj.runtime.errors import InputError
from tests.nowcasting.files import PLAIN, START, times, write_odim, write_series

RAIN = np.random.default_rng(0).integers(0, 20, (4, 6, 5)) / 2
RAIN[:, 0, 0] = np.nan


def everything(radar):
    return radar.read(range(radar.last + 1))


def with_bounds(dataset):
    end = dataset.time.values
    dataset["bounds"] = ("time", "ends"), np.stack([end - np.timedelta64(10, "m"), end], 1)
    dataset.time.attrs["bounds"] = "bounds"
    dataset.time.encoding["units"] = "minutes since 2024-01-01"
    return dataset


@pytest.mark.parametrize(
    ("units", "factor", "options"),
    [
        ("mm/hr", 1, {"edit": lambda d: d.isel(time=[2, 0, 3, 1])}),
        ("kg m**-2 s**-1", 1 / 3600, {"edit": lambda d: d.transpose("y", "x", "time")}),
        ("m s-1", 1 / 3.6e6, {"edit": lambda d: d.assign(rr=d.rr.expand_dims("height"))}),
        ("mm/5min", 1 / 12, {"edit": lambda d: d.assign(quality=(d.rr.dims, RAIN))}),
        ("mm/day", 24, {"format": "NETCDF3_CLASSIC"}),
        ("mm", 1 / 6, {"edit": with_bounds}),
        ("MM/H", 1, {"encoding": {"rr": {"dtype": "i2", "scale_factor": 0.5, "_FillValue": -1}}}),
    ],
)
def test_netcdf_as_people_write_it(tmp_path, units, factor, options):
    radar = read_radar(write_series(tmp_path / "a.nc", RAIN * factor, units, **options))
    assert_allclose(everything(radar), RAIN, rtol=1e-6)
    assert (radar.step_minutes, radar.pixel_km, radar.frames[0].time) == (5, 1, START)


def stored_as(dtype, fill, **attrs):
    def edit(dataset):
        packed = (2 * dataset.rr).fillna(fill).astype(dtype)
        return dataset.assign(rr=packed.assign_attrs(dataset.rr.attrs | attrs))

    return edit


def timed(values, **attrs):
    return lambda dataset: dataset.assign_coords(time=("time", values, attrs))


def beside(**fields):
    return lambda d: d.assign(
        {name: (d.rr.dims, RAIN + 1, attrs) for name, attrs in fields.items()}
    )


MINUTES = 23 * 60 + 45 + 5 * np.arange(4)


@pytest.mark.parametrize(
    ("edit", "hints"),
    [
        (stored_as("u2", 65535, scale_factor=0.5), {}),
        (stored_as("u1", 251, scale_factor=0.5, valid_range=np.uint8([0, 250])), {}),
        (stored_as("u1", 251, scale_factor=0.5, valid_max=10.0), {}),
        (stored_as("u1", 251, scale_factor=0.5), {"nodata": 251}),
        (stored_as("i2", -7, scale_factor=0.5, missing_value=np.int16([-9, -7])), {}),
        (stored_as("i1", -2, scale_factor=0.5, _Unsigned="true", missing_value=254), {}),
        (stored_as("f4", -999.9), {"nodata": -999.9, "gain": 0.5}),
        (timed(MINUTES, units="minutes since 2024-05-01", calendar="noleap"), {}),
        (timed(19844 + MINUTES / 1440 - 1e-9, units="days since 1970-01-01"), {}),
        (timed(20240501 + MINUTES / 1440, units="day as %Y%m%d.%f"), {}),
        (timed(np.datetime_as_string(times(4), timezone="UTC")), {}),
        (timed(np.datetime_as_string(times(4)).astype("S")), {}),
        (timed(MINUTES, units="minutes"), {"step_minutes": 5, "start": START}),
        (lambda d: d.assign(age=((), 3, {"units": "months since 2020-01-01"})), {}),
        (beside(rr_err={"units": "mm/h", "long_name": "rain uncertainty"}, precip_type={}), {}),
        (beside(z={"units": "dBZ"}, terrain={"units": "m"}, u={"units": "m s-1"}), {}),
    ],
)
def test_netcdf_with_odd_fills_times_and_neighbours(tmp_path, edit, hints):
    radar = read_radar(write_series(tmp_path / "a.nc", RAIN, edit=edit), **hints)
    assert_array_equal(everything(radar), RAIN)
    assert_array_equal([frame.time for frame in radar.frames.values()], times(4))


@pytest.mark.parametrize(
    "packing",
    [
        {"dtype": "i1", "_Unsigned": "true", "scale_factor": 0.04, "_FillValue": -1},
        {
            "dtype": "i2",
            "scale_factor": np.float32(0.01),
            "add_offset": np.float32(-3),
            "_FillValue": 9,
        },
        {"dtype": "i2", "scale_factor": 2.0, "missing_value": -1},
    ],
)
def test_packed_rain_and_coordinates_read_as_in_xarray(tmp_path, packing):
    def edit(dataset):
        dataset["is_land"] = dataset.rr[0].drop_vars("time") > 3
        return dataset.assign_coords(height=(("y", "x"), RAIN[0], {"units": "m"}))

    encoding = {"rr": packing, "height": packing, "x": {"dtype": "i2", "scale_factor": 10.0}}
    path = write_series(tmp_path / "a.nc", RAIN, None, edit=edit, encoding=encoding)
    radar, expected = read_radar(path, unit="mm/h"), xarray.load_dataset(path)
    assert_array_equal(everything(radar), expected.rr.astype("f4").clip(min=0))
    assert radar.grid.coordinates.keys() == {"x", "y", "height"}
    for name, axis in radar.grid.coordinates.items():
        assert_array_equal(axis.values, expected[name])
        assert axis.attrs == expected[name].attrs


def test_a_gap_in_times_that_are_no_dates_is_not_skipped(tmp_path):
    path = write_series(tmp_path / "a.nc", RAIN, edit=timed([0, 5, 10, 40], units="minutes"))
    with pytest.raises(InputError, match="does not rise in even steps"):
        read_radar(path, step_minutes=5)


@pytest.mark.parametrize(
    ("names", "time_format"),
    [
        (["a_10000-2405012345", "a_10000-2405012350", "a_10000-2405020000"], "%y%m%d%H%M"),
        (["010520242345", "010520242350", "020520240000"], "%d%m%Y%H%M"),
        (
            [f"202405010000_{end}" for end in (202405012345, 202405012350, 202405020000)],
            "_%Y%m%d%H%M",
        ),
        (["20240501/2345", "20240501/2350", "20240502/0000"], "%Y%m%d/%H%M"),
    ],
)
def test_other_times_in_names_need_their_format(tmp_path, names, time_format):
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        np.save(tmp_path / name, RAIN[0])
    if "/" not in time_format:
        with pytest.raises(InputError, match="--time-format"):
            read_radar(tmp_path, **PLAIN)
    frames = read_radar(tmp_path, **PLAIN, time_format=time_format).frames
    assert {step: frame.time for step, frame in frames.items()} == {
        n: times(4)[n] for n in (0, 1, 3)
    }


@pytest.mark.parametrize("suffix", ["png", "tif", "pgm"])
def test_deep_images_keep_their_levels_and_their_own_nodata(tmp_path, suffix):
    levels = np.nan_to_num(100 * RAIN, nan=4095).astype(np.uint16)
    for number, frame in enumerate(levels):
        path = tmp_path / f"{number}.{suffix}"
        if suffix == "pgm":
            path.write_bytes(b"P5 5 6 4095 " + frame.astype(">u2").tobytes())
        else:
            Image.fromarray(frame).save(path, transparency=4095, tiffinfo={42113: "4095"})
    radar = read_radar(tmp_path, **PLAIN, gain=0.01, nodata=4095 if suffix == "pgm" else None)
    assert_allclose(everything(radar), RAIN)


def test_units_are_asked_for_and_never_overruled(tmp_path):
    for units, hints, message in [
        (None, {}, "does not give its unit; give --unit"),
        ("counts", {}, "unknown unit 'counts'"),
        ("mm", {}, "mm over an unknown time"),
        ("dBZ", {"unit": "mm/h"}, "says that it is in dBZ"),
        ("mm", {"unit": "dBZ"}, "says that it is in mm"),
        ("mm/h", {"pixel_km": 2}, "pixels of 1 km"),
    ]:
        with pytest.raises(InputError, match=message):
            read_radar(write_series(tmp_path / "a.nc", RAIN, units), **hints)
    radar = read_radar(write_series(tmp_path / "a.nc", RAIN, "mm"), unit="mm/15min")
    assert_array_equal(everything(radar), 4 * RAIN)


def test_an_undeclared_fill_value_is_never_rain(tmp_path):
    path = write_series(tmp_path / "a.nc", np.nan_to_num(RAIN, nan=-999))
    with pytest.raises(InputError, match=r"a.nc, frame 3: -999 at row 0, column 0.*--nodata"):
        read_radar(path)
    assert_array_equal(everything(read_radar(path, nodata=-999)), RAIN)


@pytest.mark.parametrize(
    ("quantity", "gain", "offset", "expected"),
    [("RATE", 0.1, 0, 11), ("ACRR", 0.01, 0, 6.6), ("DBZH", 0.5, -32, (10**2.3 / 200) ** 0.625)],
)
def test_odim(tmp_path, quantity, gain, offset, expected):
    stored, scale = np.array([[255, 1, 110]] * 2, np.uint8), {"gain": gain, "offset": offset}
    for name, time in (("b.h5", "234500"), ("a.hdf", "235500")):
        write_odim(
            tmp_path / name, stored, quantity, time, minutes=10, nodata=255, undetect=1, **scale
        )
    radar = read_radar(tmp_path)
    assert_allclose(everything(radar)[0, 0], [np.nan, 0, expected], rtol=1e-6)
    assert radar.frames[0].name.endswith("b.h5") and (radar.step_minutes, radar.pixel_km) == (10, 2)
    assert_allclose(radar.grid.coordinates["y"].values, [-1000, -3000], atol=1e-3)


def test_odim_takes_a_stored_nodata_but_no_second_scale(tmp_path):
    for time in ("234500", "235000"):
        write_odim(tmp_path / f"{time}.h5", np.array([[254, 10]], np.uint8), "RATE", time, gain=0.1)
    assert_array_equal(everything(read_radar(tmp_path, nodata=254, pixel_km=2))[0], [[np.nan, 1]])
    with pytest.raises(InputError, match="scale of its own"):
        read_radar(tmp_path, gain=2)


def test_odim_that_is_no_map_of_rain(tmp_path):
    for options, message in [({"kind": "PVOL"}, "polar"), ({"quantity": "VRAD"}, "--variable")]:
        write_odim(tmp_path / "a.h5", RAIN[0], **{"quantity": "DBZH"} | options)
        with pytest.raises(InputError, match=message):
            read_radar(tmp_path)


@pytest.mark.parametrize(
    "names",
    [
        ["f8", "f9", "f11", "f12"],
        ["t-4", "t-3", "t-1", "t-0"],
        ["2350", "2355", "0005", "0010"],
        ["20240501T2350+0200", "20240501T2155", "20240501T2305+01:00", "20240501T2210Z"],
        ["r_1250", "r_1255", "r_1305", "r_1310"],
        ["2024-05-01T23-50", "2024-05-01T23-55", "2024-05-02T00-05", "2024-05-02T00-10"],
        ["z_20240501_235002", "a_20240501_235458", "a_20240502_000503", "b_20240502_001001"],
    ],
)
def test_files_are_ordered_and_a_gap_stays_a_gap(tmp_path, names):
    for name, frame in zip(names, RAIN, strict=True):
        np.save(tmp_path / name, frame)
    (tmp_path / "notes.txt").touch(), (tmp_path / "._f8.npy").touch()
    found = everything(read_radar(tmp_path, **PLAIN))
    assert_array_equal(found[[0, 1, 3, 4]], RAIN)
    assert np.isnan(found[2]).all()


@pytest.mark.parametrize("mode", ["L", "I;16", "RGB", "P", "LA"])
def test_images(tmp_path, mode):
    for number, frame in enumerate(np.nan_to_num(2 * RAIN + 3, nan=255)):
        image = Image.fromarray(frame.astype(np.uint8)).convert(mode)
        if mode == "LA":
            image.putalpha(Image.fromarray(np.uint8(255) * (frame < 255)))
        image.save(tmp_path / f"{number}.png")
    with pytest.raises(InputError, match="--gain"):
        read_radar(tmp_path, **PLAIN)
    radar = read_radar(
        tmp_path, **PLAIN, gain=0.5, offset=-1.5, nodata=None if mode == "LA" else 255
    )
    assert_array_equal(everything(radar), RAIN)
    Image.new("RGB", (5, 6), "red").save(tmp_path / "4.png")
    with pytest.raises(InputError, match=r"4\.png is in colour"):
        read_radar(tmp_path, **PLAIN, gain=1)


def test_arrays(tmp_path):
    np.save(tmp_path / "a.npy", np.asfortranarray(RAIN.astype(">f4")))
    np.savez(tmp_path / "b.npz", rain=RAIN, other=RAIN[0])
    radar = read_radar(tmp_path / "a.npy", **PLAIN, start="2024-05-01T23:45")
    assert_array_equal(everything(radar), RAIN)
    assert radar.frames[3].time == times(4)[3]
    assert_array_equal(everything(read_radar(tmp_path / "b.npz", **PLAIN, variable="rain")), RAIN)
    np.save(tmp_path / "c.npy", np.array([[print]]))
    for name, hints, message in [
        ("a.npy", {}, "--unit"),
        ("a.npy", {"unit": "mm/h"}, "--step-minutes"),
        ("b.npz", PLAIN, "holds rain, other"),
        ("c.npy", PLAIN, "c.npy is damaged"),
    ]:
        with pytest.raises(InputError, match=message):
            read_radar(tmp_path / name, **hints)


def test_sequences_that_do_not_fit_together(tmp_path):
    first, other = write_series(tmp_path / "a.nc", RAIN), tmp_path / "b.nc"
    later = times(8)[4:]
    for options, message in [
        ({"when": times(7)[3:]}, "are for the same time"),
        ({"when": later + np.timedelta64(7, "m")}, "12 minutes apart"),
        ({"when": later, "edit": lambda d: d.isel(x=slice(4))}, "6 x 5 pixels, not 6 x 4"),
        ({"when": later, "edit": lambda d: d.isel(y=slice(None, None, -1))}, "other y coordinates"),
    ]:
        with pytest.raises(InputError, match=message):
            everything(read_radar([first, write_series(other, RAIN, **options)]))
    other.write_bytes(first.read_bytes()[:900])
    with pytest.raises(InputError, match=r"b\.nc is damaged"):
        read_radar(tmp_path)


def test_a_vast_grid_is_refused_unread(tmp_path):
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        dims = [file.createDimension(name, 10**6) for name in "yx"]
        file.createVariable("rain", "f4", dims, zlib=True).units = "mm/h"
    with pytest.raises(InputError, match="1000000 x 1000000 pixels"):
        read_radar(tmp_path)


def test_each_folder_is_an_event(tmp_path):
    for name in ("one", "two"):
        write_series(tmp_path / name / "a.nc", RAIN)
    write_series(tmp_path / "stray" / "a.nc", RAIN[:1])
    with pytest.warns(UserWarning, match="stray has only one frame"):
        assert [len(radar.frames) for radar in read_events(tmp_path)] == [4, 4]


def test_a_nowcast_is_written_on_its_input_s_grid(tmp_path):
    radar = read_radar(write_series(tmp_path / "a.nc", RAIN))
    write_nowcast(tmp_path / "out.nc", RAIN[:2].astype(np.float32), radar)
    with xarray.open_dataset(tmp_path / "out.nc", decode_timedelta=False) as out:
        assert_array_equal(out.precipitation_rate, RAIN[:2])
        assert_array_equal(out.time, times(6)[4:])
        assert_array_equal(out.forecast_period, [5, 10])
        assert out.forecast_reference_time == times(4)[3] and out.y[-1] == 5000
        assert out[out.precipitation_rate.grid_mapping].grid_mapping_name == "polar_stereographic"
    assert len(read_radar(tmp_path).frames) == 4  # a nowcast is no observation


@pytest.mark.peers
@pytest.mark.parametrize(
    ("event", "count", "step", "km", "importer", "options"),
    [
        ("train/knmi-20100826", 92, 5, 1, "knmi_hdf5", {"qty": "ACRR"}),
        ("train/fmi-20160928", 40, 5, 1, "fmi_pgm", {}),
        (
            "train/mch-20150515",
            40,
            5,
            1,
            "mch_gif",
            {"product": "AQC", "unit": "mm", "accutime": 5},
        ),
        ("val/mch-20160711", 40, 5, 1, "mch_gif", {"product": "AQC", "unit": "mm", "accutime": 5}),
        ("train/bom-20201031", 144, 10, 0.5, "bom_rf3", {}),
        ("val/bom-20180616", 61, 6, 0.5, "bom_rf3", {}),
        ("train/opera-20180824", 24, 15, 2, "opera_hdf5", {}),
    ],
)
def test_real_events_read_as_in_pysteps(
    real_data, tmp_path, event, count, step, km, importer, options
):
    from pysteps import io, utils

    radar = read_radar(real_data / "radar" / event)
    assert (len(radar.frames), radar.step_minutes, round(radar.pixel_km, 2)) == (count, step, km)
    assert event.endswith(radar.frames[0].time.item().strftime("%Y%m%d"))
    file = radar.frames[20].name
    if file.endswith(".gz"):
        (tmp_path / "frame.pgm").write_bytes(gzip.decompress(Path(file).read_bytes()))
        file = str(tmp_path / "frame.pgm")
    theirs = utils.to_rainrate(io.get_method(importer, "importer")(file, **options))
    expected = theirs[theirs.precip_var].values
    assert_allclose(radar.read([20])[0], expected, rtol=1e-5, atol=0.03 * (importer == "fmi_pgm"))
    assert all(np.nanmin(radar.read([step])) >= 0 for step in radar.frames)
    write_nowcast(tmp_path / "out.nc", radar.read([0]), radar)
    with xarray.open_dataset(tmp_path / "out.nc") as out:
        scale = 1000 if out.y.units == "km" and theirs.y.units == "m" else 1
        assert abs(scale * float(out.y[0]) - float(theirs.y[0])) <= 0.01 * abs(theirs.y.stepsize)


@pytest.mark.peers
def test_national_files_that_were_renamed_or_unpacked(real_data, tmp_path):
    files = sorted((real_data / "radar/train/fmi-20160928").iterdir())[:2]
    for name, path in zip("ba", files, strict=True):
        (tmp_path / f"{name}.pgm").write_bytes(gzip.decompress(path.read_bytes()))
    assert_array_equal(everything(read_radar(tmp_path)), everything(read_radar(files)))
    named = [shutil.copy(path, tmp_path / f"{path.name}.raw") for path in files]
    radar = read_radar(named, importer="fmi_pgm", importer_options={"gzipped": True})
    assert_array_equal(everything(radar), everything(read_radar(files)))
