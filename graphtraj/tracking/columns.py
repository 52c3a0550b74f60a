"""Finds a tracking table's columns: by their names, or else by MOTChallenge's order."""

from dataclasses import replace
from itertools import product

import numpy as np
from pandas.api.types import is_numeric_dtype

from graphtraj.runtime.errors import InputError
from graphtraj.runtime.tables import Table
from graphtraj.runtime.tables.times import FRAME_NAMES
from graphtraj.tracking.formats import KITTI_IGNORED, KITTI_WIDTHS
from graphtraj.tracking.validation import BoxFormat, check_box_format, whole_numbers

MOT_COLUMNS = {"frame": 0, "id": 1, "score": 6, "class": 7, "visibility": 8}
MOT_WIDTH = 10  # further columns are an embedding
NAME_THEM = "Name the columns, in a header or with --columns"

_KITTI_COLUMNS = ["frame", "id", "class", *[""] * 3, "x1", "y1", "x2", "y2", *[""] * 7, "score"]
_SPELLINGS = {
    "frame": " ".join(FRAME_NAMES),
    "id": "trackid trackerid objectid objid personid identity track id",
    "score": "score conf confidence detectionscore detscore detconf detectionconfidence "
    "confidencescore confscore scores probability prob flag",
    "class": "class classid cls clsid category categoryid label classlabel classname name",
    "visibility": "visibility vis",
}
# Each way to name a box. The first that a header has whole is taken.
_LEFT, _TOP = "left x1 xmin minx xtl topleftx x", "top y1 ymin miny ytl toplefty y"
_CENTRE = "c{0} {0}c {0}center {0}centre center{0} centre{0} {0}mid"
_BOXES: list[tuple[BoxFormat, tuple[str, ...]]] = [
    ("xyxy", ("x0", "y0", "x1", "y1")),
    ("xyxy", (_LEFT, _TOP, "right x2 xmax maxx xbr", "bottom y2 ymax maxy ybr")),
    ("cxcywh", (_CENTRE.format("x"), _CENTRE.format("y"), "w width", "h height")),
    ("ltwh", (f"x0 {_LEFT}", f"y0 {_TOP}", "w width", "h height")),
]
_PREFIXES, _SUFFIXES = ("bb", "bbox", "box", "", "norm"), ("", "px", "pixels", "n", "norm", "rel")
_SIDES = {
    "xyxy": ("left", "top", "right", "bottom"),
    "cxcywh": ("centre x", "centre y", "width", "height"),
    "ltwh": ("left", "top", "width", "height"),
}


def find(table: Table, name: str) -> int | None:
    if table.names is not None:
        return table.find(_SPELLINGS[name].split())
    return MOT_COLUMNS[name] if MOT_COLUMNS[name] < table.width else None


def required(table: Table, name: str) -> int:
    if (column := find(table, name)) is None:
        raise InputError(f"{table.path}: the header has no column called {name}. {NAME_THEM}")
    return column


def optional_numbers(table: Table, name: str) -> np.ndarray | None:
    column = find(table, name)
    return None if column is None else table.numbers([column], [name])[:, 0]


def frame_numbers(table: Table) -> np.ndarray:
    values = table.numbers([required(table, "frame")], ["frame"])[:, 0]
    return whole_numbers(values, "frame", table.place)


def _named_box(table: Table, sides: tuple[str, ...]) -> list[int]:
    spellings = (product(_PREFIXES, side.split(), _SUFFIXES) for side in sides)
    found = (table.find(list(map("".join, names))) for names in spellings)
    return [column for column in found if column is not None]


def boxes(table: Table, box_format: BoxFormat | None) -> tuple[np.ndarray, BoxFormat | None]:
    """The four box columns as they stand, and their format if the header or the caller gives it."""
    check_box_format(box_format)
    if table.names is None:
        return _unnamed_boxes(table), box_format
    named = [(kind, found) for kind, sides in _BOXES if len(found := _named_box(table, sides)) == 4]
    if not named:
        raise InputError(
            f"{table.path}: the header names no box. {NAME_THEM}: left, top, width, height; "
            "or x1, y1, x2, y2; or cx, cy, width, height"
        )
    kind, columns = next((pair for pair in named if pair[0] == box_format), named[0])
    # "x, y, w, h" is also what people call centres, and mislabelled corners.
    if kind != "ltwh" and box_format not in (None, kind):
        raise InputError(
            f"{table.path}: the header names boxes as {kind}, not as {box_format}. "
            "Leave out --box-format, or rename the columns with --columns"
        )
    return table.numbers(columns, _SIDES[kind]), box_format if kind == "ltwh" else kind


def _unnamed_boxes(table: Table) -> np.ndarray:
    expected = f"without a header they must begin frame, id, left, top, width, height. {NAME_THEM}"
    if table.width < 6:
        raise InputError(f"{table.place(0)}: there are only {table.width} columns, and {expected}")
    found = table.numbers(range(2, 6), _SIDES["ltwh"])
    if (np.abs(found[:, 3]) <= 1).all() and np.median(found[:, 2]) > 2:
        raise InputError(f"{table.place(0)}: column 6 looks like a score, but {expected}")
    if (found[:, 0] == -1).all() and len(found) > 1:
        raise InputError(f"{table.place(0)}: column 3 looks like an unset id, but {expected}")
    return found


def categories(table: Table) -> np.ndarray | None:
    if (column := find(table, "class")) is None:
        return None
    if not is_numeric_dtype(table.cells[column]):
        codes, names = table.text(column, "class")
        if not names.str.fullmatch(r"[-+.,\d]*").all() and table.names is not None:
            return names.str.casefold().to_numpy(str)[codes]
        if not names.str.fullmatch(r"[-+.,\d]+").any():
            return names.str.casefold().to_numpy(str)[codes]
    if table.cells[column].isna().all():
        return None
    values = table.numbers([column], ["class"])[:, 0]
    # In MOT15 this column holds a world coordinate, and in most files -1.
    is_class = table.names is not None or (
        values.min() >= -1 and values.max() >= 0 and not (values % 1).any()
    )
    return values if is_class else None


def trailing_embedding(table: Table) -> np.ndarray | None:
    """The columns after MOTChallenge's ten, or after the score if the three others are left out."""
    if table.names is not None or table.width <= MOT_WIDTH:
        return None
    columns = range(MOT_COLUMNS["class"], table.width)
    values = table.numbers(columns, [f"column {column + 1}" for column in columns])
    spare = MOT_WIDTH - columns.start
    return values if (values[:, :spare] % 1).any() else values[:, spare:]


def named_if_kitti(table: Table) -> Table:
    """KITTI's tracking files have no header, but their third column is text."""
    if table.names is not None or table.width - 2 not in KITTI_WIDTHS:
        return table
    if not np.isnan(table.floats(2)).all():
        return table
    is_ignored = table.cells[2].astype(str).str.casefold() == KITTI_IGNORED
    # Boxes without area are left out, and the other rows keep their numbers.
    table.cells.loc[is_ignored, [6, 7, 8, 9]] = 0
    return replace(table, names=_KITTI_COLUMNS[: table.width])


def without_index(table: Table) -> Table:
    """A table without a header, less a first column that only counts its rows."""
    if table.names is not None or table.width < 7 or len(table.cells) < 2:
        return table
    first, second, third = map(table.floats, range(3))
    # One box in each frame counts as an index does. Then the id does not vary, or counts too.
    if first[0] > 1 or (np.diff(first) != 1).any() or (third % 1 != 0).any():
        return table
    if not (third == -1).all():
        if 1 < len(np.unique(second)) < len(second) and second.min() >= 0:
            raise InputError(f"{table.path}: column 1 may be the frame or an index. {NAME_THEM}")
        return table
    return table.without_first_column()
