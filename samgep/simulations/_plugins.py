"""Users' own methods and generators, in a form that any worker can run."""

import hashlib
import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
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

    @classmethod
    def of(cls, reference: Any, folder: Path) -> "Plugin":
        """From a function, `"file.py:function"` (relative to `folder`) or `"package.module:function"`."""
        if inspect.isfunction(reference) and reference.__name__.isidentifier():
            held = [cell.cell_contents for cell in reference.__closure__ or ()]
            return cls(
                reference.__name__, _digest(_source(reference) + (repr(held) if held else "")), reference
            )
        if not isinstance(reference, str) or ":" not in reference:
            raise InputError(f'{reference!r} is neither "file.py:function" nor a function made with def.')
        home, _, name = reference.rpartition(":")
        try:
            if home.endswith(".py"):
                text = (folder / home).read_text(encoding="utf-8-sig")
                plugin = cls(name, _digest(text), text)
            else:
                module = import_module(home)
                plugin = cls(name, _digest(_source(module)), getattr(module, name))
            inspect.signature(plugin.function())
        except Exception as error:
            raise InputError(f"Cannot load {reference!r}: {type(error).__name__}: {error}") from error
        return plugin

    def function(self) -> Callable[..., Any]:
        return getattr(_module(self.code), self.name) if isinstance(self.code, str) else self.code

    def check_call(self, *arguments: str, **keywords: Any) -> None:
        try:
            inspect.signature(self.function()).bind(*arguments, **keywords)
        except TypeError as error:
            call = ", ".join([*arguments, *(f"{name}=..." for name in keywords)])
            raise InputError(f"Cannot call {self.name}({call}): {error}.") from None


def _source(code: Any) -> str:
    try:
        return inspect.getsource(code)
    except OSError:
        # Functions typed at a prompt have no source file.
        constants = [value for value in code.__code__.co_consts if not inspect.iscode(value)]
        return repr((code.__code__.co_code, code.__code__.co_names, constants, code.__defaults__))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


@cache
def _module(text: str) -> ModuleType:
    module = ModuleType(f"samgep_plugin_{_digest(text)}")
    sys.modules[module.__name__] = module
    exec(text, vars(module))
    return module
