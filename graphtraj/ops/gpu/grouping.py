"""Checks and sorts an index once, for all the steps that use it.

A check that raises must wait for the device. So each tensor is checked once, and while a CUDA graph
is captured, by an assertion on the device.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any
from weakref import WeakValueDictionary

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from graphtraj.ops.checks import check_index, is_capturing, waiting
from graphtraj.ops.senders import Senders, check_senders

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


class Grouping:
    """The rows of a 1-D `index`, listed by group when that is first needed."""

    def __init__(self, index: Tensor, size: int) -> None:
        self.index, self.size = index, size
        self._is_sorted: bool | None = None

    def check(self, name: str) -> None:
        """Raise for a bad index. The same wait tells whether it is sorted already."""
        index = self.index
        if is_capturing(index):
            check_index(index, self.size, name)
        elif self._is_sorted is None:
            low, high = torch.aminmax(index)
            is_bad = (low < 0) | (high >= self.size)
            is_bad, is_sorted = torch.stack([is_bad, (index[1:] >= index[:-1]).all()]).tolist()
            if is_bad:
                check_index(index, self.size, name)
            self._is_sorted = is_sorted

    @cached_property
    def rows(self) -> tuple[Tensor, Tensor | None]:
        """`ptr` and `order`, as in `SortedRows`. No `order` is needed for a sorted index."""
        keys, order = self.index.contiguous(), None
        if not self._is_sorted:
            # A radix sort takes a pass for each byte.
            keys, order = (keys.int() if self.size < 2**31 - 1 else keys).sort(stable=True)
        groups = torch.arange(self.size + 1, dtype=keys.dtype, device=keys.device)
        return torch.searchsorted(keys, groups), order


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
