"""The one reader of tables, for detections and for trajectories, on pandas."""

from graphtraj.runtime.tables.cells import Table
from graphtraj.runtime.tables.layout import Columns, DecimalMark
from graphtraj.runtime.tables.reading import read_table
from graphtraj.runtime.tables.writing import text_cells, write_lines, write_rows

__all__ = [
    "Columns",
    "DecimalMark",
    "Table",
    "read_table",
    "text_cells",
    "write_lines",
    "write_rows",
]
