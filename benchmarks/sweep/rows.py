"""What a family of the sweep declares: rows, each of which builds a case of any size."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from benchmarks.measure import Run
from benchmarks.sweep.inputs import Draw
from graphtraj import ops

FORWARD, BACKWARD = "forward", "backward"  # which includes the forward pass
BOTH = FORWARD, BACKWARD
SIZES = "small", "large", "tenfold"


@dataclass(frozen=True)
class Case:
    """One input, and the calls that compete on it."""

    job: float
    """The work that it needs, in the row's own unit. Time and memory should grow no faster."""
    ours: Run
    peers: Mapping[str, Run] = field(default_factory=dict)
    wanted: Sequence[Tensor] = ()
    """What takes a gradient in the backward pass."""
    peer_wanted: Mapping[str, Sequence[Tensor]] = field(default_factory=dict)
    """For peers that hold copies of the weights. Their gradients are not compared."""
    tolerance: float | None = 2e-3
    """Between our result and a peer's, as a share of the norm. None for different methods."""
    canonical: Callable[[Any], Any] = lambda result: result
    """Makes results comparable, outside the timing."""
    moved: float = 0
    """For a kernel, the bytes of the forward pass's inputs and outputs."""
    flops: float = 0
    """For a kernel, the multiplications and additions that define the forward pass."""
    notes: dict[str, Any] = field(default_factory=dict)
    """What `ours` finds out as it runs."""


@dataclass(frozen=True)
class Target:
    """What a row has to reach, from the large size up."""

    speedup: float = 0
    backward_speedup: float = 0
    memory_share: float | None = None
    """Of the peer's."""
    gigabytes: float | None = None
    rate: float = 0
    """Of the job, a second."""
    seconds: float | None = None
    extra_seconds: float | None = None
    """Beyond the peer, which is then a floor and no rival."""


@dataclass(frozen=True)
class Row:
    name: str
    build: Callable[[Draw], Case]
    passes: Sequence[str] = (FORWARD,)
    covers: str = ""
    """The public names that it times besides the one that it begins with, between spaces."""
    target: Target = Target()
    sizes: Sequence[str] = SIZES
    one_thread: bool = True
    """Whether to time it on one thread too."""
    rounds: int | None = None
    """After the first call. By default, as many as the time allows."""

    @property
    def covered(self) -> set[str]:
        return {self.name.partition(",")[0], *self.covers.split()}


def on_reference(run: Run) -> dict[str, Run]:
    """The peer that makes the same call on the plain definitions of the ops."""

    def plain() -> object:
        with ops.backend("reference"):
            return run()

    return {"reference backend": plain}


def against_reference(job: float, run: Run, wanted: Sequence[Tensor], **more: Any) -> Case:
    return Case(job, run, on_reference(run), wanted, **more)
