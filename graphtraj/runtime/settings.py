"""Builds a network from its settings, which people may have typed by hand."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, ClassVar

from graphtraj.runtime.errors import InputError

_BAD_ARGUMENTS = TypeError, ValueError, RuntimeError


@dataclass(frozen=True)
class ModelSettings:
    """What the weights of a task with several models belong to. Stored in the model file."""

    model: str = "default"
    """One of `models`."""
    network: dict[str, Any] = field(default_factory=dict)
    """Arguments of that model's class."""
    trained_on: list[str] = field(default_factory=list)
    """Digests of the data that it was trained or validated on."""

    models: ClassVar[Mapping[str, type]]

    def build(self) -> Any:
        if self.model not in self.models:
            names = ", ".join(self.models)
            raise InputError(f"the model must be one of {names}, not {self.model!r}")
        return build(self.model, self.models[self.model], self.network)

    @contextmanager
    def on_trial(self) -> Iterator[None]:
        """Around a first call of the network, in which some bad arguments only show."""
        try:
            yield
        except _BAD_ARGUMENTS as error:
            raise InputError(f"{self.model} cannot run with {self.network}: {error}") from None


def build(name: str, kind: type, options: Mapping[str, Any]) -> Any:
    """`kind(**options)`, or an error that calls it `name`."""
    try:
        _check_options(kind, options)
        return kind(**options)
    except _BAD_ARGUMENTS as error:
        raise InputError(f"{name} cannot be built with {options}: {error}") from None


def _check_options(kind: type, options: Mapping[str, Any]) -> None:
    """Otherwise `no` would count as true, and 2.5 as a size."""
    for owner in kind.__mro__:
        for name, parameter in inspect.signature(
            vars(owner).get("__init__", id)
        ).parameters.items():
            if name not in options:
                continue
            value = options[name]
            if type(parameter.default) is bool and not isinstance(value, (bool, Mapping)):
                raise TypeError(f"{name} must be true or false")
            if parameter.annotation is int and not (type(value) is int and value > 0):
                raise TypeError(f"{name} must be a whole number above 0")
