"""Options that several commands have."""

import inspect
import json
import os
from collections.abc import Callable
from dataclasses import fields, replace
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from graphtraj.runtime.errors import InputError

Command = Callable[..., None]

Device = Annotated[str, Option(help="cpu, cuda, or one like cuda:1.")]
Columns = Annotated[
    str | None,
    Option(metavar="NAME,NAME,...", help="Names for the table's columns, in place of a header."),
]
Decimal = Annotated[
    Literal[".", ","] | None, Option(help="The decimal mark, if the other separates thousands.")
]
SkipFinished = Annotated[
    bool, Option("--skip-finished", help="Leave outputs that are newer than their inputs.")
]
Keep = Annotated[
    Path | None, Option(help="A folder for each input's scores, so that a rerun skips those done.")
]
ModelOut = Annotated[Path, Option("--out", "-o", help="The model file to write.")]
Resume = Annotated[bool, Option("--resume", help="Go on from the checkpoint, OUT.ckpt.")]
Seed = Annotated[int, Option(min=0, max=2**31, help="Of the first weights, and of the batches.")]
Epochs = Annotated[int | None, Option(min=1, help="By default the recipe's.")]
Assignments = Annotated[
    list[str] | None,
    Option(
        "--set", metavar="NAME=VALUE", help="Any field of the recipe, or argument of the model."
    ),
]


def with_options(gather: Callable[..., Any]) -> Callable[[Command], Command]:
    """Gives a command the options of `gather`, whose result reaches it as its first argument."""
    shared = inspect.signature(gather).parameters

    def decorate(command: Command) -> Command:
        _, *own = inspect.signature(command).parameters.values()

        @wraps(command)
        def run(*given: Any, **options: Any) -> None:
            command(gather(**{name: options.pop(name) for name in shared}), *given, **options)

        run.__signature__ = inspect.Signature([*own, *shared.values()])  # type: ignore[attr-defined]
        return run

    return decorate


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


def names_folder(out: str) -> bool:
    """Whether `--out`, as typed, is a folder: one that exists, or a name that ends in a slash."""
    return out.endswith(("/", os.sep)) or Path(out).is_dir()
