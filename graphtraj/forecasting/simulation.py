"""A simulated crowd, for the demo, the examples and the tests."""

import numpy as np

from graphtraj.forecasting.records import STEP, Trajectories
from graphtraj.forecasting.timeline import as_pairs

_SUBSTEPS = 4
_RELAXATION = 0.6  # seconds in which a walker takes up the velocity that it wants
_PUSH, _PERSONAL_SPACE = 2.5, 0.45  # m/s², m


def simulate_walkers(
    people: int = 30, steps: int = 60, radius: float = 12.0, seed: int = 0
) -> Trajectories:
    """People who cross a round square of `radius` metres, alone or in pairs, drift in their course
    and make way for each other. Rows are 0.4 s apart, and people enter at any of the `steps`."""
    rng = np.random.default_rng(seed)
    leader = np.arange(people) - (np.arange(people) % 2) * (rng.random(people) < 0.5)
    gate = np.exp(2j * np.pi * rng.random(people))[leader]
    pos = gate * (radius + 0.8j * (leader != np.arange(people)))
    wanted = (-gate * np.exp(0.4j * rng.standard_normal(people)) * rng.uniform(0.8, 1.5, people))[
        leader
    ]
    velocity, turning = wanted.copy(), np.zeros(people)
    enters, dt, rows = (
        rng.integers(-steps // 4, 2 * steps // 3, people)[leader],
        STEP / _SUBSTEPS,
        [],
    )
    for step in range(enters.min(initial=0), steps):
        here = np.flatnonzero((enters <= step) & (np.abs(pos) < radius + 1))
        rows += [(step, person, pos[person]) for person in here if step >= 0]
        turning = 0.85 * turning + 0.015 * rng.standard_normal(people)[leader]
        wanted *= np.exp(1j * turning)
        for _ in range(_SUBSTEPS):
            apart = pos[here, None] - pos[here]
            push = (apart / (np.abs(apart) + 1e-9) * np.exp(-np.abs(apart) / _PERSONAL_SPACE)).sum(
                1
            )
            velocity[here] += dt * ((wanted - velocity)[here] / _RELAXATION + _PUSH * push)
            pos[here] += dt * velocity[here]
    frame, person, point = np.reshape(np.array(rows, complex), (-1, 3)).T
    return Trajectories(
        frame.real, person.real.astype(int) + 1, as_pairs(point), 1 / STEP, "simulated"
    )
