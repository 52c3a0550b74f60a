"""Each op of the scatter benchmark, as graphtraj and as every peer offers it."""

from collections.abc import Callable
from importlib.util import find_spec

import torch
from torch import Tensor
from torch_geometric import utils as pyg

from benchmarks.report import OURS
from graphtraj import ops

HAS_TORCH_SCATTER = find_spec("torch_scatter") is not None
if HAS_TORCH_SCATTER:
    import torch_scatter

Contenders = dict[str, Callable[[Tensor], Tensor]]


def reductions(index: Tensor, ptr: Tensor | None, size: int, width: int, reduce: str) -> Contenders:
    """Peers get `ptr` for nothing when the index is sorted. graphtraj gets only the index."""
    shape = (size, width) if width > 1 else (size,)
    expanded = index.unsqueeze(1).expand(-1, width) if width > 1 else index
    native = {"min": "amin", "max": "amax"}.get(reduce, reduce)

    def averaged(total: Tensor) -> Tensor:
        if reduce == "sum":
            return total
        count = torch.bincount(index, minlength=size).clamp_(min=1)
        return total / (count.unsqueeze(1) if width > 1 else count)

    found: Contenders = {
        OURS: lambda src: ops.scatter(src, index, 0, size, reduce),
        "pyg.scatter": lambda src: pyg.scatter(src, index, 0, size, reduce),
    }
    if reduce in ("sum", "mean"):
        found["scatter_add_"] = lambda src: averaged(
            src.new_zeros(shape).scatter_add_(0, expanded, src)
        )
        found["index_add_"] = lambda src: averaged(src.new_zeros(shape).index_add_(0, index, src))
    else:
        found["scatter_reduce_"] = lambda src: src.new_zeros(shape).scatter_reduce_(
            0, expanded, src, native, include_self=False
        )
    if ptr is not None:
        found["segment_reduce"] = lambda src: torch.segment_reduce(
            src, reduce, offsets=ptr, unsafe=True
        )
    if HAS_TORCH_SCATTER:
        found["torch_scatter.scatter"] = lambda src: torch_scatter.scatter(
            src, index, 0, dim_size=size, reduce=reduce
        )
    if HAS_TORCH_SCATTER and ptr is not None:
        found["segment_csr"] = lambda src: torch_scatter.segment_csr(src, ptr, reduce=reduce)
        found["segment_coo"] = lambda src: torch_scatter.segment_coo(
            src, index, dim_size=size, reduce=reduce
        )
    return found


def softmaxes(index: Tensor, ptr: Tensor | None, size: int) -> Contenders:
    found: Contenders = {
        OURS: lambda src: ops.scatter_softmax(src, index, 0, size),
        "pyg.softmax": lambda src: pyg.softmax(src, index, num_nodes=size),
    }
    if ptr is not None:
        found["pyg.softmax(ptr)"] = lambda src: pyg.softmax(src, ptr=ptr)
    if HAS_TORCH_SCATTER:
        found["torch_scatter.softmax"] = lambda src: torch_scatter.scatter_softmax(
            src, index, 0, size
        )
    return found


def weighted_sums(index: Tensor, ptr: Tensor | None, size: int) -> Contenders:
    """Sums over weighted edges from random senders. Sorted edges give a CSR matrix for nothing."""
    source, weight = torch.randint(size, index.shape), torch.rand(index.shape)
    edge_index = torch.stack([source, index])

    def matrix(ptr: Tensor, columns: Tensor, values: Tensor) -> Tensor:
        return torch.sparse_csr_tensor(ptr, columns, values, (size, size), check_invariants=False)

    def sorted_matrix() -> Tensor:
        rows, order = index.sort()
        return matrix(
            torch._convert_indices_from_coo_to_csr(rows, size), source[order], weight[order]
        )

    ready = None if ptr is None else matrix(ptr, source, weight)

    def adjacency() -> Tensor:
        return sorted_matrix() if ready is None else ready

    def messages(x: Tensor) -> Tensor:
        return x.index_select(0, source) * weight.unsqueeze(1)

    found: Contenders = {
        OURS: lambda x: ops.gather_scatter(x, edge_index, weight, size),
        "csr @ x": lambda x: adjacency() @ x,
        "pyg.scatter": lambda x: pyg.scatter(messages(x), index, 0, size),
        "index_add_": lambda x: torch.zeros_like(x).index_add_(0, index, messages(x)),
    }
    if index.is_cpu:
        found["sparse.mm(reduce)"] = lambda x: torch.sparse.mm(adjacency(), x, "sum")
    return found
