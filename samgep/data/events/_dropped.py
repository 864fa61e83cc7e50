"""The account of what did not reach a cohort."""

from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd

from samgep._errors import InputError, listed


class Dropped:
    """Counts of things left out, by what they are and why."""

    def __init__(self) -> None:
        self._counts: dict[tuple[str, str], int] = {}
        self._examples: dict[tuple[str, str], str] = {}

    def add(self, what: str, reason: str, count: Any) -> None:
        if count:
            self._counts[what, reason] = self._counts.get((what, reason), 0) + int(count)

    def add_named(self, what: str, reason: str, names: Sequence[Any] | pd.Index) -> None:
        self.add(what, reason, len(names))
        self._examples[what, reason] = listed(names[:3])

    def to_frame(self) -> pd.DataFrame:
        rows = [(*key, count, self._examples.get(key, "")) for key, count in self._counts.items()]
        return pd.DataFrame(rows, columns=["what", "reason", "count", "examples"])

    def __str__(self) -> str:
        return "; ".join(f"{what}, {reason}: {count:,}" for (what, reason), count in self._counts.items())


def refuse_respelled(unmatched: pd.Index, known: pd.Index, table: str) -> None:
    """Stop at an id or code that failed to match only through its case, punctuation or leading zeros."""
    loosenings: tuple[Callable[[Any], Any], ...] = (
        lambda names: names.str.lower().str.replace("[., ]", "", regex=True),
        lambda names: names.str.lstrip("0"),
    )
    for loosen in loosenings if len(unmatched) and len(known) else ():
        ours, theirs = loosen(unmatched), loosen(known)
        if (alike := ours.isin(theirs)).any():
            twin = known[theirs == ours[alike][0]][0]
            raise InputError(
                f"{table} has {unmatched[alike][0]!r} where the events have {twin!r}. "
                "Spell it the same way in both, or remove it. Spreadsheets drop leading zeros."
            )
