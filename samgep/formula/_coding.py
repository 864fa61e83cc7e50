"""How variables become the named columns of a design matrix."""

import math
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from samgep._arrays import Floats
from samgep._errors import InputError, listed
from samgep.formula._bases import OrthogonalPolynomials
from samgep.formula._formula import Formula
from samgep.formula._syntax import Call, Column, Node
from samgep.formula._values import Factor

MAX_COLUMNS = 500
# With more levels, rounding error ruins R's own polynomial contrasts.
MAX_ORDERED_LEVELS = 22
TREND_NAMES = {1: ".L", 2: ".Q", 3: ".C"}
RECODERS = ("factor", "as.factor", "C", "relevel")


@dataclass(frozen=True)
class Coding:
    """One variable within one term. A factor's `contrasts` are levels by names."""

    variable: str
    names: list[str]
    levels: tuple[str, ...] = ()
    contrasts: Floats | None = None

    def columns(self, value: Any) -> list[Floats]:
        if self.contrasts is None:
            return list(value.T) if value.ndim == 2 else [value]
        codes = value.with_levels(self.levels).codes
        return [np.append(contrast, np.nan)[codes] for contrast in self.contrasts.T]


@dataclass(frozen=True)
class Layout:
    """The columns of a design matrix: an intercept if there is one, then the products within each term."""

    intercept: bool
    terms: list[list[Coding]]

    @classmethod
    def fit(cls, formula: Formula, values: dict[str, Any], for_ratios: bool) -> "Layout":
        """R's columns. `for_ratios` leaves out the intercept's, and compares each level with the first."""
        terms, has_constant = [], formula.intercept
        for term in formula.terms:
            codings = []
            for label in term:
                node, value = formula.variables[label], values[label]
                name = _plain_name(node) if for_ratios else label
                if not isinstance(value, Factor):
                    codings.append(_number_coding(node, name, value))
                    continue
                # Without an intercept, the first factor stands in for it by keeping all its levels.
                every_level = not (has_constant and formula.has_margin(term, label))
                codings.append(_factor_coding(label, name, value, every_level, for_ratios))
                has_constant = True
            terms.append(codings)
        layout = cls(formula.intercept and not for_ratios, terms)
        if layout.intercept + sum(layout.widths) > MAX_COLUMNS:
            raise InputError(f"The formula makes more than {MAX_COLUMNS} coefficients.")
        return layout

    @property
    def widths(self) -> list[int]:
        return [math.prod(len(coding.names) for coding in term) for term in self.terms]

    @property
    def names(self) -> list[str]:
        products = [_crossed([coding.names for coding in term]) for term in self.terms]
        return ["(Intercept)"] * self.intercept + [":".join(parts) for term in products for parts in term]

    def matrix(self, values: dict[str, Any], rows: int) -> Floats:
        matrix = np.ones((rows, self.intercept + sum(self.widths)), order="F")
        position = int(self.intercept)
        for term in self.terms:
            for parts in _crossed([coding.columns(values[coding.variable]) for coding in term]):
                for part in parts:
                    matrix[:, position] *= part
                position += 1
        return matrix


def _crossed(choices: list[list[Any]]) -> list[tuple[Any, ...]]:
    """Every way to take one of each, with the first varying fastest, as in R."""
    return [combination[::-1] for combination in product(*reversed(choices))]


def _plain_name(node: Node) -> str:
    """A column's own name, also through calls that only choose its levels."""
    inner = node
    while isinstance(inner, Call) and inner.function in RECODERS and inner.keywords[0] is None:
        inner = inner.operands[0]
    return str(inner.name) if isinstance(inner, Column) else node.label


def _number_coding(node: Node, name: str, value: Floats) -> Coding:
    if "cbind(" in node.label and value.ndim == 2:
        raise InputError(f"{node.label} can only be a response. Add its columns as terms.")
    width = value.shape[1] if value.ndim == 2 else 1
    return Coding(node.label, [f"{name}{column + 1}" for column in range(width)] if width > 1 else [name])


def _factor_coding(label: str, name: str, value: Factor, every_level: bool, for_ratios: bool) -> Coding:
    if value.kind == "dates":
        raise InputError(f"{label} holds dates or durations. Turn it into numbers, such as days.")
    levels = value.used_levels()
    if not 2 <= len(levels) <= MAX_COLUMNS:
        raise InputError(
            f"{label} is taken as a category, and needs 2 to {MAX_COLUMNS} levels. It has {listed(levels)}."
        )
    if value.kind == "ordered" and not every_level and not for_ratios:
        return _trend_coding(label, levels)
    first = 0 if every_level else 1
    names = [f"{name}[{level}]" if for_ratios else name + level for level in levels[first:]]
    if for_ratios and value.kind == "logical" and not every_level:
        names = [name]
    return Coding(label, names, levels, np.eye(len(levels))[:, first:])


def _trend_coding(label: str, levels: tuple[str, ...]) -> Coding:
    """Linear, quadratic and higher trends across equally spaced levels: R's `contr.poly`."""
    if len(levels) > MAX_ORDERED_LEVELS:
        raise InputError(
            f"{label} is an ordered category of {len(levels)} levels, and trends are fitted to at most "
            f"{MAX_ORDERED_LEVELS}. Write factor({label}, ordered = FALSE)."
        )
    scores = np.arange(len(levels), dtype=float)
    names = [label + TREND_NAMES.get(degree, f"^{degree}") for degree in range(1, len(levels))]
    return Coding(label, names, levels, OrthogonalPolynomials.fit(scores, len(names))(scores))
