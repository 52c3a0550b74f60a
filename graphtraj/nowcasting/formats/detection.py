"""Chooses the reader for a file."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from PIL import Image

from graphtraj.nowcasting.formats import national
from graphtraj.nowcasting.formats.arrays import array_frames, image_frames
from graphtraj.nowcasting.formats.netcdf import netcdf_frames
from graphtraj.nowcasting.formats.odim import attributes, odim_frames
from graphtraj.nowcasting.records import Frame
from graphtraj.nowcasting.units import Hints
from graphtraj.runtime.errors import InputError, MissingExtraError, import_extra

OUR_MARK = "graphtraj nowcast"  # in what we write, which must never pass for an observation

_ARRAYS, _IMAGES = (
    (".npy", ".npz"),
    (".png", ".pgm", ".tif", ".tiff", ".bmp", ".gif", ".jpg", ".jpeg"),
)
_CONTAINERS = ".nc", ".nc4", ".cdf", ".netcdf", ".h5", ".hdf", ".hdf5", ".hd5"
SUFFIXES = *_CONTAINERS, *_ARRAYS, *_IMAGES, ".pgm.gz"


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """The libraries behind the readers raise every kind of error for a damaged file."""
    try:
        yield
    except (InputError, MissingExtraError, MemoryError):
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
        raise InputError(f"{path} is damaged, or is not what its name says ({cause})") from error


def _in_container(path: Path, hints: Hints) -> list[Frame]:
    h5py = import_extra("h5py", "radar")
    if h5py.is_hdf5(path):
        with h5py.File(path) as file:
            if "what" in file:
                return odim_frames(path, hints)
            if "overview" in file and "image1" in file:
                return national.national_frames(path, national.knmi_importer(file), hints)
    return netcdf_frames(path, hints)


def _comment(path: Path) -> bytes:
    with _reading(path), Image.open(path) as image:
        return image.info.get("comment", b"")


def is_ours(path: Path) -> bool:
    """Whether `graphtraj nowcast` wrote this animation or NetCDF file."""
    if path.suffix.lower() == ".gif":
        return _comment(path) == OUR_MARK.encode()
    if not (h5py := import_extra("h5py", "radar")).is_hdf5(path):
        return False
    with _reading(path), h5py.File(path) as file:
        return attributes(file).get("source") == OUR_MARK


def holds_other_data(path: Path) -> bool:
    """Whether writing a nowcast to `path` would destroy a NetCDF file or a GIF that is none."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4).startswith((b"CDF", b"\x89HDF", b"GIF")) and not is_ours(path)


def _in_image(path: Path, hints: Hints) -> list[Frame]:
    importer, suffix = None, path.suffix.lower()
    if suffix in (".pgm", ".gz"):
        importer = national.fmi_importer(path)
    elif suffix == ".gif":
        importer = national.meteoswiss_importer(_comment(path))
    return (
        national.national_frames(path, importer, hints) if importer else image_frames(path, hints)
    )


def frames_in(path: Path, hints: Hints) -> list[Frame]:
    """There are none in a file that `graphtraj nowcast` wrote."""
    name = path.name.lower()
    if hints.importer is None and name.endswith((".nc", ".nc4", ".gif")) and is_ours(path):
        return []
    with _reading(path):
        if hints.importer is not None:
            frames = national.national_frames(path, national.Importer(hints.importer, {}), hints)
        elif name.endswith(_ARRAYS):
            frames = array_frames(path, hints)
        elif name.endswith(_CONTAINERS):
            frames = _in_container(path, hints)
        elif name.endswith(SUFFIXES):
            frames = _in_image(path, hints)
        else:
            raise InputError(
                f"{path} is none of {', '.join(SUFFIXES)}; "
                "for a national format, name pysteps' reader with --importer"
            )

    def read(frame: Frame) -> Any:
        with _reading(path):
            return frame.read()

    return [replace(frame, read=partial(read, frame)) for frame in frames]
