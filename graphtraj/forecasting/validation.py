"""Turns what a user hands over into `Trajectories` or a history, or says what is wrong with it."""

from typing import Any

import numpy as np
import pandas as pd

from graphtraj.forecasting.records import Trajectories
from graphtraj.runtime.arrays import (
    LARGEST_FRAME,
    MOST_ROWS,
    Place,
    as_array,
    as_number,
    check_count,
    refuse_first,
    refuse_repeat,
    row_number,
)
from graphtraj.runtime.errors import InputError
from graphtraj.runtime.tables.times import parse_dates

MOST_AGENTS_PER_SCENE = 25_000
MOST_AGENTS = 1_000_000  # forecast in one call, where each takes 4 kB
LARGEST_COORDINATE = 1e9  # metres; float64 then still resolves a micrometre
SHORTEST_DT, LONGEST_DT = 1e-3, 10.0  # seconds


def check_dt(dt: Any, what: str = "dt") -> float:
    return as_number(dt, what, SHORTEST_DT, LONGEST_DT, "seconds")


def check_fps(fps: Any) -> float:
    return as_number(fps, "the frame rate", 1e-6, 1e12)


def as_moment(at: Any) -> float:
    """A frame or a time, which may be a date or a time of day in text."""
    if isinstance(at, str) and ":" in at and np.isfinite(seconds := parse_dates(pd.Index([at]))[0]):
        return float(seconds)
    return as_number(at, "the frame or time to forecast from", -np.inf, np.inf)


def check_scene_sizes(sizes: np.ndarray) -> None:
    if sizes.max(initial=0) > MOST_AGENTS_PER_SCENE:
        raise InputError(
            f"a scene has {sizes.max():,} agents, and the limit is {MOST_AGENTS_PER_SCENE:,}"
        )


def as_history(history: Any, batch: Any) -> tuple[np.ndarray, np.ndarray]:
    """`history` [N, T, 2], in which NaN is a missed sighting, and its scenes [N], from 0 on."""
    check_count(history, MOST_AGENTS, "agents")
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
    check_count(position, MOST_ROWS, "rows")
    position = as_array(position, "position", np.float64, ("R", 2))
    frame = as_array(frame, "frame", np.float64, (len(position),))
    id = as_array(id, "id", None, (len(position),))
    refuse_first(pd.isna(id), place, lambda _: "the id is missing")
    fps = check_fps(fps)
    refuse_first(
        ~(np.abs(position) <= LARGEST_COORDINATE),
        place,
        lambda row: f"the position {position[row].tolist()} is not within ±1e9",
    )
    refuse_first(
        ~(np.abs(frame) < LARGEST_FRAME * max(fps / 1e6, 1)),  # nanoseconds need not be exact
        place,
        lambda row: f"the frame {frame[row]:g} is not below 2^53",
    )
    recording = Trajectories(
        frame, id if id.dtype.kind in "iuf" else id.astype(str), position, fps, name
    )
    refuse_repeat(
        [frame, recording.id],
        place,
        lambda row: f"id {id[row]} is in frame {frame[row]:.15g} twice",
    )
    return recording
