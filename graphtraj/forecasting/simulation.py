"""A simulated crowd, for the demo, the examples and the tests."""

import numpy as np

from graphtraj.forecasting.records import STEP, Trajectories
from graphtraj.forecasting.timeline import as_pairs, as_points

_SUBSTEPS = 4
_RELAXATION = 0.6  # seconds in which a walker takes up the velocity that it wants
_PUSH, _PERSONAL_SPACE = 2.5, 0.45  # m/s², m
_WHIM, _WHIM_KEPT = 0.07, 0.85  # a step's change of speed (relative) and of course (radians)
_NOISE = 0.02  # metres, as from a good tracker


def simulate_walkers(
    people: int = 30, steps: int = 60, radius: float = 12.0, seed: int = 0
) -> Trajectories:
    """People who head across a round square of `radius` metres, alone or in pairs, stray a little
    and make way for each other. Rows are 0.4 s apart, and people keep entering over the `steps`."""
    rng, person = np.random.default_rng(seed), np.arange(people)
    leader = person - (person % 2) * (rng.random(people) < 0.5)
    gate = np.exp(2j * np.pi * rng.random(people))[leader]
    pos = gate * (radius + 0.8j * (leader != person))
    goal = -2 * radius * gate * np.exp(0.6j * rng.standard_normal(people))[leader]
    speed = rng.uniform(0.8, 1.5, people)[leader]
    enters, dt = rng.integers(-steps // 4, 3 * steps // 4, people)[leader], STEP / _SUBSTEPS
    velocity, whim, rows = -gate * speed, np.zeros(people, complex), []
    for step in range(enters.min(initial=0), steps):
        here = np.flatnonzero((enters <= step) & (np.abs(pos) < radius + 1))
        rows += [(step, number + 1, pos[number]) for number in here if step >= 0]
        whim = _WHIM_KEPT * whim + _WHIM * as_points(rng.standard_normal((people, 2)))[leader]
        wanted = speed * np.exp(1j * np.angle(goal - pos[leader]) + whim)
        for _ in range(_SUBSTEPS):
            apart = pos[here, None] - pos[here]
            distance = np.abs(apart) + 1e-9
            push = (apart / distance * np.exp(-distance / _PERSONAL_SPACE)).sum(1)
            velocity[here] += dt * ((wanted - velocity)[here] / _RELAXATION + _PUSH * push)
            pos[here] += dt * velocity[here]
    frame, identity, point = np.reshape(np.array(rows, complex), (-1, 3)).T
    position = as_pairs(point) + _NOISE * rng.standard_normal((len(point), 2))
    return Trajectories(frame.real, identity.real.astype(int), position, 1 / STEP, "simulated")
