import lightning
import pytest
import torch

from graphtraj.runtime.errors import InputError
from graphtraj.runtime.training import fit


class Counting(lightning.LightningModule):
    """Its weight is the number of epochs so far, until it diverges."""

    def __init__(self, diverges_at=99):
        super().__init__()
        self.weight, self.diverges_at = torch.nn.Parameter(torch.zeros(())), diverges_at

    def train_dataloader(self):
        return [0]

    val_dataloader = train_dataloader

    def training_step(self, *_):
        return -self.weight * (float("nan") if self.current_epoch + 1 == self.diverges_at else 1)

    def validation_step(self, *_):
        self.log("validation_loss", (self.weight - 2).abs(), batch_size=1)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 1)


def test_the_best_epoch_is_kept():
    fit(module := Counting(), "track", {}, 5, None, False, False)
    assert module.weight.item() == pytest.approx(2, abs=1e-4)


def test_divergence_ends_the_run_with_the_best_epoch():
    with pytest.warns(UserWarning, match="diverged in epoch 4"):
        fit(module := Counting(diverges_at=4), "track", {}, 9, None, False, False)
    assert module.weight.item() == pytest.approx(2, abs=1e-4)


def test_a_checkpoint_runs_no_code(tmp_path):
    class Touch:
        def __reduce__(self):
            return (tmp_path / "touched").touch, ()

    torch.save({"graphtraj": Touch()}, tmp_path / "run.ckpt")
    with pytest.raises(InputError, match="not a graphtraj checkpoint"):
        fit(Counting(), "track", {}, 1, tmp_path / "run.ckpt", True, False)
    assert not (tmp_path / "touched").exists()
