"""Small files and settings that ask for much."""

import gzip
import struct
import tracemalloc
import zipfile
import zlib
from dataclasses import replace

import h5py
import netCDF4
import numpy as np
import pytest
from numpy.lib import format as npy
from PIL import Image

from graphtraj.nowcasting import Radar, read_radar, simulate_rain, write_nowcast
from graphtraj.nowcasting.evaluation import evaluate_nowcaster
from graphtraj.nowcasting.formats.detection import frames_in
from graphtraj.nowcasting.io import as_radar
from graphtraj.nowcasting.recipes import Recipe
from graphtraj.nowcasting.training import train_nowcaster
from graphtraj.nowcasting.units import Hints
from graphtraj.runtime.errors import InputError
from tests.nowcasting.files import PLAIN, hints_for, times, write_odim, write_series

RAIN = simulate_rain(18, 32).read(range(18))


def declare(path, height, width, count=1):
    """A few bytes that say they are a large array."""
    suffix, header = path.suffix[1:], {"descr": "<f4", "fortran_order": False}
    header["shape"] = count, height, width
    if suffix == "npy":
        with path.open("wb") as file:
            npy.write_array_header_1_0(file, header)
    elif suffix == "npz":
        with zipfile.ZipFile(path, "w") as archive, archive.open("rain.npy", "w") as file:
            npy.write_array_header_1_0(file, header)
    elif suffix == "nc":
        with netCDF4.Dataset(path, "w") as file:
            for name, size in zip(("time", "y", "x"), header["shape"], strict=True):
                file.createDimension(name, size)
                file.createVariable(name, "f8", (name,), "zlib").units = "km"
            file["time"].units = "minutes since 2024-01-01"
            file.createVariable("rain", "f4", ("time", "y", "x"), "zlib").units = "mm/h"
    elif suffix == "h5":
        write_odim(path, np.zeros((1, 1)), "RATE")
        with h5py.File(path, "r+") as file:
            del file["dataset1/data2/data"]
            file.create_dataset("dataset1/data2/data", (height, width), "u1", chunks=True)
    elif suffix == "pgm":
        path.write_bytes(f"P5 {width} {height} 255 ".encode())
    else:
        Image.new("L", (1, 1)).save(path)
        data = bytearray(path.read_bytes())
        if suffix == "png":
            data[16:24] = struct.pack(">II", width, height)
            data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
        elif suffix == "tif":
            data[18:22], data[30:34] = struct.pack("<I", width), struct.pack("<I", height)
        else:
            data[6:10] = struct.pack("<HH", width, height)
        path.write_bytes(data)
    return path


def refused_unread(message, call):
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=message):
            call()
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("side", [12_000, 60_000])
@pytest.mark.parametrize("suffix", ["npy", "npz", "nc", "h5", "pgm", "png", "tif", "gif"])
def test_a_declared_grid_is_not_allocated(tmp_path, suffix, side):
    path = declare(tmp_path / f"a.{suffix}", side, side)
    cause = "is damaged|holds .* values" if "np" in suffix else "has .*pixels"
    refused_unread(rf"a\.{suffix} ({cause})", lambda: read_radar(path, **hints_for(suffix)))


@pytest.mark.parametrize("suffix", ["npy", "npz", "nc"])
@pytest.mark.parametrize("shape", [(2, 2, 10**8), (1, 10**10, 2)])
def test_declared_frames_and_axes_are_not_allocated(tmp_path, suffix, shape):
    path = declare(tmp_path / f"a.{suffix}", *shape)
    cause = "is damaged|holds .* values" if "np" in suffix else "has .*(frames|pixels)"
    refused_unread(rf"a\.{suffix} ({cause})", lambda: read_radar(path, **hints_for(suffix)))


@pytest.mark.peers
def test_national_files_are_checked_before_pysteps_reads_them(tmp_path):
    header = b"P5\n# obstime 202405011200\n12000 12000\n255\n"
    (tmp_path / "a.pgm").write_bytes(header)
    (tmp_path / "a.pgm.gz").write_bytes(gzip.compress(header))
    declare(tmp_path / "a.h5", 12_000, 12_000)
    for name, importer in (("a.pgm", None), ("a.pgm.gz", None), ("a.h5", "opera_hdf5")):
        (frame,) = frames_in(tmp_path / name, Hints(importer=importer))
        refused_unread(f"{name} has 12000 x 12000 pixels", frame.read)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("suffix", ["png", "tif", "gif"])
def test_pillow_has_no_say_below_our_limit(tmp_path, suffix):
    path = declare(tmp_path / f"a.{suffix}", 8192, 16384)
    assert frames_in(path, Hints(**hints_for(suffix)))[0].shape == (8192, 16384)


def test_too_long_a_nowcast_is_refused_before_a_frame_is_read(tmp_path):
    hints, paths = Hints(**hints_for("png")), [tmp_path / f"{n}.png" for n in range(2)]
    files = {path: frames_in(declare(path, 8192, 8192), hints) for path in paths}
    refused_unread("up to 16 steps", lambda: as_radar(files, hints, 17))


def test_a_gap_of_centuries_costs_nothing(tmp_path, nowcaster):
    minutes = np.r_[0:45:5, 3 * 10**9 : 3 * 10**9 + 45 : 5]
    axis = "time", minutes, {"units": "minutes since 2024-01-01"}
    path = write_series(tmp_path / "a.nc", RAIN, edit=lambda d: d.assign_coords(time=axis))
    radar = read_radar(path)
    np.testing.assert_array_equal(radar.context(radar.last), RAIN[-6:])
    assert evaluate_nowcaster(nowcaster, radar, 2)["cases"] == 2
    write_nowcast(tmp_path / "out.nc", RAIN[:1], radar)
    with netCDF4.Dataset(tmp_path / "out.nc") as out:
        expected = np.datetime64("2024-01-01T00:45:00") + np.timedelta64(3 * 10**9, "m")
        assert np.datetime64(int(out["time"][0]), "s") == expected


@pytest.mark.parametrize(
    "hints",
    [
        {"step_minutes": -5},
        {"step_minutes": 1e-300},
        {"step_minutes": "5"},
        {"pixel_km": float("nan")},
        {"pixel_km": 1e-9},
        {"gain": 0},
        {"offset": float("inf")},
        {"nodata": "none"},
        {"zr": (200,)},
        {"start": "noon"},
    ],
    ids=str,
)
def test_a_bad_hint_is_named(tmp_path, hints):
    np.save(tmp_path / "a.npy", RAIN)
    with pytest.raises(InputError, match=f"^(--)?{next(iter(hints))} "):
        read_radar(tmp_path / "a.npy", **PLAIN | hints)


def test_mistakes_in_python_are_named(tmp_path, nowcaster):
    radar = read_radar(write_series(tmp_path / "a.nc", RAIN))
    out, vast = tmp_path / "out.nc", np.broadcast_to(np.uint8(0), (6, 10**5, 10**5))
    for message, call in {
        r"shape \[horizon, 32, 32\]": lambda: write_nowcast(out, RAIN[:, 1:], radar),
        "no frame at step 18": lambda: write_nowcast(out, RAIN, radar, 18),
        r"a\.nc is no nowcast": lambda: write_nowcast(tmp_path / "a.nc", RAIN, radar),
        "steps 0 to 17, not -1": lambda: radar.context(-1),
        "nearest is at 2024-05-02T01:10": lambda: radar.step_at(times(99)[-1]),
        r"shape \[T, H, W\]": lambda: Radar.from_array(RAIN[0], 5, 1),
        "pixel_km must": lambda: Radar.from_array(RAIN, 5, -1),
        "100000 x 100000 pixels": lambda: nowcaster.predict(vast),
        "a batch may have": lambda: replace(Recipe(), batch_size=10**6),
        "num_layers must": lambda: train_nowcaster([radar], options={"num_layers": 10**9}),
        "a network may have": lambda: train_nowcaster(
            [radar], options={"num_layers": 9, "hidden_channels": 1024}
        ),
    }.items():
        refused_unread(message, call)
