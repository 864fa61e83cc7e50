"""Loops over rows are compiled by numba, and the result is kept for later runs where it can be."""

import time
from collections.abc import Callable
from typing import Any

from numba import njit
from numba.core import event

from samgep._progress import count_compiling


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """A decorator like `numba.njit`. The function releases Python's lock, so threads run it side by side."""
    # Nothing calls these functions from C, and the wrapper for that would take time to compile.
    options |= {"nogil": True, "no_cfunc_wrapper": True}

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return njit(cache=True, **options)(function)
        except RuntimeError:
            # Neither the installation nor the home folder can be written to, so every run compiles.
            return njit(**options)(function)

    return decorate


class _Stopwatch(event.Listener):
    """Times the compiling of samgep's functions. numba compiles one at a time, and callees within it."""

    def __init__(self) -> None:
        self.starts: list[float] = []

    def on_start(self, happening: event.Event) -> None:
        self.starts.append(time.monotonic())

    def on_end(self, happening: event.Event) -> None:
        started = self.starts.pop()
        if not self.starts and happening.data["dispatcher"].py_func.__module__.startswith("samgep."):
            count_compiling(time.monotonic() - started)


event.register("numba:compile", _Stopwatch())
