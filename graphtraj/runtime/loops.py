"""A Lightning module whose steps are numbered, so that a run resumes exactly."""

from collections.abc import Sequence
from typing import Any

import lightning
import torch
from torch import Tensor
from torch.nn import Module
from torch.optim import AdamW
from torch.utils.data import DataLoader

from graphtraj.runtime.distributed import average_gradients
from graphtraj.runtime.muon import Muon
from graphtraj.runtime.schedules import FreshEachEpoch, rate_factor

_WARM_UP = 0.04  # of the steps
_HIDDEN = 64  # the least size of a matrix that Muon trains


class NumberedSteps(lightning.LightningModule):
    """A step depends only on its number and on the weights. Subclasses write `learn` and
    `validation_step`.

    Args:
        network: To train.
        recipe: A `BaseRecipe`.
        batches: Gives the arrays of any step, by its number.
        held_out: The batches that choose the best epoch.
    """

    def __init__(self, network: Any, recipe: Any, batches: Any, held_out: Sequence[Any]) -> None:
        super().__init__()
        self.network, self.recipe = network.train(), recipe
        self.batches, self.held_out = batches, held_out
        self.automatic_optimization = False

    def is_hidden(self, name: str, parameter: Tensor) -> bool:
        """Whether Muon trains `parameter`, in place of AdamW."""
        return parameter.dim() == 2 and min(parameter.shape) >= _HIDDEN and "head" not in name

    def configure_optimizers(self) -> Any:
        hidden: list[Tensor] = []
        others: list[Tensor] = []
        for name, parameter in self.network.named_parameters():
            (hidden if self.is_hidden(name, parameter) else others).append(parameter)
        rate, decay = self.recipe.learning_rate, self.recipe.weight_decay
        adam = AdamW(others, rate, weight_decay=decay, fused=True)
        return [adam, Muon(hidden, rate, decay)] if hidden else [adam]

    def train_dataloader(self) -> DataLoader:
        steps: Any = range(self.recipe.epochs * self.recipe.steps_per_epoch)
        return DataLoader(steps, None, sampler=FreshEachEpoch(self.recipe.steps_per_epoch))

    def val_dataloader(self) -> Any:
        held_out: Any = self.held_out
        return DataLoader(held_out, None) if held_out else []

    def own(self, number: int) -> int:
        """The number of this process's batch, where a single process would take batch `number`."""
        return number * self.trainer.world_size + self.global_rank

    def batch(self, number: int) -> list[Tensor]:
        arrays = self.batches[self.own(number)]
        return [torch.as_tensor(array, device=self.device) for array in arrays]

    def training_step(self, step: int, _: int) -> None:
        torch.manual_seed(self.own(step) + 1_000_003 * self.recipe.seed)
        steps = self.recipe.epochs * self.recipe.steps_per_epoch
        share = rate_factor(step, steps, _WARM_UP)
        for optimizer in self.trainer.optimizers:
            optimizer.param_groups[0]["lr"] = share * optimizer.defaults["lr"]
        if torch.is_autocast_enabled(self.device.type):  # until Lightning leaves its autocast
            torch.set_autocast_cache_enabled(False)  # which would keep weights across updates
        for name, loss in self.learn(step, step / steps).items():
            self.log(name, loss.detach(), on_step=False, on_epoch=True, batch_size=1)

    def learn(self, step: int, progress: float) -> dict[str, Tensor]:
        """Update the weights, and return the losses to log."""
        raise NotImplementedError

    def all_optimizers(self) -> list[Any]:
        """As a list, also where Lightning gives a single one."""
        optimizers = self.optimizers()
        return optimizers if isinstance(optimizers, list) else [optimizers]

    def descend(self, loss: Tensor, module: Module | None = None, optimizer: Any = None) -> None:
        """One update of `module` by `optimizer`. By default, of the network by all of them."""
        module = self.network if module is None else module
        parameters = list(module.parameters())
        module.zero_grad()
        with torch.autocast(self.device.type, enabled=False):
            self.manual_backward(loss, inputs=parameters)
            if self.trainer.world_size > 1:
                average_gradients(parameters)
            torch.nn.utils.clip_grad_norm_(parameters, self.recipe.clip, foreach=True)
            for each in [optimizer] if optimizer else self.all_optimizers():
                each.step()
