"""Draws every picture of the manual, from generated data.

python docs/tools/pictures.py [FOLDER]   # by default docs/images
"""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib import colormaps
from matplotlib.collections import LineCollection
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.patches import Wedge
from torch_geometric.data import Data

from graphtraj import Forecaster, Nowcaster, Tracker
from graphtraj.forecasting import simulate_walkers
from graphtraj.forecasting.plots import draw_circle, draw_forecast
from graphtraj.forecasting.windows import Windows
from graphtraj.graphs import GridGraph, MemoryFlow, TemporalGraph, scene_edges
from graphtraj.nn import AngularBinAggregation, SocialPoolConv
from graphtraj.nowcasting import simulate_rain
from graphtraj.nowcasting.plots import draw_frames
from graphtraj.tracking import simulate_crowd
from graphtraj.tracking.boxes import feet
from graphtraj.tracking.plots import draw_tracks

COLOURS = colormaps["tab10"]


def _panels(*titles: str, height: float = 3.8) -> tuple[Figure, Any]:
    figure = Figure(figsize=(11, height), layout="constrained")
    panels = figure.subplots(1, len(titles))
    for axes, title in zip(panels, titles, strict=True):
        axes.set(xticks=[], yticks=[])
        axes.set_title(title, fontsize=11)
    return figure, panels


def _edges(axes: Any, pos: Any, edge_index: Any, colour: Any = "0.8", width: float = 0.8) -> None:
    axes.add_collection(LineCollection(list(pos[edge_index.T]), colors=colour, linewidths=width))


def _arrows(axes: Any, starts: Iterable[Any], end: Any, colour: Any) -> None:
    style = {"arrowstyle": "-|>", "color": colour, "lw": 1.5, "shrinkA": 4, "shrinkB": 7}
    for start in starts:
        axes.annotate("", tuple(end), tuple(start), arrowprops=style)


def _nodes(axes: Any, pos: Any, colour: Any = "white", size: float = 55) -> None:
    axes.scatter(*pos.T, s=size, color=colour, edgecolors="black", linewidths=0.8, zorder=3)


def _scene() -> tuple[np.ndarray, int]:
    """The histories of a simulated scene, [N, 8, 2], and its most central agent."""
    windows = Windows([simulate_walkers(60, 160, seed=1)])
    history = windows[np.array([windows.scored.argmax()])].history
    history = history[np.isfinite(history).all((1, 2))]
    return history, int(np.linalg.norm(history[:, -1] - history[:, -1].mean(0), axis=1).argmin())


def mpntrack() -> Figure:
    frame, person = torch.cartesian_prod(torch.arange(6), torch.arange(4)).T
    seen = (frame != 2) | (person != 3)
    frame, person = frame[seen], person[seen]
    places = [
        [10, 25, 0, 20, 5, 15],
        [50, 60, 100, 150, 160, 190],
        [185, 170, 140, 105, 70, 60],
        [240, 220, 235, 215, 240, 230],
    ]
    left = torch.tensor(places)[person, frame]
    boxes = torch.tensor([0.0, 0, 40, 100]) + left[:, None] * torch.tensor([1, 0, 0, 0])
    data = Data(frame=frame, boxes=boxes, identity=person, fps=10, num_nodes=len(frame))
    graph = TemporalGraph(k=7, max_frame_distance=2)(data)
    pos, edges = torch.stack([frame, left], 1).numpy(), graph.edge_index.numpy()

    figure, (messages, tracks) = _panels(
        "A detection hears its past (blue) and its future (orange) apart",
        "The links that are kept are the tracks, also over a missed frame",
    )
    for axes in (messages, tracks):
        axes.set(xticks=range(6), xlabel="frame", ylabel="place in the image")
        _edges(axes, pos, edges)
    node = int(((frame == 2) & (person == 1)).nonzero())
    senders = pos[edges[0, edges[1] == node]]
    _arrows(messages, senders[senders[:, 0] < 2], pos[node], "tab:blue")
    _arrows(messages, senders[senders[:, 0] > 2], pos[node], "tab:orange")
    _nodes(messages, pos)
    _nodes(messages, pos[[node]], "black", 90)
    true, colours = edges[:, graph.edge_label.numpy() > 0], COLOURS(person.numpy() + 2)
    _edges(tracks, pos, true, colours[true[0]], 2.5)
    _nodes(tracks, pos, colours)
    return figure


def social_gan() -> Figure:
    history, agent = _scene()
    nearest = np.linalg.norm(history[:, -1] - history[agent, -1], axis=1).argsort()[:7]
    history = history[nearest]
    pos = torch.tensor(history[:, -1], dtype=torch.float32)
    figure, (scene, table) = _panels(
        "Every agent hears its whole scene, itself included",
        "Messages to agent 0: each channel keeps its largest (dot)",
    )
    scene.set_aspect("equal", adjustable="datalim")
    scene.add_collection(LineCollection(list(history[:, -4:]), colors="0.4", linestyles=":"))
    _edges(scene, pos.numpy(), scene_edges(pos).numpy())
    _arrows(scene, history[1:, -1], history[0, -1], "tab:blue")
    _nodes(scene, history[:, -1], size=150)
    for number, place in enumerate(history[:, -1]):
        scene.text(*place, number, ha="center", va="center_baseline", size=8)

    torch.manual_seed(0)
    sent = SocialPoolConv(8, 40).message(torch.randn(len(pos), 8), pos[:1], pos).detach()
    sent = sent[:, sent.any(0)][:, :12]
    table.imshow(sent / sent.amax(0), cmap="Blues", vmax=1.5, aspect="auto")
    table.scatter(range(sent.shape[1]), sent.argmax(0), color="black", s=25)
    table.set(yticks=range(len(pos)), ylabel="sender", xlabel="channel")
    return figure


def social_circle() -> Figure:
    history, agent = _scene()
    offset = history[:, -1] - history[agent, -1]
    near = np.linalg.norm(offset, axis=1) < 9
    history, offset = history[near] - history[agent, -1], offset[near]
    angle = np.arctan2(offset[:, 1], offset[:, 0]) % (2 * np.pi)
    speed = np.linalg.norm(history[:, -1] - history[:, 0], axis=1)
    sent = torch.tensor(np.column_stack([speed, np.linalg.norm(offset, axis=1), angle]))
    receiver = torch.zeros(len(sent), dtype=torch.long)
    means = AngularBinAggregation(8)(sent, receiver, angle=sent[:, 2]).reshape(8, 3)

    figure, (scene, table) = _panels(
        "Neighbours are grouped by the sector in which they stand", "Each sector keeps their mean"
    )
    for sector in range(8):
        scene.add_patch(
            Wedge((0, 0), 9, 45 * sector, 45 * sector + 45, fc=COLOURS(sector), alpha=0.2, ec="w")
        )
        middle = 10 * np.exp(1j * np.pi * (sector + 0.5) / 4)
        scene.text(middle.real, middle.imag, sector, ha="center", va="center")
    colours = COLOURS((angle // (np.pi / 4)).astype(int))
    for place, colour in zip(offset, colours, strict=True):
        _arrows(scene, [place] if place.any() else [], (0, 0), colour)
    _nodes(scene, offset, colours)
    scene.set(xlim=(-11, 11), ylim=(-11, 11), aspect="equal", frame_on=False)
    table.set_frame_on(False)
    table.table(
        [[f"{value:.1f}" for value in row] for row in means],
        rowLabels=[f" sector {sector} " for sector in range(8)],
        rowColours=COLOURS(range(8), alpha=0.2),
        colLabels=["moved (m)", "distance (m)", "direction (rad)"],
        cellLoc="center",
        bbox=(0.15, 0.05, 0.8, 0.9),
    )
    return figure


def predrnn() -> Figure:
    figure, (space, time) = _panels("In space: a weight matrix for each type of edge", "")
    edges, kinds = (tensor.numpy() for tensor in GridGraph(5, 7).edges(3))
    pos, centre = np.column_stack(np.divmod(np.arange(35), 7)[::-1]), 17
    _edges(space, pos, edges)
    _nodes(space, pos)
    incoming = edges[1] == centre
    for sender, kind in zip(edges[0, incoming], kinds[incoming], strict=True):
        _arrows(space, pos[[sender]] if sender != centre else [], pos[centre], "tab:blue")
        circle = {"boxstyle": "circle,pad=0.15", "fc": "white", "ec": "tab:blue"}
        space.text(*pos[sender], f"$W_{kind}$", ha="center", va="center", size=8, bbox=circle)
    space.set(aspect="equal", frame_on=False, ylim=(4.3, -0.3))
    MemoryFlow(3).draw(time)
    time.set_title("In time: M zigzags through the layers", fontsize=11, pad=28)
    return figure


def tasks(folder: Path) -> Figure:
    """Draws each task's own picture into `folder`, and returns one of all three."""
    figure, (tracked, futures, rain) = _panels(
        "Boxes become tracks",
        "Paths get 20 futures",
        "Rain now (outline) and in 30 minutes",
        height=2.9,
    )
    video = simulate_crowd()
    assert video.detections is not None
    tracks = Tracker.load().track_detections(video.detections, video.fps)
    draw_tracks(folder / "tracks.png", video.detections, tracks)
    tracked.scatter(*feet(video.detections.boxes).T, s=5, color="0.75", linewidths=0)
    for identity in np.unique(tracks.id):
        tracked.plot(*feet(tracks.boxes[tracks.id == identity]).T, lw=1.4)
    tracked.set(xlim=(0, 1920), ylim=(1150, 150))

    walkers, forecaster = simulate_walkers(40, 160), Forecaster.load()
    result = forecaster.predict_table(walkers, at=float(walkers.frame[len(walkers) // 2]))
    draw_forecast(folder / "futures.png", walkers, result)
    draw_circle(folder / "sector-influence.png", forecaster, *_scene())
    for number, paths in enumerate(result.forecast.paths):
        past = walkers[(walkers.id == result.last.id[number])]
        past = past.position[past.frame <= result.last.frame[number]][-8:]
        futures.plot(*past.T, color="0.25", lw=1.2)
        for rank, path in enumerate(paths):
            style = {"lw": 0.6, "alpha": 0.35} if rank else {"lw": 1.8}
            futures.plot(*np.vstack([past[-1], path]).T, color=COLOURS(number % 10), **style)
    _nodes(futures, result.last.position, size=18)
    futures.set_aspect("equal", adjustable="datalim")

    radar = simulate_rain()
    past = radar.context(5)
    later = Nowcaster.load().predict(past)[5]
    frames = {"Now": past[-1], "Nowcast for +30 min": later, "What came": radar.read([11])[0]}
    draw_frames(folder / "rain.png", frames)
    rain.imshow(np.where(later > 0.3, later, np.nan), "YlGnBu", LogNorm(0.2, 30), aspect="auto")
    rain.contour(past[-1], [2], colors="0.2", linewidths=0.7)
    rain.set(xlim=(28, 228), ylim=(200, 56))
    return figure


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    tasks(folder).savefig(folder / "tasks.png", dpi=110)
    for drawing in (mpntrack, social_gan, social_circle, predrnn):
        drawing().savefig(folder / f"{drawing.__name__.replace('_', '-')}.png", dpi=110)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[1] / "images")
