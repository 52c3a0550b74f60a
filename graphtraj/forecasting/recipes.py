"""How each forecasting model is trained."""

from dataclasses import dataclass
from typing import Any, ClassVar

from graphtraj.runtime.recipes import BaseRecipe


@dataclass(frozen=True)
class Recipe(BaseRecipe):
    """How to train. `RECIPES` has one for each model."""

    steps_per_epoch: int = 800
    batch_size: int = 256
    """Agents to forecast in a step."""

    balance: float = 0.5
    """A recording is drawn in proportion to its rows to this power."""
    other_paces: float = 0.5
    """Weight of the recordings played slower or faster, beside 1 for those at their own pace."""
    backwards: float = 0.3
    """Weight of the recordings played backwards, likewise."""
    scale: float = 0.15
    """Standard deviation of the log of a scene's size. Scenes are also turned and mirrored."""
    enlarged: float = 0.0
    """The share of the scenes that are made 3 to 8 times as large, to stand in for cyclists."""
    jitter: float = 0.06
    """The most noise to add to positions, as a standard deviation in metres."""
    jittered: float = 0.4
    """The share of the scenes that get some."""
    short: float = 0.0
    """The share of the targets whose history is cut short."""

    samples: int = 20
    """K of Social GAN's variety loss."""
    variety_weight: float = 1.0
    adversarial_weight: float = 0.3
    discriminator_rate: float = 1e-3
    discriminator_steps: int = 1
    """For each step of the generator."""

    positive = ("samples",)
    limits: ClassVar = {"scale": 2, "balance": 1, "jitter": 1}


BACKBONES = "transformer", "msn", "v2net", "ev2net"
_BACKBONE = Recipe(steps_per_epoch=350, learning_rate=2e-3)

RECIPES = {
    "default": Recipe(enlarged=0.05, short=0.1),
    "social-gan": Recipe(steps_per_epoch=300, learning_rate=1e-2, weight_decay=0.0, clip=2.0),
} | dict.fromkeys(BACKBONES, _BACKBONE)

# Arguments in which training departs from a model's defaults. These runs are too short to overfit.
OPTIONS: dict[str, dict[str, Any]] = {backbone: {"dropout": 0.0} for backbone in BACKBONES}
