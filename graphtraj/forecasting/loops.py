"""Lightning modules: what a step of training is, for each kind of model."""

from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.optim import AdamW

from graphtraj.forecasting.adversarial import Adversaries
from graphtraj.forecasting.losses import best_of_k_loss, distances, fan_loss
from graphtraj.forecasting.networks import futures
from graphtraj.forecasting.windows import Scenes
from graphtraj.models import FanNet, SocialGANDiscriminator
from graphtraj.models.motion import displacements
from graphtraj.ops import scatter
from graphtraj.runtime.devices import has_fast_bfloat16
from graphtraj.runtime.loops import NumberedSteps

_RELAXED = 0.1  # of the steps, in which every future is drawn to the truth, ever less
_RELAXATION = 0.3


class _Loop(NumberedSteps):
    def validation_step(self, scenes: Scenes, number: int) -> None:
        """Logs the best-of-K ADE plus FDE, per scene for a model that is trained on whole ones."""
        torch.manual_seed(number)
        history, batch, targets, future = (torch.as_tensor(a, device=self.device) for a in scenes)
        errors = distances(futures(self.network, history, batch, targets)[0], future)
        errors = torch.stack([errors.mean(2), errors[..., -1]], dim=2)
        errors = scatter(errors, batch[targets]) if self.batches.whole_scenes else errors
        self.log("validation_loss", errors.amin(1).sum() / len(targets), batch_size=len(targets))


class WinnerTakesAll(_Loop):
    """For the default network and SocialCircle's backbones."""

    chooses_precision = True
    """Whether to multiply in bfloat16 where the hardware does so itself."""

    def learn(self, step: int, progress: float) -> dict[str, Tensor]:
        is_mixed = self.chooses_precision and has_fast_bfloat16(self.device)
        with torch.autocast(self.device.type, torch.bfloat16) if is_mixed else nullcontext():
            loss = self._loss(step, _RELAXATION * max(1 - progress / _RELAXED, 0))
        self.descend(loss)
        return {"training_loss": loss}

    def _loss(self, step: int, relaxation: float) -> Tensor:
        network, (history, batch, targets, future) = self.network, self.batch(step)
        if isinstance(network, FanNet):
            pace = displacements(history[targets, -2:])[:, 0].norm(dim=1)
            paths, logits = network(history, batch, targets)
            return fan_loss(paths, logits, future, pace, relaxation)
        seen = network.observe(history, batch, targets)
        keypoints = network.keypoints(seen)
        loss = best_of_k_loss(seen.to_world(keypoints), future[:, network.steps], relaxation)
        if network.second_stage is not None:  # which learns from the true keypoints
            truth = seen.to_local(future)[:, None, network.steps].to(keypoints.dtype)
            loss = loss + best_of_k_loss(seen.to_world(network.fill(seen, truth)), future)
        return loss


class Adversarial(_Loop):
    """For Social GAN. The discriminator and the generator each get their own batches."""

    def __init__(self, discriminator: SocialGANDiscriminator, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.discriminator = discriminator

    def configure_optimizers(self) -> Any:
        recipe = self.recipe
        rates = {self.network: recipe.learning_rate, self.discriminator: recipe.discriminator_rate}
        return [
            AdamW(module.parameters(), rate, weight_decay=recipe.weight_decay, fused=True)
            for module, rate in rates.items()
        ]

    def _arguments(self, number: int, samples: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        history, batch, _, future = self.batch(number)
        noise = self.network.draw_noise(batch, samples)
        return history, future, batch, noise

    def learn(self, step: int, progress: float) -> dict[str, Tensor]:
        recipe, models, losses = self.recipe, Adversaries(self.network, self.discriminator), {}
        of_generator, of_discriminator = self.all_optimizers()
        first = step * (recipe.discriminator_steps + 1)
        for number in range(first + 1, first + 1 + recipe.discriminator_steps):
            losses["discriminator_loss"] = models.discriminator_loss(*self._arguments(number, 1))
            self.descend(losses["discriminator_loss"], self.discriminator, of_discriminator)
        variety, adversarial = models.generator_losses(*self._arguments(first, recipe.samples))
        loss = recipe.variety_weight * variety + recipe.adversarial_weight * adversarial
        self.descend(loss, self.network, of_generator)
        return losses | {"variety_loss": variety, "adversarial_loss": adversarial}
