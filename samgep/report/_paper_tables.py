"""Estimates as a paper prints them: "0.35 (0.19 to 0.64)"."""

from pathlib import Path

import numpy as np
import pandas as pd

from samgep._errors import InputError
from samgep._files import StrPath, atomic_path
from samgep._typeset import latex, markdown
from samgep.data import write_table
from samgep.report._units import Units

METHOD_NAMES = {"corrected": "Label-corrected", "reviewed": "Reviewed charts alone", "plug_in": "Plug-in"}
FIGURES = ("estimate", "se", "low", "high", "p")
_TYPESETTERS = {".md": markdown, ".tex": latex}
_SMALLEST_P = 0.001


def paper_table(table: pd.DataFrame) -> pd.DataFrame:
    """A table of estimates or metrics as text, with each interval beside its estimate.

    Args:
        table: From `Analysis` or `evaluate`. One without estimates, such as Table 1, is only rounded.

    Returns:
        Cells of text, with times in the cohort's calendar unit.

    Example:
        >>> import pandas as pd, samgep
        >>> table = pd.DataFrame({"term": ["age"], "estimate": 1.25, "low": 1.01, "high": 1.55, "p": 0.04})
        >>> samgep.report.paper_table(table)
          term  estimate (interval)      p
        0  age  1.25 (1.01 to 1.55)  0.040
    """
    units, cells = Units.of_period(table.attrs.get("unit")), {}
    for name, values in table.items():
        if name == "estimate" and {"low", "high"} <= {*table}:
            level = table.attrs.get("confidence")
            heading = f"estimate ({100 * level:g}% CI)" if level else "estimate (interval)"
            cells[heading] = [interval(*row) for row in table[["estimate", "low", "high"]].to_numpy()]
        elif name == "time" and units.word:
            cells["time"] = list(values.map(units.length))
        elif name == "method":
            cells["method"] = [METHOD_NAMES.get(method, method) for method in values]
        elif name not in ("se", "low", "high") or "estimate" not in table:
            cells[str(name)] = list(map(p_value if name == "p" else cell, values))
    return pd.DataFrame(cells)


def write_paper_table(table: pd.DataFrame, path: StrPath, title: str | None = None) -> None:
    """Write `paper_table(table)`, to paste into a paper.

    Args:
        table: As for `paper_table`.
        path: Its ending gives the format: `.md` for Markdown, `.tex` for LaTeX, or `.csv`.
        title: The caption. By default, the table's own description.
    """
    text, ending = paper_table(table), Path(path).suffix.lower()
    if ending == ".csv":
        return write_table(text, path)
    if ending not in _TYPESETTERS:
        raise InputError(f"Cannot write {path}: name a file that ends in .md, .tex or .csv.")
    names = next((place for place, name in enumerate(table) if name in ("estimate", "All")), 1)
    with atomic_path(path) as scratch:
        title = title or table.attrs.get("description", "Table")
        scratch.write_text(_TYPESETTERS[ending](title, text, names), encoding="utf-8")


def interval(estimate: float, low: float, high: float, decimals: int | None = None, sign: str = "") -> str:
    """An estimate and its limits to the same decimals: enough to tell them apart, and small values from 0."""
    if np.isnan(estimate):
        return ""
    if decimals is None:
        sizes = [size for size in (abs(estimate), high - low) if 0 < size < np.inf]
        decimals = int(
            np.clip(1 - np.floor(np.log10(min(sizes, default=1))), 1 if abs(estimate) >= 10 else 2, 6)
        )
    shown = f"{estimate:,.{decimals}f}{sign}"
    return shown if np.isnan(low) else f"{shown} ({low:,.{decimals}f} to {high:,.{decimals}f})"


def percent(estimate: float, low: float, high: float) -> str:
    return interval(100 * estimate, 100 * low, 100 * high, 1, "%")


def p_value(p: float) -> str:
    if np.isnan(p):
        return ""
    return f"<{_SMALLEST_P}" if p < _SMALLEST_P else f"{p:.3f}" if p < 0.1 else f"{p:.2f}"


def cell(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    return (
        "" if np.isnan(value) else f"{value:,.0f}" if value % 1 == 0 or abs(value) >= 100 else f"{value:.2f}"
    )
