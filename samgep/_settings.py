"""Settings from a TOML file or a dict, checked by pydantic, with messages that name the setting."""

import tomllib
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from samgep._errors import InputError
from samgep._files import StrPath

Checked = TypeVar("Checked")
_PLAIN_WORDS = {
    "extra_forbidden": "there is no such setting",
    "unexpected_keyword_argument": "there is no such setting",
    "missing": "it is needed",
}


class Settings(BaseModel):
    """A table of settings in which a misspelt name, or text in place of a number, is an error."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False)


def read_toml(path: StrPath) -> dict[str, Any]:
    try:
        return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: {error}") from None


def validated(kind: type[Checked], given: object, *place: str) -> Checked:
    """`given` as a `kind`. `place` is where it stands in the file, for the message."""
    try:
        return TypeAdapter(kind).validate_python(given)
    except ValidationError as error:
        # A misspelt name also makes the right one missing, and explains more.
        fault = min(error.errors(), key=lambda fault: fault["type"] == "missing")
        name = ".".join(map(str, (*place, *fault["loc"])))
        reason = _PLAIN_WORDS.get(fault["type"], f"{fault['msg'].removeprefix('Value error, ')}")
        value = "" if fault["type"] in _PLAIN_WORDS else f" = {fault['input']!r}"
        raise InputError(f"Setting {name}{value}: {reason.rstrip('.')}." if name else reason) from None
