"""Reads and writes MOTChallenge's files, and tables with a header that hold the same columns."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from graphtraj.runtime.errors import InputError
from graphtraj.runtime.files import atomic_path
from graphtraj.runtime.tables import Table, as_text_cell, read_table
from graphtraj.tracking.boxes import in_pixels
from graphtraj.tracking.formats import KITTI_IGNORED, read_coco, read_label_folder
from graphtraj.tracking.records import Detections, Labels, Tracks
from graphtraj.tracking.validation import (
    BoxFormat,
    as_boxes,
    as_detections,
    as_embedding,
    whole_numbers,
)

_MOT_COLUMNS = {"frame": 0, "id": 1, "score": 6, "class": 7, "visibility": 8}
_MOT_WIDTH = 10  # further columns are an embedding
_RESULT_LINE = "%d,%d,%.10g,%.10g,%.10g,%.10g,%d,%s,-1,%d\n"
_ROWS_AT_ONCE = 100_000
_KITTI_COLUMNS = ["frame", "id", "class", *[""] * 3, "x1", "y1", "x2", "y2", *[""] * 7, "score"]
_SPELLINGS = {
    "frame": "frame frameid framenumber frameno framenum framenr frameindex frameidx",
    "id": "id trackid trackerid objectid identity track",
    "score": "score conf confidence detectionscore detscore detconf probability prob flag",
    "class": "class classid cls category categoryid label classlabel classname name",
    "visibility": "visibility vis",
    "left": "bbleft bboxleft left x1 xmin bboxx x",
    "top": "bbtop bboxtop top y1 ymin bboxy y",
    "width": "bbwidth bboxwidth bboxw width w",
    "height": "bbheight bboxheight bboxh height h",
    "right": "right x2 xmax",
    "bottom": "bottom y2 ymax",
    "centre x": "cx xc xcenter xcentre centerx centrex",
    "centre y": "cy yc ycenter ycentre centery centrey",
}
_BOX_COLUMNS: dict[BoxFormat, tuple[str, ...]] = {
    "xyxy": ("left", "top", "right", "bottom"),
    "cxcywh": ("centre x", "centre y", "width", "height"),
    "ltwh": ("left", "top", "width", "height"),
}


def _find(table: Table, name: str) -> int | None:
    if table.names is not None:
        return table.find(_SPELLINGS[name].split())
    return _MOT_COLUMNS[name] if _MOT_COLUMNS[name] < table.width else None


def _optional(table: Table, name: str, default: float | None = None) -> np.ndarray | None:
    if (column := _find(table, name)) is not None:
        return table.numbers([column], [name])[:, 0]
    return None if default is None else np.full(len(table.cells), default)


def _required(table: Table, name: str) -> np.ndarray:
    if (values := _optional(table, name)) is None:
        raise InputError(f"{table.path}: the header has no column called {name}")
    return whole_numbers(values, name, table.place)


def _boxes(table: Table, box_format: BoxFormat | None) -> tuple[np.ndarray, BoxFormat | None]:
    """The four box columns as they stand, and their format if the header or the caller gives it."""
    if table.names is None:
        return _unnamed_boxes(table), box_format
    for named, names in _BOX_COLUMNS.items():
        columns = [column for name in names if (column := _find(table, name)) is not None]
        if len(columns) == 4:
            # "x, y, w, h" is also what people call centres, and mislabelled corners.
            return table.numbers(columns, names), box_format if named == "ltwh" else named
    raise InputError(
        f"{table.path}: the header names no box. Call its columns left, top, width, height; "
        "or x1, y1, x2, y2; or cx, cy, width, height"
    )


def _unnamed_boxes(table: Table) -> np.ndarray:
    expected = (
        "without a header, the columns must begin frame, id, left, top, width, height. "
        "Add a header that names them"
    )
    if table.width < 6:
        raise InputError(f"{table.place(0)}: there are only {table.width} columns, and {expected}")
    boxes = table.numbers(range(2, 6), _BOX_COLUMNS["ltwh"])
    if (np.abs(boxes[:, 3]) <= 1).all() and np.median(boxes[:, 2]) > 2:
        raise InputError(f"{table.place(0)}: column 6 looks like a score, but {expected}")
    if (boxes[:, 0] == -1).all() and len(boxes) > 1:
        raise InputError(f"{table.place(0)}: column 3 looks like an unset id, but {expected}")
    return boxes


def _categories(table: Table) -> np.ndarray | None:
    if (column := _find(table, "class")) is None:
        return None
    cells = table.cells[column]
    if table.names is not None or not pd.api.types.is_numeric_dtype(cells):
        values = pd.to_numeric(cells.astype(str).str.replace(",", "."), errors="coerce")
        if values.isna().all():
            return cells.fillna("").astype(str).str.strip().str.casefold().to_numpy(dtype=str)
    values = table.numbers([column], ["class"])[:, 0]
    # In MOT15 this column holds a world coordinate, and in most files -1.
    is_class = table.names is not None or (
        values.min() >= -1 and values.max() >= 0 and not (values % 1).any()
    )
    return values if is_class else None


def _trailing_embedding(table: Table) -> np.ndarray:
    """The columns after MOTChallenge's ten, or after the score if the three others are left out."""
    columns = range(_MOT_COLUMNS["class"], table.width)
    values = table.numbers(columns, [f"column {column + 1}" for column in columns])
    spare = _MOT_WIDTH - columns.start
    return values if (values[:, :spare] % 1).any() else values[:, spare:]


def read_array(path: Path) -> np.ndarray:
    """A 2-D array of numbers from a .npy file, mapped so that its header cannot claim memory."""
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError) as error:
        raise InputError(
            f"{path} is damaged, or is not a .npy array of numbers ({error})"
        ) from None
    if array.ndim != 2 or array.dtype.kind not in "fiu":
        raise InputError(
            f"{path} must hold a 2-D array of numbers, not {array.dtype} {list(array.shape)}"
        )
    return np.array(array)


def _named_if_kitti(table: Table) -> Table:
    """KITTI's tracking files have no header, but their third column is text."""
    if (
        table.names is not None
        or table.width not in (17, 18)
        or not np.isnan(table.floats(2)).all()
    ):
        return table
    is_ignored = table.cells[2].astype(str).str.casefold() == KITTI_IGNORED
    # Boxes without area are left out, and the other rows keep their numbers.
    table.cells.loc[is_ignored, [6, 7, 8, 9]] = 0
    return replace(table, names=_KITTI_COLUMNS[: table.width])


def _read(path: Path) -> Table:
    if path.suffix.lower() != ".npy":
        table = _named_if_kitti(read_table(path))
    else:
        cells = pd.DataFrame(read_array(path))
        table = Table(path, cells.set_axis(cells.index + 1), None)
    if len(table.cells) or table.names is not None:
        return table
    return Table(path, pd.DataFrame(np.empty((0, 6))), ["frame", "id", "x", "y", "w", "h"])


def _table_detections(path: Path, box_format: BoxFormat | None) -> Detections:
    table = _read(path)
    boxes, box_format = _boxes(table, box_format)
    is_wide = table.names is None and table.width > _MOT_WIDTH
    embedding = _trailing_embedding(table) if is_wide else None
    frame, score = _required(table, "frame"), _optional(table, "score")
    return as_detections(
        boxes, frame, score, embedding, _categories(table), box_format, table.place
    )


def read_detections(
    path: str | Path,
    box_format: BoxFormat | None = None,
    embeddings: str | Path | None = None,
    image_size: tuple[int, int] | None = None,
) -> Detections:
    """Read detections, keeping the order of their rows.

    Args:
        path: A table, as text or .npy, with rows of frame, id (ignored), left, top, width, height,
            then optionally a score, a class, two ignored columns and an embedding; a header may
            name columns in any order. Or KITTI's labels, COCO's .json, or a YOLO label folder.
        box_format: What a table's four box columns are, if not left, top, width and height.
        embeddings: A .npy file, [N, D], with a row for each detection.
        image_size: Width and height, to turn shares of the image, such as YOLO's, into pixels.
    """
    path = Path(path)
    if path.is_dir():
        detections = read_label_folder(path)
    elif path.suffix.lower() == ".json":
        detections = read_coco(path, box_format)
    else:
        detections = _table_detections(path, box_format)
    if image_size is not None:
        if min(image_size) <= 0:
            raise InputError(f"the image's size must be above 0, not {image_size}")
        detections = replace(detections, boxes=in_pixels(detections.boxes, image_size))
    if embeddings is not None:
        array = read_array(Path(embeddings))
        if len(array) != len(detections):
            found = f"{len(array)} rows, but {path} has {len(detections)}"
            raise InputError(f"{embeddings} has {found}")
        embedding = as_embedding(array, len(array), lambda row: f"{embeddings}, row {row}")
        detections = replace(detections, embedding=embedding)
    return detections


def _identified_boxes(
    table: Table, may_be_unknown: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    boxes, box_format = _boxes(table, None)
    boxes = as_boxes(boxes, box_format or "ltwh", table.place)
    frame, identity = _required(table, "frame"), _required(table, "id")
    repeated = pd.MultiIndex.from_arrays([frame, identity]).duplicated()
    if len(twice := np.flatnonzero(repeated & ~(may_be_unknown & (identity == -1)))):
        row = twice[0]
        raise InputError(
            f"{table.place(row)}: frame {frame[row]} already has the id {identity[row]}"
        )
    return frame, boxes, identity


def read_labels(path: str | Path) -> Labels:
    """Read ground truth: frame, id, left, top, width, height, then optionally a flag that is 0 for
    boxes that are not scored, a class and the visible share."""
    table = _read(Path(path))
    frame, boxes, identity = _identified_boxes(table, may_be_unknown=True)
    flag, category = _optional(table, "score"), _categories(table)
    # MOT15's ten columns end in world coordinates.
    visibility = _optional(table, "visibility") if table.names or table.width == 9 else None
    everywhere = np.ones(len(frame))
    labels = Labels(
        frame,
        boxes,
        identity,
        (everywhere if flag is None else flag) != 0,
        (everywhere if category is None or category.dtype.kind == "U" else category).astype(
            np.int64
        ),
        everywhere if visibility is None else np.where(visibility < 0, 1, visibility),
    )
    order = np.lexsort([identity, frame])
    return labels[order[boxes[order].any(axis=1)]]


def read_tracks(path: str | Path) -> Tracks:
    """Read a tracker's result: frame, id, left, top, width, height. `row` is what `write_tracks`
    wrote or, for another tracker's file, each box's own row."""
    table = _read(Path(path))
    frame, boxes, identity = _identified_boxes(table, may_be_unknown=False)
    row = np.arange(len(frame))
    if table.names is None and table.width == _MOT_WIDTH:
        given, stored = table.floats(_MOT_COLUMNS["score"]), table.floats(_MOT_WIDTH - 1)
        if (given == (stored >= 0)).all() and (stored % 1 == 0).all():
            row = stored.astype(np.int64)
    return Tracks(frame, boxes, identity, row)[np.lexsort([identity, frame])]


def _class_cells(category: np.ndarray | None) -> np.ndarray | int:
    """Scorers need a number, so names are written only where they tell boxes apart."""
    if category is None or category.dtype.kind != "U":
        return -1 if category is None else category
    names, number = np.unique(category, return_inverse=True)
    return (
        np.array([as_text_cell(name) for name in names.tolist()])[number] if len(names) > 1 else -1
    )


def write_tracks(path: str | Path, tracks: Tracks) -> None:
    """Write MOTChallenge's format: frame, id, left, top, width, height, 1 or 0 for a filled box,
    class or -1, -1, and the input row from 0 or -1."""
    given, category = 1 - tracks.filled, _class_cells(tracks.category)
    columns = np.broadcast_arrays(
        tracks.frame, tracks.id, *tracks.boxes.T, given, category, tracks.row
    )
    with (
        atomic_path(Path(path)) as scratch,
        scratch.open("w", encoding="utf-8", newline="") as file,
    ):
        for start in range(0, len(tracks), _ROWS_AT_ONCE):
            rows = zip(*(c[start : start + _ROWS_AT_ONCE].tolist() for c in columns), strict=True)
            file.writelines(map(_RESULT_LINE.__mod__, rows))
