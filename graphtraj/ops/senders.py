"""A graph given as each node's senders, in which a whole scene takes no room for its pairs."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.compiler import is_compiling

from graphtraj.ops.backends import runs_on_kernels
from graphtraj.ops.checks import as_edge_index, as_index, check_index, checked, fails
from graphtraj.ops.cpu.sorting import run_bounds


class Senders(NamedTuple):
    """Receiver i hears from the nodes `order[start[i]:stop[i]]`. The ranges may overlap."""

    order: Tensor
    start: Tensor
    stop: Tensor

    @classmethod
    def in_scenes(cls, batch: Tensor) -> Senders:
        """Every node hears from all with the same value in `batch` [N], itself included."""
        batch = as_index(batch, batch, "batch").contiguous()
        if batch.dim() != 1:
            raise ValueError(f"batch must have shape [N], not {list(batch.shape)}")
        is_direct = not is_compiling() and runs_on_kernels(batch.new_empty(1).float(), batch)
        if is_direct and (bounds := run_bounds(batch)):
            return cls(torch.arange(len(batch), device=batch.device), *bounds)
        scenes, order = batch.sort(stable=True)
        return cls(
            order, torch.searchsorted(scenes, batch), torch.searchsorted(scenes, batch, right=True)
        )

    @classmethod
    def along(cls, edge_index: Tensor, nodes: int) -> Senders:
        """Each of `nodes` hears along its edges in `edge_index` [2, E], in their order."""
        source, target = checked(as_edge_index(edge_index, edge_index), nodes, "edge_index")
        target, edges = target.sort(stable=True)
        ptr = torch.searchsorted(target, torch.arange(nodes + 1, device=target.device))
        return cls(source[edges], ptr[:-1], ptr[1:])

    def of(self, receivers: Tensor) -> Senders:
        """The graph of only these `receivers`, [M], which are numbered anew."""
        return Senders(self.order, self.start[receivers], self.stop[receivers])

    def edge_index(self) -> Tensor:
        """All the pairs, [2, E], by receiver."""
        counts = self.stop - self.start
        target = torch.repeat_interleave(counts)
        place = torch.arange(target.shape[0], device=target.device)
        return torch.stack([self.order[place + (self.stop - counts.cumsum(0))[target]], target])


def as_senders(senders: Senders, like: Tensor, receivers: int) -> list[Tensor]:
    """The fields as contiguous int64 vectors on the device of `like`, for so many `receivers`."""
    order, start, stop = (as_index(part, like, "senders").contiguous() for part in senders)
    if order.dim() != 1 or not start.shape == stop.shape == (receivers,):
        raise ValueError(f"senders must have a range for each of {receivers} receivers")
    return [order, start, stop]


def check_senders(senders: Senders, nodes: int) -> None:
    """Raise an error that names the first range or sender that does not exist."""
    check_index(senders.order, nodes, "senders.order")
    check_index(senders.start, len(senders.order) + 1, "senders.start")
    check_index(senders.stop, len(senders.order) + 1, "senders.stop")
    if fails(senders.start > senders.stop, problem := "a range of senders stops before it starts"):
        raise ValueError(problem)
