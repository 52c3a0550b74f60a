"""Shares a command's inputs among the processes that `torchrun` or SLURM's `srun` has started."""

import os
import sys
from collections.abc import Sequence
from typing import NamedTuple


class Ranks(NamedTuple):
    """This process is number `rank` of `size`, and number `local` on its own one of the `nodes`."""

    rank: int = 0
    size: int = 1
    local: int = 0
    nodes: int = 1
    launcher: str | None = None


def ranks() -> Ranks:
    """As the environment tells."""
    given = os.environ
    if "TORCHELASTIC_RUN_ID" in given:
        names = "RANK", "WORLD_SIZE", "LOCAL_RANK", "GROUP_WORLD_SIZE"
        rank, size, local, nodes = (int(given[name]) for name in names)
        return Ranks(rank, size, local, nodes, "torchrun")
    # SLURM_NTASKS would not do: a batch script has it too, and is one process.
    if int(given.get("SLURM_STEP_NUM_TASKS", 1)) > 1:
        names = "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", "SLURM_STEP_NUM_NODES"
        rank, size, local, nodes = (int(given[name]) for name in names)
        return Ranks(rank, size, local, nodes, "srun")
    return Ranks()


def own_share[Item](items: Sequence[Item]) -> Sequence[Item]:
    """Those of `items` that are this process's to do. A single one is everyone's: the processes
    may each have been given their own."""
    rank, size, *_ = ranks()
    if size == 1 or len(items) == 1:
        return items
    share = items[rank::size]
    print(
        f"Process {rank + 1} of {size} takes {len(share)} of {len(items)} inputs", file=sys.stderr
    )
    return share
