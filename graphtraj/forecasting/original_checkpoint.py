"""Reads a checkpoint that Social GAN's own training script wrote, without running code from it."""

import pickle
import struct
import warnings
from pathlib import Path
from typing import Any

import torch
from torch.serialization import add_safe_globals, clear_safe_globals, get_safe_globals

from graphtraj.forecasting.networks import Settings
from graphtraj.models.social_gan_weights import read_generator
from graphtraj.runtime.errors import InputError
from graphtraj.runtime.model_files import restore

_TORCH_FILES = b"PK\x03\x04", b"\x80\x02\x8a\n"  # torch's zip format, and the one before it
_NOISE_PER = {"ped": "agent", "global": "scene"}


def _plain_dict(*_: Any) -> dict[Any, Any]:
    """Stands in for the `defaultdict`s of loss histories, which torch's safe loader cannot fill."""
    return {}


def _load_data_only(path: Path) -> Any:
    # What other libraries have allowed is set aside. PyG allows the real `defaultdict`, for one.
    others, ours = get_safe_globals(), [(_plain_dict, "collections.defaultdict"), list]
    clear_safe_globals()
    try:
        add_safe_globals(ours)  # type: ignore[arg-type]
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            return torch.load(file, map_location="cpu", weights_only=True)
    finally:
        clear_safe_globals()
        add_safe_globals(others)


def read_original_checkpoint(path: Path) -> tuple[Settings, torch.nn.Module] | None:
    """The generator in `g_state`, as the authors score it. None if torch did not write `path`."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        if file.read(4) not in _TORCH_FILES:
            return None
    try:
        checkpoint = _load_data_only(path)
    except pickle.UnpicklingError:
        raise InputError(
            f"{path} is damaged, or holds objects whose loading could run code"
        ) from None
    except RuntimeError, EOFError, OSError, ValueError, LookupError, struct.error:
        raise InputError(f"{path} is damaged, or is not a model file") from None
    try:
        arguments, (sizes, weights) = checkpoint["args"], read_generator(checkpoint["g_state"])
        options = {
            "horizon": int(arguments.get("pred_len", 12)),
            "noise_type": arguments.get("noise_type", "gaussian"),
            "noise_per": _NOISE_PER[arguments.get("noise_mix_type", "ped")],
            "grid_side": float(arguments.get("neighborhood_size", 2.0)),
        }
    except LookupError, TypeError, ValueError, AttributeError:
        raise InputError(f"{path} is neither a model file nor a Social GAN checkpoint") from None
    settings = Settings("social-gan", sizes | options)
    return settings, restore(path, settings.build, weights)
