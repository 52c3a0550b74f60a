"""Grey images, which say nothing of what their levels mean."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from graphtraj.nowcasting.limits import MOST_PIXELS, check_size
from graphtraj.nowcasting.records import Frame, Grid
from graphtraj.nowcasting.units import Hints, NotRainError, settle_unit
from graphtraj.runtime.errors import InputError

_GDAL_NODATA = 42113  # a tag of TIFF


@contextmanager
def open_image(path: Path, stream: Any = None) -> Iterator[Any]:
    """Under our limit of size. Pillow's would warn below it, and refuses only above it."""
    try:
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            Image.open(stream or path) as image,
        ):
            check_size(path, image.height, image.width)
            yield image
    except Image.DecompressionBombError:
        raise InputError(f"{path} has more pixels than the {MOST_PIXELS:,} of a frame") from None


def _read(path: Path, hints: Hints) -> tuple[np.ndarray, Grid]:
    with open_image(path) as image:
        if getattr(image, "is_animated", False):
            raise InputError(f"{path} holds several images; save each frame as a file of its own")
        # Pillow stretches a PGM's levels to 8 or 16 bits.
        decoder, _, _, arguments = image.tile[0]
        full = 65535 if image.mode.startswith("I") else 255
        scale = arguments[-1] / full if decoder.startswith("ppm") and image.mode != "F" else None
        nodata = getattr(image, "tag_v2", {}).get(_GDAL_NODATA)
        if image.mode == "L" or image.mode.startswith(("I", "F")):
            red = green = blue = np.asarray(image)
            alpha, blank = None, image.info.get("transparency")
        else:
            red, green, blue, alpha = np.moveaxis(np.asarray(image.convert("RGBA")), 2, 0)
            blank = None
    if alpha is not None and ((alpha > 0) & ((red != green) | (red != blue))).any():
        raise InputError(
            f"{path} is in colour, and only its legend says what the colours mean; "
            "use grey images, or the data that it was drawn from"
        )
    gaps = [red == float(level) for level in (blank, nodata) if level is not None]
    gaps += [] if alpha is None else [alpha == 0]
    levels = red if scale is None else np.rint(red * scale)
    levels = np.ma.array(levels, mask=np.any(gaps, 0)) if gaps else levels
    return settle_unit(str(path), hints)(levels), Grid(levels.shape)


def image_frames(path: Path, hints: Hints) -> list[Frame]:
    """Grey levels of any depth. Transparent pixels have no coverage."""
    settle_unit(str(path), hints)
    with open_image(path) as image:
        if hints.gain is None and image.mode != "F":
            raise NotRainError(
                f"{path} does not say what its grey levels mean; give --gain and --offset, so that "
                f"gain * level + offset is in {hints.unit}"
            )
        return [Frame(str(path), partial(_read, path, hints), shape=image.size[::-1])]
