"""A formula's `cut`: numbers into intervals, which are named as in R."""

from typing import Any

import numpy as np

from samgep._arrays import Floats
from samgep.formula._arguments import MAX_PIECES, Learn, as_list, present_values, switch, whole_number
from samgep.formula._categories import MISSING
from samgep.formula._category_functions import labelled
from samgep.formula._values import Factor, column_of, numbers

# As R's help page gives them: how far equal intervals reach beyond the values, and the longest label.
MARGIN, MOST_DIGITS = 0.001, 12
_DIGITS_OF_A_FLOAT = 17


def cut(
    x: Any,
    breaks: Any,
    labels: Any = None,
    include_lowest: Any = False,
    right: Any = True,
    dig_lab: Any = 3.0,
    ordered_result: Any = False,
    *,
    learn: Learn,
) -> Factor | Floats:
    values, edges = column_of(x), np.array(learn(lambda: _edges(x, breaks).tolist()))
    right, closed_ends, count = switch(right), switch(include_lowest), len(edges) - 1
    codes = np.searchsorted(edges, values, side="left" if right else "right") - 1
    if closed_ends:
        codes[values == edges[0]], codes[values == edges[-1]] = 0, count - 1
    outside = (codes < 0) | (codes >= count)  # NaN sorts last
    if labels is False:
        return np.where(outside, np.nan, codes + 1.0)
    names = _names(edges, right, closed_ends, whole_number(dig_lab, "dig.lab", 1, _DIGITS_OF_A_FLOAT))
    column = Factor(
        np.where(outside, MISSING, codes), names, "ordered" if switch(ordered_result) else "factor"
    )
    return labelled(column, labels)


def _edges(x: Any, breaks: Any) -> Floats:
    """From a list of edges, or from a number of equal intervals."""
    if len(given := as_list(breaks)) == 1:
        count, values = whole_number(given[0], "the number of intervals", 2, MAX_PIECES), present_values(x)
        low, high = values.min(), values.max()
        margin = MARGIN * ((high - low) or abs(low) or 1)
        if low == high:
            return np.linspace(low - margin, high + margin, count + 1)
        return np.r_[low - margin, np.linspace(low, high, count + 1)[1:-1], high + margin]
    edges = np.sort(numbers(given))
    if not 2 <= len(edges) <= MAX_PIECES + 1 or not (edges[1:] > edges[:-1]).all():
        raise ValueError(f"it takes 2 to {MAX_PIECES + 1} breaks, all different")
    return edges


def _names(edges: Floats, right: bool, closed_ends: bool, digits: int) -> tuple[str, ...]:
    """Such as "(0,2.5]", with the fewest digits, from `digits` up, that tell the edges apart."""
    spellings = (
        [_spelt(edge, more) for edge in edges] for more in range(digits, max(digits, MOST_DIGITS) + 1)
    )
    words = next((each for each in spellings if len(set(each)) == len(edges)), None)
    count = len(edges) - 1
    if words is None:
        return tuple(f"Range_{number + 1}" for number in range(count))
    return tuple(
        ("[" if not right or (closed_ends and place == 0) else "(")
        + f"{words[place]},{words[place + 1]}"
        + ("]" if right or (closed_ends and place == count - 1) else ")")
        for place in range(count)
    )


def _spelt(edge: float, digits: int) -> str:
    """Adding 0 turns -0 into 0."""
    return {np.inf: " Inf", -np.inf: "-Inf"}.get(edge) or f"{edge + 0:.{digits}g}"
