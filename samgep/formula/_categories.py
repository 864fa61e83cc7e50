"""The one encoder of categories."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from samgep._arrays import Floats, Ints
from samgep._errors import InputError, listed
from samgep.formula._spelling import level_text, text_order

MISSING = -1


@dataclass(frozen=True)
class Categories:
    """A column's levels, as text. The first is the reference, which the others are compared with.

    `Categories(tuple(levels))` restores one that was stored as a list.

    Example:
        >>> arm = pd.Series(["Treated", "placebo", "Treated"], name="arm")
        >>> Categories.fit(arm).terms("arm")
        ['arm[Treated]']
        >>> Categories.fit(arm, reference="Treated").indicators(arm).tolist()
        [[0.0], [1.0], [0.0]]
    """

    levels: tuple[str, ...]

    @classmethod
    def fit(cls, column: pd.Series, reference: object = None) -> "Categories":
        """The levels that occur, in the order of R's `factor`.

        Args:
            column: A Categorical keeps its own order. Numbers and dates are sorted by value, and text as
                in a dictionary.
            reference: A level to put first.
        """
        if isinstance(column.dtype, pd.CategoricalDtype):
            values = column.cat.remove_unused_categories().cat.categories.tolist()
        else:
            values = column.dropna().unique().tolist()
            try:
                values.sort(key=lambda value: text_order(value) if isinstance(value, str) else value)
            except TypeError:  # Text mixed with numbers is all text to R.
                values.sort(key=lambda value: text_order(level_text(value)))
        found = cls(tuple(dict.fromkeys(map(level_text, values))))
        return found if reference is None else found.with_reference(reference, column.name)

    def with_reference(self, reference: object, name: object) -> "Categories":
        """The same levels with `reference` first. `name` is the column's, for the message."""
        position = self.positions([reference])[0]
        if position == MISSING:
            raise InputError(
                f"The reference level {level_text(reference)!r} is not a level of {name!r}, "
                f"which has {listed(self.levels)}."
            )
        return Categories((self.levels[position], *self.levels[:position], *self.levels[position + 1 :]))

    def positions(self, values: list[object]) -> Ints:
        """Where each value is among the levels, under R's spelling of it or Python's; -1 if nowhere."""
        known = {level: position for position, level in enumerate(self.levels)}
        found = [known.get(level_text(value), known.get(str(value), MISSING)) for value in values]
        return np.array(found, dtype=np.intp)

    def codes(self, column: pd.Series) -> Ints:
        """Each row's position among the levels, or -1 for a missing value. Another level is refused.

        The message names the row by the column's index if that has a name, such as "patient".
        """
        codes, values = pd.factorize(column)
        positions = self.positions(values.tolist())
        if (positions == MISSING).any():
            unknown = int(np.argmin(positions))
            raise InputError(
                f"{column.name!r} is {level_text(values[unknown])!r} "
                f"{describe_row(column.index, int(np.argmax(codes == unknown)))}, "
                f"but the model knows only {listed(self.levels)}."
            )
        return np.append(positions, MISSING)[codes]

    def indicators(self, column: pd.Series) -> Floats:
        """One column of 0 and 1 for each level but the reference. A missing value gives a row of NaN."""
        codes = self.codes(column)[:, None]
        return np.where(codes == MISSING, np.nan, codes == np.arange(1, len(self.levels)))

    def terms(self, name: str) -> list[str]:
        """The names of the indicators."""
        return [f"{name}[{level}]" for level in self.levels[1:]]


def describe_row(index: pd.Index, position: int) -> str:
    """A row within a sentence: by its label if the index has a name, and else by its number."""
    return f"in row {position + 1}" if index.name is None else f"for {index.name} {index[position]}"
