"""The functions that a formula may call. Their arguments have R's names and order, with "_" for ".".

One that learns from the data, such as a spline's knots, takes `learn`.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from samgep._arrays import Floats
from samgep.formula._arguments import Learn, as_list, present_values, switch, whole_number
from samgep.formula._bases import MAX_DEGREE, OrthogonalPolynomials
from samgep.formula._categories import MISSING, Categories
from samgep.formula._category_functions import factor, keep_or_factor, ordered_factor, relevel
from samgep.formula._cut import cut
from samgep.formula._splines import b_spline, natural_spline
from samgep.formula._values import (
    Factor,
    column_of,
    elementwise,
    is_missing,
    logical,
    numbers,
    sequence,
)


def _mathematical(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x: elementwise(function, x)


def _log(x: Any, base: Any = None) -> Any:
    return (
        elementwise(np.log, x) if base is None else elementwise(lambda a, b: np.log(a) / np.log(b), x, base)
    )


def _summarised(x: Any, na_rm: Any) -> Floats:
    if not switch(na_rm) and is_missing(column_of(x)).any():
        raise ValueError("the column has missing values. Add na.rm = TRUE")
    return present_values(x)


def _summary(function: Callable[..., Any]) -> Callable[..., float]:
    return lambda x, *, learn, na_rm=False: learn(lambda: float(function(_summarised(x, na_rm))))


def _quantile(x: Any, probs: Any = (0, 0.25, 0.5, 0.75, 1), na_rm: Any = False, *, learn: Learn) -> Any:
    found = learn(lambda: np.quantile(_summarised(x, na_rm), numbers(as_list(probs))).tolist())
    return tuple(found) if len(found) > 1 else found[0]


def _scale(x: Any, center: Any = True, scale: Any = True, *, learn: Learn) -> Floats:
    def measure() -> tuple[float, float]:
        values = present_values(x)
        shift = center * values.mean() if isinstance(center, bool) else center
        spread = np.sqrt(np.sum((values - shift) ** 2) / max(len(values) - 1, 1))
        return shift, spread if scale is True else 1.0 if scale is False else scale

    if not isinstance(center, bool | float) or not isinstance(scale, bool | float):
        raise ValueError("center and scale are TRUE, FALSE or a number")
    shift, spread = learn(measure)
    return (column_of(x) - shift) / spread


def _poly(x: Any, degree: Any = 1.0, *, learn: Learn, raw: Any = False) -> Floats:
    degree = whole_number(degree, "the degree", 1, MAX_DEGREE)

    def fit() -> OrthogonalPolynomials:
        if degree >= len(np.unique(values := present_values(x))):
            raise ValueError("the degree must be below the number of distinct values")
        return OrthogonalPolynomials.fit(values, degree)

    return column_of(x)[:, None] ** np.arange(1, degree + 1) if switch(raw) else learn(fit)(column_of(x))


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
    return tuple(item for value in values for item in as_list(value))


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
    "C": keep_or_factor,
    "I": lambda x: x,
    "as.factor": keep_or_factor,
    "as.integer": lambda x: elementwise(np.trunc, _as_numeric(x)),
    "as.numeric": _as_numeric,
    "bs": b_spline,
    "c": _concatenate,
    "cbind": lambda first, second: np.column_stack([column_of(first), column_of(second)]),
    "ceiling": _mathematical(np.ceil),
    "cut": cut,
    "factor": factor,
    "ifelse": _ifelse,
    "is.na": lambda x: logical(is_missing(x if isinstance(x, Factor) else column_of(x))),
    "log": _log,
    "ns": natural_spline,
    "offset": lambda object: column_of(object),
    "ordered": ordered_factor,
    "pmax": lambda *values: reduce(partial(elementwise, np.maximum), values),
    "pmin": lambda *values: reduce(partial(elementwise, np.minimum), values),
    "poly": _poly,
    "quantile": _quantile,
    "relevel": relevel,
    "scale": _scale,
    "sd": _summary(partial(np.std, ddof=1)),
    "seq": _seq,
}
