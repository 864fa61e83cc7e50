"""The functions of a formula that make categories: `cut`, `factor` and `relevel`."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from samgep._arrays import Floats
from samgep.formula._arguments import MAX_PIECES, Learn, as_list, present_values, switch, whole_number
from samgep.formula._categories import MISSING, Categories
from samgep.formula._spelling import level_text
from samgep.formula._values import (
    Factor,
    as_factor,
    column_of,
    numbers,
)

# cut(x, 3) widens the range by this share at each end, so that it takes in the extremes.
CUT_MARGIN = 0.001
CUT_MOST_DIGITS = 12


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
    def equal_parts() -> Floats:
        low, high = present_values(x).min(), present_values(x).max()
        points = np.linspace(
            low, high, whole_number(as_list(breaks)[0], "the number of intervals", 2, MAX_PIECES) + 1
        )
        points[[0, -1]] += CUT_MARGIN * (high - low) * np.array([-1, 1])
        return points

    values = column_of(x)
    points = learn(equal_parts) if len(as_list(breaks)) == 1 else np.sort(numbers(breaks))
    if len(points) < 2 or not (np.diff(points) > 0).all():
        raise ValueError("its breaks must all differ")
    codes = np.searchsorted(points, values, side="left" if switch(right) else "right") - 1
    if switch(include_lowest):
        codes[values == points[0 if right else -1]] = 0 if right else len(points) - 2
    codes[codes == len(points) - 1] = MISSING
    if labels is False:
        return np.where(codes == MISSING, np.nan, codes + 1.0)
    names = _interval_names(
        points, right, include_lowest, whole_number(dig_lab, "dig.lab", 1, CUT_MOST_DIGITS)
    )
    return _labelled(Factor(codes, names, "ordered" if switch(ordered_result) else "factor"), labels)


def _interval_names(points: Floats, right: bool, include_lowest: bool, least_digits: int) -> tuple[str, ...]:
    for digits in range(least_digits, CUT_MOST_DIGITS + 1):
        ends = [f"{point + 0.0:.{digits}g}".replace("inf", "Inf") for point in points]
        if len(set(ends)) == len(ends):
            break
    else:
        raise ValueError("its breaks are too close to tell apart")
    ends = [" Inf" if end == "Inf" else end for end in ends]
    names = [f"({low},{high}]" if right else f"[{low},{high})" for low, high in pairwise(ends)]
    if include_lowest:
        outermost = 0 if right else -1
        names[outermost] = f"[{names[outermost][1:-1]}]"
    return tuple(names)


def _labelled(column: Factor, labels: Any) -> Factor:
    """The levels renamed. Those given the same label merge."""
    if labels is None:
        return column
    names = tuple(map(level_text, as_list(labels)))
    if len(names) != len(column.levels):
        raise ValueError(f"it has {len(column.levels)} levels and {len(names)} labels")
    return replace(column, levels=names).with_levels(tuple(dict.fromkeys(names)))


def _learnt_levels(column: Factor, learn: Learn, levels: tuple[str, ...]) -> Factor:
    known = learn(lambda: levels)
    if unknown := [level for level in column.used_levels() if level not in known]:
        raise ValueError(f"the level {unknown[0]!r} was not in the fitted rows")
    return column.with_levels(known)


def factor(x: Any, levels: Any = None, labels: Any = None, *, learn: Learn, ordered: Any = None) -> Factor:
    column = as_factor(x)
    if levels is None:
        column = _learnt_levels(column, learn, column.used_levels())
    elif len(set(names := tuple(map(level_text, as_list(levels))))) < len(names):
        raise ValueError("a level is given twice")
    else:
        column = column.with_levels(names)
    is_ordered = column.kind == "ordered" if ordered is None else switch(ordered)
    return _labelled(replace(column, kind="ordered" if is_ordered else "factor"), labels)


def ordered_factor(x: Any, levels: Any = None, labels: Any = None, *, learn: Learn) -> Factor:
    return factor(x, levels, labels, learn=learn, ordered=True)


def keep_or_factor(x: Any, *, learn: Learn) -> Factor:
    return x if isinstance(x, Factor) and x.kind in ("factor", "ordered") else factor(x, learn=learn)


def relevel(x: Any, ref: Any) -> Factor:
    if not isinstance(x, Factor) or x.kind not in ("text", "factor"):
        raise ValueError("it takes text or an unordered category. Use factor(..., ordered = FALSE) first")
    if not isinstance(ref, str):
        ref = x.levels[
            whole_number(ref, "ref is a level in quotes, or its position, which", 1, len(x.levels)) - 1
        ]
    return replace(x.with_levels(Categories(x.levels).with_reference(ref, "it").levels), kind="factor")
