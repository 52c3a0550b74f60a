"""Translates the Social GAN authors' state dicts into our sizes and names."""

from collections.abc import Mapping
from math import isqrt
from typing import Any

from torch import Tensor

from graphtraj.models.original_weights import read_mlp

Translation = tuple[dict[str, Any], dict[str, Tensor]]

_BATCH_NORM_EPS = 1e-5


def _under(state: Mapping[str, Tensor], name: str) -> dict[str, Tensor]:
    prefix = f"{name}."
    return {key.removeprefix(prefix): v for key, v in state.items() if key.startswith(prefix)}


def _translate(state: Mapping[str, Tensor], names: Mapping[str, str]) -> dict[str, Tensor]:
    """`names` maps our modules to theirs. Those that `state` lacks are skipped."""
    weights: dict[str, Tensor] = {}
    for ours, theirs in names.items():
        found = _under(state, theirs)
        if "0.weight" in found:
            found = read_mlp({f"mlp.{key}": value for key, value in found.items()}, "mlp").state
        weights |= {f"{ours}.{key}": value for key, value in found.items()}
    return weights


def _pool_names(ours: str, theirs: str, is_grid: bool = False) -> dict[str, str]:
    mlp = "mlp_pool" if is_grid else "mlp_pre_pool"
    return {f"{ours}.embedding": f"{theirs}.spatial_embedding", f"{ours}.mlp": f"{theirs}.{mlp}"}


def _lstm_names(name: str) -> dict[str, str]:
    return {f"{name}.embedding": f"{name}.spatial_embedding", f"{name}.lstm": f"{name}.{name}"}


def _shared_sizes(weights: Mapping[str, Tensor]) -> dict[str, Any]:
    if "encoder.lstm.weight_hh_l0" not in weights:
        raise ValueError("the state dict has no encoder.encoder.weight_hh_l0")
    sizes = {
        "embedding_channels": len(weights["encoder.embedding.weight"]),
        "encoder_channels": weights["encoder.lstm.weight_hh_l0"].shape[1],
        "num_layers": sum(key.startswith("encoder.lstm.weight_hh") for key in weights),
        "batch_norm": any(".norms." in key for key in weights),
    }
    if "pool.embedding.weight" in weights:
        sizes["pool_hidden_channels"] = len(weights["pool.mlp.lins.0.weight"])
    return sizes


def read_generator(state: Mapping[str, Tensor]) -> Translation:
    """The arguments of `SocialGAN` that the shapes show, and its state dict."""
    is_grid = "pool_net.mlp_pool.0.weight" in state
    names = (
        _lstm_names("encoder") | _lstm_names("decoder") | _pool_names("pool", "pool_net", is_grid)
    )
    names |= {"context": "mlp_decoder_context", "head": "decoder.hidden2pos"}
    if pools_again := bool(_under(state, "decoder.pool_net")):
        names |= _pool_names("step_pool", "decoder.pool_net", is_grid) | {"step_mlp": "decoder.mlp"}
    weights = _translate(state, names)

    sizes, width = _shared_sizes(weights), weights["head.weight"].shape[1]
    sizes |= {"decoder_channels": width, "pool_every_step": pools_again}
    sizes |= {"pooling": None, "noise_channels": 0}
    if (context := weights.get("context.lins.1.weight")) is not None:
        sizes |= {"noise_channels": width - context.shape[0], "mlp_channels": context.shape[1]}
    if is_grid:
        channels, cells_times_channels = weights["pool.mlp.lins.0.weight"].shape
        sizes |= {"pooling": "grid", "grid_cells": isqrt(cells_times_channels // channels)}
    elif "pool.embedding.weight" in weights:
        sizes |= {"pooling": "max", "bottleneck_channels": len(weights["pool.mlp.lins.1.weight"])}
    return sizes, weights


def read_discriminator(state: Mapping[str, Tensor]) -> Translation:
    """The same for `SocialGANDiscriminator`."""
    names = _lstm_names("encoder") | _pool_names("pool", "pool_net")
    weights = _translate(state, names | {"classifier": "real_classifier"})
    # Our logit is plain, so a batch norm after theirs goes into the last layer.
    if norm := _under(weights, "classifier.norms.1.module"):
        scale = norm["weight"] / (norm["running_var"] + _BATCH_NORM_EPS).sqrt()
        weight, bias = "classifier.lins.1.weight", "classifier.lins.1.bias"
        weights[weight] = weights[weight] * scale
        weights[bias] = (weights[bias] - norm["running_mean"]) * scale + norm["bias"]
        weights = {key: v for key, v in weights.items() if not key.startswith("classifier.norms.1")}
    sizes = _shared_sizes(weights) | {"mlp_channels": len(weights["classifier.lins.0.weight"])}
    return sizes | {"kind": "global" if "pool.embedding.weight" in weights else "local"}, weights
