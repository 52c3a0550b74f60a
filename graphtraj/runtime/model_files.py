"""Model files: safetensors, with the task, a format version and the settings as JSON metadata."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from graphtraj.runtime.errors import InputError
from graphtraj.runtime.files import atomic_path

FORMAT = 1
_KEY = "graphtraj"

Network = TypeVar("Network", bound=torch.nn.Module)


def describe(task: str, settings: Mapping[str, Any]) -> str:
    """The header of a model file or a training checkpoint."""
    return json.dumps({"format": FORMAT, "task": task, "settings": settings})


def read_description(path: Path, header: str | None, task: str) -> dict[str, Any]:
    """The settings in the `header` of the file at `path`, if this release can use it for `task`."""
    try:
        description = json.loads(header or "")
        version, found = int(description["format"]), description["task"]
        settings = dict(description["settings"])
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} was not written by graphtraj") from None
    if version > FORMAT:
        raise InputError(f"{path} has format {version}, newer than {FORMAT}: upgrade graphtraj")
    if found != task:
        raise InputError(f"{path} is for the task {found!r}, not {task!r}")
    return settings


def save_model(
    path: Path, task: str, settings: Mapping[str, Any], weights: Mapping[str, Tensor]
) -> None:
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in weights.items()}
    with atomic_path(path) as scratch:
        scratch.write_bytes(safetensors.torch.save(tensors, {_KEY: describe(task, settings)}))


def load_model(path: Path, task: str) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The settings and the weights. Nothing in the file is run."""
    if not path.is_file():
        raise InputError(f"{path}: no such model file")
    try:
        with safetensors.safe_open(path, "pt") as file:
            settings = read_description(path, (file.metadata() or {}).get(_KEY), task)
            weights = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is damaged, or is not a model file ({error})") from None
    return settings, weights


def restore(path: Path, build: Callable[[], Network], weights: Mapping[str, Tensor]) -> Network:
    """The network that `build` makes, in float32 with the `weights` that were read from `path`."""
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise InputError(f"{path} is damaged: some of its weights are not finite")
    try:
        with torch.device("meta"):  # so that sizes in a damaged file allocate nothing
            network = build()
        network.load_state_dict(weights, assign=True)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{path} is damaged: its settings and weights disagree") from error
    return network.float()
