"""Scores of nowcasts, from sums that are pooled over cases before anything is divided."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

_dot = partial(np.einsum, "i,i", dtype=np.float64)  # BLAS would start threads beside torch's


def _ratio(above: Any, below: Any) -> float | None:
    return float(above / below) if below else None


def _counts_around(events: np.ndarray, window: int) -> np.ndarray:
    """In the square around each pixel, flat. Sums of runs that double in length are exact, and
    several times as fast as SciPy's `uniform_filter`."""
    counts = events.astype(np.min_scalar_type(window * window))
    for _ in range(2):
        size, reach = len(counts), min(window, 2 * len(counts))
        runs = np.pad(counts, ((reach // 2, (reach - 1) // 2), (0, 0)))
        counts, start = np.zeros_like(counts), 0
        for length in (1 << power for power in range(reach.bit_length())):
            if reach & length:
                counts += runs[start : start + size]
                start += length
            runs = runs[:-length] + runs[length:]
        counts = counts.T
    return counts.ravel()


class Scores:
    """Sums by lead over the pixels whose observation is finite. A NaN forecast counts as 0.

    An event is rain of at least a threshold. A score without events is None: it is undefined.

    Args:
        horizon: The number of leads.
        thresholds: In mm/h.
        window: Pixels to the side of the square over which FSS compares the shares of events.
    """

    def __init__(self, horizon: int, thresholds: Sequence[float], window: int) -> None:
        self.thresholds, self.window = thresholds, window
        self.errors = np.zeros((horizon, 3))  # pixels, absolute, squared
        # Hits, forecast and observed events; of their counts around, the product and the squares.
        self.events = np.zeros((horizon, len(thresholds), 5))

    def add(self, lead: int, forecast: np.ndarray, observed: np.ndarray) -> None:
        """One frame of each, [H, W], at a `lead` that counts from 0."""
        is_scored = np.isfinite(observed)
        pair = [np.where(is_scored & np.isfinite(f), f, 0) for f in (forecast, observed)]
        error = np.subtract(*pair, dtype=np.float64).ravel()
        np.abs(error, out=error)
        self.errors[lead] += np.count_nonzero(is_scored), error.sum(), _dot(error, error)
        for sums, threshold in zip(self.events[lead], self.thresholds, strict=True):
            said, came = (rain >= rain.dtype.type(threshold) for rain in pair)
            a, b = (_counts_around(events, self.window) for events in (said, came))
            shares = _dot(a, b), _dot(a, a) + _dot(b, b)
            sums += [*map(np.count_nonzero, (said & came, said, came)), *shares]

    def summary(self, leads: slice = slice(None)) -> dict[str, Any]:
        """`mae` and `rmse` in mm/h, and for each of the `thresholds` its `csi`, `pod`, `far`,
        `bias` (forecast over observed events) and `fss`."""
        pixels, absolute, squared = self.errors[leads].sum(0)
        by_threshold = {
            f"{threshold:g}": {
                "csi": _ratio(hits, said + came - hits),
                "pod": _ratio(hits, came),
                "far": _ratio(said - hits, said),
                "bias": _ratio(said, came),
                "fss": _ratio(2 * product, squares) if said + came else None,
            }
            for threshold, (hits, said, came, product, squares) in zip(
                self.thresholds, self.events[leads].sum(0), strict=True
            )
        }
        rmse = _ratio(squared**0.5, pixels**0.5)
        return {"mae": _ratio(absolute, pixels), "rmse": rmse, "thresholds": by_threshold}
