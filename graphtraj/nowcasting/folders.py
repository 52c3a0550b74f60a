"""Finds the radar frames in folders that also hold other things."""

import os
import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from graphtraj.nowcasting.formats.detection import IMAGES, SUFFIXES, frames_in
from graphtraj.nowcasting.names import time_in_name
from graphtraj.nowcasting.records import LATE, Frame
from graphtraj.nowcasting.units import Hints, NotRainError
from graphtraj.runtime.errors import InputError

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
Files = dict[Path, list[Frame]]

_HIDDEN = ".", "__MACOSX", "@eaDir"
_PREVIEW = re.compile(r"(?<![a-z])(thumb(nail)?|preview|quicklook)s?(?![a-z])")
# An importer's files may have any name but these.
_NOT_NATIONAL = re.compile(
    r"\.(txt|md|json|xml|html|csv|pdf|log|py|ini|db|md5|png|jpe?g|part|tmp|safetensors|ckpt)$"
)
_RECENT = 32  # files, which show the step and hold what a nowcast reads
_MINUTE = np.timedelta64(60, "s")


def find_frames(paths: Paths, hints: Hints) -> Files:
    """The frames of the named files, and of the radar files in and below the named folders."""
    search = _Search(paths, hints)
    search.open(search.is_named)
    return search.found()


def find_recent_frames(
    paths: Paths, hints: Hints, until: np.datetime64 | None, by_folder: bool
) -> Files:
    """As `find_frames`, but where names give the time, only the last files up to `until` are
    opened: those of all folders together, or `by_folder`."""
    search, groups = _Search(paths, hints), defaultdict(list)
    for path in search.is_named:
        groups[path.absolute().parent if by_folder else None].append(path)
    for group in groups.values():
        if not _open_recent(search, group, until):
            search.open(group)
    return search.found()


class _Search:
    """The files that may hold frames, and what was found in those that have been opened."""

    def __init__(self, paths: Paths, hints: Hints) -> None:
        self.hints, self.is_named = hints, dict(_candidates(paths, hints))
        self.files: Files = {}
        self.strays: dict[Path, InputError] = {}

    def open(self, paths: Iterable[Path]) -> None:
        for path in paths:
            if path in self.files or path in self.strays:
                continue
            try:
                self.files[path] = frames_in(path, self.hints)
            except NotRainError as error:
                if self.is_named[path]:
                    raise
                self.strays[path] = error
            if self.is_named[path] and not self.files[path]:
                raise InputError(f"{path} is a nowcast or has no frames; give observations")

    def found(self) -> Files:
        """The frames, without those of a mask or a legend."""
        files = {path: self.files[path] for path in self.is_named if self.files.get(path)}
        placed = {path.parent for path in files if self._has_place(path)}
        for path, error in self.strays.items():
            # A folder of arrays without a unit is a sequence that lacks an option.
            if not files or not (path.parent in placed or path.name.lower().endswith(IMAGES)):
                raise error
        if not files:
            raise InputError("there are no radar frames in these inputs")
        odd = [path for path in files if path.parent in placed and not self._has_place(path)]
        reasons = [
            *map(str, self.strays.values()),
            *(f"{path} has neither a time nor a number" for path in odd),
        ]
        if reasons:
            more = f", with {len(reasons) - 1} more" * (len(reasons) > 1)
            warnings.warn(f"left out as no radar frame{more}: {reasons[0]}", stacklevel=4)
        return {path: frames for path, frames in files.items() if path not in odd}

    def _has_place(self, path: Path) -> bool:
        first, *others = self.files[path]
        is_timed = first.time is not None or self.hints.time_format is not None
        return self.is_named[path] or is_timed or bool(others or re.search(r"\d", path.stem))


def _open_recent(search: _Search, paths: Sequence[Path], until: np.datetime64 | None) -> bool:
    """Opens files from the newest name back. False if the names cannot be relied on."""
    try:
        named = {path: time_in_name(path, search.hints.time_format) for path in paths}
    except InputError:
        return False
    times = {path: time for path, time in named.items() if time is not None}
    gaps = np.diff(np.unique(np.array(list(times.values()), "M8[s]")))
    if not len(gaps):
        return False
    latest, count = None if until is None else until + LATE * np.median(gaps) + _MINUTE, 0
    for path in sorted(times, key=times.__getitem__, reverse=True):
        if count < _RECENT and (latest is None or times[path] <= latest):
            search.open([path])
            own = [frame.time for frame in search.files.get(path, [])]
            if len(own) > 1 or any(t is not None and abs(t - times[path]) > _MINUTE for t in own):
                return False
            count += len(own)
    search.open(path for path in paths if path not in times)
    return count > 1


def _candidates(paths: Paths, hints: Hints) -> Iterator[tuple[Path, bool]]:
    """Each file once, and whether it was named itself."""
    seen = set()
    for given in map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths):
        if not given.exists():
            raise InputError(f"{given}: no such file or folder")
        listed = sorted(_radar_files(given, hints)) if given.is_dir() else [given]
        if not listed:
            raise InputError(f"{given} has no radar files: {', '.join(SUFFIXES)}")
        # Links come last, so that latest.png does not take the place of the name with a time.
        for path in sorted(listed, key=Path.is_symlink):
            if (target := os.path.realpath(path)) not in seen:
                seen.add(target)
                yield path, path is given


def _radar_files(top: Path, hints: Hints) -> Iterator[Path]:
    seen = set()
    for folder, inner, names in os.walk(top, followlinks=True):
        if (target := os.path.realpath(folder)) in seen:
            inner.clear()
            continue
        seen.add(target)
        inner[:] = sorted(name for name in inner if not name.startswith(_HIDDEN))
        below = os.path.relpath(folder, top).lower()
        for name in names:
            lower = name.lower()
            is_radar = (
                not _NOT_NATIONAL.search(lower) if hints.importer else lower.endswith(SUFFIXES)
            )
            is_preview = lower.endswith(IMAGES) and _PREVIEW.search(f"{below}/{lower}")
            if is_radar and not is_preview and not name.startswith(_HIDDEN):
                yield Path(folder, name)
