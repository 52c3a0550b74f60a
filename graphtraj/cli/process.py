"""How a command's process behaves: its messages, its signals and its garbage collection."""

import atexit
import gc
import logging
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

# Importing torch makes a million objects that live to the end, and searching them for cycles slows
# the start and the exit. Freezing them would save more, but Triton then reports them as leaks.
_RARE_COLLECTION = 200_000, 10, 10
atexit.register(gc.disable)


@contextmanager
def as_a_command() -> Iterator[None]:
    """Warnings and notices are plain lines, and a polite kill unwinds as Ctrl-C does, which
    removes half-written files."""
    logger, handler = logging.getLogger("graphtraj"), logging.StreamHandler(sys.stderr)
    with warnings.catch_warnings(), ExitStack() as undo:
        # Importing PyG causes this one, about which a user can do nothing.
        warnings.filterwarnings("ignore", "`torch.jit.script` is not supported")
        warnings.showwarning = lambda message, *_, **__: print(
            f"Warning: {message}", file=sys.stderr
        )
        undo.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
        undo.callback(logger.removeHandler, handler)
        previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        undo.callback(signal.signal, signal.SIGTERM, previous)
        undo.callback(gc.set_threshold, *gc.get_threshold())
        gc.set_threshold(*_RARE_COLLECTION)
        yield
