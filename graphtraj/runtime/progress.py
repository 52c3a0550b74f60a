"""Progress bars, on standard error."""

from collections.abc import Iterable

from rich.console import Console
from rich.markup import escape
from rich.progress import track


def with_progress[Item](items: Iterable[Item], description: str | None) -> Iterable[Item]:
    """`items`, with a bar if there is a `description` and a terminal to show it on."""
    console = Console(stderr=True)
    if description is None or not console.is_terminal:
        return items
    return track(items, escape(description), console=console, transient=True)
