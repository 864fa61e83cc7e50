"""Columns by name, however a header spells it."""

from collections.abc import Hashable, Sequence

import pandas as pd

from samgep._errors import InputError, listed


def name_order(name: Hashable) -> tuple[str, str]:
    """A sort key that a header's letter case does not change: the forest's draws follow the order."""
    return str(name).casefold(), str(name)


def find_columns(frame: pd.DataFrame, names: Sequence[Hashable], required: bool = True) -> list[Hashable]:
    """The frame's own spelling of each name, whatever its letter case or padding."""
    spellings: dict[str, list[Hashable]] = {}
    present = dict.fromkeys(frame.columns.tolist())
    for column in present:
        spellings.setdefault(str(column).strip().casefold(), []).append(column)
    found = []
    for name in names:
        matches = [name] if name in present else spellings.get(str(name).strip().casefold(), [])
        if len(matches) > 1:
            raise InputError(f"Column {name!r} could be any of {listed(matches)}.")
        if not matches and required:
            raise InputError(f"There is no column {name!r}. The columns are {listed(frame.columns, 8)}.")
        found += matches
    return found
