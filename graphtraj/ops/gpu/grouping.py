"""Checks and sorts an index once, for all the steps that use it.

A check that raises must wait for the device. So each tensor is checked once, and while a CUDA graph
is captured, by an assertion on the device.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any
from weakref import WeakValueDictionary

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from graphtraj.ops.checks import check_index, is_capturing, waiting
from graphtraj.ops.gpu.launch import Pointer, Scalar, count_below, launch, tiles
from graphtraj.ops.senders import Senders, check_senders

_ROWS, _GROUPS = 1024, 128  # that a program surveys

_passed = WeakIdKeyDictionary()


def check_once(tensors: Sequence[Tensor], sizes: Any, check: Callable[[], None]) -> None:
    """Call `check`, unless `tensors` have passed it with these `sizes`, and are unchanged.

    Inference mode does not tell of changes, so there the check is repeated, without waiting.
    """
    first, is_tracked = tensors[0], not any(tensor.is_inference() for tensor in tensors)
    state = [(id(tensor), is_tracked and tensor._version) for tensor in tensors], sizes
    has_passed = state in _passed.get(first, ())
    if has_passed and is_tracked and not is_capturing(first):
        return
    waiting.is_allowed = not has_passed
    try:
        check()
    finally:
        waiting.is_allowed = True
    if not (has_passed or is_capturing(first)):
        _passed[first] = (state, *_passed.get(first, ())[:7])


@triton.jit
def _survey(
    index: Pointer,
    ptr: Pointer,
    flaws: Pointer,
    length: Scalar,
    size: Scalar,
    ROWS: tl.constexpr,
    GROUPS: tl.constexpr,
) -> None:
    """The boundaries that `index` has if it is sorted. Sets `flaws[0]` if it is out of range, and
    `flaws[1]` if it is not sorted."""
    program = tl.program_id(0).to(tl.int64)
    if program * GROUPS <= size:
        groups = program * GROUPS + tl.arange(0, GROUPS)
        tl.store(ptr + groups, count_below(index, length, groups), groups <= size)
    if flaws is not None:
        rows = program * ROWS + tl.arange(0, ROWS)
        is_row = rows < length
        own = tl.load(index + rows, is_row, 0)
        is_bad = is_row & ((own < 0) | (own >= size))
        falls = own < tl.load(index + rows - 1, is_row & (rows > 0), 0)
        tl.store(flaws, 1, tl.max(is_bad.to(tl.int32)) > 0)
        tl.store(flaws + 1, 1, tl.max(falls.to(tl.int32)) > 0)


def _boundaries(index: Tensor, size: int, flaws: Tensor | None = None) -> Tensor:
    ptr, length = index.new_empty(size + 1, dtype=torch.int64), index.shape[0]
    programs = max(tiles(size + 1, _GROUPS), 0 if flaws is None else tiles(length, _ROWS))
    launch(_survey, programs, index, ptr, flaws, length, size, ROWS=_ROWS, GROUPS=_GROUPS)
    return ptr


class Grouping:
    """The rows of a 1-D `index`, listed by group when that is first needed."""

    def __init__(self, index: Tensor, size: int) -> None:
        self.index, self.size = index, size
        self._is_checked = False

    def check(self, name: str) -> None:
        """Raise for a bad index. The same wait tells whether it is sorted already."""
        if is_capturing(self.index):
            check_index(self.index, self.size, name)
        elif not self._is_checked:
            ptr = _boundaries(self.index, self.size, flaws := self.index.new_zeros(2))
            is_bad, is_unsorted = flaws.tolist()
            if is_bad:
                check_index(self.index, self.size, name)
            if not is_unsorted:
                self.rows = ptr, None
            self._is_checked = True

    @cached_property
    def rows(self) -> tuple[Tensor, Tensor | None]:
        """`ptr` and `order`, as in `SortedRows`. No `order` is needed for a sorted index."""
        # A radix sort takes a pass for each byte.
        keys, order = (self.index.int() if self.size < 2**31 - 1 else self.index).sort(stable=True)
        return _boundaries(keys, self.size), order


_alive: WeakValueDictionary[Any, Grouping] = WeakValueDictionary()


def grouping(index: Tensor, size: int) -> Grouping:
    """The same object for as long as something holds it, such as an earlier step's autograd node.

    Nothing is shared where a change to the index could go unseen: in inference mode, which counts
    no versions, and in a CUDA graph, which is replayed on other values.
    """
    if index.is_inference() or is_capturing(index):
        return Grouping(index, size)
    key = index.device, index.data_ptr(), index.shape, index.stride(), index._version, size
    return _alive.setdefault(key, Grouping(index, size))


def check_edges(edge_index: Tensor, senders: int, receivers: int) -> None:
    def check() -> None:
        check_index(edge_index[0], senders, "edge_index[0]")
        check_index(edge_index[1], receivers, "edge_index[1]")

    check_once([edge_index], (senders, receivers), check)


def both_ends(terms: list[Tensor], graph: list[Tensor], size: int, *_: str) -> list[Grouping]:
    """The edges by sender and by receiver."""
    return [grouping(graph[0][0], len(terms[0])), grouping(graph[0][1], size)]


def check_graph(graph: list[Tensor], nodes: int) -> None:
    """`graph` is the fields of `Senders`."""
    check_once(graph, nodes, lambda: check_senders(Senders(*graph), nodes))
