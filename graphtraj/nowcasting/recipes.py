"""How a nowcasting model is trained."""

from dataclasses import dataclass
from typing import Any, ClassVar

from graphtraj.nowcasting.limits import MOST_BATCH_PIXELS
from graphtraj.runtime.errors import InputError
from graphtraj.runtime.recipes import BaseRecipe


@dataclass(frozen=True)
class Recipe(BaseRecipe):
    """How to train."""

    learning_rate: float = 8e-3
    weight_decay: float = 0.1
    validation: float = 0.15
    crop: int = 208
    """Pixels to the side of a sample."""

    balance: float = 0.3
    """A series is drawn in proportion to its rain to this power."""
    intensity: float = 0.7
    """Standard deviation of the log of a factor on the rain. Crops are also turned and mirrored."""
    longer_steps: float = 0.35
    """The share of the samples that skip frames, up to steps of 20 minutes."""
    coarser: float = 0.2
    """The share whose pixels are twice as large."""
    enlarged: float = 0.4
    """The share that are magnified up to twice, to stand in for larger systems."""
    backwards: float = 0.4
    """The share played backwards, so that a few storms' life cycles are not learnt by heart."""
    damaged: float = 0.15
    """The share that lack their first frames, a frame between others, or part of a frame."""
    far: float = 0.1
    """The share of the steps with a horizon of 24 frames."""

    positive = ("crop",)
    limits: ClassVar = {"intensity": 2, "crop": 2048} | dict.fromkeys(
        ("balance", "longer_steps", "coarser", "enlarged", "backwards", "damaged", "far"), 1
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.crop < 16:
            raise InputError(f"crop must be at least 16, not {self.crop}")
        if self.batch_size * self.crop**2 > MOST_BATCH_PIXELS:
            raise InputError(
                f"a batch_size of {self.batch_size} with a crop of {self.crop} is more than the "
                f"{MOST_BATCH_PIXELS:,} pixels that a batch may have"
            )


DEFAULT = Recipe()
# A plain model is not told the step or the pixel size, and so sees each series as it is.
PLAIN = Recipe(
    steps_per_epoch=800,
    batch_size=2,
    crop=160,
    longer_steps=0,
    coarser=0,
    enlarged=0,
    damaged=0,
    far=0,
)

# How a recipe changes when it starts from trained weights.
FINE_TUNING: dict[str, Any] = {"epochs": 5, "steps_per_epoch": 100, "learning_rate": 1e-3}

# The arguments that each model is trained with. Model files store them, so they may change.
_SMALL = {"hidden_channels": [32, 32], "kernel_size": 3, "patch_size": 8}
OPTIONS: dict[str, dict[str, Any]] = {
    "default": {"hidden_channels": 16, "num_layers": 2, "calibrate": True},
    "predrnn": _SMALL,
    "predrnn-v2": _SMALL | {"decoupling": True},
    "predrnn++": _SMALL | {"cell": "causal"},
    "convlstm": _SMALL | {"cell": "convlstm"},
}
