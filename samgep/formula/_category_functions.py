"""The functions of a formula that make categories: `factor` and `relevel`."""

from dataclasses import replace
from typing import Any

from samgep.formula._arguments import Learn, as_list, switch, whole_number
from samgep.formula._categories import Categories
from samgep.formula._spelling import level_text
from samgep.formula._values import (
    Factor,
    as_factor,
)


def labelled(column: Factor, labels: Any) -> Factor:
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
    return labelled(replace(column, kind="ordered" if is_ordered else "factor"), labels)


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
