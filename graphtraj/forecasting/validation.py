"""Turns what a user hands over into `Trajectories` or a history, or says what is wrong with it."""

import math
from typing import Any

import numpy as np

from graphtraj.forecasting.records import Trajectories
from graphtraj.runtime.arrays import LARGEST_FRAME, Place, as_array, refuse_first, row_number
from graphtraj.runtime.errors import InputError

MOST_AGENTS_PER_SCENE = 25_000
LARGEST_COORDINATE = 1e9  # metres; float64 then still resolves a micrometre
SHORTEST_DT, LONGEST_DT = 1e-3, 10.0  # seconds


def check_dt(dt: Any, what: str = "dt") -> float:
    dt = float(as_array(dt, what, np.float64, ()))
    if not SHORTEST_DT <= dt <= LONGEST_DT:
        raise InputError(
            f"{what} must be from {SHORTEST_DT:g} to {LONGEST_DT:g} seconds, not {dt:g}"
        )
    return dt


def check_fps(fps: float) -> float:
    if not 0 < fps < math.inf:
        raise InputError(f"the frame rate must be positive, not {fps}")
    return float(fps)


def check_scene_sizes(sizes: np.ndarray) -> None:
    if sizes.max(initial=0) > MOST_AGENTS_PER_SCENE:
        raise InputError(
            f"a scene has {sizes.max():,} agents, and the limit is {MOST_AGENTS_PER_SCENE:,}"
        )


def as_history(history: Any, batch: Any) -> tuple[np.ndarray, np.ndarray]:
    """`history` [N, T, 2], in which NaN is a missed sighting, and its scenes [N], from 0 on."""
    history = as_array(history, "history", np.float64, ("N", "T", 2))
    agent = "agent {}".format
    refuse_first(np.abs(history) > LARGEST_COORDINATE, agent, lambda _: "a position is beyond ±1e9")
    refuse_first(np.isnan(history).any(2).all(1), agent, lambda _: "its history has no position")
    labels = (
        np.zeros(len(history)) if batch is None else as_array(batch, "batch", None, (len(history),))
    )
    try:
        _, batch, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    except TypeError:
        raise InputError("batch must hold numbers or text, one kind for all") from None
    check_scene_sizes(sizes)
    return history, batch


def as_trajectories(
    frame: Any,
    id: Any,
    position: Any,
    fps: float,
    name: str = "recording",
    place: Place = row_number,
) -> Trajectories:
    """Check R rows of frame or time [R], id [R] and position in metres [R, 2]. `fps` is how much
    `frame` grows in a second."""
    position = as_array(position, "position", np.float64, ("R", 2))
    frame, id = (
        as_array(frame, "frame", np.float64, (len(position),)),
        as_array(id, "id", None, (len(position),)),
    )
    refuse_first(id != id, place, lambda _: "the id is missing")
    fps = check_fps(fps)
    refuse_first(
        ~(np.abs(position) <= LARGEST_COORDINATE),
        place,
        lambda row: f"the position {position[row].tolist()} is not within ±1e9",
    )
    refuse_first(
        ~(np.abs(frame) < LARGEST_FRAME),
        place,
        lambda row: f"the frame {frame[row]:g} is not below 2^53",
    )
    recording = Trajectories(
        frame, id.astype(str) if id.dtype == object else id, position, fps, name
    )
    order, begins = recording.by_agent
    repeats = np.flatnonzero(~begins[1:] & (np.diff(frame[order]) == 0))
    if len(repeats):
        at = repeats[order[repeats + 1].argmin()]
        first, again = order[at], order[at + 1]
        raise InputError(
            f"{place(again)}: id {id[again]} is in frame {frame[again]:.15g} twice "
            f"(also at {place(first).rpartition(', ')[2]})"
        )
    return recording
