"""Runs Lightning for every task, set up to resume and to keep the best epoch."""

import logging
import math
import pickle
import sys
import warnings
import zipfile
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import lightning
import torch
from lightning.pytorch.callbacks import RichProgressBar
from lightning.pytorch.utilities.warnings import PossibleUserWarning
from rich.console import Console
from torch import Tensor

from graphtraj.runtime.devices import Hardware
from graphtraj.runtime.distributed import trainer_arguments
from graphtraj.runtime.errors import InputError
from graphtraj.runtime.files import atomic_path
from graphtraj.runtime.model_files import describe, read_description

_HEADER = "graphtraj"
_UNREADABLE = zipfile.BadZipFile, pickle.UnpicklingError, RuntimeError, EOFError


def checkpoint_path(model_path: Path) -> Path:
    """Where the run that will write `model_path` keeps its state."""
    return model_path.with_name(model_path.name + ".ckpt")


class _EndOfEpoch(lightning.Callback):
    """Remembers the weights with the lowest `validation_loss`, and writes the checkpoint."""

    def __init__(self, checkpoint: Path | None, header: str, verbose: bool) -> None:
        self.checkpoint, self.header, self.verbose = checkpoint, header, verbose
        self.best_loss = math.inf
        self.best_weights: dict[str, Tensor] = {}

    def on_train_epoch_end(
        self, trainer: lightning.Trainer, module: lightning.LightningModule
    ) -> None:
        losses = {name: float(value) for name, value in trainer.callback_metrics.items()}
        if trainer.world_size > 1:  # what no gradient keeps equal, the first process decides
            losses = trainer.strategy.broadcast(losses)
            for buffer in module.buffers():
                torch.distributed.broadcast(buffer, 0)
        weights = module.state_dict()
        if not all(tensor.isfinite().all() for tensor in weights.values()):
            warnings.warn(f"training diverged in epoch {trainer.current_epoch + 1}", stacklevel=1)
            trainer.should_stop = True
            return
        # Without validation, every epoch replaces the one before.
        loss = losses.get("validation_loss", -trainer.current_epoch)
        if loss < self.best_loss:
            self.best_loss = loss
            self.best_weights = {name: tensor.detach().clone() for name, tensor in weights.items()}
        if self.verbose and trainer.is_global_zero:
            figures = ", ".join(
                f"{name.replace('_', ' ')} {value:.4f}" for name, value in losses.items()
            )
            print(
                f"Epoch {trainer.current_epoch + 1}/{trainer.max_epochs}: {figures}",
                file=sys.stderr,
            )
        if self.checkpoint is not None:
            # Every process must ask for it, but only the first one writes.
            place = atomic_path if trainer.is_global_zero else nullcontext
            with place(self.checkpoint) as scratch:
                trainer.save_checkpoint(scratch, weights_only=False)

    def on_save_checkpoint(self, trainer: Any, module: Any, checkpoint: dict[str, Any]) -> None:
        checkpoint[_HEADER] = self.header

    def state_dict(self) -> dict[str, Any]:
        return {"best_loss": self.best_loss, "best_weights": self.best_weights}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.best_loss, self.best_weights = state_dict["best_loss"], state_dict["best_weights"]

    @property
    def state_key(self) -> str:
        return "best_epoch"  # stored in checkpoints, so it must not follow the class's name


def _check_resumable(checkpoint: Path, task: str, header: str) -> None:
    try:
        with zipfile.ZipFile(checkpoint) as archive:
            if archive.testzip() is not None:  # torch does not look at the checksums
                raise zipfile.BadZipFile
        stored = torch.load(checkpoint, map_location="cpu", weights_only=True)[_HEADER]
    except (*_UNREADABLE, OSError, LookupError, TypeError, ValueError):
        raise InputError(f"{checkpoint} is damaged, or is not a graphtraj checkpoint") from None
    before, now = (read_description(checkpoint, text, task) for text in (stored, header))
    if changed := [name for name, value in before.items() if now.get(name, value) != value]:
        raise InputError(
            f"{checkpoint} is from a run with different {', '.join(changed)}. "
            "Repeat that run's command, or delete the checkpoint to start afresh"
        )


def fit(
    module: lightning.LightningModule,
    task: str,
    run: Mapping[str, Any],
    epochs: int,
    checkpoint: Path | None,
    resume: bool,
    progress: bool,
    hardware: Hardware | None = None,
) -> None:
    """Train `module`, and leave it on the CPU with the weights of its best epoch.

    Args:
        module: Has its own data loaders, and may log `validation_loss`.
        task: Such as "track".
        run: What identifies the run, as JSON values. Resuming checks that it is unchanged.
        epochs: How many in all.
        checkpoint: A file to write after every epoch.
        resume: Whether to go on from that file, if it exists.
        progress: Whether to show a bar, and a line for each epoch.
        hardware: By default, one process on the CPU, or as many as a launcher has started.
    """
    hardware = hardware or Hardware()
    run = {**run, "processes": hardware.processes, "precision": hardware.precision}
    header, start = describe(task, run), None
    if checkpoint is not None and checkpoint.exists():
        if not resume:
            raise InputError(f"{checkpoint} holds an unfinished run: add --resume, or delete it")
        _check_resumable(checkpoint, task, header)
        start = checkpoint
    end_of_epoch = _EndOfEpoch(checkpoint, header, progress)
    callbacks: list[lightning.Callback] = [end_of_epoch]
    if bar := progress and Console(stderr=True).is_terminal:
        callbacks.append(RichProgressBar(console_kwargs={"stderr": True}))

    # Lightning's banners and tuning tips are about choices that our users cannot make.
    loggers = [logging.getLogger(f"lightning.{part}") for part in ("pytorch", "fabric")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore", category=PossibleUserWarning):
            warnings.filterwarnings("ignore", category=FutureWarning, module="lightning")
            warnings.filterwarnings("ignore", "Total length of")  # nothing was held out
            lightning.Trainer(
                **trainer_arguments(hardware),
                max_epochs=epochs,
                callbacks=callbacks,
                logger=False,
                enable_checkpointing=False,
                enable_model_summary=False,
                enable_progress_bar=bar,
                gradient_clip_val=1.0 if module.automatic_optimization else None,
                num_sanity_val_steps=0,
            ).fit(module, ckpt_path=start, weights_only=True)
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
    if not end_of_epoch.best_weights:
        raise InputError("training diverged in its first epoch; lower the learning rate")
    module.load_state_dict(end_of_epoch.best_weights)
