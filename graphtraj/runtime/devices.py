"""Where a network runs, and on what it is trained."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

import torch

from graphtraj.runtime.errors import InputError
from graphtraj.runtime.ranks import ranks

Device = str | torch.device
Precision = Literal["32", "bf16"]


def as_device(name: Device) -> torch.device:
    """`"cpu"`, `"cuda:1"`, or `"cuda"`, which under a launcher is each process's own GPU."""
    try:
        device = torch.device(name)
    except RuntimeError:
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise InputError(f"the device must be cpu, cuda or one like cuda:1, not {str(name)!r}")
    if device.type == "cuda":
        count = torch.cuda.device_count()
        if (device.index or 0) >= count:
            raise InputError(f"cannot use {device}: torch {torch.__version__} sees {count} GPUs")
        if device.index is None and ranks().launcher:
            return torch.device("cuda", ranks().local % count)
    return device


def device_of(module: torch.nn.Module) -> torch.device:
    return next(module.parameters()).device


def has_fast_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies bfloat16 itself. Emulated, it is far slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Random numbers on the CPU and on `device` start from `seed`, and are then put back."""
    gpus = [device.index] if device is not None and device.type == "cuda" else []
    with torch.random.fork_rng(gpus):
        torch.default_generator.manual_seed(int(seed))
        for gpu in gpus:
            torch.cuda.default_generators[gpu].manual_seed(int(seed))
        yield


@dataclass(frozen=True)
class Hardware:
    """What to train on. Each process takes a batch of its own, and their gradients are averaged."""

    device: Device = "cpu"
    devices: int | None = None
    """Processes on each node: GPUs, or shares of the CPU. By default one, or the launcher's."""
    nodes: int | None = None
    """By default one, or the launcher's."""
    precision: Precision | None = None
    """`"bf16"` multiplies in bfloat16. By default `"32"`, unless a task says otherwise."""

    def __post_init__(self) -> None:
        device, launched = as_device(self.device), ranks()
        if self.precision not in (None, "32", "bf16"):
            raise InputError(f"the precision must be '32' or 'bf16', not {self.precision!r}")
        if any(count is not None and count < 1 for count in (self.devices, self.nodes)):
            raise InputError("there must be at least one device and one node")
        devices, nodes = self.layout
        if launched.launcher and (devices * nodes, nodes) != (launched.size, launched.nodes):
            raise InputError(
                f"{launched.launcher} started {launched.size} processes on {launched.nodes} nodes, "
                f"not {devices} on each of {nodes}"
            )
        if nodes > 1 and not launched.launcher:
            raise InputError("several nodes need a launcher: start with torchrun or srun")
        if device.type == "cuda" and devices > 1:
            if torch.device(self.device).index is not None:
                raise InputError("for several GPUs, name cuda, and set CUDA_VISIBLE_DEVICES")
            as_device(f"cuda:{devices - 1}")

    @property
    def layout(self) -> tuple[int, int]:
        """The devices of a node, and the nodes."""
        nodes = self.nodes or ranks().nodes
        return self.devices or max(ranks().size // nodes, 1), nodes

    @property
    def processes(self) -> int:
        devices, nodes = self.layout
        return devices * nodes
