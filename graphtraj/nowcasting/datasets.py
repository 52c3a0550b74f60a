"""An archive as training reads it: converted once, frame by frame, into a file on disk."""

import hashlib
import math
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import torch

from graphtraj.nowcasting.outages import census, outages
from graphtraj.nowcasting.records import WET, Radar, digest
from graphtraj.nowcasting.resolution import pooled, pooling_factor
from graphtraj.runtime.progress import with_progress


@dataclass(frozen=True)
class Series:
    """F frames in the networks' resolution."""

    rain: np.ndarray
    """A memory map of mm/h, [F, H, W]."""
    steps: np.ndarray
    """Of each frame, rising, [F]."""
    is_usable: np.ndarray
    """False for outages, [F]."""
    wetness: np.ndarray
    """The sum of `interest` over each frame, [F]."""
    step_minutes: float
    pixel_km: float

    def __getitem__(self, frames: slice) -> Self:
        names = "rain", "steps", "is_usable", "wetness"
        return replace(self, **{name: getattr(self, name)[frames] for name in names})

    def rows(self, steps: np.ndarray) -> np.ndarray:
        """Where the frames of some `steps` are, or -1."""
        rows = np.searchsorted(self.steps, steps).clip(max=len(self.steps) - 1)
        return np.where((self.steps[rows] == steps) & self.is_usable[rows], rows, -1)


def interest(rain: np.ndarray) -> np.ndarray:
    """How much there is to learn at each pixel."""
    return np.where(rain > WET, np.sqrt(rain.astype(np.float32).clip(0, 16)), 0)


def convert(radar: Radar, folder: Path | None, progress: bool) -> tuple[Series, list[str], str]:
    """The series, in a nameless file in `folder` that goes when the series does. Also the `digest`
    of each frame with rain, and a hash of all values."""
    factor, steps = pooling_factor(radar.pixel_km), sorted(radar.frames)
    shape = len(steps), *(-(-side // factor) for side in radar.grid.shape)
    wetness, censuses, digests, contents = [], [], [], hashlib.sha256()
    if folder is not None:
        folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(buffering=0, dir=folder) as file:
        for step in with_progress(steps, f"Reading {radar.name}" if progress else None):
            rain = radar.read([step])
            frame = pooled(torch.from_numpy(rain), factor)[0].half().numpy()
            try:
                frame.tofile(file)
            except OSError as error:
                raise OSError(
                    f"{folder or tempfile.gettempdir()} has no room for the "
                    f"{2 * math.prod(shape):,} bytes of {radar.name} that training needs ({error})"
                ) from error
            contents.update(frame.data)
            wetness.append(interest(frame).sum())
            censuses.append(census(rain[0]))
            digests += [digest(rain[0])] if wetness[-1] else []
        stored = np.memmap(file, np.float16, "r", shape=shape)
    scales = radar.step_minutes, radar.pixel_km * factor
    is_usable = ~np.logical_or(*outages(censuses))
    series = Series(stored, np.array(steps), is_usable, np.array(wetness, float), *scales)
    return series, digests, contents.hexdigest()
