"""Checks of the arguments that a formula gives to its functions."""

from collections.abc import Callable
from typing import Any

import numpy as np

from samgep._arrays import Floats
from samgep.formula._values import (
    Factor,
    column_of,
)

# Calls its argument on the rows being fitted, and gives the same answer again on any later rows.
Learn = Callable[[Callable[[], Any]], Any]

MAX_PIECES = 500  # of a spline, or of cut()


def whole_number(value: Any, name: str, least: int, most: int) -> int:
    if not isinstance(value, float) or value % 1 or not least <= value <= most:
        raise ValueError(f"{name} is a whole number from {least} to {most}")
    return int(value)


def switch(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError("a switch is TRUE or FALSE")
    return value


def as_list(value: Any) -> tuple[Any, ...]:
    if isinstance(value, Factor | np.ndarray):
        raise ValueError("it takes a list such as c(1, 2) there, not a column")
    return value if isinstance(value, tuple) else (value,)


def present_values(value: Any) -> Floats:
    column = column_of(value)
    if np.isinf(column).any() or np.isnan(column).all():
        raise ValueError("it needs finite numbers")
    return column[~np.isnan(column)]
