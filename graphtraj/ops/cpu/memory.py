"""Allocation of the kernels' outputs."""

import ctypes
import mmap
import threading

import torch
from torch import Tensor

_HUGE_PAGE = 2 << 20
_ADVICE = getattr(mmap, "MADV_HUGEPAGE", None)
if _ADVICE is not None:
    _madvise = ctypes.CDLL(None).madvise
    _madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]

_CPU = torch.device("cpu")
_kept = threading.local()


def empty(*shape: int, dtype: torch.dtype) -> Tensor:
    """An ordinary uninitialised CPU tensor, on huge pages where it is large and Linux has them.

    Faulting in fresh memory 4 KiB at a time takes longer than any of these kernels needs to fill
    it. NumPy gives the same advice for its own arrays, from the same size on.
    """
    tensor = torch.empty(size=shape, dtype=dtype, device=_CPU)
    # While torch.compile works out shapes, `tensor` is a subclass that has no memory.
    if type(tensor) is Tensor and tensor.nbytes >= 2 * _HUGE_PAGE and _ADVICE is not None:
        skipped = -tensor.data_ptr() % mmap.PAGESIZE
        _madvise(tensor.data_ptr() + skipped, tensor.nbytes - skipped, _ADVICE)
    return tensor


def scratch(size: int) -> Tensor:
    """At least `size` bytes of working memory, which this thread's next call gets again. Freed,
    some megabytes would go back to the system, to be faulted in anew in every step of a model."""
    if getattr(_kept, "size", 0) < size:
        _kept.memory, _kept.size = empty(size, dtype=torch.uint8), size
    return _kept.memory
