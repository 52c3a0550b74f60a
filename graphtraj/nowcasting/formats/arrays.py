"""NumPy arrays and grey images, which say nothing of what they hold."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from graphtraj.nowcasting.records import Frame, Grid, check_size
from graphtraj.nowcasting.units import Hints, settle_unit
from graphtraj.runtime.errors import InputError

_GDAL_NODATA = 42113  # a tag of TIFF


def _as_frame(name: str, stored: np.ndarray, hints: Hints) -> tuple[np.ndarray, Grid]:
    return settle_unit(name, hints)(stored), Grid(stored.shape)


def _load(path: Path, hints: Hints) -> np.ndarray:
    stored = np.load(path, mmap_mode="r", allow_pickle=False)
    if not isinstance(stored, np.ndarray):
        with stored as archive:
            names = [name for name in archive.files if hints.variable in (None, name)]
            if len(names) != 1:
                held = ", ".join(archive.files)
                raise InputError(f"{path} holds {held}; choose the rain with --variable")
            stored = archive[names[0]]
    if stored.ndim not in (2, 3) or stored.dtype.kind not in "iuf":
        raise InputError(
            f"{path} must hold numbers as [H, W] or [T, H, W], "
            f"not {stored.dtype} as {list(stored.shape)}"
        )
    check_size(path, *stored.shape[-2:])
    return stored.reshape(-1, *stored.shape[-2:]) if stored.ndim == 2 else stored


def array_frames(path: Path, hints: Hints) -> list[Frame]:
    settle_unit(str(path), hints)
    stored = _load(path, hints)
    if len(stored) == 1:  # an archive of such files must neither stay in memory nor stay open
        return [Frame(str(path), lambda: _as_frame(str(path), _load(path, hints)[0], hints))]
    names = [f"{path}, frame {index}" for index in range(len(stored))]
    return [
        Frame(name, partial(_as_frame, name, frame, hints))
        for name, frame in zip(names, stored, strict=True)
    ]


def _read_image(path: Path, hints: Hints) -> tuple[np.ndarray, Grid]:
    with Image.open(path) as image:
        if getattr(image, "n_frames", 1) > 1:
            raise InputError(f"{path} holds several images; save each frame as a file of its own")
        # Pillow stretches a PGM's levels to 8 or 16 bits.
        tile: Any = image.tile[0]
        decoder, _, _, arguments = tile
        full = 65535 if image.mode.startswith("I") else 255
        scale = arguments[-1] / full if decoder.startswith("ppm") and image.mode != "F" else None
        nodata = getattr(image, "tag_v2", {}).get(_GDAL_NODATA)
        if image.mode.startswith(("I", "F")):
            red = green = blue = np.asarray(image)
            alpha = red != image.info.get("transparency")
        else:
            red, green, blue, alpha = np.moveaxis(np.asarray(image.convert("RGBA")), 2, 0)
    if red is not green and ((alpha > 0) & ((red != green) | (red != blue))).any():
        raise InputError(
            f"{path} is in colour, and only its legend says what the colours mean; "
            "use grey images, or the data that it was drawn from"
        )
    is_covered = (alpha > 0) & (True if nodata is None else red != float(nodata))
    levels = red if scale is None else np.rint(red * scale)
    return _as_frame(str(path), np.where(is_covered, levels, np.nan), hints)


def image_frames(path: Path, hints: Hints) -> list[Frame]:
    """Grey levels of any depth. Transparent pixels have no coverage."""
    settle_unit(str(path), hints)
    with Image.open(path) as image:
        if hints.gain is None and image.mode != "F":
            raise InputError(
                f"{path} does not say what its grey levels mean; give --gain and --offset, so that "
                f"gain * level + offset is in {hints.unit}"
            )
    return [Frame(str(path), partial(_read_image, path, hints))]
