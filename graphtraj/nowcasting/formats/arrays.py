"""NumPy arrays, which say nothing of what they hold."""

import math
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.lib import format as npy

from graphtraj.nowcasting.formats.blocks import Block, kept_block
from graphtraj.nowcasting.limits import MOST_VALUES, check_size
from graphtraj.nowcasting.records import Frame, Grid
from graphtraj.nowcasting.units import Hints, settle_unit
from graphtraj.runtime.errors import InputError


def _member(path: Path, hints: Hints) -> tuple[str, tuple[int, ...], np.dtype]:
    """The name, shape and type of the rain in an .npz file, which stays packed."""
    with np.load(path) as archive:
        names = [name for name in archive.files if hints.variable in (None, name)]
        if len(names) != 1:
            held = ", ".join(archive.files) or "no array"
            raise InputError(f"{path} holds {held}; choose the rain with --variable")
        with archive.zip.open(f"{names[0]}.npy") as file:
            is_old = npy.read_magic(file) == (1, 0)
            header = npy.read_array_header_1_0 if is_old else npy.read_array_header_2_0
            shape, _, dtype = header(file)
        if math.prod(shape) > MOST_VALUES:
            raise InputError(
                f"{path} holds {' x '.join(map(str, shape))} values, but an .npz file is unpacked "
                f"whole, and may have {MOST_VALUES:,}; save them as .npy"
            )
        if math.prod(shape) * dtype.itemsize > archive.zip.getinfo(f"{names[0]}.npy").file_size:
            raise EOFError(f"it is too short for {list(shape)} values")
    return names[0], shape, dtype


def array_frames(path: Path, hints: Hints) -> list[Frame]:
    """No file stays open, since an archive may have more of them than a process can."""
    settle_unit(str(path), hints)
    with path.open("rb") as file:
        is_packed = file.read(2) == b"PK"
    if is_packed:
        member, shape, dtype = _member(path, hints)
    else:
        mapped = npy.open_memmap(path, "r")
        shape, dtype = mapped.shape, mapped.dtype
    if len(shape) not in (2, 3) or dtype.kind not in "iuf":
        raise InputError(
            f"{path} must hold numbers as [H, W] or [T, H, W], not {dtype} as {list(shape)}"
        )
    count, grid = math.prod(shape[:-2]), Grid(shape[-2:])
    check_size(path, shape[-2], shape[-1], count)

    def unpack() -> Block:
        with np.load(path) as archive:
            return archive[member], grid

    def read(name: str, index: int) -> Block:
        mode: Literal["r"] | None = "r" if count > 1 else None
        stored = kept_block(unpack)[0] if is_packed else np.load(path, mode)
        return settle_unit(name, hints)(stored[index] if stored.ndim == 3 else stored), grid

    names = [f"{path}, frame {index}" for index in range(count)] if count != 1 else [str(path)]
    return [
        Frame(name, partial(read, name, index), shape=grid.shape)
        for index, name in enumerate(names)
    ]
