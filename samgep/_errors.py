"""Errors that are the user's to fix: the command line prints them as one message."""

import secrets
from collections.abc import Iterable
from importlib import import_module
from numbers import Integral
from types import ModuleType


class InputError(ValueError):
    """Data or settings that cannot be used. The message names the column, patient or row."""


class MissingExtraError(ImportError):
    """An optional dependency is absent. The message has the install command."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f'This needs {module}. In the samgep source folder, run: pip install ".[{extra}]"'
        ) from error


def seed_of(random_state: int | None) -> int:
    """The user's seed, checked. For None, a fresh one, so that each call differs, as in scikit-learn."""
    if random_state is None:
        return secrets.randbits(31)
    if not isinstance(random_state, Integral) or random_state < 0:
        raise InputError(f"random_state is {random_state!r}; it must be a whole number, 0 or more, or None.")
    return int(random_state)


def listed(names: Iterable[object], most: int = 5) -> str:
    """The first few names, quoted, for a message."""
    quoted = [repr(str(name)) for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest
