"""Reads the layers of the authors' `Sequential` MLPs out of their state dicts."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from torch import Tensor


class OriginalMLP(NamedTuple):
    """An MLP's sizes from input to output, and its tensors under the names of PyG's `MLP`."""

    channels: list[int]
    state: dict[str, Tensor]

    @property
    def has_batch_norm(self) -> bool:
        return any(name.startswith("norms.") for name in self.state)


def read_mlp(state_dict: Mapping[str, Tensor], name: str) -> OriginalMLP:
    """The `Sequential` called `name`, under any prefix. Its ReLUs and dropouts leave gaps in the
    numbering, so layers are told apart by their weights: a matrix, or batch norm's vector."""
    pattern = re.compile(rf"(?:.+\.)?{re.escape(name)}\.(\d+)\.(\w+)")
    layers: dict[int, dict[str, Tensor]] = {}
    for key, tensor in state_dict.items():
        if match := pattern.fullmatch(key):
            layers.setdefault(int(match[1]), {})[match[2]] = tensor
    if not layers:
        raise ValueError(f"the state dict has no layers named {name}.<number>")

    channels: list[int] = []
    state: dict[str, Tensor] = {}
    for _, layer in sorted(layers.items()):
        if is_linear := layer["weight"].dim() == 2:
            channels[-1:] = reversed(layer["weight"].shape)
        place = f"lins.{len(channels) - 2}" if is_linear else f"norms.{len(channels) - 2}.module"
        state |= {f"{place}.{field}": tensor for field, tensor in layer.items()}
    return OriginalMLP(channels, state)
