"""Finds a tracking table's columns: by their names, or else by MOTChallenge's order."""

import re
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from graphtraj.runtime.arrays import first_repeat
from graphtraj.runtime.errors import InputError
from graphtraj.runtime.tables import Table
from graphtraj.runtime.tables.layout import NUMBER
from graphtraj.runtime.tables.times import FRAME_NAMES, VAGUE_FRAME_NAMES
from graphtraj.tracking.formats import KITTI_IGNORED, KITTI_WIDTHS
from graphtraj.tracking.validation import BoxFormat, check_box_format

MOT_COLUMNS = {"frame": 0, "id": 1, "score": 6, "class": 7, "visibility": 8}
MOT_WIDTH = 10  # further columns are an embedding
NAME_THEM = "Name the columns, in a header or with --columns"

_KITTI_COLUMNS = ["frame", "id", "class", *[""] * 3, "x1", "y1", "x2", "y2", *[""] * 7, "score"]
_SPELLINGS = {
    "frame": " ".join([*FRAME_NAMES, *VAGUE_FRAME_NAMES]),
    "id": "trackid trackerid objectid objid personid identity track id",
    "score": "score conf confidence detectionscore detscore detconf detconfidence scores "
    "detectionconfidence confidencescore confscore probability prob flag",
    "class": "class classid classidx classindex cls clsid category categoryid categoryname label "
    "labelid labelname labels classes classlabel classname predclass objectclass objclass "
    "objecttype",
    "visibility": "visibility vis",
}
_VAGUE_CLASSES, _FEW_CLASSES = ("type", "name"), 4
_EMBEDDING = re.compile(r"(emb|embed|embedding|feat|feature|reid|e|f)\d+")
# Each way to name a box. The first that a header has whole is taken.
_LEFT, _TOP = "left x1 xmin minx xtl topleftx", "top y1 ymin miny ytl toplefty"
_CORNER, _SIZE = ("right x2 xmax maxx xbr", "bottom y2 ymax maxy ybr"), ("w width", "h height")
_CENTRE = "c{0} {0}c {0}center {0}centre center{0} centre{0} {0}mid"
_BOXES: list[tuple[BoxFormat, tuple[str, ...]]] = [
    ("xyxy", ("x0", "y0", "x1", "y1")),
    ("xyxy", (_LEFT, _TOP, *_CORNER)),
    ("ltwh", (f"x0 {_LEFT}", f"y0 {_TOP}", *_SIZE)),
    ("cxcywh", (_CENTRE.format("x"), _CENTRE.format("y"), *_SIZE)),
    ("xyxy", (f"{_LEFT} x", f"{_TOP} y", *_CORNER)),
    ("ltwh", (f"{_LEFT} x", f"{_TOP} y", *_SIZE)),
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


def _side(table: Table, side: str) -> int | None:
    """Of several columns that fit, one that varies: a constant `width` is the image's."""
    found = table.find_all(list(map("".join, product(_PREFIXES, side.split(), _SUFFIXES))))
    if len(found) > 1 and len(table.cells):
        found = sorted(found, key=lambda c: (np.ptp(table.floats(c)) == 0) * table.floats(c)[0])
    return next(iter(found), None)


def _named_box(table: Table, sides: tuple[str, ...]) -> list[int]:
    found = (_side(table, side) for side in sides)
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


def _recurs(category: np.ndarray, frame: np.ndarray) -> bool:
    """Whether most rows' class is also in a neighbouring frame, as no file name or area is."""
    kinds, kind = np.unique(category, return_inverse=True)
    if len(kinds) <= _FEW_CLASSES:
        return True
    key = np.unique(frame, return_inverse=True)[1] * len(kinds) + kind
    return bool((np.isin(key + len(kinds), key) | np.isin(key - len(kinds), key)).mean() > 0.5)


def _classes_in(table: Table, column: int) -> np.ndarray | None:
    if table.cells[column].isna().all():
        return None
    if not is_numeric_dtype(table.cells[column]):
        codes, names = table.text(column, "class")
        is_number = [bool(NUMBER.fullmatch(name)) for name in names if name]
        if not (all if table.names else any)(is_number):
            return np.array([name.casefold() for name in names])[codes]
    values = table.numbers([column], ["class"])[:, 0]
    # In MOT15 this column holds a world coordinate, and in most files -1.
    is_class = table.names or (values.min() >= -1 and values.max() >= 0 and not (values % 1).any())
    return values if is_class else None


def categories(table: Table, frame: np.ndarray) -> np.ndarray | None:
    """A column that its name does not call a class is one only if it behaves as one."""
    column = find(table, "class")
    is_sure = column is not None and table.names is not None
    column = table.find(_VAGUE_CLASSES) if column is None else column
    found = None if column is None else _classes_in(table, column)
    return found if found is None or is_sure or _recurs(found, frame) else None


def embedding(table: Table) -> np.ndarray | None:
    """Columns such as emb0, emb1, ... Without a header, those after MOTChallenge's ten, or after
    the score if the three others are left out."""
    if table.names is not None:
        columns = [n for n, name in enumerate(table.names) if _EMBEDDING.fullmatch(name)]
        names = [table.names[column] for column in columns]
        return table.numbers(columns, names) if len(columns) > 3 else None
    if table.width <= MOT_WIDTH:
        return None
    columns = list(range(MOT_COLUMNS["class"], table.width))
    values = table.numbers(columns, [f"column {column + 1}" for column in columns])
    spare = MOT_WIDTH - columns[0]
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
    """A table without a header, less a first column that only numbers its rows, in any order."""
    if table.names is not None or table.width < 7 or len(table.cells) == 0:
        return table
    index, frame, identity, width, height = (table.floats(n) for n in (0, 1, 2, 5, 6))
    if not (frame >= 0).all() or (np.median(height) <= 2 < np.median(width)):  # that is a score
        return table
    if (index % 1 != 0).any() or (identity % 1 > 0).any():
        return table
    is_restarted = (index == pd.Series(frame).groupby(frame).cumcount()).all()  # in each frame
    if first_repeat([index]) and not is_restarted:
        return table
    codes, ids = pd.factorize(table.cells[2])
    if not (identity == -1).all():
        if first_repeat([frame, codes]):
            return table
        if 2 * len(ids) > len(codes):
            raise InputError(f"{table.path}: column 1 may be the frame or an index. {NAME_THEM}")
    return table.without_first_column()
