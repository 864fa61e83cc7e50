"""R's model formulas, as a response and a design matrix. Nothing in a formula or a column name is run."""

import ast
import operator
import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from samgep._arrays import Bools, Floats
from samgep._columns import find_columns
from samgep._errors import InputError, listed

MAX_COLUMNS = 500

WORD = re.compile(
    r"""`(?P<quoted>(?:\\.|[^`\\])*)`
    | (?P<mark>["'])(?P<text>.*?)(?P=mark)
    | (?<![\w.%])(?P<name>[^\W\d][\w.]*+)(?!\s*\()""",
    re.VERBOSE | re.DOTALL,
)
CONSTANTS = {"pi": np.pi, "TRUE": True, "FALSE": False}
OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
}
COMPARISONS: dict[type, Callable[..., Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


def _poly(values: pd.Series, degree: float = 1) -> Floats:
    """Orthogonal polynomials, as R scales them."""
    if degree % 1 or not 1 <= degree < min(values.nunique(), 25):
        raise ValueError("the degree is a whole number, below 25 and below the number of distinct values")
    basis, triangle = np.linalg.qr(np.vander(values - values.mean(), int(degree) + 1, increasing=True))
    return (basis * np.sign(np.diag(triangle)))[:, 1:]


def _factor(values: pd.Series) -> pd.Series:
    """Categories keep their order, text is sorted without regard to case, and unused levels go."""
    if pd.api.types.is_string_dtype(values) and not isinstance(values.dtype, pd.CategoricalDtype):
        levels = sorted(values.unique(), key=lambda level: (level.casefold(), level.swapcase()))
        return values.astype(pd.CategoricalDtype(levels))
    return values.astype("category").cat.remove_unused_categories()


FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{
        name: getattr(np, name)
        for name in ("abs", "cos", "exp", "log", "log10", "log1p", "log2", "sin", "sqrt")
    },
    "I": lambda values: values,
    "factor": _factor,
    "C": _factor,
    "poly": _poly,
    "scale": lambda values: (values - values.mean()) / values.std(),
}


@dataclass(frozen=True)
class Design:
    """A formula's values on the rows of a frame that have no missing value."""

    kept: Bools
    response: Floats
    matrix: Floats
    names: list[str]


class Formula:
    """A formula whose names and texts are swapped for placeholders before anything parses it."""

    def __init__(self, text: str, frame: pd.DataFrame) -> None:
        from formulaic import Formula as Parsed
        from formulaic.errors import FormulaicError

        self._frame = frame
        self._spelling: dict[str, str] = {}
        self._columns: dict[str, Hashable] = {}
        self._constants: dict[str, object] = {}
        sides = WORD.sub(self._placeholder, text).replace("^", "**").split("~")
        try:
            self._response, right = filter(None, map(str.strip, sides))
            terms = [[factor.expr for factor in term.factors] for term in Parsed(right, _ordering="none")]
        except (FormulaicError, AttributeError, SyntaxError, TypeError, ValueError):
            raise InputError(f"Cannot read the formula {text!r}. An example: x ~ y * time + log(H)") from None
        self._intercept = ["1"] in terms
        self._variables = list(dict.fromkeys(name for term in terms for name in term if name != "1"))
        self._terms = sorted(
            (sorted(set(term) - {"1"}, key=self._variables.index) for term in terms if term != ["1"]), key=len
        )

    def _placeholder(self, match: re.Match[str]) -> str:
        known = {spelling: key for key, spelling in self._spelling.items()}
        key = known.get(match[0], f"_{len(known)}_")
        self._spelling[key] = match[0]
        if match["mark"]:
            self._constants[key] = match["text"]
        elif match["name"] in CONSTANTS and match["name"] not in self._frame.columns:
            self._constants[key] = CONSTANTS[match["name"]]
        else:
            name = match["name"] or re.sub(r"\\([`\\])", r"\1", match["quoted"])
            self._columns[key] = find_columns(self._frame, [name])[0]
        return key

    def _label(self, expression: str) -> str:
        expression = expression.replace(" ** ", "^").replace("**", "^").replace(" / ", "/")
        return re.sub(r"_\d+_", lambda key: self._spelling.get(key[0], key[0]), expression)

    def design(self, usable: Bools) -> Design:
        """Evaluate on the usable rows, less those with a missing value."""
        kept = usable & self._frame[list(self._columns.values())].notna().all(axis=1).to_numpy()
        if not kept.any():
            raise InputError("No row has a value in every column of the model.")
        names = self._constants | {
            key: _plain(self._frame[name][kept]) for key, name in self._columns.items()
        }
        response = self._variable(self._response, names, kept)
        if response.ndim != 1 or response.dtype.kind not in "bf":
            raise InputError(f"The response {self._label(self._response)} must be one column of numbers.")
        values = {name: self._variable(name, names, kept) for name in self._variables}
        values = {
            name: value if value.dtype.kind == "f" else _factor(value) for name, value in values.items()
        }

        columns = [("(Intercept)", np.ones(len(response)))] if self._intercept else []
        spans_constant = self._intercept
        for position, term in enumerate(self._terms):
            parts = []
            for name in term:
                # R's rule: a factor loses its first level when an earlier term holds the rest of this one.
                rest = set(term) - {name}
                reduced = any(rest <= set(other) for other in self._terms[:position]) or not rest
                if not spans_constant and isinstance(values[name].dtype, pd.CategoricalDtype):
                    reduced, spans_constant = False, True
                parts.append(_encode(self._label(name), values[name], reduced))
            if len(columns) + np.prod([len(part) for part in parts]) > MAX_COLUMNS:
                raise InputError(f"The formula makes more than {MAX_COLUMNS} coefficients.")
            for combination in product(*reversed(parts)):
                labels, factors = zip(*reversed(combination), strict=True)
                columns.append((":".join(labels), np.prod(factors, axis=0, dtype=float)))
        if not columns:
            raise InputError("The formula has no coefficient to estimate.")
        labels, matrix = zip(*columns, strict=True)
        return Design(kept, np.asarray(response, dtype=float), np.array(matrix).T, list(labels))

    def _variable(self, expression: str, names: dict[str, Any], kept: Bools) -> Any:
        label = self._label(expression)
        try:
            with np.errstate(all="ignore"):
                value = _evaluate(
                    ast.parse(expression.replace("as.factor", "factor"), mode="eval").body, names
                )
        except (AttributeError, SyntaxError, TypeError, ValueError) as error:
            raise InputError(f"Cannot compute {label}: {self._label(str(error))}.") from None
        if np.ndim(value) == 0:
            raise InputError(f"{label} in the formula uses no column.")
        if value.dtype.kind in "mM":
            raise InputError(f"{label} holds dates or durations. Turn it into numbers, such as days.")
        if value.dtype.kind == "f" and not np.isfinite(value).all():
            row = np.flatnonzero(kept)[np.nonzero(~np.isfinite(np.asarray(value)))[0][0]]
            raise InputError(f"{label} is not finite in row {row + 1}.")
        return value


def _plain(column: pd.Series) -> pd.Series:
    """Numbers as floats, whatever type holds them."""
    column = column.reset_index(drop=True)
    kind = pd.api.types.infer_dtype(column)
    if kind in ("integer", "floating", "mixed-integer-float", "decimal"):
        return column.astype(float)
    return column.astype(bool) if kind == "boolean" else column


def _evaluate(node: ast.expr, names: dict[str, Any]) -> Any:
    match node:
        case ast.Name(id=key) if key in names:
            return names[key]
        case ast.Constant(value=int() | float() as number):
            return np.float64(number)
        case ast.UnaryOp(op=op, operand=operand) if type(op) in OPERATORS:
            return OPERATORS[type(op)](1.0 * _evaluate(operand, names))
        case ast.BinOp(left=left, op=op, right=right) if type(op) in OPERATORS:
            return OPERATORS[type(op)](1.0 * _evaluate(left, names), 1.0 * _evaluate(right, names))
        case ast.Compare(left=left, ops=[test], comparators=[right]) if type(test) in COMPARISONS:
            return COMPARISONS[type(test)](_evaluate(left, names), _evaluate(right, names))
        case ast.Call(func=ast.Name(id="poly"), args=[values, degree], keywords=[]):
            return _poly(_evaluate(values, names), _evaluate(degree, names))
        case ast.Call(func=ast.Name(id=name), args=[argument], keywords=[]) if name in FUNCTIONS:
            return FUNCTIONS[name](_evaluate(argument, names))
    raise ValueError(f"a formula has columns, arithmetic, comparisons and {', '.join(FUNCTIONS)}")


def _encode(label: str, value: Any, reduced: bool) -> list[tuple[str, Any]]:
    """A variable's named columns; treatment contrasts for a factor."""
    if value.ndim == 2:
        return [(f"{label}{j + 1 if value.shape[1] > 1 else ''}", part) for j, part in enumerate(value.T)]
    if value.dtype.kind == "f":
        return [(label, np.asarray(value))]
    levels, codes = value.cat.categories, value.cat.codes.to_numpy()
    if not 2 <= len(levels) <= MAX_COLUMNS:
        raise InputError(
            f"{label} is taken as a category, and needs 2 to {MAX_COLUMNS} levels. It has {listed(levels)}."
        )
    if levels.dtype.kind in "bf":
        levels = [
            str(level).upper() if isinstance(level, bool) else f"{level:.15g}" for level in levels.tolist()
        ]
    return [(f"{label}{level}", codes == code) for code, level in enumerate(levels)][reduced:]
