"""Summaries as CSV, Markdown and LaTeX."""

import math
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from samgep._files import atomic_path
from samgep._typeset import latex, markdown
from samgep.data.tables import write_table

MOST_DECIMALS, NEGLIGIBLE = 9, 1e-12


def write_summary(table: pd.DataFrame, stem: Path, titles: Mapping[str, str], caption: str) -> None:
    """Write a summary or differences as `stem` with each of the three endings. `titles` names the metrics."""
    write_table(table, stem.with_suffix(".csv"))
    wide = {f"{titles[metric]}: {caption}": cells(table, metric) for metric in table["metric"].unique()}
    for ending, render in ((".md", markdown), (".tex", latex)):
        with atomic_path(stem.with_suffix(ending)) as scratch:
            parts = [
                render(title, text.reset_index(allow_duplicates=True), text.index.nlevels)
                for title, text in wide.items()
            ]
            scratch.write_text("\n".join(parts), encoding="utf-8")


def cells(table: pd.DataFrame, metric: str) -> pd.DataFrame:
    """One metric of a summary or of differences, as text: scenarios, and any estimands, by methods."""
    rows = table[table["metric"] == metric]
    figures = zip(rows["mean" if "mean" in rows else "difference"], rows["mcse"], strict=True)
    text = pd.Series([_with_error(*figure) for figure in figures], rows.index, object)
    if "failures" in rows:
        text += rows["failures"].map(lambda count: f", {count} failed" if count else "")
    keys = [name for name in ("scenario", "estimand") if name in rows]
    wide = rows.assign(text=text).pivot(index=keys, columns="method", values="text")
    return wide.loc[rows.set_index(keys).index.unique(), rows["method"].unique()].fillna("")


def _with_error(value: float, error: float) -> str:
    """To three decimals, or as many more as it takes to show the error's first digit."""
    decimals = min(max(3, -math.floor(math.log10(error))), MOST_DECIMALS) if NEGLIGIBLE < error < 1 else 3
    return "{} ({})".format(
        *("n/a" if math.isnan(figure) else f"{figure:.{decimals}f}" for figure in (value, error))
    )
