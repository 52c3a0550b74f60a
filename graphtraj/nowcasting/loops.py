"""What a step of training a nowcaster is."""

from typing import Any

import torch
from torch import Tensor

from graphtraj.models import DriftRNN, reverse_scheduled_sampling, scheduled_sampling
from graphtraj.models.rain_features import as_roots
from graphtraj.nowcasting.losses import threshold_loss
from graphtraj.nowcasting.networks import as_frames, plan, render
from graphtraj.runtime.loops import NumberedSteps

_SCORED = 4  # pixels from one that is scored to the next: neighbours would say the same
_SAMPLING = 0.4  # of the steps, after which a plain model reads only its own forecasts
_DECOUPLING = 0.01


def _mean_loss(roots: Tensor, future: Tensor, past: Tensor) -> Tensor:
    """Storms count less than their rain would have it, or they would drown all other samples."""
    truth, is_seen = as_roots(future)
    rain, was_seen = as_roots(past[:, -1])
    weight = (rain.sum((1, 2)) / was_seen.sum((1, 2)).clamp(min=1) + 0.1).rsqrt()
    losses = (threshold_loss(roots, truth) * is_seen).sum((1, 2, 3))
    return 10 * (weight * losses).sum() / (truth.numel() / 4 + is_seen.sum() * 3 / 4)


class NowcastLoop(NumberedSteps):
    def is_hidden(self, name: str, parameter: Tensor) -> bool:
        return parameter.dim() == 3 and "head" not in name

    def learn(self, step: int, progress: float) -> dict[str, Tensor]:
        past, future, *scales = self.batch(step)
        if isinstance(self.network, DriftRNN):
            loss = self._loss(past, future, scales, torch.randint(_SCORED, [2]).tolist())
        else:
            loss = self._sampled_loss(past, future, progress)
        self.descend(loss)
        return {"training_loss": loss}

    def _loss(self, past: Tensor, future: Tensor, scales: Any, first: list[int]) -> Tensor:
        rows, columns = (torch.arange(past.shape[2]).to(self.device)[at::_SCORED] for at in first)
        roots = render(plan(self.network, past, future.shape[1], *scales), rows, columns)
        return _mean_loss(roots, future[:, :, rows][..., columns], past)

    def _sampled_loss(self, past: Tensor, future: Tensor, progress: float) -> Tensor:
        """As in the papers: on every next frame, with ever fewer true ones fed back."""
        is_v2, horizon = self.network.adapter is not None, future.shape[1]
        schedule = reverse_scheduled_sampling if is_v2 else scheduled_sampling
        reads_truth = schedule(progress, len(past), past.shape[1], horizon, until=_SAMPLING)
        run = self.network.rollout(
            as_frames(past), horizon, future=as_frames(future), reads_truth=reads_truth
        )
        roots = torch.cat([run.context, run.forecast], dim=1)[:, :, 0]
        loss = _mean_loss(roots, torch.cat([past[:, 1:], future], dim=1), past)
        return loss + _DECOUPLING * run.decoupling if is_v2 else loss

    def validation_step(self, crops: Any, _: int) -> None:
        past, future, *scales = crops
        self.log("validation_loss", self._loss(past, future, scales, [0, 0]), batch_size=1)
