"""Tables of text as Markdown and LaTeX, ready to paste into a paper."""

import re
from collections.abc import Callable

import pandas as pd

_LATEX_WORDS = {
    "\\": "textbackslash",
    "~": "textasciitilde",
    "^": "textasciicircum",
    "<": "textless",
    ">": "textgreater",
    "|": "textbar",
}


def markdown(title: str, table: pd.DataFrame, names: int = 1) -> str:
    """The table, less its index, under a heading. Its first `names` columns are words, not figures."""

    def escape(text: str) -> str:
        # An underscore between letters is not emphasis.
        return re.sub(r"[\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)

    header, *body = _escaped_lines(table, escape, " | ")
    rule = " | ".join([":--"] * names + ["--:"] * (table.shape[1] - names))
    return f"## {escape(title)}\n\n" + "".join(f"| {line} |\n" for line in (header, rule, *body))


def latex(title: str, table: pd.DataFrame, names: int = 1) -> str:
    """The same as a floating table with a caption."""

    def symbol(match: re.Match[str]) -> str:
        if match[0] in "[]*":
            # After a line break, LaTeX would read these as its options.
            return f"{{{match[0]}}}"
        return f"\\{_LATEX_WORDS[match[0]]}{{}}" if match[0] in _LATEX_WORDS else f"\\{match[0]}"

    def escape(text: str) -> str:
        return re.sub(r"[\\~^<>|&%$#_{}\[\]*]", symbol, text)

    header, *body = (line + r" \\" for line in _escaped_lines(table, escape, " & "))
    lines = [
        r"% Needs \usepackage{adjustbox,booktabs}",
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{escape(title)}}}",
        r"\begin{adjustbox}{max width=\linewidth}",
        rf"\begin{{tabular}}{{{'l' * names}{'r' * (table.shape[1] - names)}}}",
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


def _escaped_lines(table: pd.DataFrame, escape: Callable[[str], str], separator: str) -> list[str]:
    lines = [table.columns, *table.to_numpy()]
    return [separator.join(escape(" ".join(str(cell).splitlines())) for cell in line) for line in lines]
