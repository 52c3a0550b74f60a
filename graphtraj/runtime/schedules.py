"""Which items, and which learning rate, each step of training gets."""

from collections.abc import Iterator

import torch


def rate_factor(step: int, steps: int, warm_up: float) -> float:
    """On the learning rate: it rises over the share `warm_up` of all `steps`, then falls to 0."""
    return min((step + 1) / (warm_up * steps), 1 - step / steps)


class FreshEachEpoch(torch.utils.data.Sampler[int]):
    """Takes the next `count` items of a dataset in each epoch, so a resumed run sees what an
    unbroken one would. Each of several `processes` takes as many, by its `rank`."""

    def __init__(self, count: int, rank: int = 0, processes: int = 1) -> None:
        self.count, self.rank, self.processes, self.epoch = count, rank, processes, 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[int]:
        # A generator, because Lightning makes the iterator before it sets the epoch.
        size = self.count * self.processes
        yield from range(self.epoch * size + self.rank, (self.epoch + 1) * size, self.processes)
