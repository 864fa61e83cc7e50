"""Summaries as CSV, Markdown and LaTeX."""

import re
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from samgep._files import atomic_path
from samgep.data import write_table
from samgep.simulations._results import GridResults

TITLES = {
    "auc": "AUC",
    "average_precision": "Average precision",
    "f1": "F1",
    "brier": "Brier score",
    "abc_cdf_gain": "ABC cdf gain",
    "abc_count_gain": "ABC count gain",
    "seconds": "CPU seconds",
}
LATEX_WORDS = {
    "\\": "textbackslash",
    "~": "textasciitilde",
    "^": "textasciicircum",
    "<": "textless",
    ">": "textgreater",
    "|": "textbar",
}


def write_summaries(results: GridResults, folder: Path) -> None:
    summary, differences = results.summary(), results.differences()
    reference = results.replicates["method"].iloc[0]
    for name, table, caption in (
        ("summary", summary, "mean (Monte Carlo error)"),
        ("differences", differences, f"mean paired difference from {reference} (Monte Carlo error)"),
    ):
        write_table(table, folder / f"{name}.csv")
        wide = {f"{TITLES[metric]}: {caption}": cells(table, metric) for metric in table["metric"].unique()}
        renderers: dict[str, Callable[[str, pd.DataFrame], str]] = {"md": _markdown, "tex": _latex}
        for ending, render in renderers.items():
            with atomic_path(folder / f"{name}.{ending}") as scratch:
                scratch.write_text("\n".join(render(*entry) for entry in wide.items()), encoding="utf-8")


def cells(table: pd.DataFrame, metric: str) -> pd.DataFrame:
    """One metric of a summary or of differences, as text: scenarios by methods."""
    rows = table[table["metric"] == metric]
    figure, error = (
        rows[name].map("{:.3f}".format).replace("nan", "n/a")
        for name in ("mean" if "mean" in rows else "difference", "mcse")
    )
    text = figure + " (" + error + ")"
    if "failures" in rows:
        text += rows["failures"].map(lambda count: f", {count} failed" if count else "")
    wide = rows.assign(text=text).pivot(index="scenario", columns="method", values="text")
    return wide.loc[rows["scenario"].unique(), rows["method"].unique()].fillna("")


def _escaped_lines(wide: pd.DataFrame, escape: Callable[[str], str], separator: str) -> list[str]:
    lines = [["scenario", *wide.columns], *wide.reset_index(allow_duplicates=True).to_numpy()]
    return [separator.join(map(escape, line)) for line in lines]


def _markdown(title: str, wide: pd.DataFrame) -> str:
    def escape(text: str) -> str:
        # An underscore between letters is not emphasis.
        return re.sub(r"[\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)

    header, *body = _escaped_lines(wide, escape, " | ")
    rule = " | ".join([":--", *["--:"] * wide.shape[1]])
    return f"## {escape(title)}\n\n" + "".join(f"| {line} |\n" for line in (header, rule, *body))


def _latex(title: str, wide: pd.DataFrame) -> str:
    def symbol(match: re.Match[str]) -> str:
        if match[0] in "[]*":
            # After a line break, LaTeX would read these as its options.
            return f"{{{match[0]}}}"
        return f"\\{LATEX_WORDS[match[0]]}{{}}" if match[0] in LATEX_WORDS else f"\\{match[0]}"

    def escape(text: str) -> str:
        return re.sub(r"[\\~^<>|&%$#_{}\[\]*]", symbol, text)

    header, *body = (line + r" \\" for line in _escaped_lines(wide, escape, " & "))
    lines = [
        r"% Needs \usepackage{adjustbox,booktabs}",
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{escape(title)}}}",
        r"\begin{adjustbox}{max width=\linewidth}",
        rf"\begin{{tabular}}{{l{'r' * wide.shape[1]}}}",
        r"\toprule",
        header,
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{adjustbox}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
