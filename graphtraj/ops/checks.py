"""How every backend reads its arguments, and the errors that it raises for bad ones."""

import operator
import threading
from collections.abc import Sequence

import torch
from torch import Tensor

from graphtraj.ops.opaque import opaque

UNGROUPED = "`incoming` does not group these edges by their target, edge_index[1]"
_HALVES = (torch.float16, torch.bfloat16)
_REDUCTIONS = {"sum": "sum", "add": "sum", "mean": "mean"}
_REDUCTIONS |= {"min": "min", "amin": "min", "max": "max", "amax": "max"}


def reduction_name(reduce: str) -> str:
    """The plain name of a reduction that PyG or torch_scatter may spell otherwise."""
    if reduce not in _REDUCTIONS:
        raise ValueError(f"reduce must be 'sum', 'mean', 'min' or 'max', not {reduce!r}")
    return _REDUCTIONS[reduce]


def accumulating_type(dtype: torch.dtype) -> torch.dtype:
    """The type in which values of `dtype` are reduced."""
    return torch.float32 if dtype in _HALVES else dtype


def as_int(count: int) -> int:
    """Callers also pass tensors and NumPy's integers, which a kernel would take for addresses."""
    return count if isinstance(count, (int, torch.SymInt)) else operator.index(count)


def as_size(size: int) -> int:
    """A number of groups."""
    if (size := as_int(size)) < 0:
        raise ValueError(f"dim_size must not be negative, but it is {size}")
    return size


def as_index(index: Tensor, like: Tensor, name: str) -> Tensor:
    """`index` as a plain int64 tensor, after checking that it is on the device of `like`."""
    if type(index) is not Tensor:
        if not isinstance(index, Tensor):
            raise TypeError(f"{name} must be a tensor, not {type(index).__name__}")
        if hasattr(index, "as_tensor"):  # PyG's Index and EdgeIndex only wrap their memory
            index = index.as_tensor()
    if not (index.is_cpu and like.is_cpu) and index.device != like.device:
        raise ValueError(f"{name} is on {index.device}, but the values are on {like.device}")
    if index.dtype is torch.int64:
        return index
    if index.is_floating_point() or index.is_complex() or index.dtype is torch.bool:
        raise TypeError(f"{name} must hold integers, not {index.dtype}")
    return index.long()


def as_edge_index(edge_index: Tensor, like: Tensor) -> Tensor:
    """As `as_index`, for a [2, E] tensor."""
    edge_index = as_index(edge_index, like, "edge_index")
    if edge_index.dim() != 2 or edge_index.shape[0] != 2:
        raise ValueError(f"edge_index must have shape [2, E], not {list(edge_index.shape)}")
    return edge_index


def is_capturing(tensor: Tensor) -> bool:
    """Whether a CUDA graph is being recorded, so that nothing may wait for the device."""
    return tensor.is_cuda and torch.cuda.is_current_stream_capturing()


class _Waiting(threading.local):
    is_allowed = True


waiting = _Waiting()


def fails(is_bad: Tensor, problem: str) -> bool:
    """Whether any of `is_bad` holds. Where nothing may wait, a GPU asserts that none does."""
    if is_bad.is_cuda and (is_capturing(is_bad) or not waiting.is_allowed):
        torch._assert_async(~is_bad.any(), problem)
        return False
    return not is_bad.is_meta and bool(is_bad.any())


def check_index(index: Tensor, size: int, name: str = "index") -> None:
    """Raise an IndexError that names the first value outside [0, size)."""
    if index.numel() == 0 or index.is_meta:
        return
    lowest, highest = torch.aminmax(index)
    if fails((lowest < 0) | (highest >= size), f"{name} is out of range"):
        position = ((index < 0) | (index >= size)).nonzero()[0].tolist()
        value = int(index[tuple(position)])
        raise IndexError(f"{name}{position} is {value}, which is out of range for size {size}")


def check_ptr(ptr: Tensor, length: int) -> None:
    """Raise unless the boundaries rise along the last dimension, within [0, length]."""
    check_index(ptr, length + 1, "ptr")
    if fails(falls := ptr.diff() < 0, "ptr must not decrease"):
        where = falls.nonzero()[0].tolist()
        raise ValueError(f"ptr must not decrease, but it does after ptr{where}")


def check_incoming(ptr: Tensor, order: Tensor) -> None:
    """Raise unless the fields of a `SortedRows` point only at rows that exist."""
    outside = [ptr < 0, ptr > len(order), ptr.diff() < 0, order < 0, order >= len(order)]
    if fails(torch.cat(outside), UNGROUPED):
        raise ValueError(UNGROUPED)


def _check(index: Tensor, size: int, name: str) -> None:
    check_ptr(index, size) if name == "ptr" else check_index(index, size, name)


@opaque(lambda index, *_: torch.empty_like(index))
def _checked_copy(index: Tensor, size: int, name: str) -> Tensor:
    _check(index, size, name)
    return index.clone()


def checked(index: Tensor, size: int, name: str = "index") -> Tensor:
    """`index`, once it has passed `check_index` or, under the name "ptr", `check_ptr`.

    Compiled code drops a check that has no result, so there the caller goes on with a copy.
    """
    if torch.compiler.is_compiling():
        return _checked_copy(index, size, name)
    _check(index, size, name)
    return index


def check_shapes(
    expected: Sequence[tuple[str, tuple[int, ...]]], tensors: Sequence[Tensor], device: torch.device
) -> None:
    """Raise unless each of `tensors` is on `device`, and has the shape listed beside its name."""
    for (name, shape), tensor in zip(expected, tensors, strict=False):
        if tensor.shape != shape or tensor.device != device:
            raise ValueError(
                f"{name} must have shape {list(shape)} and be on {device}, "
                f"not {list(tensor.shape)} on {tensor.device}"
            )
