"""Opens radar files as sequences of frames."""

import math
import os
import warnings
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

from graphtraj.nowcasting.folders import Files, Paths, find_frames
from graphtraj.nowcasting.formats.blocks import read_ahead
from graphtraj.nowcasting.limits import check_horizon
from graphtraj.nowcasting.records import Radar
from graphtraj.nowcasting.timeline import arrange
from graphtraj.nowcasting.units import Hints
from graphtraj.runtime.errors import InputError


def as_radar(files: Files, hints: Hints, horizon: int = 1) -> Radar:
    """One sequence of all `files`. If a nowcast of `horizon` would be too large, none is read."""
    frames, step_minutes = arrange(files, hints)
    name = os.path.commonpath([path.absolute() for path in files])
    newest = frames[last := max(frames)]
    check_horizon(name, newest.shape or (), horizon)
    read, grid = read_ahead(newest.read)
    frames[last] = replace(newest, read=read)
    if grid.pixel_km and not math.isclose(
        hints.pixel_km or grid.pixel_km, grid.pixel_km, rel_tol=0.1
    ):
        raise InputError(
            f"{name} has pixels of {grid.pixel_km:g} km, not --pixel-km {hints.pixel_km:g}"
        )
    if not (pixel_km := grid.pixel_km or hints.pixel_km):
        warnings.warn(f"{name} has no pixel size; taking 1 km, or give --pixel-km", stacklevel=3)
    return Radar(name, frames, grid, step_minutes, pixel_km or 1.0)


def group_frames(files: Files) -> dict[Path, Files]:
    """The files of each sequence: of a folder, or a file that holds a sequence without times."""
    groups: dict[Path, Files] = defaultdict(dict)
    for path, frames in files.items():
        stands_alone = len(frames) > 1 and frames[0].time is None
        groups[path if stands_alone else path.absolute().parent][path] = frames
    lone = [name for name, group in groups.items() if sum(map(len, group.values())) == 1]
    for name in lone if len(lone) < len(groups) else []:
        warnings.warn(f"{name} has only one frame, and is left out", stacklevel=4)
        del groups[name]
    return groups


def as_events(files: Files, hints: Hints) -> list[Radar]:
    """A `Radar` for each of `group_frames`."""
    return [as_radar(group, hints) for group in group_frames(files).values()]


def read_radar(paths: Paths, **hints: Any) -> Radar:
    """Files or folders as one sequence, in the order of time. Frames are read when needed.

    Args:
        **hints: What the files do not say, as in `Hints`.
    """
    known = Hints(**hints)
    return as_radar(find_frames(paths, known), known)


def read_events(paths: Paths, **hints: Any) -> list[Radar]:
    """As `read_radar`, with a sequence for each folder."""
    known = Hints(**hints)
    return as_events(find_frames(paths, known), known)
