"""The errors that a user can mend. The command line prints them without a traceback."""

from importlib import import_module
from types import ModuleType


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
            f"this needs {module} ({error}). In graphtraj's folder, run: pip install '.[{extra}]'"
        ) from error
