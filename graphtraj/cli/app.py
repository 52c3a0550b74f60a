"""Puts the commands together, and prints errors and warnings as plain lines."""

import re
import sys
from collections.abc import Sequence

import typer

from graphtraj.cli import demo, forecasting, nowcasting, track_tools, tracking
from graphtraj.cli.process import as_a_command
from graphtraj.runtime.errors import InputError, MissingExtraError


def _group(summary: str) -> typer.Typer:
    return typer.Typer(
        help=summary, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
    )


app = _group("Graph networks for things that move.")
train, evaluate = _group("Train a model on your own data."), _group("Score a model against labels.")
app.command()(demo.demo)
app.command()(tracking.track)
app.command()(forecasting.forecast)
app.command()(nowcasting.nowcast)
app.command()(track_tools.embed)
app.command()(track_tools.render)
app.command()(track_tools.locate)
app.add_typer(train, name="train")
app.add_typer(evaluate, name="evaluate")
train.command("track")(tracking.train)
evaluate.command("track")(tracking.evaluate)
train.command("forecast")(forecasting.train)
evaluate.command("forecast")(forecasting.evaluate)
train.command("nowcast")(nowcasting.train)
evaluate.command("nowcast")(nowcasting.evaluate)


def _explain(error: Exception) -> str | None:
    """One line for what a user can mend, or None for a fault of ours."""
    if isinstance(error, (InputError, MissingExtraError)):
        return str(error)
    # torch reports its own failed allocations as RuntimeErrors.
    if isinstance(error, MemoryError) or re.search("allocate memory|out of memory", str(error)):
        return "there is not enough memory for this input. Split it, or use a larger machine"
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}" if error.filename else str(error)
    return None


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command, and exit."""
    try:
        with as_a_command():
            app(arguments, prog_name="graphtraj")
    except Exception as error:
        if (line := _explain(error)) is None:
            raise
        print(f"Error: {line}", file=sys.stderr)
        sys.exit(1)
