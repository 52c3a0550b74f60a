"""Datasets, from making one to the last batch, and simulators. The job is rows or frames."""

from functools import partial

import torch
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader

from benchmarks.sweep.inputs import Draw
from benchmarks.sweep.rows import Case, Row
from graphtraj.forecasting import TrajectoryWindows, as_trajectories, simulate_walkers
from graphtraj.nowcasting import simulate_rain
from graphtraj.tracking import simulate_crowd
from graphtraj.tracking.flat.datasets import TrackingWindows


def _trajectory_windows(draw: Draw) -> Case:
    walkers = draw.walkers(300)
    frame, agent = torch.tensor(walkers.frame).long(), torch.tensor(walkers.id)
    position = torch.tensor(walkers.position).float()

    def plain() -> list[Data]:
        """Each window is cut from the rows, sorted by frame, into a dense tensor."""
        steps, order = frame.sort()
        starts, graphs = torch.arange(int(steps[-1]) - 18), []
        for start, (first, last) in enumerate(
            torch.searchsorted(steps, starts[:, None] + torch.tensor([0, 20])).tolist()
        ):
            rows = order[first:last]
            present, slot = agent[rows].unique(return_inverse=True)
            paths = torch.full((len(present), 20, 2), torch.nan)
            paths[slot, frame[rows] - start] = position[rows]
            paths = paths[paths[:, 7, 0].isfinite()]
            if (scored := paths.isfinite().all((1, 2))).any():
                parts = {"history": paths[:, :8], "pos": paths[:, 7], "future": paths[:, 8:]}
                graphs.append(Data(**parts, scored=scored))
        return graphs

    return Case(
        len(walkers),
        lambda: list(DataLoader(TrajectoryWindows(walkers), 64)),
        {"loop": lambda: list(DataLoader(plain(), 64))},
        canonical=lambda batches: [b.future[b.scored].sort(0).values for b in batches],
    )


def _tracking_windows(draw: Draw) -> Case:
    video, length = draw.video(300, 60), draw.count(4, 1)
    return Case(
        length,
        lambda: [b.num_edges for b in DataLoader(TrackingWindows([video], length=length), 4)],
    )


def _as_trajectories(draw: Draw) -> Case:
    rows = draw.walkers(1e4)
    return Case(len(rows), partial(as_trajectories, rows.frame, rows.id, rows.position, rows.fps))


def _crowd(draw: Draw) -> Case:
    frames = draw.count(600)
    return Case(frames, partial(simulate_crowd, draw.odd(20, 40), frames))


def _walkers(draw: Draw) -> Case:
    people = draw.odd(20, 40)
    steps = draw.count(200, 8)
    return Case(steps, partial(simulate_walkers, people, steps))


def _rain(draw: Draw) -> Case:
    side = max(draw.grid(64**2))
    return Case(side**2, partial(simulate_rain, 12, side))


ROWS = [
    Row("TrajectoryWindows", _trajectory_windows),
    Row("TrackingWindows", _tracking_windows),
    Row("as_trajectories", _as_trajectories, covers="Trajectories"),
    Row("simulate_crowd", _crowd),
    Row("simulate_walkers", _walkers),
    Row("simulate_rain", _rain),
]
