"""Writing outputs without ever losing a file."""

import errno
import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from graphtraj.runtime.errors import InputError

_NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """A scratch path that takes the place of `path` only if the `with` block succeeds."""
    if path.is_char_device() or path.is_fifo():  # such as /dev/stdout, which must not be replaced
        yield path
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{secrets.token_hex(6)}{path.suffix}")
    try:
        if path.exists():  # a private file stays private
            scratch.touch(path.stat().st_mode & 0o777 | 0o600)
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        problem = f"{os.strerror(error.errno)}, so this was not written"
        raise OSError(error.errno, problem, str(path)) from None
    finally:
        scratch.unlink(missing_ok=True)


def check_output(path: Path, inputs: Iterable[Path | None]) -> None:
    """Refuse, before any work is done, an output file that is an input or cannot be written."""
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file to write")
    if path.exists():
        if any(given is not None and given.exists() and path.samefile(given) for given in inputs):
            raise InputError(f"{path} is an input, and would be overwritten; choose another output")
        return
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"cannot write {path}: {folder} is not a writable folder")
