"""Which implementation serves a call."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor
from torch._C import _are_functorch_transforms_active, _is_tracing, _len_torch_dispatch_stack
from torch.autograd import forward_ad
from torch.compiler import is_compiling
from torch.nn import Parameter

_NAMES = ("auto", "reference", "torch_scatter", "numba", "triton")
_PACKAGES = {"torch_scatter": "--no-build-isolation torch-scatter", "triton": "triton"}
_TRITON_TYPES = (torch.float32, torch.bfloat16, torch.float16)
_KERNEL_TYPES = (torch.float32, torch.float64)
_PLAIN_TYPES = (Tensor, Parameter)
_MOST_ROWS = 2**31 - 1  # the kernels count rows in int32


class _Choice(threading.local):
    name = os.environ.get("GRAPHTRAJ_BACKEND") or "auto"


choice = _Choice()
_INTERPRETS = os.environ.get("TRITON_INTERPRET") == "1"


def _check_backend(name: str) -> None:
    if name not in _NAMES:
        raise ValueError(f"backend must be one of {', '.join(_NAMES)}, not {name!r}")
    if name in _PACKAGES and find_spec(name) is None:
        raise ImportError(f"this backend needs: pip install {_PACKAGES[name]}")


_check_backend(choice.name)


@contextmanager
def backend(name: str) -> Iterator[None]:
    """Choose the implementation of every op that this thread calls within the `with` block.

    Args:
        name: `"auto"` takes the Numba kernels on the CPU and plain torch elsewhere. `"reference"`
            is plain torch everywhere. `"numba"` is `"auto"`, but refuses tensors that are not on
            the CPU. `"torch_scatter"` reduces with that package. `"triton"` takes the Triton
            kernels for CUDA tensors. `GRAPHTRAJ_BACKEND` in the environment sets the default.
    """
    _check_backend(name)
    previous, choice.name = choice.name, name
    try:
        yield
    finally:
        choice.name = previous


def runs_on_kernels(values: Tensor, index: Tensor | None = None) -> bool:
    """Whether the CPU kernels serve `values`, grouped by any `index`."""
    name = choice.name
    if name != "auto" and (name != "triton" or _INTERPRETS):
        if name != "numba":
            return False
        if not values.is_cpu:
            raise ValueError(f"the numba backend takes CPU tensors, not {values.device}")
    if not values.is_cpu or values.dtype not in _KERNEL_TYPES:
        return False
    if is_compiling():
        return True
    fits = index is None or (type(index) is Tensor and 0 < index.numel() <= _MOST_ROWS)
    return fits and _is_plain_memory(values)


def all_run_on_kernels(values: list[Tensor], index: Tensor | None = None) -> bool:
    """As `runs_on_kernels`, for tensors of one type and device. All but the first may be empty."""
    return runs_on_kernels(values[0], index) and (is_compiling() or all(map(_has_memory, values)))


def triton_kernels(values: list[Tensor], index: Tensor) -> Any:
    """The package of Triton kernels if it serves `values`, as in `all_run_on_kernels`; else None.

    `"auto"` does not choose them: they have not been timed on a GPU.
    """
    if choice.name != "triton" or not (values[0].is_cuda or (_INTERPRETS and values[0].is_cpu)):
        return None
    if values[0].numel() == 0 or index.numel() == 0:
        return None
    if any(value.dtype not in _TRITON_TYPES for value in values) or not (
        is_compiling() or (_is_plain_memory(values[0]) and all(map(_has_memory, values)))
    ):
        return None
    from graphtraj.ops import gpu

    return gpu


def wants_gradient(terms: list[Tensor]) -> bool:
    """Whether autograd must record an op on `terms`."""
    return torch.is_grad_enabled() and any(term.requires_grad for term in terms)


def needs_plain_gradient(grad: Tensor) -> bool:
    """Whether a backward pass must use plain torch, as when it is to be differentiated in turn."""
    return torch.is_grad_enabled() or not (
        is_compiling() or (_is_plain_memory(grad) and torch._C._has_storage(grad))
    )


def _has_memory(values: Tensor) -> bool:
    """False for subclasses, for autograd's lazy zeros, and for lazily negated views."""
    return type(values) in _PLAIN_TYPES and not values._is_zerotensor() and not values.is_neg()


def _is_plain_memory(values: Tensor) -> bool:
    """Kernels read memory directly. Tracers and transforms would not see that."""
    return (
        _has_memory(values)
        and values.numel() > 0
        and forward_ad._current_level < 0
        and not _are_functorch_transforms_active()
        and not _is_tracing()
        and not _len_torch_dispatch_stack()
    )
