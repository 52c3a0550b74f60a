"""Finds and reads sequences in MOTChallenge's layout: det/det.txt, gt/gt.txt and seqinfo.ini."""

import configparser
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from graphtraj.runtime.errors import InputError
from graphtraj.tracking.boxes import iou
from graphtraj.tracking.io import read_detections, read_labels
from graphtraj.tracking.records import Detections, Labels, Video
from graphtraj.tracking.validation import DEFAULT_FPS, BoxFormat, check_fps

_ENOUGH_BOXES = 50


@dataclass(frozen=True)
class SequenceFolder:
    """A folder with detections, labels or both."""

    path: Path

    @property
    def name(self) -> str:
        return self.path.name if self.path.name not in ("", "..") else self.path.resolve().name

    @property
    def detections(self) -> Path:
        """det/det.npy, which can hold embeddings compactly, or else det/det.txt."""
        array = self.path / "det" / "det.npy"
        return array if array.is_file() else array.with_suffix(".txt")

    @property
    def labels(self) -> Path:
        return self.path / "gt" / "gt.txt"

    @property
    def info(self) -> Path:
        return self.path / "seqinfo.ini"

    @property
    def files(self) -> list[Path]:
        return [self.detections, self.detections.with_suffix(".txt"), self.labels, self.info]

    def _number(self, key: str) -> float | None:
        if not self.info.is_file():
            return None
        parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=(";", "#"))
        try:
            parser.read_string(self.info.read_text("utf-8-sig", errors="replace"), self.info.name)
            sections = [parser[name] for name in parser.sections() if key in parser[name]]
            value = float(sections[0][key].strip("\"'")) if sections else None
        except (configparser.Error, ValueError) as error:
            raise InputError(
                f"{self.info}: cannot read {key}: {str(error).splitlines()[0]}"
            ) from None
        if value is not None and not 0 < value < 2**53:
            raise InputError(f"{self.info}: {key} must be a positive number, not {value:g}")
        return value

    def fps(self, given: float | None = None) -> float | None:
        """The frame rate: as `given`, or else from seqinfo.ini."""
        fps = self._number("frameRate") if given is None else given
        return None if fps is None else check_fps(fps)

    def read(self, fps: float | None = None, box_format: BoxFormat | None = None) -> Video:
        """Read whichever files exist. `box_format` is that of the detections."""
        fps, detections = self.fps(fps), None
        if self.detections.is_file():
            detections = read_detections(self.detections, box_format, fps=fps)
            fps = detections.fps
        labels = read_labels(self.labels, detections) if self.labels.is_file() else None
        if detections is not None and labels is not None:
            self._check_alike(detections, labels)
        frames = np.concatenate([rows.frame for rows in (detections, labels) if rows is not None])
        first, last = (int(frames.min()), int(frames.max())) if len(frames) else (1, 1)
        length = int(self._number("seqLength") or 0)
        if first >= 1 and last <= length:
            first, last = 1, length
        return Video(self.name, fps or DEFAULT_FPS, first, last, detections, labels)

    def _check_alike(self, detections: Detections, labels: Labels) -> None:
        """Files in other units, or with other frame numbers, would only score 0."""
        if min(len(detections), len(labels)) < _ENOUGH_BOXES:
            return
        frames = np.intersect1d(detections.frame, labels.frame)
        for frame in frames[:: len(frames) // _ENOUGH_BOXES + 1]:
            if iou(*(rows.boxes[rows.frame == frame] for rows in (detections, labels))).max() > 0.3:
                return
        raise InputError(
            f"{self.path}: its detections and its labels do not overlap. They must have the same "
            "frame numbers, units and box format"
        )


def _sequences_in(path: Path) -> list[SequenceFolder]:
    for folders in ([path], filter(Path.is_dir, sorted(path.iterdir()))):
        found = [f for f in map(SequenceFolder, folders) if any(map(Path.is_file, f.files))]
        if found:
            return found
    return []


def holds_sequences(path: Path) -> bool:
    """Whether the folder `path` is a sequence, or has some in it."""
    return bool(_sequences_in(path))


def find_sequences(path: str | Path, needs: str) -> list[SequenceFolder]:
    """`path` itself if it is a sequence, else the sequences in it, by name.

    Each must have the file that `needs` names: "detections" or "labels".
    """
    path = Path(path)
    if not path.is_dir():
        raise InputError(f"{path}: no such folder")
    if not (found := _sequences_in(path)):
        wanted = getattr(SequenceFolder(Path()), needs)
        raise InputError(f"{path} holds no sequence: neither it nor a folder in it has {wanted}")
    for folder in found:
        if not getattr(folder, needs).is_file():
            raise InputError(f"{getattr(folder, needs)}: no such file")
    return found


def read_videos(
    path: str | Path, fps: float | None = None, box_format: BoxFormat | None = None
) -> list[Video]:
    """Read a labelled sequence, or a folder of them."""
    return [folder.read(fps, box_format) for folder in find_sequences(path, "labels")]
