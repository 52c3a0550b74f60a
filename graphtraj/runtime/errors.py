"""The errors that a user can mend. The command line prints them without a traceback."""

import shlex
import sys
from importlib import import_module, metadata
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from packaging.requirements import Requirement


class InputError(ValueError):
    """A file, an array or a setting is not what the job needs. The message names the cause."""


class MissingExtraError(ImportError):
    """An optional package is not installed. The message says how to install it."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import `module`, which comes with the optional dependencies called `extra`."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"this needs the extra {extra!r} ({error}). Run: {_install_command(extra)}"
        ) from error


def _install_command(extra: str) -> str:
    """It names the extra's packages, since there may be no checkout, and since a package index may
    know `graphtraj` as something else. It names this Python, which need not be on the PATH."""
    try:
        packages = _packages_of(extra)
    except metadata.PackageNotFoundError:  # imported straight from a checkout
        packages = ["--editable", f"{Path(__file__).parents[2]}[{extra}]"]
    if find_spec("pip") is None:  # as in uv's environments
        return shlex.join(["uv", "pip", "install", "--python", sys.executable, *packages])
    return shlex.join([sys.executable, "-m", "pip", "install", *packages])


def _packages_of(extra: str) -> list[str]:
    packages = []
    for needed in map(Requirement, metadata.requires("graphtraj") or []):
        if needed.marker is None or not needed.marker.evaluate({"extra": extra}):
            continue
        if needed.name == "graphtraj":
            packages += [name for other in sorted(needed.extras) for name in _packages_of(other)]
        else:
            needed.marker = None
            packages.append(str(needed))
    return packages
