"""Graph networks for things that move, on PyTorch Geometric and fast scatter kernels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from graphtraj.forecasting import Forecaster
    from graphtraj.nowcasting import Nowcaster
    from graphtraj.runtime.errors import InputError
    from graphtraj.tracking import Tracker

__all__ = ["Forecaster", "InputError", "Nowcaster", "Tracker"]

# Loaded on first use, so that the layers and `graphtraj --help` do not pay for the pipelines.
_HOMES = {
    "Forecaster": "graphtraj.forecasting",
    "InputError": "graphtraj.runtime.errors",
    "Nowcaster": "graphtraj.nowcasting",
    "Tracker": "graphtraj.tracking",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'graphtraj' has no attribute {name!r}")
