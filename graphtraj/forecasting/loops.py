"""Lightning modules: what a step of training is, for each kind of model."""

from typing import Any

import lightning
import torch
from torch import Tensor
from torch.nn import Module
from torch.optim import AdamW
from torch.utils.data import DataLoader

from graphtraj.forecasting.adversarial import Adversaries
from graphtraj.forecasting.losses import best_of_k_loss, distances, fan_loss
from graphtraj.forecasting.networks import futures
from graphtraj.forecasting.recipes import Recipe
from graphtraj.forecasting.sampling import TrainingScenes
from graphtraj.forecasting.windows import Scenes
from graphtraj.models import FanNet, SocialGANDiscriminator
from graphtraj.models.motion import displacements
from graphtraj.ops import scatter
from graphtraj.runtime.muon import Muon, has_fast_bfloat16
from graphtraj.runtime.training import FreshEachEpoch, rate_factor

_WARM_UP = 0.04  # of the steps
_RELAXED = 0.1  # of the steps, in which every future is drawn to the truth, ever less
_RELAXATION = 0.3


class _Loop(lightning.LightningModule):
    """A step depends only on its number and on the weights, so that a run resumes exactly."""

    def __init__(
        self, network: Any, recipe: Recipe, scenes: TrainingScenes, held_out: list[Scenes]
    ) -> None:
        super().__init__()
        self.network, self.recipe = network.train(), recipe
        self.scenes, self.held_out = scenes, held_out
        self.automatic_optimization = False

    def train_dataloader(self) -> DataLoader:
        steps: Any = range(self.recipe.epochs * self.recipe.steps_per_epoch)
        return DataLoader(steps, None, sampler=FreshEachEpoch(self.recipe.steps_per_epoch))

    def val_dataloader(self) -> Any:
        held_out: Any = self.held_out
        return DataLoader(held_out, None) if held_out else []

    def _batch(self, number: int) -> list[Tensor]:
        return [torch.as_tensor(array, device=self.device) for array in self.scenes[number]]

    def training_step(self, step: int, _: int) -> None:
        torch.manual_seed(step + 1_000_003 * self.recipe.seed)
        steps = self.recipe.epochs * self.recipe.steps_per_epoch
        share = rate_factor(step, steps, _WARM_UP)
        for optimizer in self.trainer.optimizers:
            optimizer.param_groups[0]["lr"] = share * optimizer.defaults["lr"]
        for name, loss in self.learn(step, step / steps).items():
            self.log(name, loss.detach(), on_step=False, on_epoch=True, batch_size=1)

    def learn(self, step: int, progress: float) -> dict[str, Tensor]:
        """Update the weights, and return the losses to log."""
        raise NotImplementedError

    def _optimizers(self) -> list[Any]:
        optimizers = self.optimizers()
        return optimizers if isinstance(optimizers, list) else [optimizers]

    def _descend(self, loss: Tensor, module: Module, *optimizers: Any) -> None:
        parameters = list(module.parameters())
        module.zero_grad()
        self.manual_backward(loss, inputs=parameters)
        torch.nn.utils.clip_grad_norm_(parameters, self.recipe.clip, foreach=True)
        for optimizer in optimizers:
            optimizer.step()

    def validation_step(self, scenes: Scenes, number: int) -> None:
        """Logs the best-of-K ADE plus FDE, per scene for a model that is trained on whole ones."""
        torch.manual_seed(number)
        history, batch, targets, future = map(torch.as_tensor, scenes)
        errors = distances(futures(self.network, history, batch, targets)[0], future)
        errors = torch.stack([errors.mean(2), errors[..., -1]], dim=2)
        errors = scatter(errors, batch[targets]) if self.scenes.whole_scenes else errors
        self.log("validation_loss", errors.amin(1).sum() / len(targets), batch_size=len(targets))


class WinnerTakesAll(_Loop):
    """For the default network and SocialCircle's backbones."""

    def configure_optimizers(self) -> Any:
        hidden: list[Tensor] = []
        others: list[Tensor] = []
        for name, parameter in self.network.named_parameters():
            is_hidden = parameter.dim() == 2 and min(parameter.shape) >= 64 and "head" not in name
            (hidden if is_hidden else others).append(parameter)
        rate, decay = self.recipe.learning_rate, self.recipe.weight_decay
        adam = AdamW(others, rate, weight_decay=decay, fused=True)
        return [adam, Muon(hidden, rate, decay)] if hidden else [adam]

    def learn(self, step: int, progress: float) -> dict[str, Tensor]:
        with torch.autocast(self.device.type, torch.bfloat16, has_fast_bfloat16(self.device)):
            loss = self._loss(step, _RELAXATION * max(1 - progress / _RELAXED, 0))
        self._descend(loss, self.network, *self._optimizers())
        return {"training_loss": loss}

    def _loss(self, step: int, relaxation: float) -> Tensor:
        network, (history, batch, targets, future) = self.network, self._batch(step)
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
        history, batch, _, future = self._batch(number)
        noise = self.network.draw_noise(batch, samples)
        return history, future, batch, noise

    def learn(self, step: int, progress: float) -> dict[str, Tensor]:
        recipe, models, losses = self.recipe, Adversaries(self.network, self.discriminator), {}
        of_generator, of_discriminator = self._optimizers()
        first = step * (recipe.discriminator_steps + 1)
        for number in range(first + 1, first + 1 + recipe.discriminator_steps):
            losses["discriminator_loss"] = models.discriminator_loss(*self._arguments(number, 1))
            self._descend(losses["discriminator_loss"], self.discriminator, of_discriminator)
        variety, adversarial = models.generator_losses(*self._arguments(first, recipe.samples))
        loss = recipe.variety_weight * variety + recipe.adversarial_weight * adversarial
        self._descend(loss, self.network, of_generator)
        return losses | {"variety_loss": variety, "adversarial_loss": adversarial}
