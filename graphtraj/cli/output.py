"""Tables of scores on the terminal."""

from collections.abc import Mapping

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text


def print_scores(heading: str, rows: Mapping[str, Mapping[str, float]]) -> None:
    """One line for each name in `rows`, with a column for each of its scores."""
    table = Table(heading, box=box.SIMPLE_HEAD)
    for column in next(iter(rows.values())):
        table.add_column(column, justify="right")
    for name, scores in rows.items():
        cells = (
            str(score) if isinstance(score, int) else f"{score:.1f}" for score in scores.values()
        )
        table.add_row(Text(name), *cells)
    Console().print(table)
