"""The functions that a formula may call. Their arguments have R's names and order, with "_" for ".".

One that learns from the data, such as a spline's knots, takes `learn`. That calls its argument on the rows
being fitted, and gives the same answer again on any later rows.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from samgep._arrays import Floats
from samgep.formula._bases import CUBIC, OrthogonalPolynomials, Spline
from samgep.formula._categories import MISSING, Categories
from samgep.formula._spelling import level_text
from samgep.formula._values import (
    Factor,
    as_factor,
    column_of,
    elementwise,
    is_missing,
    logical,
    numbers,
    sequence,
)

Learn = Callable[[Callable[[], Any]], Any]

MAX_DEGREE = 24
MAX_PIECES = 500
# cut(x, 3) widens the range by this share at each end, so that it takes in the extremes.
CUT_MARGIN = 0.001
CUT_MOST_DIGITS = 12


def _whole(value: Any, name: str, least: int, most: int) -> int:
    if not isinstance(value, float) or value % 1 or not least <= value <= most:
        raise ValueError(f"{name} is a whole number from {least} to {most}")
    return int(value)


def _flag(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError("a switch is TRUE or FALSE")
    return value


def _list(value: Any) -> tuple[Any, ...]:
    if isinstance(value, Factor | np.ndarray):
        raise ValueError("it takes a list such as c(1, 2) there, not a column")
    return value if isinstance(value, tuple) else (value,)


def _present(value: Any) -> Floats:
    column = column_of(value)
    if np.isinf(column).any() or np.isnan(column).all():
        raise ValueError("it needs finite numbers")
    return column[~np.isnan(column)]


def _mathematical(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x: elementwise(function, x)


def _log(x: Any, base: Any = None) -> Any:
    return (
        elementwise(np.log, x) if base is None else elementwise(lambda a, b: np.log(a) / np.log(b), x, base)
    )


def _summarised(x: Any, na_rm: Any) -> Floats:
    if not _flag(na_rm) and is_missing(column_of(x)).any():
        raise ValueError("the column has missing values. Add na.rm = TRUE")
    return _present(x)


def _summary(function: Callable[..., Any]) -> Callable[..., float]:
    return lambda x, *, learn, na_rm=False: learn(lambda: float(function(_summarised(x, na_rm))))


def _quantile(x: Any, probs: Any = (0, 0.25, 0.5, 0.75, 1), na_rm: Any = False, *, learn: Learn) -> Any:
    found = learn(lambda: np.quantile(_summarised(x, na_rm), numbers(_list(probs))).tolist())
    return tuple(found) if len(found) > 1 else found[0]


def _scale(x: Any, center: Any = True, scale: Any = True, *, learn: Learn) -> Floats:
    def measure() -> tuple[float, float]:
        values = _present(x)
        shift = center * values.mean() if isinstance(center, bool) else center
        spread = np.sqrt(np.sum((values - shift) ** 2) / max(len(values) - 1, 1))
        return shift, spread if scale is True else 1.0 if scale is False else scale

    if not isinstance(center, bool | float) or not isinstance(scale, bool | float):
        raise ValueError("center and scale are TRUE, FALSE or a number")
    shift, spread = learn(measure)
    return (column_of(x) - shift) / spread


def _poly(x: Any, degree: Any = 1.0, *, learn: Learn, raw: Any = False) -> Floats:
    degree = _whole(degree, "the degree", 1, MAX_DEGREE)

    def fit() -> OrthogonalPolynomials:
        if degree >= len(np.unique(values := _present(x))):
            raise ValueError("the degree must be below the number of distinct values")
        return OrthogonalPolynomials.fit(values, degree)

    return column_of(x)[:, None] ** np.arange(1, degree + 1) if _flag(raw) else learn(fit)(column_of(x))


def _spline(x: Any, df: Any, knots: Any, degree: int, intercept: Any, ends: Any, natural: bool) -> Spline:
    values = _present(x)
    boundary = np.sort(numbers(_list(ends))) if ends is not None else (values.min(), values.max())
    if len(boundary) != 2 or not boundary[0] < boundary[1]:
        raise ValueError("it needs two different boundary knots")
    low, high = boundary
    inner = np.sort(numbers(() if knots is None else _list(knots)))
    if knots is None and df is not None:
        without_knots = (1 if natural else degree) + _flag(intercept)
        pieces = _whole(df, "df", without_knots, MAX_PIECES) - without_knots + 1
        inner = np.quantile(values[(low <= values) & (values <= high)], np.linspace(0, 1, pieces + 1)[1:-1])
    if not ((low < inner) & (inner < high)).all():
        raise ValueError(f"its knots must lie strictly between {low:g} and {high:g}. Give fewer df, or knots")
    return Spline(tuple(inner), (low, high), degree, _flag(intercept), natural)


def _ns(
    x: Any,
    df: Any = None,
    knots: Any = None,
    intercept: Any = False,
    Boundary_knots: Any = None,
    *,
    learn: Learn,
) -> Floats:
    return learn(lambda: _spline(x, df, knots, CUBIC, intercept, Boundary_knots, natural=True))(column_of(x))


def _bs(
    x: Any,
    df: Any = None,
    knots: Any = None,
    degree: Any = float(CUBIC),
    intercept: Any = False,
    Boundary_knots: Any = None,
    *,
    learn: Learn,
) -> Floats:
    degree = _whole(degree, "the degree", 1, MAX_DEGREE)
    return learn(lambda: _spline(x, df, knots, degree, intercept, Boundary_knots, natural=False))(
        column_of(x)
    )


def _cut(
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
        low, high = _present(x).min(), _present(x).max()
        points = np.linspace(
            low, high, _whole(_list(breaks)[0], "the number of intervals", 2, MAX_PIECES) + 1
        )
        points[[0, -1]] += CUT_MARGIN * (high - low) * np.array([-1, 1])
        return points

    values = column_of(x)
    points = learn(equal_parts) if len(_list(breaks)) == 1 else np.sort(numbers(breaks))
    if len(points) < 2 or not (np.diff(points) > 0).all():
        raise ValueError("its breaks must all differ")
    codes = np.searchsorted(points, values, side="left" if _flag(right) else "right") - 1
    if _flag(include_lowest):
        codes[values == points[0 if right else -1]] = 0 if right else len(points) - 2
    codes[codes == len(points) - 1] = MISSING
    if labels is False:
        return np.where(codes == MISSING, np.nan, codes + 1.0)
    names = _interval_names(points, right, include_lowest, _whole(dig_lab, "dig.lab", 1, CUT_MOST_DIGITS))
    return _labelled(Factor(codes, names, "ordered" if _flag(ordered_result) else "factor"), labels)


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


def _labelled(factor: Factor, labels: Any) -> Factor:
    """The levels renamed. Those given the same label merge."""
    if labels is None:
        return factor
    names = tuple(map(level_text, _list(labels)))
    if len(names) != len(factor.levels):
        raise ValueError(f"it has {len(factor.levels)} levels and {len(names)} labels")
    return replace(factor, levels=names).with_levels(tuple(dict.fromkeys(names)))


def _learnt_levels(factor: Factor, learn: Learn, levels: tuple[str, ...]) -> Factor:
    known = learn(lambda: levels)
    if unknown := [level for level in factor.used_levels() if level not in known]:
        raise ValueError(f"the level {unknown[0]!r} was not in the fitted rows")
    return factor.with_levels(known)


def _factor(x: Any, levels: Any = None, labels: Any = None, *, learn: Learn, ordered: Any = None) -> Factor:
    factor = as_factor(x)
    if levels is None:
        factor = _learnt_levels(factor, learn, factor.used_levels())
    elif len(set(names := tuple(map(level_text, _list(levels))))) < len(names):
        raise ValueError("a level is given twice")
    else:
        factor = factor.with_levels(names)
    is_ordered = factor.kind == "ordered" if ordered is None else _flag(ordered)
    return _labelled(replace(factor, kind="ordered" if is_ordered else "factor"), labels)


def _ordered(x: Any, levels: Any = None, labels: Any = None, *, learn: Learn) -> Factor:
    return _factor(x, levels, labels, learn=learn, ordered=True)


def _as_factor(x: Any, *, learn: Learn) -> Factor:
    return x if isinstance(x, Factor) and x.kind in ("factor", "ordered") else _factor(x, learn=learn)


def _relevel(x: Any, ref: Any) -> Factor:
    if not isinstance(x, Factor) or x.kind not in ("text", "factor"):
        raise ValueError("it takes text or an unordered category. Use factor(..., ordered = FALSE) first")
    if not isinstance(ref, str):
        ref = x.levels[_whole(ref, "ref is a level in quotes, or its position, which", 1, len(x.levels)) - 1]
    return replace(x.with_levels(Categories(x.levels).with_reference(ref, "it").levels), kind="factor")


def _as_numeric(x: Any) -> Any:
    if isinstance(x, Factor) and x.kind in ("factor", "ordered"):
        return np.where(x.codes == MISSING, np.nan, x.codes + 1.0)
    if isinstance(x, Factor) and x.kind == "text":
        return np.append(np.array(x.levels, dtype=float), np.nan)[x.codes]
    if np.ndim(numbers(x)) > 1:
        raise ValueError("it needs one column")
    return elementwise(np.asarray, x)


def _ifelse(test: Any, yes: Any, no: Any) -> Any:
    test = column_of(test)
    if isinstance(yes, str) and isinstance(no, str):
        levels = Categories.fit(pd.Series([yes, no])).levels
        codes = np.where(test != 0, levels.index(yes), levels.index(no))
        return Factor(np.where(np.isnan(test), MISSING, codes), levels, "text")
    chosen = elementwise(lambda t, a, b: np.where(np.isnan(t), np.nan, np.where(t != 0, a, b)), test, yes, no)
    both_logical = all(isinstance(side, bool | Factor) for side in (yes, no))
    return logical(chosen == 1, np.isnan(chosen)) if both_logical else chosen


def _concatenate(*values: Any) -> tuple[Any, ...]:
    return tuple(item for value in values for item in _list(value))


def _seq(from_: Any, to: Any, by: Any = None) -> tuple[float, ...]:
    if not all(isinstance(number, float) for number in (from_, to, 1.0 if by is None else by)):
        raise ValueError("it takes single numbers")
    return sequence(from_, to, by)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{
        name: _mathematical(getattr(np, name))
        for name in ("abs", "cos", "exp", "floor", "log10", "log1p", "log2", "round", "sin", "sqrt")
    },
    **{name: _summary(getattr(np, name)) for name in ("max", "mean", "median", "min")},
    "C": _as_factor,
    "I": lambda x: x,
    "as.factor": _as_factor,
    "as.integer": lambda x: elementwise(np.trunc, _as_numeric(x)),
    "as.numeric": _as_numeric,
    "bs": _bs,
    "c": _concatenate,
    "cbind": lambda first, second: np.column_stack([column_of(first), column_of(second)]),
    "ceiling": _mathematical(np.ceil),
    "cut": _cut,
    "factor": _factor,
    "ifelse": _ifelse,
    "is.na": lambda x: logical(is_missing(x if isinstance(x, Factor) else column_of(x))),
    "log": _log,
    "ns": _ns,
    "offset": lambda object: column_of(object),
    "ordered": _ordered,
    "pmax": lambda *values: reduce(partial(elementwise, np.maximum), values),
    "pmin": lambda *values: reduce(partial(elementwise, np.minimum), values),
    "poly": _poly,
    "quantile": _quantile,
    "relevel": _relevel,
    "scale": _scale,
    "sd": _summary(partial(np.std, ddof=1)),
    "seq": _seq,
}
