"""Compiles with Numba, keeps the code on disk, and says so the first time."""

import logging
from collections.abc import Callable
from typing import Any

import numba
from numba.core import event


class _FirstCompilation(event.Listener):
    """Logs once that kernels of ours are being compiled. One from the cache runs no pass."""

    has_told = False

    def on_start(self, started: event.Event) -> None:
        if not self.has_told and started.data["module"].startswith("graphtraj."):
            self.has_told = True
            logging.getLogger(__name__).info(
                "Compiling kernels for this machine. That takes some seconds, the first time only."
            )

    def on_end(self, _: event.Event) -> None:
        pass


event.register("numba:run_pass", _FirstCompilation())


def compile_cached(
    compiler: Callable[..., Any], function: Callable[..., Any], **options: Any
) -> Any:
    """Apply one of Numba's decorators, with its disk cache if any cache folder is writable."""
    try:
        return compiler(cache=True, error_model="numpy", **options)(function)
    except RuntimeError, OSError:
        return compiler(error_model="numpy", **options)(function)


def serial_loop(function: Callable[..., Any]) -> Any:
    """Compile a plain loop over NumPy arrays. It is safe in threads and in forked workers."""
    return compile_cached(numba.njit, function, nogil=True, fastmath={"reassoc", "contract"})
