"""Reads and writes MOTChallenge's files, and tables with a header that hold the same columns."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from graphtraj.runtime.arrays import MOST_ROWS, as_path, check_kind, refuse_repeat
from graphtraj.runtime.errors import InputError
from graphtraj.runtime.tables import Columns, DecimalMark, Table, read_table, text_cells, write_rows
from graphtraj.runtime.tables.integrity import check_size
from graphtraj.runtime.tables.layout import plain_names
from graphtraj.tracking import columns as named
from graphtraj.tracking.boxes import in_pixels
from graphtraj.tracking.formats import read_coco, read_label_folder
from graphtraj.tracking.records import Detections, Labels, Tracks
from graphtraj.tracking.timestamps import Frames, read_frames, refuse_coarse_times
from graphtraj.tracking.validation import (
    BoxFormat,
    as_boxes,
    as_detections,
    as_embedding,
    as_image_size,
    check_fps,
    look_like_corners,
    refuse_copies,
    whole_numbers,
)

_RESULT_LINE = "%d,%s,%.10g,%.10g,%.10g,%.10g,%d,%s,-1,%d\n"


def read_array(path: Path) -> np.ndarray:
    """A 2-D array of numbers from a .npy file, mapped so that its header cannot claim memory."""
    check_size(path)
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError, OverflowError) as error:
        raise InputError(
            f"{path} is damaged, or is not a .npy array of numbers ({error})"
        ) from None
    if array.ndim != 2 or array.dtype.kind not in "fiu":
        raise InputError(
            f"{path} must hold a 2-D array of numbers, not {array.dtype} {list(array.shape)}"
        )
    if len(array) > MOST_ROWS:
        raise InputError(f"{path} has {len(array):,} rows, and the limit is {MOST_ROWS:,}")
    return np.array(array)


def _read(path: Path, columns: Columns = None, decimal: DecimalMark = None) -> Table:
    if path.suffix.lower() != ".npy":
        table = named.without_index(named.named_if_kitti(read_table(path, columns, decimal)))
    else:
        cells = pd.DataFrame(read_array(path), copy=False)
        names = None if columns is None else plain_names(columns)[: cells.shape[1]]
        table = Table(path, cells.set_axis(cells.index + 1), names)
    if len(table.cells) or table.names is not None:
        return table
    return Table(path, pd.DataFrame(np.empty((0, 6))), ["frame", "id", "x", "y", "w", "h"])


def _table_detections(table: Table, box_format: BoxFormat | None, fps: float | None) -> Detections:
    boxes, box_format = named.boxes(table, box_format)
    frame, fps, start = read_frames(table, fps)
    others = (
        named.optional_numbers(table, "score"),
        named.embedding(table),
        named.categories(table, frame),
    )
    detections = as_detections(boxes, frame, *others, box_format, table.place)
    detections, column = replace(detections, fps=fps, start=start), named.find(table, "id")
    refuse_coarse_times(detections, table)
    refuse_copies(
        detections, table.place, *([] if column is None else [pd.factorize(table.cells[column])[0]])
    )
    return detections


def read_detections(
    path: str | Path,
    box_format: BoxFormat | None = None,
    embeddings: str | Path | None = None,
    image_size: tuple[int, int] | None = None,
    *,
    fps: float | None = None,
    columns: Columns = None,
    decimal: DecimalMark = None,
) -> Detections:
    """Read detections, keeping the order of their rows.

    Args:
        path: A table, as text or .npy, with rows of frame, id (ignored), left, top, width, height,
            then optionally a score, a class, two ignored columns and an embedding; a header may
            name columns in any order. Or KITTI's labels, COCO's .json, or a YOLO label folder.
        box_format: What a table's four box columns are, if not left, top, width and height.
        embeddings: A .npy file, [N, D], with a row for each detection.
        image_size: Width and height, to turn shares of the image, such as YOLO's, into pixels.
        fps: The video's frame rate. By default, that of a table's timestamps, if it has any.
        columns: Names for a table's columns, in place of a header.
        decimal: A table's decimal mark, `"."` or `","`. The other may then separate thousands.
    """
    path, fps = as_path(path), None if fps is None else check_fps(fps)
    is_table = not path.is_dir() and path.suffix.lower() != ".json"
    if is_table:
        detections = _table_detections(_read(path, columns, decimal), box_format, fps)
    elif columns is not None or decimal is not None:
        raise InputError(f"--columns and --decimal are for a table, and {path} is none")
    else:
        found = read_label_folder(path) if path.is_dir() else read_coco(path, box_format)
        detections = replace(found, fps=fps)
    if image_size is not None:
        boxes = in_pixels(detections.boxes, as_image_size(image_size))
        detections = replace(detections, boxes=boxes)
    if embeddings is not None:
        array = read_array(as_path(embeddings, "embeddings"))
        if len(array) != len(detections):
            rows = f"{len(array)} rows, but {path} has {len(detections)}"
            raise InputError(f"{embeddings} has {rows}")
        embedding = as_embedding(array, len(array), lambda row: f"{embeddings}, row {row}")
        detections = replace(detections, embedding=embedding)
    return detections


def _identified_boxes(
    table: Table, frames: Frames, may_be_unknown: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    boxes, box_format = named.boxes(table, None)
    if table.names is None and look_like_corners(boxes):
        raise InputError(
            f"{table.path}: the boxes look like corners. Add a header that calls them x1, y1, x2, "
            "y2; or left, top, width, height if they really are"
        )
    boxes, frame = as_boxes(boxes, box_format or "ltwh", table.place), frames.numbers
    column = named.required(table, "id")
    if is_numeric_dtype(table.cells[column]):
        identity = whole_numbers(table.numbers([column], ["id"])[:, 0], "id", table.place)
    else:
        identity = table.labels(column, "id")
    is_unknown = may_be_unknown & (identity == -1) if identity.dtype.kind == "i" else False
    refuse_repeat(
        [frame, identity, np.arange(len(frame)) * is_unknown],
        table.place,
        lambda row: f"frame {frame[row]} already has the id {identity[row]}",
    )
    return frame, boxes, identity


def read_labels(path: str | Path, like: Detections | None = None) -> Labels:
    """Read ground truth: frame, id, left, top, width, height, then optionally a flag that is 0 for
    boxes that are not scored, a class and the visible share. Timestamps are numbered `like` those
    of the video's detections."""
    table = _read(as_path(path))
    frames = read_frames(table) if like is None else read_frames(table, like.fps, like.start)
    if like and len(table.cells) and (frames.start is None) != (like.start is None):
        raise InputError(f"{path} and its detections must both have frames, or both timestamps")
    frame, boxes, identity = _identified_boxes(table, frames, may_be_unknown=True)
    if identity.dtype.kind == "U":
        identity = np.unique(identity, return_inverse=True)[1] + 1
    flag, category = named.optional_numbers(table, "score"), named.categories(table, frame)
    # MOT15's ten columns end in world coordinates.
    visibility = (
        named.optional_numbers(table, "visibility") if table.names or table.width == 9 else None
    )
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


def read_tracks(
    path: str | Path, *, columns: Columns = None, decimal: DecimalMark = None
) -> Tracks:
    """Read a tracker's result: frame, id, left, top, width, height. `row` is what `write_tracks`
    wrote or, for another tracker's file, each box's own row. Ids may be text. `columns` and
    `decimal` are as for `read_detections`."""
    table = _read(as_path(path), columns, decimal)
    frame, boxes, identity = _identified_boxes(
        table, read_frames(table, is_result=True), may_be_unknown=False
    )
    row = np.arange(len(frame))
    if table.names is None and table.width == named.MOT_WIDTH:
        given, stored = table.floats(named.MOT_COLUMNS["score"]), table.floats(named.MOT_WIDTH - 1)
        if (given == (stored >= 0)).all() and (stored % 1 == 0).all():
            row = stored.astype(np.int64)
    return Tracks(frame, boxes, identity, row)[np.lexsort([identity, frame])]


def _class_cells(category: np.ndarray | None) -> np.ndarray | int:
    """Scorers need a number, so names are written only where they tell boxes apart."""
    if category is None or category.dtype.kind != "U":
        return -1 if category is None else category
    return text_cells(category) if (category != category[:1]).any() else -1


def write_tracks(path: str | Path, tracks: Tracks) -> None:
    """Write MOTChallenge's format: frame, id, left, top, width, height, 1 or 0 for a filled box,
    class or -1, -1, and the input row from 0 or -1."""
    check_kind(tracks, Tracks, "Tracker.track")
    given, category = 1 - tracks.filled, _class_cells(tracks.category)
    columns = tracks.frame, text_cells(tracks.id), *tracks.boxes.T, given, category, tracks.row
    write_rows(path, _RESULT_LINE, columns)
