"""Model files: safetensors, with the task, a format version and the settings as JSON metadata."""

import hashlib
import json
import threading
from collections.abc import Callable, Mapping
from itertools import count
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor
from torch.nn.modules.module import register_module_parameter_registration_hook

from graphtraj.runtime.errors import InputError
from graphtraj.runtime.files import atomic_path

FORMAT = 1
_KEY = "graphtraj"


def describe(task: str, settings: Mapping[str, Any], **more: str) -> str:
    """The header of a model file or a training checkpoint."""
    return json.dumps({"format": FORMAT, "task": task, "settings": settings, **more})


def _checksum(settings: Mapping[str, Any], weights: Mapping[str, Tensor]) -> str:
    """safetensors has none, and a changed weight would only give worse results."""
    found = hashlib.sha256(json.dumps(settings).encode())
    for name in sorted(weights):
        found.update(name.encode() + weights[name].reshape(-1).view(torch.uint8).numpy().tobytes())
    return found.hexdigest()


def read_description(path: Path, header: str | None, task: str) -> dict[str, Any]:
    """The settings in the `header` of the file at `path`, if this release can use it for `task`."""
    try:
        description = json.loads(header or "")
        if (version := int(description["format"])) <= FORMAT:  # a newer one may have other keys
            found, settings = description["task"], dict(description["settings"])
    except ValueError, KeyError, TypeError, OverflowError:
        problem = (
            "is damaged: its header is unreadable" if header else "was not written by graphtraj"
        )
        raise InputError(f"{path} {problem}") from None
    if version > FORMAT:
        raise InputError(f"{path} has format {version}, newer than {FORMAT}: upgrade graphtraj")
    if found != task:
        raise InputError(f"{path} is for the task {found!r}, not {task!r}")
    return settings


def save_model(
    path: Path, task: str, settings: Mapping[str, Any], weights: Mapping[str, Tensor]
) -> None:
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in weights.items()}
    header = describe(task, settings, sha256=_checksum(settings, tensors))
    with atomic_path(path) as scratch:
        scratch.write_bytes(safetensors.torch.save(tensors, {_KEY: header}))


def load_model(path: Path, task: str) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The settings and the weights. Nothing in the file is run."""
    if not path.is_file():
        raise InputError(f"{path}: no such model file")
    try:
        with safetensors.safe_open(path, "pt") as file:
            header = (file.metadata() or {}).get(_KEY, "")
            settings = read_description(path, header, task)
            weights = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except safetensors.SafetensorError as error:
        raise InputError(f"{path} is damaged, or is not a model file ({error})") from None
    if json.loads(header).get("sha256") not in (None, _checksum(settings, weights)):
        raise InputError(f"{path} is damaged: it does not match its checksum")
    return settings, weights


def restore[Network: torch.nn.Module](
    path: Path, build: Callable[[], Network], weights: Mapping[str, Tensor]
) -> Network:
    """The network that `build` makes, in float32 with the `weights` that were read from `path`."""
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise InputError(f"{path} is damaged: some of its weights are not finite")
    made, thread = count(), threading.get_ident()

    def stop_endless_layers(*_: Any) -> None:
        if threading.get_ident() == thread and next(made) > 10 * len(weights) + 1000:
            raise ValueError("too many parameters")

    try:
        # So that sizes and counts in a damaged file allocate nothing.
        with torch.device("meta"), register_module_parameter_registration_hook(stop_endless_layers):
            network = build()
        network.load_state_dict(weights, assign=True)
    except (TypeError, ValueError, RuntimeError, LookupError, ArithmeticError) as error:
        raise InputError(f"{path} is damaged: its settings and weights disagree") from error
    return network.float()
