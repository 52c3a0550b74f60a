"""Pictures of forecasts, and of an agent's social circle."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.animation import FuncAnimation, PillowWriter
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Wedge

from graphtraj.forecasting.influence import sector_influence
from graphtraj.forecasting.records import STEP, TableForecast, Trajectories
from graphtraj.forecasting.timeline import Timeline, as_pairs
from graphtraj.runtime.figures import check_picture_path, save_figure
from graphtraj.runtime.files import atomic_path

_MOST_AGENTS = 200  # in a picture; those who were seen last
_MOST_LABELS = 40


def _new_axes(title: str) -> tuple[Figure, Any]:
    figure = Figure(figsize=(8, 7), layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel="x (m)", ylabel="y (m)")
    axes.set_title(title, fontsize="medium")
    axes.set_aspect("equal", adjustable="datalim")
    return figure, axes


def _draw_fans(
    axes: Any, history: np.ndarray, paths: np.ndarray, chance: np.ndarray, colours: np.ndarray
) -> Any:
    """Pasts in grey, and futures the darker the likelier. Returns a function that cuts the futures
    off after some steps."""
    agents, futures = chance.shape
    lines = np.concatenate([history[:, None, -1:].repeat(futures, 1), paths], axis=2)
    lines, shades = lines.reshape(agents * futures, *lines.shape[2:]), colours.repeat(futures, 0)
    shades[:, 3] = (0.03 + 0.6 * chance / chance.max(1, keepdims=True)).ravel()
    shades[::futures, 3] = 1
    widths = np.tile(np.where(np.arange(futures), 0.7, 2), agents)
    fans = axes.add_collection(LineCollection(list(lines), colors=shades, linewidths=widths))
    axes.add_collection(LineCollection(list(history), colors="0.25", linewidths=1.5))
    axes.scatter(*history[:, -1].T, s=25, c=colours, edgecolors="black", linewidths=0.6, zorder=3)
    axes.autoscale_view()
    return lambda steps: fans.set_segments(list(lines[:, : steps + 1]))


def draw_forecast(path: str | Path, recording: Trajectories, result: TableForecast) -> None:
    """Save a picture of the pasts and futures of the agents who were seen last, at most 200. In a
    `.gif`, the futures unfold in real time."""
    check_picture_path(path := Path(path), may_move=True)
    last, forecast = result
    recent = np.flatnonzero(last.frame >= last.frame.max(initial=-np.inf) - STEP * last.fps)
    shown = np.sort(recent[np.argsort(-last.frame[recent], kind="stable")[:_MOST_AGENTS]])
    last, forecast = last[shown], forecast[shown]
    past = recording[
        np.isin(recording.id, last.id) & (recording.frame <= last.frame.max(initial=-np.inf))
    ]
    history = as_pairs(Timeline([past]).history(np.flatnonzero(np.roll(past.by_agent[1], -1))))

    who = (
        f"{len(shown):,} agents"
        if len(shown) == len(result.last)
        else f"The last {len(shown):,} of {len(result.last):,} agents"
    )
    figure, axes = _new_axes(
        f"{who}: the past in grey, and {forecast.time[-1]:.1f} s ahead, the likeliest in bold"
    )
    colours = colormaps["tab10"](np.arange(len(shown)) % 10)
    cut = _draw_fans(axes, history, forecast.paths, forecast.probability, colours)
    for identity, place in (
        zip(last.id, last.position, strict=True) if len(shown) <= _MOST_LABELS else ()
    ):
        axes.annotate(
            str(identity)[:20], place, (4, 4), textcoords="offset points", size=8, parse_math=False
        )
    if path.suffix.lower() != ".gif":
        save_figure(path, figure)
        return
    with atomic_path(path) as scratch:
        writer: Any = PillowWriter(fps=1 / STEP)  # type: ignore[arg-type]
        FuncAnimation(figure, cut, len(forecast.time) + 1).save(scratch, writer, dpi=80)


def draw_circle(path: str | Path, forecaster: Any, history: np.ndarray, agent: int) -> None:
    """Save a picture of an agent's sectors, each coloured by how far the agent's futures move when
    the neighbours in it are taken away.

    Args:
        path: The picture.
        forecaster: A `Forecaster`, with or without a circle of its own.
        history: One scene, 0.4 s between steps, [N, 8, 2].
        agent: Its row there.
    """
    check_picture_path(path := Path(path))
    found, history = sector_influence(forecaster, history, agent), np.asarray(history)
    centre, sectors = history[agent, -1], len(found.change)
    radius = float(np.clip(np.linalg.norm(history[:, -1] - centre, axis=1).max() + 0.5, 3, 8))
    figure, axes = _new_axes(
        "An agent's circle: its neighbours, their number in each sector, and its futures"
    )
    norm, shades = Normalize(0, max(100 * found.change.max(), 1)), colormaps["Oranges"]
    for sector, (change, count) in enumerate(
        zip(100 * found.change, found.neighbours, strict=True)
    ):
        start, middle, stop = found.heading + 2 * np.pi * (sector + np.array([0, 0.5, 1])) / sectors
        face = shades(norm(change))
        axes.add_patch(
            Wedge(centre, radius, *np.degrees([start, stop]), fc=face, ec="0.6", lw=0.6, alpha=0.6)
        )
        place = centre + 1.13 * radius * np.array([np.cos(middle), np.sin(middle)])
        axes.text(
            *place,
            f"{count}: {change:.1f} cm" if count else "empty",
            ha="center",
            va="center",
            size=9,
        )
    others = np.delete(history, agent, axis=0)
    axes.add_collection(LineCollection(list(others), colors="0.45", linewidths=1))
    axes.scatter(*others[:, -1].T, s=18, color="0.3", zorder=3)
    blue = colormaps["tab10"]([0])
    _draw_fans(axes, history[[agent]], found.forecast.paths, found.forecast.probability, blue)
    axes.set_aspect("equal", adjustable="box")
    axes.set(
        xlim=centre[0] + radius * np.array([-1.35, 1.35]),
        ylim=centre[1] + radius * np.array([-1.25, 1.25]),
    )
    mappable = ScalarMappable(norm, shades)
    figure.colorbar(
        mappable,
        ax=axes,
        alpha=0.6,
        shrink=0.7,
        label="Mean shift of the futures without the sector's neighbours (cm)",
    )
    save_figure(path, figure)
