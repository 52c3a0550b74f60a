"""Radar files as other programs write them."""

import h5py
import numpy as np
import xarray
from PIL import Image

START = np.datetime64("2024-05-01T23:45:00")


def times(count, step=5):
    return START + np.arange(count) * np.timedelta64(step, "m")


def write_series(path, rain, units="mm h-1", when=None, edit=lambda dataset: dataset, **options):
    """A CF file on a grid of 1 km whose y rises."""
    path.parent.mkdir(exist_ok=True)
    coordinates = {
        name: (name, 1000.0 * np.arange(size), {"units": "m"})
        for name, size in zip("yx", rain.shape[1:], strict=True)
    }
    coordinates["time"] = (times(len(rain)) if when is None else when).astype("M8[ns]")
    attributes = {"grid_mapping": "proj"} | ({"units": units} if units else {})
    fields = {
        "rr": (("time", "y", "x"), rain, attributes),
        "proj": ((), 0, {"grid_mapping_name": "polar_stereographic"}),
    }
    edit(xarray.Dataset(fields, coordinates)).to_netcdf(path, **options)
    return path


def write_odim(path, stored, quantity, time="234500", kind="COMP", minutes=5, **what):
    def describe(group, **attributes):
        group.attrs.update(
            {k: np.bytes_(v) if isinstance(v, str) else v for k, v in attributes.items()}
        )

    with h5py.File(path, "w") as file:
        describe(file.create_group("what"), date="20240501", time=time, object=kind)
        where = {
            "projdef": "+proj=laea +lat_0=55 +lon_0=10 +ellps=WGS84",
            "UL_lon": 10,
            "UL_lat": 55,
        }
        describe(file.create_group("where"), xscale=2000.0, yscale=2000.0, **where)
        period = {"starttime": "120000", "endtime": f"12{minutes:02}00"}
        describe(
            file.create_group("dataset1/what"), startdate="20240501", enddate="20240501", **period
        )
        for name, held in (("data1", "QIND"), ("data2", quantity)):
            describe(file.create_group(f"dataset1/{name}/what"), quantity=held, **what)
            file[f"dataset1/{name}/data"] = stored if held == quantity else 0 * stored


SUFFIXES = "nc", "cdf", "h5", "npy", "npz", "png", "tif", "pgm", "gif", "bmp"
PLAIN = {"unit": "mm/h", "step_minutes": 5, "pixel_km": 1}


def write_frame(folder, levels, step, suffix):
    """`levels` [H, W] of uint8 as mm/h, under the name of its time. Returns that path."""
    when = times(step + 1)[step:]
    path = folder / f"r_{when[0].item():%Y%m%d%H%M}.{suffix}"
    folder.mkdir(parents=True, exist_ok=True)
    if suffix.lower() in ("nc", "cdf"):
        kind = "NETCDF4" if suffix.lower() == "nc" else "NETCDF3_CLASSIC"
        write_series(path, levels[None].astype("f4"), when=when, format=kind, engine="netcdf4")
    elif suffix == "h5":
        write_odim(path, levels, "RATE", f"{when[0].item():%H%M%S}")
        with h5py.File(path, "r+") as file:
            file["what"].attrs["date"] = np.bytes_(f"{when[0].item():%Y%m%d}")
    elif suffix in ("npy", "npz"):
        (np.save if suffix == "npy" else np.savez_compressed)(path, levels)
    else:
        Image.fromarray(levels).save(path)
    return path


def hints_for(suffix):
    return {} if suffix in ("nc", "cdf", "h5") else PLAIN | {"gain": 1}
