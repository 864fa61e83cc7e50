"""Loops over rows are compiled by numba, and the result is kept for later runs where it can be."""

from collections.abc import Callable
from typing import Any

from numba import njit


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """A decorator like `numba.njit`. The function releases Python's lock, so threads run it side by side."""

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return njit(cache=True, nogil=True, **options)(function)
        except RuntimeError:
            # Neither the installation nor the home folder can be written to, so every run compiles.
            return njit(nogil=True, **options)(function)

    return decorate
