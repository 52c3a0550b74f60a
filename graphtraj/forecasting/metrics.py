"""The errors of forecasts, in metres, and how often they collide."""

import numpy as np
import torch

from graphtraj.graphs import scene_edges

COLLISION_DISTANCE = 0.2  # metres between centres, as in TrajNet++
SCORES = {
    "ade_per_agent": "best of K, per agent: ADE",
    "fde_per_agent": "best of K, per agent: FDE",
    "ade_per_scene": "best of K, per scene: ADE",
    "fde_per_scene": "best of K, per scene: FDE",
    "ade_likeliest": "likeliest path: ADE",
    "fde_likeliest": "likeliest path: FDE",
    "collision_rate": "share of the likeliest paths that collide",
}


def collides(paths: np.ndarray, batch: np.ndarray) -> np.ndarray:
    """Whether each of `paths` [M, T, 2] comes within 0.2 m of another in its scene, [M], at a step
    or halfway between two."""
    points = np.concatenate([paths, (paths[:, 1:] + paths[:, :-1]) / 2], axis=1)
    moments = batch[:, None] * points.shape[1] + np.arange(points.shape[1])
    tensors = torch.from_numpy(points.reshape(-1, 2)), torch.from_numpy(moments.ravel())
    _, hit = scene_edges(*tensors, radius=COLLISION_DISTANCE, k=1, loop=False).numpy()
    return np.bincount(hit // points.shape[1], minlength=len(paths)) > 0


def score_paths(paths: np.ndarray, future: np.ndarray, batch: np.ndarray) -> dict[str, float]:
    """The `SCORES`, each a mean over the agents. ADE and FDE each take their own best of K.

    Per agent, each keeps its best path. Per scene, the one k with the least total serves all.

    Args:
        paths: [M, K, T, 2], the likeliest first.
        future: What happened, [M, T, 2].
        batch: Each agent's scene, [M].
    """
    distance = np.linalg.norm(paths - future[:, None], axis=3)
    errors = np.stack([distance.mean(2), distance[..., -1]], axis=2)
    scenes, batch = np.unique(batch, return_inverse=True)
    totals = np.zeros((len(scenes), *errors.shape[1:]))
    np.add.at(totals, batch, errors)
    scores = [
        *errors.min(1).mean(0),
        *totals.min(1).sum(0) / len(paths),
        *errors[:, 0].mean(0),
        collides(paths[:, 0], batch).mean(),
    ]
    return dict(zip(SCORES, map(float, scores), strict=True))
