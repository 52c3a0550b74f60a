"""How the flat tracker is trained."""

from dataclasses import dataclass

from graphtraj.runtime.recipes import check_numbers


@dataclass(frozen=True)
class Recipe:
    """How to train."""

    epochs: int = 10
    windows_per_epoch: int = 1000
    batch_size: int = 4
    edge_budget: int = 140_000
    """The most edges in a batch. Denser windows are cut down."""
    learning_rate: float = 4e-3
    positive_weight: float | None = 3.0
    """Of a true link in the loss. None is the paper's: negatives over positives, in each batch."""
    validation: float = 0.2
    """The share of every video, at its end, that is held out to choose the best epoch."""
    simulated: int = 0
    """Simulated videos to add, with all kinds of shapes, speeds and detectors."""
    seed: int = 0

    def __post_init__(self) -> None:
        check_numbers(self, ("windows_per_epoch", "edge_budget"), {})
