"""Reads a detector's scores on any scale, by how steady the boxes with each score are."""

import numpy as np
from scipy.optimize import isotonic_regression

_SAMPLE = 2000  # boxes that the scale is fitted to, unless there are more new ones
_MOST_SAMPLED = 20_000


def _as_probability(score: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Scores from 0 to 1, and percentages, as probabilities. Other kinds give 0."""
    if len(levels) <= 2 or levels[0] < 0 or levels[-1] > 100 or 1 < levels[-1] < 50:
        return np.zeros(len(score))
    return np.clip(score / (1 if levels[-1] <= 1 else 100), 0.01, 1)


def calibrate(
    score: np.ndarray, steadiness: np.ndarray, known: int = 0
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Three readings of each score from row `known` on, from 0 to 1.

    They are the score as a probability, if it is one; its rank among the steady boxes, which a
    flood of junk does not shift; and the mean steadiness of the boxes with that score, fitted to
    rise. The last two depend only on the order of the scores.
    """
    every = max(len(score) // min(max(len(score) - known, _SAMPLE), _MOST_SAMPLED), 1)
    levels, level, count = np.unique(score[::every], return_inverse=True, return_counts=True)
    steady = steadiness[::every].astype(np.float64)
    reliability = isotonic_regression(np.bincount(level, steady) / count, weights=count).x
    weight = count * ((reliability + 1e-3) / (reliability[-1] + 1e-3)) ** 8
    rank = (weight.cumsum() - weight / 2) / weight.sum()
    place = np.minimum(np.searchsorted(levels, score[known:]), len(levels) - 1)
    return _as_probability(score[known:], levels), rank[place], reliability[place]
