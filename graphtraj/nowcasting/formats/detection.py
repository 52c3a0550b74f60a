"""Chooses the reader for a file."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from graphtraj.nowcasting.formats import national
from graphtraj.nowcasting.formats.arrays import array_frames
from graphtraj.nowcasting.formats.images import image_frames, open_image
from graphtraj.nowcasting.formats.netcdf import netcdf_frames
from graphtraj.nowcasting.formats.odim import attributes, odim_frames
from graphtraj.nowcasting.records import Frame
from graphtraj.nowcasting.units import Hints
from graphtraj.runtime.errors import InputError, MissingExtraError, import_extra

OUR_MARK = "graphtraj nowcast"  # in what we write, which must never pass for an observation

_ARRAYS = ".npy", ".npz"
IMAGES = ".png", ".pgm", ".tif", ".tiff", ".bmp", ".gif", ".jpg", ".jpeg"
_CONTAINERS = ".nc", ".nc4", ".cdf", ".netcdf", ".h5", ".hdf", ".hdf5", ".hd5"
SUFFIXES = *_CONTAINERS, *_ARRAYS, *IMAGES, ".pgm.gz"


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """The libraries behind the readers raise every kind of error for a damaged file."""
    try:
        yield
    except InputError, MissingExtraError, MemoryError:
        raise
    except PermissionError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from error
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
        raise InputError(
            f"{path} is damaged, is still being written, or is not what its name says ({cause})"
        ) from error


def _in_container(path: Path, hints: Hints) -> list[Frame]:
    h5py = import_extra("h5py", "radar")
    if h5py.is_hdf5(path):
        with h5py.File(path) as file:
            if _marks_of(file):
                return []
            if "what" in file:
                return odim_frames(path, file, hints)
            if "overview" in file and "image1" in file:
                return national.national_frames(path, national.knmi_importer(file), hints)
    return netcdf_frames(path, hints)


def _comment(path: Path) -> bytes:
    with open_image(path) as image:
        return image.info.get("comment", b"")


def _marks_of(file: Any) -> dict[str, Any] | None:
    found = attributes(file) if "precipitation_rate" in file else {}
    return found if found.get("source") == OUR_MARK else None


def our_attributes(path: Path) -> dict[str, Any] | None:
    """Of an animation or a NetCDF file that `graphtraj nowcast` wrote. None for any other file."""
    with _reading(path):
        if path.suffix.lower() == ".gif":
            return {} if _comment(path) == OUR_MARK.encode() else None
        if not (h5py := import_extra("h5py", "radar")).is_hdf5(path):
            return None
        with h5py.File(path) as file:
            return _marks_of(file)


def _in_image(path: Path, hints: Hints) -> list[Frame]:
    importer, suffix = None, path.suffix.lower()
    if suffix in (".pgm", ".gz"):
        if (importer := national.fmi_importer(path)) is None:
            _comment(path)  # one of FMI's whose header is cut must not pass for a stray picture
    elif suffix == ".gif":
        importer = national.meteoswiss_importer(_comment(path))
    return (
        national.national_frames(path, importer, hints) if importer else image_frames(path, hints)
    )


def frames_in(path: Path, hints: Hints) -> list[Frame]:
    """There are none in a file that `graphtraj nowcast` wrote."""
    name = path.name.lower()
    if not path.is_file():
        raise InputError(f"{path} is no file, or is a link to none")
    may_be_ours = (".gif",) if hints.importer is None else (".gif", *_CONTAINERS)
    if name.endswith(may_be_ours) and our_attributes(path) is not None:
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

    return [Frame(frame.name, partial(read, frame), frame.time, frame.shape) for frame in frames]
