"""Checks settings that are typed by hand, where `no` would count as true and 2.5 as a size."""

import inspect
from collections.abc import Mapping
from typing import Any

from graphtraj.runtime.errors import InputError


def build(name: str, kind: type, options: Mapping[str, Any]) -> Any:
    """`kind(**options)`, or an error that calls it `name`."""
    try:
        _check_options(kind, options)
        return kind(**options)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} cannot be built with {options}: {error}") from None


def _check_options(kind: type, options: Mapping[str, Any]) -> None:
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
