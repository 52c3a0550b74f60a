"""Freshly drawn inputs of awkward shapes."""

import math
import random
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from graphtraj.forecasting import Trajectories, as_trajectories, simulate_walkers
from graphtraj.nowcasting import simulate_rain
from graphtraj.tracking import Tracks, Video, simulate_crowd

SCALES = {"tiny": 0.002, "small": 0.02, "large": 1, "tenfold": 10}

_CLIP = 150  # frames or steps that are simulated, and then played over and over


class Draw:
    """Draws the same widths and proportions for a row at every size, so that only the job grows.
    Amounts are named as they are at the large size."""

    def __init__(self, seed: int, row: str, size: str, training: bool, folder: Path) -> None:
        self.random, self.scale = random.Random(f"{seed} {row}"), SCALES[size]
        self.training, self.folder = training, folder
        self.seed = self.random.randrange(2**31)
        self.drawn: list[Any] = []
        torch.manual_seed(self.seed)

    def _noted(self, value: Any) -> Any:
        self.drawn.append(value)
        return value

    def _amount(self, large: float) -> float:
        return large * self.scale * self.random.uniform(0.85, 1.15)

    def count(self, large: float, least: int = 2) -> int:
        return self._noted(max(round(self._amount(large)), least))

    def odd(self, low: int, high: int) -> int:
        """A width, as likely in any octave as in another."""
        return self._noted(int(low * (high / low) ** self.random.random()) | 1)

    def grid(self, pixels: float, patch: int = 1, least: int = 5) -> tuple[int, int]:
        """Unequal sides, each an odd number of patches."""
        side, stretch = math.sqrt(self._amount(pixels)) / patch, self.random.uniform(1.1, 1.5)
        short = max(int(side / stretch), least) | 1
        sides = [patch * short, patch * max(int(side * stretch) | 1, short + 2)]
        self.random.shuffle(sides)
        return self._noted(tuple(sides))

    def scenes(self, huge: int, tiny: float) -> list[int]:
        """The sizes of one `huge` scene, whose pairs grow with the scale, among `tiny` ones."""
        largest = self._noted(max(round(math.sqrt(self._amount(huge**2))), 5))
        sizes = torch.randint(1, 5, [self.count(tiny)]).tolist()
        return [*sizes[::2], largest, *sizes[1::2]]

    def video(self, frames: int, least: int = 8) -> Any:
        """A `Video` with detections and labels, of about 25 boxes a frame."""
        frames = self.count(frames, least)
        clip: Any = simulate_crowd(35, _CLIP, seed=self.seed)
        starts, labels, found = range(0, frames, _CLIP), clip.labels, clip.detections
        detections = found.joined([replace(found, frame=found.frame + at) for at in starts])
        labels = labels.joined(
            [replace(labels, frame=labels.frame + at, id=labels.id + at) for at in starts]
        )
        return Video("crowd", clip.fps, 1, frames, detections, labels).between(1, frames)

    def tracks(self, frames: int, least: int = 8) -> Tracks:
        labels = self.video(frames, least).labels
        return Tracks(labels.frame, labels.boxes, labels.id, np.arange(len(labels)))

    def walkers(self, steps: float) -> Trajectories:
        """About 15 people at a time."""
        steps, clip = self.count(steps, 60), simulate_walkers(60, _CLIP, seed=self.seed)
        starts = np.arange(0, steps, _CLIP)[:, None]
        frame = (np.unique(clip.frame, return_inverse=True)[1] + starts).ravel()
        agent, position = (clip.id + starts).ravel(), np.tile(clip.position, (len(starts), 1))
        return as_trajectories(frame, agent, position, fps=2.5).cut(steps)[0]

    def rain(self, frames: int, pixels: float, least: int = 33) -> np.ndarray:
        """mm/h, [frames, H, W], with a corner that has no coverage."""
        height, width = self.grid(pixels, least=least)
        clip = min(frames, 30)
        inside = simulate_rain(clip, 192, self.seed).read(range(clip))[:, 30:162, 30:162]
        more = [
            (0, max(n - m, 0)) for n, m in zip((frames, height, width), inside.shape, strict=True)
        ]
        rain = np.pad(inside, more, "wrap")[:, :height, :width].copy()
        rain[:, : height // 8, : width // 8] = np.nan
        return rain


def leaf(*shape: int, scale: float = 1) -> Tensor:
    """Random values that take a gradient."""
    return torch.empty(shape).normal_(0, scale).requires_grad_()


def pairs(sizes: list[int]) -> int:
    return sum(size * size for size in sizes)
