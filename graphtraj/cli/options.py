"""Options that several commands have."""

import json
from dataclasses import fields, replace
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from graphtraj.runtime.errors import InputError

ModelOut = Annotated[Path, Option("--out", "-o", help="The model file to write.")]
Resume = Annotated[bool, Option("--resume", help="Go on from the checkpoint, OUT.ckpt.")]
Epochs = Annotated[int | None, Option(min=1, help="By default the recipe's.")]
Assignments = Annotated[
    list[str] | None,
    Option(
        "--set", metavar="NAME=VALUE", help="Any field of the recipe, or argument of the model."
    ),
]


def assignments(texts: list[str] | None, option: str = "--set") -> dict[str, Any]:
    """Each `name=value`, whose value is JSON or else text."""
    values = {}
    for text in texts or []:
        name, equals, value = text.partition("=")
        if not equals:
            raise InputError(f"{option} takes NAME=VALUE, not {text!r}")
        try:
            values[name] = json.loads(
                {"True": "true", "False": "false", "None": "null"}.get(value, value)
            )
        except ValueError:
            values[name] = value
    return values


def recipe_and_options(
    recipe: Any, texts: list[str] | None, **named: Any
) -> tuple[Any, dict[str, Any]]:
    """`recipe` with the fields that are `named` or set in `texts`, and the other settings."""
    options = {name: value for name, value in named.items() if value is not None}
    options |= assignments(texts)
    changes = {f.name: options.pop(f.name) for f in fields(recipe) if f.name in options}
    return replace(recipe, **changes), options
