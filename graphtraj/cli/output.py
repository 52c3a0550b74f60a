"""Tables of scores on the terminal."""

from collections.abc import Mapping
from typing import Any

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


def print_forecast_scores(scenes: Mapping[str, Mapping[str, Mapping[str, float]]]) -> None:
    """A table for each scene, with a line for each method."""
    pairs = {"per_agent": "Best of K\nper agent", "per_scene": "Best of K\nper scene"}
    pairs["likeliest"] = "Likeliest\npath"
    for scene, methods in scenes.items():
        agents = next(iter(methods.values()))["agents"]
        title = Text(f"{scene}: ADE/FDE in metres over {agents:,} agent windows")
        table = Table("Method", title=title, box=box.SIMPLE_HEAD, collapse_padding=True)
        for column in ("K", *pairs.values(), "Collide"):
            table.add_column(column, justify="right")
        for name, scores in methods.items():
            errors = (f"{scores[f'ade_{kind}']:.3f}/{scores[f'fde_{kind}']:.3f}" for kind in pairs)
            table.add_row(name, str(scores["futures"]), *errors, f"{scores['collision_rate']:.1%}")
        Console().print(table)


def print_nowcast_scores(events: Mapping[str, Mapping[str, Any]], by_lead: bool = False) -> None:
    """A table for each sequence, with a line for each method and threshold. A dash is undefined."""

    def cell(value: float | None) -> str:
        return "-" if value is None else f"{value:.3f}"

    for name, event in events.items():
        title = Text(f"{name}: {event['cases']} nowcasts")
        table = Table(
            "Method", title=title, box=box.SIMPLE_HEAD, collapse_padding=True, pad_edge=False
        )
        for column in ("Lead", "mm/h", "CSI", "POD", "FAR", "Bias", "FSS", "MAE", "RMSE"):
            table.add_column(column, justify="right")
        for method, scores in event["methods"].items():
            leads = enumerate(scores["leads"] if by_lead else [], 1)
            named = {f"{lead * event['step_minutes']:g}": found for lead, found in leads}
            for lead, found in ({"all": scores} | named).items():
                labels, errors = [method, lead], [cell(found["mae"]), cell(found["rmse"])]
                for threshold, figures in found["thresholds"].items():
                    table.add_row(*labels, threshold, *map(cell, figures.values()), *errors)
                    labels, errors = ["", ""], []
        Console().print(table)
