"""Draws augmented crops from series, near their rain."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch.nn.functional import interpolate

from graphtraj.nowcasting.datasets import Series, interest
from graphtraj.nowcasting.recipes import Recipe
from graphtraj.nowcasting.records import CONTEXT, HORIZON
from graphtraj.nowcasting.resolution import pooled

_LONGEST_STEP = 20  # minutes
_SPARSE = 8  # pixels between the places that a crop may be drawn around
_BLUR = 0.15  # of the log of the step and the pixel size, so that they do not name a series


class Crops(NamedTuple):
    """B samples in mm/h, with NaN where not seen."""

    past: np.ndarray  # [B, CONTEXT, crop, crop]
    future: np.ndarray  # [B, horizon, crop, crop]
    step_minutes: np.ndarray  # [B]
    pixel_km: np.ndarray  # [B]


def chances(series: Series, stride: int) -> np.ndarray:
    """For each frame, in proportion, to be the last input at a `stride`: it needs rain, a frame
    before it, and frames to forecast."""
    before = series.rows(series.steps[:, None] - stride * np.arange(1, CONTEXT)) >= 0
    after = series.rows(series.steps[:, None] + stride * np.arange(1, HORIZON + 1)) >= 0
    return series.wetness**0.5 * before[:, 0] * before.mean(1) * after.mean(1)


class TrainingCrops:
    """Batch n depends only on n and on the recipe. Without `augment`, crops are only cut."""

    def __init__(self, series: Sequence[Series], recipe: Recipe, augment: bool = True) -> None:
        self.series = [part for part in series if len(part.steps) and chances(part, 1).any()]
        self.recipe, self.augment = recipe, augment
        self.weights = np.array([part.wetness.sum() for part in self.series]) ** recipe.balance
        self.chances = [
            {
                stride: found
                for stride in (1, 2, 3, 4, -1, -2, -3, -4)
                if (abs(stride) == 1 or abs(stride) * part.step_minutes <= _LONGEST_STEP)
                and (found := chances(part, stride)).any()
            }
            for part in self.series
        ]

    def __getitem__(self, number: int) -> Crops:
        random = np.random.default_rng([self.recipe.seed, number])
        horizon = HORIZON * (1 + self._happens(random, self.recipe.far))
        samples = [self._sample(random, horizon) for _ in range(self.recipe.batch_size)]
        rain, *scales = (np.stack(field).astype(np.float32) for field in zip(*samples, strict=True))
        return Crops(rain[:, :CONTEXT], rain[:, CONTEXT:], *scales)

    def _happens(self, random: np.random.Generator, share: float) -> bool:
        return self.augment and random.random() < share

    def _sample(self, random: np.random.Generator, horizon: int) -> tuple[np.ndarray, float, float]:
        recipe, number = self.recipe, _draw(random, self.weights)
        series, options, stride = self.series[number], self.chances[number], 1
        if self._happens(random, recipe.longer_steps):
            strides = [found for found in options if found > 1] or [1]
            stride = strides[_draw(random, np.array([options[s].sum() / s for s in strides]))]
        if self._happens(random, recipe.backwards) and -stride in options:
            stride = -stride
        last = _draw(random, options[stride])
        zoom = 1 + self._happens(random, recipe.coarser)
        enlarged = random.uniform(1, 2) if self._happens(random, recipe.enlarged) else 1
        rows = series.rows(series.steps[last] + stride * np.arange(1 - CONTEXT, horizon + 1))
        rain = _cut(random, series.rain, rows, round(zoom * recipe.crop / enlarged))
        rain = rain if zoom == 1 else pooled(torch.from_numpy(rain), zoom).numpy()
        if enlarged > 1:
            size = recipe.crop, recipe.crop
            rain = interpolate(torch.from_numpy(rain)[None], size, mode="bilinear")[0].numpy()
        minutes, km = abs(stride) * series.step_minutes, zoom * series.pixel_km
        if not self.augment:
            return rain, minutes, km

        rain = np.rot90(rain[:, :: random.choice([-1, 1])], int(random.integers(4)), (1, 2))
        rain *= np.float32(random.lognormal(0, recipe.intensity))
        if self._happens(random, recipe.damaged):
            _damage(random, rain[:CONTEXT])
        return rain, minutes * random.lognormal(0, _BLUR), km * random.lognormal(0, _BLUR)


def _draw(random: np.random.Generator, weights: np.ndarray) -> int:
    return int(random.choice(len(weights), p=weights / weights.sum()))


def _cut(random: np.random.Generator, rain: np.ndarray, rows: np.ndarray, side: int) -> np.ndarray:
    """A square of the frames in `rows`, around rain in the last input, with NaN for the rest."""
    places = interest(rain[rows[CONTEXT - 1], ::_SPARSE, ::_SPARSE]).astype(float) + 1e-9
    centre = _SPARSE * np.array(np.unravel_index(_draw(random, places.ravel()), places.shape))
    corner = centre - random.integers(side // 8, side - side // 8, 2)
    top, left = corner.clip(0, np.maximum(np.array(rain.shape[1:]) - side, 0))
    found = torch.from_numpy(rain[rows[rows >= 0], top : top + side, left : left + side])
    square = np.full((len(rows), side, side), np.nan, np.float32)
    square[rows >= 0, : found.shape[1], : found.shape[2]] = found.float().numpy()
    return square


def _damage(random: np.random.Generator, past: np.ndarray) -> None:
    kind, side = random.integers(3), past.shape[1]
    if kind == 0:
        past[: random.integers(1, CONTEXT - 1)] = np.nan
    elif kind == 1:
        past[random.integers(1, CONTEXT - 1)] = np.nan
    else:  # a radar drops out
        y, x = np.ogrid[:side, :side]
        down, across, radius = random.random(3) * side
        past[random.integers(CONTEXT), np.hypot(y - down, x - across) < radius / 2] = np.nan
