"""Forecasts that need no network."""

import warnings

import numpy as np
from scipy.cluster.vq import kmeans2

from graphtraj.forecasting.records import HORIZON
from graphtraj.forecasting.timeline import as_pairs, as_points


def constant_velocity(history: np.ndarray) -> np.ndarray:
    """The last move of `history` [M, T, 2], repeated, [M, 1, 12, 2]."""
    last, steps = history[:, None, -1:], np.arange(1, HORIZON + 1)[:, None]
    return last + (last - history[:, None, -2:-1]) * steps


def _heading(history: np.ndarray) -> np.ndarray:
    return np.exp(1j * np.angle(as_points(history[:, -1] - history[:, -2])))[:, None, None]


class KMeansOffsets:
    """Constant velocity plus each of K offsets: the k-means of its errors, seen along the heading.

    Args:
        history, future: To fit to, [M, T, 2] and [M, 12, 2].
        clusters: K, if there are so many different errors.
    """

    def __init__(self, history: np.ndarray, future: np.ndarray, clusters: int = 20) -> None:
        errors = as_points(future[:, None] - constant_velocity(history)) / _heading(history)
        rows = as_pairs(errors).reshape(len(future), -1).round(6)
        clusters = min(clusters, len(np.unique(rows, axis=0)))
        with warnings.catch_warnings(action="ignore"):  # an empty cluster keeps its centre
            centres, labels = kmeans2(rows, clusters, 30, minit="++", seed=0)
        by_size = np.argsort(-np.bincount(labels, minlength=clusters), kind="stable")
        self.offsets = as_points(centres[by_size].reshape(clusters, HORIZON, 2))

    def __call__(self, history: np.ndarray) -> np.ndarray:
        """[M, K, 12, 2], the largest cluster first."""
        return constant_velocity(history) + as_pairs(self.offsets * _heading(history))
