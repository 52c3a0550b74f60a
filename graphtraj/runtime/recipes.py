"""The fields that every task's recipe has, and the checks of their values."""

import math
from collections.abc import Container, Mapping
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, ClassVar

from graphtraj.runtime.errors import InputError

_POSITIVE = "epochs", "steps_per_epoch", "batch_size", "learning_rate", "clip"
_LIMITS = {"validation": 0.9, "seed": 2**31}


def check_numbers(recipe: Any, positive: Container[str], limits: Mapping[str, float]) -> None:
    """All fields of the dataclass `recipe` are numbers from 0 on, up to their `limits`."""
    limits = {**_LIMITS, **limits}
    for field in fields(recipe):
        value, is_whole = getattr(recipe, field.name), field.type is int
        if value is None and field.type == float | None:
            continue
        kinds: Any = Integral if is_whole else Real
        is_positive = field.name in _POSITIVE or field.name in positive
        if not (isinstance(value, kinds) and 0 <= value < math.inf) or (is_positive and value == 0):
            kind = "a whole number" if is_whole else "a number"
            least = "above 0" if is_positive else "from 0 on"
            raise InputError(f"{field.name} must be {kind} {least}, not {value!r}")
        if value > limits.get(field.name, value):
            raise InputError(f"{field.name} must be at most {limits[field.name]}, not {value}")


@dataclass(frozen=True)
class BaseRecipe:
    """How long and how fast to train. Change a recipe with `dataclasses.replace`."""

    epochs: int = 10
    steps_per_epoch: int = 400
    batch_size: int = 4
    learning_rate: float = 4e-3
    """The peak. The rate warms up, and then falls linearly to 0."""
    weight_decay: float = 0.05
    clip: float = 1.0
    """The largest norm of the gradient."""
    validation: float = 0.2
    """The share of every input, at its end, that is held out to choose the best epoch."""
    seed: int = 0

    positive: ClassVar[tuple[str, ...]] = ()
    limits: ClassVar[Mapping[str, float]] = {}

    def __post_init__(self) -> None:
        check_numbers(self, self.positive, self.limits)
