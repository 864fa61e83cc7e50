"""Remember the arguments behind each fit, so that another program can repeat it."""

import inspect
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Fit = TypeVar("Fit")
Calls = dict[int, dict[str, Any]]

_calls: ContextVar[Calls | None] = ContextVar("calls", default=None)


@contextmanager
def recording() -> Iterator[Calls]:
    """Yield the arguments of the fits made in the block. A fit that is dropped frees its data."""
    calls: Calls = {}
    token = _calls.set(calls)
    try:
        yield calls
    finally:
        _calls.reset(token)
        calls.clear()


def recorded(marker: str) -> Callable[[Callable[Arguments, Fit]], Callable[Arguments, Fit]]:
    """While `recording`, file a function's arguments under the `id` of its result's array `marker`."""

    def decorate(function: Callable[Arguments, Fit]) -> Callable[Arguments, Fit]:
        @wraps(function)
        def fit(*arguments: Arguments.args, **options: Arguments.kwargs) -> Fit:
            result = function(*arguments, **options)
            if (calls := _calls.get()) is not None:
                bound = inspect.signature(function).bind(*arguments, **options)
                bound.apply_defaults()
                array = getattr(result, marker)
                calls[id(array)] = bound.arguments
                weakref.finalize(array, calls.pop, id(array), None)
            return result

        return fit

    return decorate
