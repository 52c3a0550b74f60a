"""Tells Lightning of the hardware, and keeps the replicas of a network equal."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import torch
from lightning.pytorch.plugins import environments
from lightning.pytorch.strategies import DDPStrategy
from torch import Tensor, distributed

from graphtraj.runtime.devices import Hardware, as_device
from graphtraj.runtime.ranks import ranks

_PATIENCE = timedelta(hours=6)  # each process prepares the data before it joins


class _Strategy(DDPStrategy):
    def configure_ddp(self) -> None:
        # torch's wrapper expects one backward pass after each call, through all parameters. A GAN
        # has several, through some. So modules that optimise by hand call `average_gradients`.
        if self.lightning_module is not None and self.lightning_module.automatic_optimization:
            super().configure_ddp()


def trainer_arguments(hardware: Hardware) -> dict[str, Any]:
    """Those of `lightning.Trainer`."""
    device, launcher = as_device(hardware.device), ranks().launcher
    devices, nodes = hardware.layout
    cluster: Any = environments.LightningEnvironment()
    if launcher == "torchrun" and hardware.processes > 1:
        cluster = environments.TorchElasticEnvironment()
    elif launcher == "srun":
        cluster = environments.SLURMEnvironment(auto_requeue=False)
    is_one_gpu = device.index is not None and devices == 1
    return {
        "accelerator": device.type,
        "devices": [device.index] if is_one_gpu and device.type == "cuda" else devices,
        "num_nodes": nodes,
        "precision": "bf16-mixed" if hardware.precision == "bf16" else "32-true",
        "plugins": cluster,
        "strategy": _Strategy(find_unused_parameters=True, timeout=_PATIENCE)
        if hardware.processes > 1
        else "auto",
        "use_distributed_sampler": False,
    }


def average_gradients(parameters: Sequence[Tensor]) -> None:
    """Over all processes, in one message."""
    for parameter in parameters:
        if parameter.grad is None:
            parameter.grad = torch.zeros_like(parameter)
    gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]
    total = torch.cat([gradient.flatten() for gradient in gradients])
    distributed.all_reduce(total)
    parts = (total / distributed.get_world_size()).split([g.numel() for g in gradients])
    for gradient, part in zip(gradients, parts, strict=True):
        gradient.copy_(part.view_as(gradient))


def is_first_process() -> bool:
    """Whether this is the one process of a training run that should write its results."""
    return not distributed.is_initialized() or distributed.get_rank() == 0
