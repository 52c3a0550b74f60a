"""Random, augmented batches of scenes for training."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from graphtraj.forecasting.recipes import Recipe
from graphtraj.forecasting.records import OBSERVED, Trajectories
from graphtraj.forecasting.timeline import Timeline, as_pairs
from graphtraj.forecasting.windows import Scenes
from graphtraj.runtime.errors import InputError

_PACES = {0.75: 0.2, 1.3: 0.3, 1.6: 0.3, 2.0: 0.2}  # and their shares
_PLENTY = (
    1_000_000  # rows; more need no copies at other paces, which would cost ten times the memory
)
_TARGETS_PER_SCENE = 4  # or a sixteenth of a large one; agents of one scene teach much the same
_WITHOUT_BYSTANDERS = 0.3  # the share of the scenes, since users may pass only whole histories
_LEAST_ENLARGED, _MOST_ENLARGED = 3, 8
_STANDING = 0.02  # metres a step; annotators add no noise to those who stand
_NOISY_STANDING = 0.3  # but trackers do


def _versions(
    recordings: Sequence[Trajectories], recipe: Recipe
) -> list[tuple[Trajectories, float]]:
    """The recordings, also at other paces and backwards, each with its weight."""
    paces, directions = {1.0: 1.0}, {1: 1.0}
    if sum(map(len, recordings)) < _PLENTY:
        paces |= {pace: share * recipe.other_paces for pace, share in _PACES.items()}
        directions[-1] = recipe.backwards
    return [
        (replace(r, frame=r.frame * sign, fps=r.fps * pace), len(r) ** recipe.balance * a * b)
        for r in recordings
        for pace, a in paces.items()
        for sign, b in directions.items()
        if a * b
    ]


class TrainingScenes:
    """Item n is the batch for step n, and depends on nothing but n and the recipe.

    Args:
        recordings: To draw from.
        recipe: The batch size and the augmentation.
        whole_scenes: Whether a scene has only agents that are present throughout, all of them
            targets, as Social GAN needs.
    """

    def __init__(
        self, recordings: Sequence[Trajectories], recipe: Recipe, whole_scenes: bool
    ) -> None:
        versions, weights = zip(*_versions(recordings, recipe), strict=True)
        self.recipe, self.whole_scenes = recipe, whole_scenes
        self.timeline = timeline = Timeline(versions)
        self.is_complete = complete = timeline.has_past & timeline.has_future
        if not complete.any():
            raise InputError("no agent is seen for 20 steps of 0.4 s in a row, so none can train")
        self.scenes, first, counts = np.unique(timeline.scene[complete], True, return_counts=True)
        self.quota = counts
        if not whole_scenes:
            self.quota = counts.clip(
                max=(timeline.sizes(self.scenes) // 16).clip(_TARGETS_PER_SCENE)
            )
        # Within a recording, every agent and moment is as likely a target as any other.
        source = timeline.source[complete][first]
        chance = (
            np.array(weights)[source] / np.bincount(source, counts)[source] * counts / self.quota
        )
        self.cumulative = chance.cumsum() / chance.sum()

    def __getitem__(self, step: int) -> Scenes:
        rng, size = np.random.default_rng([self.recipe.seed, step]), self.recipe.batch_size
        drawn = np.searchsorted(self.cumulative[:-1], rng.random(size))
        drawn = drawn[: np.searchsorted(self.quota[drawn].cumsum(), size) + 1]
        rows, batch = self.timeline.members(self.scenes[drawn])
        bare = (rng.random(len(drawn)) < _WITHOUT_BYSTANDERS) | self.whole_scenes
        kept = self.is_complete[rows] | ~bare[batch]
        rows, batch = rows[kept], batch[kept]

        able = np.flatnonzero(self.is_complete[rows])
        scene = batch[able]
        shuffled = able[np.argsort(scene + rng.random(len(able)))]
        rank = np.arange(len(able)) - np.searchsorted(scene, scene)
        targets = shuffled[rank < self.quota[drawn][scene]]
        targets = np.sort(targets if self.whole_scenes else targets[:size])
        history, future = self.timeline.history(rows), self.timeline.future(rows[targets])
        return self._augmented(history, batch, targets, future, rng)

    def _augmented(
        self,
        history: np.ndarray,
        batch: np.ndarray,
        targets: np.ndarray,
        future: np.ndarray,
        rng: np.random.Generator,
    ) -> Scenes:
        recipe, scenes = self.recipe, batch[-1] + 1
        factor = np.exp(
            recipe.scale * rng.standard_normal(scenes) + 2j * np.pi * rng.random(scenes)
        )
        if recipe.enlarged:
            is_enlarged = rng.random(scenes) < recipe.enlarged
            factor *= np.exp(
                rng.uniform(np.log(_LEAST_ENLARGED), np.log(_MOST_ENLARGED), scenes) * is_enlarged
            )
        mirrored = rng.random(scenes) < 0.5
        jitter = recipe.jitter * rng.random(scenes) * (rng.random(scenes) < recipe.jittered)
        is_moving = np.abs(history[:, -1] - history[:, -2]) > _STANDING
        jitter = jitter[batch] * (is_moving | (rng.random(len(batch)) < _NOISY_STANDING))

        def changed(points: np.ndarray, agents: slice | np.ndarray) -> np.ndarray:
            scene, noise = batch[agents, None], rng.standard_normal((*points.shape, 2), np.float32)
            points = np.where(mirrored[scene], points.conj(), points) * factor[scene]
            return as_pairs(points) + noise * jitter[agents, None, None]

        history, future = changed(history, slice(None)), changed(future, targets)
        unseen = rng.integers(1, OBSERVED, len(targets)) * (rng.random(len(targets)) < recipe.short)
        agents, steps = np.nonzero(np.arange(OBSERVED) < unseen[:, None])
        history[targets[agents], steps] = np.nan
        return Scenes(history, batch, targets, future)
