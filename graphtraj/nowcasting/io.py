"""Finds radar files, and opens them as sequences of frames."""

import math
import os
import warnings
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from graphtraj.nowcasting.formats.detection import SUFFIXES, frames_in
from graphtraj.nowcasting.records import Frame, Radar
from graphtraj.nowcasting.timeline import arrange
from graphtraj.nowcasting.units import Hints
from graphtraj.runtime.errors import InputError

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
_NOTES = ".txt", ".md", ".json", ".xml", ".log", ".safetensors", ".ckpt"


def find_frames(paths: Paths, hints: Hints) -> dict[Path, list[Frame]]:
    """The frames of the named files, and of the radar files in and below the named folders."""
    files, seen = {}, set()
    for given in map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths):
        if not given.exists():
            raise InputError(f"{given}: no such file or folder")
        listed = _radar_files(given, hints) if given.is_dir() else [given]
        if not listed:
            raise InputError(f"{given} has no radar files: {', '.join(SUFFIXES)}")
        for path in listed:
            if (resolved := path.resolve()) in seen:
                continue
            seen.add(resolved)
            if frames := frames_in(path, hints):
                files[path] = frames
            elif path is given:
                raise InputError(f"{path} is a nowcast or has no frames; give observations")
    if not files:
        raise InputError("there are no radar frames in these inputs")
    return files


def _radar_files(folder: Path, hints: Hints) -> list[Path]:
    def is_wanted(path: Path) -> bool:
        name = path.name.lower()
        is_hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        is_radar = not name.endswith(_NOTES) if hints.importer else name.endswith(SUFFIXES)
        return is_radar and not is_hidden and not path.is_dir()

    return sorted(filter(is_wanted, folder.rglob("*")))


def as_radar(files: dict[Path, list[Frame]], hints: Hints) -> Radar:
    """One sequence of all `files`."""
    frames, step_minutes = arrange(files, hints)
    name = os.path.commonpath([path.absolute() for path in files])
    _, grid = frames[max(frames)].read()
    if grid.pixel_km and not math.isclose(
        hints.pixel_km or grid.pixel_km, grid.pixel_km, rel_tol=0.1
    ):
        raise InputError(
            f"{name} has pixels of {grid.pixel_km:g} km, not --pixel-km {hints.pixel_km:g}"
        )
    if not (pixel_km := grid.pixel_km or hints.pixel_km):
        warnings.warn(f"{name} has no pixel size; taking 1 km, or give --pixel-km", stacklevel=3)
    return Radar(name, frames, grid, step_minutes, pixel_km or 1.0)


def group_frames(files: dict[Path, list[Frame]]) -> dict[Path, dict[Path, list[Frame]]]:
    """The files of each sequence: of a folder, or a file that holds a sequence without times."""
    groups: dict[Path, dict[Path, list[Frame]]] = defaultdict(dict)
    for path, frames in files.items():
        stands_alone = len(frames) > 1 and frames[0].time is None
        groups[path if stands_alone else path.absolute().parent][path] = frames
    lone = [name for name, group in groups.items() if sum(map(len, group.values())) == 1]
    for name in lone if len(lone) < len(groups) else []:
        warnings.warn(f"{name} has only one frame, and is left out", stacklevel=4)
        del groups[name]
    return groups


def as_events(files: dict[Path, list[Frame]], hints: Hints) -> list[Radar]:
    """A `Radar` for each of `group_frames`."""
    return [as_radar(group, hints) for group in group_frames(files).values()]


def read_radar(paths: Paths, **hints: Any) -> Radar:
    """Files or folders as one sequence, in the order of time. Frames are read when needed.

    Args:
        **hints: What the files do not say, as in `Hints`.
    """
    return as_radar(find_frames(paths, Hints(**hints)), Hints(**hints))


def read_events(paths: Paths, **hints: Any) -> list[Radar]:
    """As `read_radar`, with a sequence for each folder."""
    return as_events(find_frames(paths, Hints(**hints)), Hints(**hints))
