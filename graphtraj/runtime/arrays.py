"""Checks the arrays that users hand over, with errors that name the row."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from graphtraj.runtime.errors import InputError

Place = Callable[[int], str]  # names a row in an error

LARGEST_FRAME = 2**53  # beyond this, frame numbers that pass through floats are no longer exact


def row_number(row: int) -> str:
    return f"row {row}"


def refuse_first(bad: np.ndarray, place: Place, problem: Callable[[int], str]) -> None:
    if bad.any():
        row = int(np.argwhere(bad)[0, 0])
        raise InputError(f"{place(row)}: {problem(row)}")


def as_array(values: Any, name: str, dtype: Any, shape: tuple[int | str, ...]) -> np.ndarray:
    """`values` as an array of `shape`, in which a letter stands for any size."""
    if isinstance(values, torch.Tensor):
        values = values.detach().cpu()
        values = values.float() if values.dtype == torch.bfloat16 else values
    try:
        if np.ma.is_masked(values):
            values = values.astype(float).filled(np.nan)
        array = np.asarray(values, dtype=dtype)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from None
    if array.shape == (0,) and len(shape) == 2:
        array = array.reshape(0, shape[1] if isinstance(shape[1], int) else 1)
    if array.ndim != len(shape) or any(
        isinstance(wanted, int) and wanted != size
        for wanted, size in zip(shape, array.shape, strict=True)
    ):
        wanted = ", ".join(map(str, shape))
        raise InputError(f"{name} must have shape [{wanted}], not {list(array.shape)}")
    return array
