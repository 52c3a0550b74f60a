"""Writes matplotlib's figures."""

from pathlib import Path
from typing import TYPE_CHECKING

from graphtraj.runtime.errors import InputError
from graphtraj.runtime.files import atomic_path

if TYPE_CHECKING:  # `graphtraj nowcast` imports this module, but draws with Pillow
    from matplotlib.figure import Figure

_STILLS = ".png", ".svg", ".pdf", ".jpg", ".jpeg"


def check_picture_path(path: Path, may_move: bool = False) -> None:
    if path.suffix.lower() not in (suffixes := (*_STILLS, *[".gif"] * may_move)):
        raise InputError(f"{path}: a picture's name must end in {', '.join(suffixes)}")


def save_figure(path: str | Path, figure: Figure, dpi: int = 110) -> None:
    """Whole or not at all, in the format of the suffix."""
    check_picture_path(Path(path))
    with atomic_path(Path(path)) as scratch:
        figure.savefig(scratch, dpi=dpi)
