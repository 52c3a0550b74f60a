"""Reads what detectors write, other than tables: YOLO's and KITTI's folders, and COCO's JSON."""

import json
import re
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from graphtraj.runtime.arrays import MOST_ROWS, Place, check_count, refuse_first
from graphtraj.runtime.errors import InputError
from graphtraj.runtime.tables.integrity import check_size
from graphtraj.tracking.records import Detections
from graphtraj.tracking.validation import BoxFormat, as_detections, refuse_copies

KITTI_IGNORED = "dontcare"  # the class of regions that nobody labelled
KITTI_WIDTHS = 15, 16  # without and with a score; a tracking file puts frame and id in front
_EXPORT_MARK = re.compile(r"\.rf\.\w+")  # which Roboflow adds to every name
_YOLO_WIDTHS = 5, 6, 7
_LARGEST_LABELS = 10**8  # bytes, for one frame
_LARGEST_JSON = 2 * 10**9  # bytes; parsed, it takes several times as much


def frame_numbers(names: list[str], where: Path) -> list[int]:
    """The one number in which `names` differ. A single name gives its last number."""
    parts = [re.split(r"(\d+)", _EXPORT_MARK.sub("", name)) for name in names]
    first, varying = parts[0] if parts else [], set()
    seen: dict[tuple[int, ...], str] = {}
    for name, own in zip(names, parts, strict=True):
        if len(own) == 1:
            raise InputError(f"{where}: {name!r} has no frame number in its name")
        numbers = tuple(map(int, own[1::2]))
        varying |= {
            n for n, (a, b) in enumerate(zip(numbers, first[1::2], strict=False)) if a != int(b)
        }
        if own[::2] != first[::2] or len(varying) > 1 or numbers in seen:
            raise InputError(
                f"{where}: {seen.get(numbers, names[0])!r} and {name!r} are not two frames of one "
                "video, whose names must differ in just one number. Track each video by itself"
            )
        seen[numbers] = name
    place = min(varying, default=-1)
    return [numbers[place] for numbers in seen]


def label_files(folder: Path) -> list[Path]:
    """A folder's text files for single frames, also if they lie in its `labels`."""
    folder = folder / "labels" if (folder / "labels").is_dir() else folder
    files = (file for file in sorted(folder.iterdir(), key=str) if file.suffix.lower() == ".txt")
    return [file for file in files if file.name[0] != "." and re.search(r"\d", file.stem)]


def _floats(cells: list[str]) -> np.ndarray:
    """NaN stands for a cell that is no number."""
    try:
        return np.array(cells, float)
    except ValueError:
        return pd.to_numeric(cells, errors="coerce")


def read_label_folder(folder: Path) -> Detections:
    """A file for each frame, with YOLO's rows (class, centre and size from 0 to 1, then optionally
    a score and a track) or those of KITTI's object benchmark."""
    if not (files := label_files(folder)):
        raise InputError(f"{folder} has no label file with a frame number in its name")
    rows: list[list[str]] = []
    origins = []
    for file, frame in zip(files, frame_numbers([f.stem for f in files], folder), strict=True):
        check_size(file, _LARGEST_LABELS)
        check_count(rows, MOST_ROWS, f"rows in {folder}")
        for number, line in enumerate(file.read_text("utf-8-sig", "replace").splitlines(), 1):
            if line.strip():
                rows.append(line.split())
                origins.append((file, number, frame))
    if not rows:
        return as_detections([], [])

    def place(row: int) -> str:
        return "{}, line {}".format(*origins[row])

    # Ultralytics ends a row with its track, if it has one. That is of no use here.
    if len(rows[0]) in _YOLO_WIDTHS:
        has_tracks = all(row[5].isdigit() for row in rows if len(row) == 6)
        last = 5 if has_tracks and all(len(row) != 7 for row in rows) else 6
        rows = [row[:last] if len(row) == last + 1 else row for row in rows]
    if len(rows[0]) - 2 in KITTI_WIDTHS:
        raise InputError(f"{folder} has a KITTI file for each video. Track each file by itself")
    widths = np.array([len(row) for row in rows])
    width = widths[0] if widths[0] in _YOLO_WIDTHS + KITTI_WIDTHS else -1
    refuse_first(
        widths != width,
        place,
        lambda row: (
            f"the row has {widths[row]} values, but "
            + (
                f"the first has {width}"
                if row
                else "YOLO's boxes have 5 to 7, and KITTI's 15 or 16"
            )
        ),
    )
    cells = list(chain.from_iterable(rows))
    names, cells[::width] = cells[::width], ["0"] * len(rows)
    values = _floats(cells).reshape(-1, width)[:, 1:]
    refuse_first(~np.isfinite(values), place, lambda _: "a value is not a finite number")
    frames, category = [origin[2] for origin in origins], _floats(names)
    category = np.char.lower(names) if np.isnan(category).any() else category
    if width in KITTI_WIDTHS:
        boxes = values[:, 3:7] * (category != KITTI_IGNORED)[:, None]
        score = values[:, 14] if width == KITTI_WIDTHS[1] else None
        return _checked(place, boxes, frames, score, category, "xyxy")
    refuse_first(
        np.abs(values[:, :4]) > 2,
        place,
        lambda _: "YOLO's boxes are shares of the image, from 0 to 1, and this one is not",
    )
    boxes, score = values[:, :4], values[:, 4] if width > 5 else None
    # Some scoring tools put the score first. Read the usual way, many boxes would leave the image.
    if width > 5 and _share_outside(boxes) > 0.1 and _share_outside(values[:, 1:5]) < 0.01:
        boxes, score = values[:, 1:5], values[:, 0]
    return _checked(place, boxes, frames, score, category, "cxcywh")


def _share_outside(boxes: np.ndarray) -> float:
    return float((np.abs(boxes[:, :2] - 0.5) + boxes[:, 2:] / 2 > 0.55).any(axis=1).mean())


def _checked(
    place: Place, boxes: Any, frame: Any, score: Any, category: Any, box_format: BoxFormat | None
) -> Detections:
    detections = as_detections(boxes, frame, score, None, category, box_format, place)
    refuse_copies(detections, place)
    return detections


def _coco_frames(path: Path, ids: list[Any], images: list[dict[str, Any]]) -> list[Any]:
    """An image's frame is its `frame_id`, else the number in its name, else its id."""
    by_id, used = {image["id"]: image for image in images}, list(dict.fromkeys(ids))
    entries = [by_id.get(one, {}) for one in used]
    numbered = [entry["frame_id"] for entry in entries if "frame_id" in entry]
    if len({entry.get("video_id") for entry in entries}) > 1 or len(set(numbered)) < len(numbered):
        raise InputError(f"{path} holds several videos. Track each video by itself")
    frames: list[Any] = used
    if len(numbered) == len(entries):
        frames = numbered
    elif all("file_name" in entry for entry in entries):
        frames = frame_numbers([str(Path(e["file_name"]).with_suffix("")) for e in entries], path)
    elif any(isinstance(one, str) for one in used):
        frames = frame_numbers([str(one) for one in used], path)
    frame_of = dict(zip(used, frames, strict=True))
    return [frame_of[one] for one in ids]


def _holds_only(values: Iterable[Any], *kinds: type) -> bool:
    """By default, numbers."""
    return set(map(type, values)) <= set(kinds or (int, float))


def read_coco(path: Path, box_format: BoxFormat | None = None) -> Detections:
    """A list of `image_id`, `bbox`, `score` and `category_id`, or a data set with `annotations`."""
    check_size(path, _LARGEST_JSON)
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}") from None
    entries = content.get("annotations") if isinstance(content, dict) else content
    if not (isinstance(entries, list) and _holds_only(entries, dict)):
        raise InputError(f"{path} is not COCO's JSON: it has no list of boxes")

    def place(row: int) -> str:
        return f"{path}, entry {row + 1}"

    def column(name: str, is_needed: bool = False) -> Any:
        values = [entry.get(name) for entry in entries]
        if (missing := values.count(None)) == len(values) and not is_needed:
            return None
        if missing:
            raise InputError(f"{place(values.index(None))}: {name} is missing")
        return values

    boxes, ids = column("bbox", is_needed=True), column("image_id", is_needed=True)
    scores = column("score")
    if not (
        _holds_only(boxes, list)
        and _holds_only(chain.from_iterable(boxes))
        and {*map(len, boxes)} <= {4}
    ):
        is_bad = [not (type(box) is list and len(box) == 4 and _holds_only(box)) for box in boxes]
        problem = "bbox must be four numbers: left, top, width and height"
        refuse_first(np.array(is_bad), place, lambda _: problem)
    if not _holds_only(scores or []):
        is_bad = [not _holds_only([score]) for score in scores]
        refuse_first(np.array(is_bad), place, lambda _: "score must be a number")
    try:
        frame = _coco_frames(path, ids, content.get("images", []) if entries is not content else [])
    except (TypeError, KeyError) as error:
        raise InputError(f"{path}: its images are not as in COCO ({error})") from None
    return _checked(place, boxes, frame, scores, column("category_id"), box_format)
