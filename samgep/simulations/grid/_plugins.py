"""Users' own methods and generators, in a form that any worker can run."""

import hashlib
import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from pickle import PicklingError
from types import ModuleType
from typing import Any

from samgep._errors import InputError


@dataclass(frozen=True)
class Plugin:
    """A function, or the text of the file that defines it, so that workers need no shared disk.

    `fingerprint` changes when the code does.
    """

    name: str
    fingerprint: str
    code: Callable[..., Any] | str
    in_r: bool = False

    @classmethod
    def of(cls, reference: Any, folder: Path) -> "Plugin":
        """From a function, `"module:function"`, `"file.py:function"` or `"file.R:function"` in `folder`."""
        if inspect.isfunction(reference) and reference.__name__.isidentifier():
            return cls(reference.__name__, _digest(_definition(reference, (reference,))), reference)
        if not isinstance(reference, str) or ":" not in reference:
            raise InputError(f'{reference!r} is neither "file.py:function" nor a function made with def.')
        home, _, name = reference.rpartition(":")
        try:
            if home.endswith((".py", ".R", ".r")):
                text = (folder / home).read_text(encoding="utf-8-sig")
                plugin = cls(name, _digest(text), text, in_r=not home.endswith(".py"))
            else:
                module = import_module(home)
                plugin = cls(name, _digest(inspect.getsource(module)), getattr(module, name))
            if not plugin.in_r:
                inspect.signature(plugin.function())
        except Exception as error:
            raise InputError(f"Cannot load {reference!r}: {type(error).__name__}: {error}") from error
        return plugin

    def function(self) -> Callable[..., Any]:
        return getattr(_module(self.code), self.name) if isinstance(self.code, str) else self.code

    def check_call(self, *arguments: str, **keywords: Any) -> None:
        """Refuse a Python function that cannot be called so. R checks its own, when it starts."""
        if self.in_r:
            return
        try:
            inspect.signature(self.function()).bind(*arguments, **keywords)
        except TypeError as error:
            call = ", ".join([*arguments, *(f"{name}=..." for name in keywords)])
            raise InputError(f"Cannot call {self.name}({call}): {error}.") from None


def _definition(function: Any, callers: tuple[Any, ...]) -> str:
    """A function's text, with the helpers and the values that it takes from its own script or notebook."""
    import joblib

    try:
        parts = [inspect.getsource(function)]
    except OSError:
        # Functions typed at a prompt have no source file.
        code = function.__code__
        parts = [repr((code.co_code, code.co_names, [c for c in code.co_consts if not inspect.iscode(c)]))]
    used = inspect.getclosurevars(function)
    values = [value for _, value in sorted({**used.globals, **used.nonlocals}.items())]
    for value in (*values, function.__defaults__, function.__kwdefaults__):
        if inspect.isfunction(value):
            if value.__module__ == function.__module__ and value not in callers:
                parts.append(_definition(value, (*callers, value)))
        elif not (inspect.ismodule(value) or inspect.isclass(value)):
            with suppress(PicklingError, TypeError):
                parts.append(joblib.hash(value))
    return "\n".join(parts)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


@cache
def _module(text: str) -> ModuleType:
    module = ModuleType(f"samgep_plugin_{_digest(text)}")
    sys.modules[module.__name__] = module
    exec(text, vars(module))
    return module
