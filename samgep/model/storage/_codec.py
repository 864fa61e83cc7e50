"""Frozen dataclasses to plain JSON and arrays, and back.

The type hints say what each value is, so a file names no class, and a value of the wrong type is refused.
Only a member says what it is, by its `kind`.
"""

from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np

from samgep.model.members import Member

Part = TypeVar("Part")


def encode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """JSON's values. Each array is put in `arrays`, and its name stands in its place."""
    if is_dataclass(value):
        part: Any = type(value)
        named = {name: encode(getattr(value, name), arrays) for name in _stored_fields(part)}
        return {"kind": value.kind} | named if isinstance(value, Member) else named
    if isinstance(value, dict):
        return {name: encode(item, arrays) for name, item in value.items()}
    if isinstance(value, tuple | list):
        return [encode(item, arrays) for item in value]
    if isinstance(value, np.ndarray):
        name = f"{len(arrays)}.npy"
        arrays[name] = value
        return name
    return value.item() if isinstance(value, np.generic) else value


def decode(hint: Any, value: Any, array: Callable[[str], np.ndarray]) -> Any:
    """The inverse of `encode`, for a value of the type `hint`. `array` gives an array by its name."""
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if origin in (Union, UnionType):
        (present,) = (argument for argument in arguments if argument is not NoneType)
        return None if value is None else decode(present, value, array)
    if origin is Any:
        return value
    if origin is Member:
        content = dict(_checked(value, dict))
        return decode(Member.kinds[content.pop("kind")], content, array)
    if hasattr(origin, "__dataclass_fields__"):
        hints = _stored_fields(origin)
        named = {name: decode(hints[name], item, array) for name, item in _checked(value, dict).items()}
        return origin(**named)
    if origin is dict:
        return {name: decode(arguments[1], item, array) for name, item in _checked(value, dict).items()}
    if origin is tuple:
        return tuple(decode(arguments[0], item, array) for item in _checked(value, list))
    if origin in (bool, int, float, str):
        return _checked(value, (int, float) if origin is float else origin)
    return array(_checked(value, str))


def as_stored(part: Part) -> Part:
    """`part` as it would come back from a file: without the rows that it was fitted to."""
    arrays: dict[str, np.ndarray] = {}
    return decode(type(part), encode(part, arrays), arrays.__getitem__)


@cache
def _stored_fields(part: Any) -> dict[str, Any]:
    hints = get_type_hints(part)
    return {field.name: hints[field.name] for field in fields(part) if field.metadata.get("stored", True)}


def _checked(value: Any, expected: type | tuple[type, ...]) -> Any:
    if not isinstance(value, expected):
        raise TypeError(f"it has {type(value).__name__} where another type belongs")
    return value
