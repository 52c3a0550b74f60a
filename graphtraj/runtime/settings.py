"""Checks settings that are typed by hand, where `no` would count as true and 2.5 as a size."""

import inspect
import math
from collections.abc import Container, Mapping
from dataclasses import fields
from numbers import Integral, Real
from typing import Any

from graphtraj.runtime.errors import InputError


def check_numbers(recipe: Any, positive: Container[str], limits: Mapping[str, float]) -> None:
    """All fields of the dataclass `recipe` are numbers from 0 on, up to their `limits`."""
    for field in fields(recipe):
        value, is_whole = getattr(recipe, field.name), field.type is int
        kinds: Any = Integral if is_whole else Real
        is_number = isinstance(value, kinds) and 0 <= value < math.inf
        if not is_number or (field.name in positive and value == 0):
            kind = "a whole number" if is_whole else "a number"
            least = "above 0" if field.name in positive else "from 0 on"
            raise InputError(f"{field.name} must be {kind} {least}, not {value!r}")
        if value > limits.get(field.name, value):
            raise InputError(f"{field.name} must be at most {limits[field.name]}, not {value}")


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
