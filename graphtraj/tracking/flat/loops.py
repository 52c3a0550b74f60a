"""A step of training, on a batch of windows."""

from typing import Any

import lightning
import torch
from torch import Tensor
from torch_geometric.data import Batch
from torch_geometric.loader import DataLoader

from graphtraj.runtime.schedules import FreshEachEpoch, rate_factor
from graphtraj.tracking.flat.datasets import TrackingWindows
from graphtraj.tracking.flat.losses import link_loss
from graphtraj.tracking.flat.network import LinkNetwork
from graphtraj.tracking.flat.recipes import Recipe
from graphtraj.tracking.rounding import constraint_satisfaction

_WARM_UP = 0.05  # of the steps


class FlatLoop(lightning.LightningModule):
    def __init__(
        self, network: LinkNetwork, recipe: Recipe, windows: TrackingWindows, held_out: list[Any]
    ) -> None:
        super().__init__()
        self.network, self.recipe = network.train(), recipe
        self.windows, self.held_out = windows, held_out

    def on_fit_start(self) -> None:
        # For dropout on a GPU. Of several, this process's is chosen only now.
        torch.cuda.manual_seed(self.recipe.seed)

    def train_dataloader(self) -> DataLoader:
        fresh = FreshEachEpoch(
            self.recipe.windows_per_epoch, self.global_rank, self.trainer.world_size
        )
        return DataLoader(self.windows, self.recipe.batch_size, sampler=fresh)

    def val_dataloader(self) -> Any:
        return DataLoader(self.held_out, self.recipe.batch_size) if self.held_out else []

    def _loss(self, name: str, graphs: Batch, logits: Tensor) -> Tensor:
        loss = link_loss(logits, graphs.edge_label, self.recipe.positive_weight)
        self.log(
            name, loss / len(logits), on_step=False, on_epoch=True, batch_size=graphs.num_graphs
        )
        return loss

    def training_step(self, graphs: Batch, _: int) -> Tensor:
        return self._loss("training_loss", graphs, self.network(graphs, all_steps=True))

    def validation_step(self, graphs: Batch, _: int) -> None:
        logits = self.network(graphs)
        self._loss("validation_loss", graphs, logits.unsqueeze(0))
        source, target = graphs.edge_index
        forward, probability = graphs.frame[source] < graphs.frame[target], logits.float().sigmoid()
        links = source[forward], target[forward], (probability[forward] + probability[~forward]) / 2
        rate = constraint_satisfaction(*(column.cpu().numpy() for column in links))
        self.log("constraint_satisfaction", rate, batch_size=graphs.num_graphs)

    def configure_optimizers(self) -> Any:
        recipe = self.recipe
        steps = recipe.epochs * -(-recipe.windows_per_epoch // recipe.batch_size)
        optimizer = torch.optim.AdamW(self.parameters(), recipe.learning_rate, weight_decay=0.01)
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: rate_factor(step, steps, _WARM_UP)
        )
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}
