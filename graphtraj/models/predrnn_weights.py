"""Reads the state dicts of the authors' PredRNN and PredRNN-V2."""

import re
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

_KEY = re.compile(
    r"(?:.+?\.)??(?:cell_list\.(\d+)\.)?(?:conv_(x|h|m|o|last)|(adapter))(?:\.([01]))?\.(weight|bias)"
)


def read_predrnn(
    state_dict: Mapping[str, Any], patch_size: int
) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The arguments of `PredRNN`, and its state dict."""
    weights, nodes = {}, None
    for key, tensor in state_dict.get("net_param", state_dict).items():
        if not (match := _KEY.fullmatch(key)):
            raise ValueError(f"{key} is no weight of the authors' PredRNN or PredRNN-V2")
        layer, conv, adapter, position, field = match.groups()
        if conv == "x":  # the authors' order is i, f, g, i', f', g', o
            of_c, of_m, o = tensor.split(3 * len(tensor) // 7)
            tensor = torch.cat([of_c, o, of_m])
        if position == "1":  # a layer norm, [C, H, W]
            weights[f"encoder.cells.{layer}.norms.{conv}.{field}"] = tensor.flatten(1).t()
            nodes = tensor[0].numel()
        else:
            owner = (adapter or "head") if layer is None else f"encoder.cells.{layer}.convs.{conv}"
            weights[f"{owner}.{field}"] = tensor.flatten(2).permute(2, 1, 0)

    layers = sum(key.endswith("convs.h.weight") for key in weights)
    if not layers or "head.weight" not in weights:
        raise ValueError("the state dict has no cell_list, or no conv_last")
    keys = [f"encoder.cells.{layer}.convs.{{}}.weight".format for layer in range(layers)]
    shapes = [weights[key("h")].shape for key in keys]
    for key in keys if nodes is None else []:
        x, h, m = (weights.pop(key(name)) for name in "xhm")
        of_h, of_m = x.split(h.shape[2], dim=2)
        weights |= {key("xh"): torch.cat([of_h, h], 1), key("xm"): torch.cat([of_m, m], 1)}
    in_channels, rest = divmod(channels := weights["head.weight"].shape[2], patch_size**2)
    if rest:
        raise ValueError(
            f"{channels} channels are no patches of size {patch_size}: give patch_size"
        )
    return {
        "in_channels": in_channels,
        "hidden_channels": [shape[1] for shape in shapes],
        "kernel_size": [round(shape[0] ** 0.5) for shape in shapes],
        "decoupling": "adapter.weight" in weights,
        "layer_norm": nodes,
    }, weights
