"""What every forest plot needs: the names of the rows, and an axis."""

import re

import numpy as np
import pandas as pd

from samgep.report._paper_tables import FIGURES, paper_table
from samgep.report._units import round_step

_RATIO_MARKS = (
    (0.8, 1, 1.25),
    (0.5, 0.7, 1, 1.5, 2),
    (0.25, 0.5, 1, 2, 4),
    (0.05, 0.2, 1, 5, 20),
    (1e-3, 0.03, 1, 30, 1e3),
)


def is_ratio(table: pd.DataFrame) -> bool:
    """Whether no effect is 1 rather than 0. A table that has lost its description is judged by its limits."""
    if "description" in table.attrs:
        return bool(re.match(r"[^,]*\bratios?\b", table.attrs["description"], re.IGNORECASE))
    return "term" in table and bool((table["low"] > 0).all())


def row_names(table: pd.DataFrame) -> list[str]:
    """What tells the rows of a table of estimates apart: their group, term, time and method."""
    text = paper_table(table)
    parts = [
        text[name]
        if name in ("term", "method") or (name == "time" and table.attrs.get("unit"))
        else f"{name} = " + text[name]
        for name in map(str, table)
        if name not in FIGURES and not name.endswith("_p")
    ]
    return [", ".join(words) for words in zip(*parts, strict=True)] or ["All patients"] * len(table)


def effect_axis(tables: list[pd.DataFrame], ratio: bool) -> tuple[float, float, list[float]]:
    """The limits and round marks of a forest plot, which always shows the line of no effect."""
    values = np.concatenate([table[["estimate", "low", "high"]].to_numpy(float).ravel() for table in tables])
    values = np.append(values[np.isfinite(values) & ((values > 0) | (not ratio))], float(ratio))
    low, high = values.min(), values.max()
    if not ratio:
        step = round_step(1.5 * (high - low) or 1)
        marks = step * np.arange(np.floor(low / step), np.ceil(high / step) + 1)
        return marks[0], max(marks[-1], marks[0] + step), marks.round(12).tolist()
    low, high = np.clip([low / 1.1, high * 1.1], [1e-3, 1.3], [1 / 1.3, 1e3])
    ladder = next(
        (steps for steps in _RATIO_MARKS if steps[0] / 1.5 <= low and high <= steps[-1] * 1.5),
        _RATIO_MARKS[-1],
    )
    # A mark on each side of 1 shows the scale.
    middle = ladder.index(1)
    low, high = min(low, ladder[middle - 1]), max(high, ladder[middle + 1])
    return low, high, [mark for mark in ladder if low <= mark <= high]
