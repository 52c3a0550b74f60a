"""National formats, through pysteps' importers. Headers are read only to choose their arguments."""

import contextlib
import gzip
import io
import math
import re
import tempfile
import warnings
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from graphtraj.nowcasting.formats.images import open_image
from graphtraj.nowcasting.formats.odim import attributes
from graphtraj.nowcasting.limits import MOST_PIXELS, check_size
from graphtraj.nowcasting.projections import projected_grid
from graphtraj.nowcasting.records import Frame, Grid
from graphtraj.nowcasting.units import Hints, settle_unit
from graphtraj.runtime.errors import InputError, import_extra

_HEADER_BYTES = 1 << 16
_MONTHS = "JANFEBMARAPRMAYJUNJULAUGSEPOCTNOVDEC"


class Importer(NamedTuple):
    """One of pysteps' importers, its arguments for a file, and the file's time."""

    name: str
    options: dict[str, Any]
    time: datetime | None = None


def fmi_importer(path: Path) -> Importer | None:
    is_gzipped = path.suffix.lower() == ".gz"
    with (gzip.open if is_gzipped else open)(path, "rb") as file:
        match = re.search(rb"# obstime (\d{12})", file.read(_HEADER_BYTES))
    time = match and datetime.strptime(match[1].decode(), "%Y%m%d%H%M")
    return Importer("fmi_pgm", {"gzipped": is_gzipped}, time) if time else None


def meteoswiss_importer(comment: bytes) -> Importer | None:
    """From the comment in a GIF."""
    if not (match := re.search(rb"PRDT=(AQC|CPC|RZC)(\d{9})", comment)):
        return None
    product, period = match[1].decode(), re.search(rb"ACCUm=(\d+)", comment)
    options = {
        "product": product,
        "unit": "mm/h" if product == "RZC" else "mm",
        "accutime": int(period[1]) if period else None,
    }
    return Importer("mch_gif", options, datetime.strptime(match[2].decode(), "%y%j%H%M"))


def knmi_importer(file: Any) -> Importer:
    """From an open HDF5 file."""

    def parse(text: str) -> datetime:  # strptime's months would follow the user's locale
        month = _MONTHS.index(text[3:6].upper()) // 3 + 1
        return datetime.strptime(f"{text[:3]}{month}{text[6:20]}", "%d-%m-%Y;%H:%M:%S")

    header = attributes(file["overview"], file["image1"])
    start, end = (parse(header[f"product_datetime_{side}"]) for side in ("start", "end"))
    quantity = "DBZH" if "DBZ" in header["image_geo_parameter"].upper() else "ACRR"
    options = {"qty": quantity, "accutime": (end - start) / timedelta(minutes=1)}
    return Importer("knmi_hdf5", options, end)


def _grid(rain: Any, projection: str) -> Grid:
    """Of an importer's `DataArray`."""
    steps = float(rain.x.stepsize), float(rain.y.stepsize)
    corner, unit = (float(rain.x[0]) - steps[0] / 2, float(rain.y[0]) - steps[1] / 2), rain.x.units
    if unit == "km" and "+units" not in projection:  # KNMI gives even the Earth's axes in km
        in_metres = re.sub(
            r"(\+[ab]=)(\d{4}\.\d+)", lambda m: f"{m[1]}{float(m[2]) * 1000:.1f}", projection
        )
        projection = f"{in_metres} +units=km"
    return projected_grid(rain.shape, projection, corner, steps, unit)


def _check_datasets(path: Path) -> None:
    """Importers read an HDF5 file's arrays whole, whatever their size."""

    def check(_: str, item: Any) -> None:
        shape = list(getattr(item, "shape", None) or ())
        if math.prod(shape) > MOST_PIXELS:
            check_size(path, math.prod(shape[:-1]), shape[-1])

    if (h5py := import_extra("h5py", "radar")).is_hdf5(path):
        with h5py.File(path) as file:
            file.visititems(check)


def _imported(function: Any, path: Path, options: dict[str, Any]) -> Any:
    if not options.get("gzipped"):
        _check_datasets(path)
        return function(str(path), **options)
    # pysteps would hand Pillow the stream, which Pillow 13.1 takes to end at the packed length.
    with tempfile.TemporaryDirectory() as folder, gzip.open(path) as source:
        header, unpacked = source.read(_HEADER_BYTES), Path(folder, "unpacked")
        with open_image(path, io.BytesIO(header)) as image:
            unpacked.write_bytes(header + source.read(2 * image.width * image.height))
        return function(str(unpacked), **options | {"gzipped": False})


def national_frames(path: Path, importer: Importer, hints: Hints) -> list[Frame]:
    with contextlib.redirect_stdout(io.StringIO()):  # pysteps announces its configuration
        methods = import_extra("pysteps.io", "national-radar")
    try:
        function = methods.get_method(importer.name, "importer")
    except ValueError as error:
        raise InputError(f"pysteps has no such importer. {error}") from None

    def read() -> tuple[np.ndarray, Grid]:
        options = importer.options | hints.importer_options
        is_image = importer.name in ("fmi_pgm", "mch_gif") and not options.get("gzipped")
        with (
            open_image(path) if is_image else contextlib.nullcontext(),  # for its limit of size
            warnings.catch_warnings(),
        ):
            # These are about its own grid mapping and pixel centres, which we make anew.
            warnings.filterwarnings("ignore", module="pysteps.xarray_helpers")
            dataset = _imported(function, path, options)
        rain = dataset[dataset.precip_var]
        check_size(path, *rain.shape)
        metadata = rain.attrs
        stated, zr = metadata.get("units"), (metadata.get("zr_a"), metadata.get("zr_b"))
        if metadata.get("transform") is not None and stated != "dBZ":
            raise InputError(f"{path}: its rain is transformed by {metadata['transform']}")
        unit = settle_unit(
            str(path),
            hints,
            stated,
            metadata.get("accutime"),
            zr if all(zr) else None,
            is_scaled=True,
        )
        return unit(rain.values), _grid(rain, dataset.attrs["projection"])

    return [Frame(str(path), read, importer.time and np.datetime64(importer.time, "s"))]  # type: ignore[arg-type]
