"""The files that `samgep estimate` writes: all of them, or none."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from samgep._errors import InputError
from samgep.cli._estimate_tables import Request, Tables
from samgep.cli._outputs import check_output, figure, table_of, text_with

if TYPE_CHECKING:
    import pandas as pd

    from samgep.estimate import Analysis

FIGURE_ENDINGS = (".png", ".pdf", ".svg")
SIGNATURE = "Tables written by samgep estimate"
FIRST_LINES = {".md": f"<!-- {SIGNATURE} -->", ".tex": f"% {SIGNATURE}", ".csv": SIGNATURE}
# The report opens with its first effects, so those that can be adjusted lead.
RATIOS = ("rate_regression", "hazard_ratio", "rate_ratio", "risk_ratio")
EFFECTS = (*RATIOS, "risk_difference", "restricted_mean_difference")
NUMBERS = ["estimate", "se", "low", "high", "p"]


@dataclass(frozen=True)
class Outputs:
    out: Path | None
    plot: Path | None
    forest: Path | None
    tables: Path | None
    report: Path | None

    def check(self, *inputs: Path | None) -> None:
        """Refuse, before any work, a file that is not this command's to replace."""
        paths = [
            path.resolve() for path in (self.out, self.plot, self.forest, self.tables, self.report) if path
        ]
        for option, path in (("--plot", self.plot), ("--forest", self.forest)):
            if path and (path.suffix.lower() not in FIGURE_ENDINGS or paths.count(path.resolve()) > 1):
                raise InputError(f"{option} needs a .png, .pdf or .svg file of its own, not {path}.")
        if self.tables and self.tables.suffix.lower() not in FIRST_LINES:
            raise InputError(f"--tables needs a .md, .tex or .csv file, not {self.tables}.")
        if len(set(paths)) < len(paths):
            raise InputError("Each output needs a name of its own.")
        for path, own in (
            (self.out, table_of("target", "estimate", "low", "high", optional=[".*"])),
            (self.plot, figure),
            (self.forest, figure),
            (self.tables, text_with(SIGNATURE)),
            (self.report, text_with('name="generator" content="samgep')),
        ):
            if path:
                check_output(path, own, *inputs)

    def write(self, analysis: "Analysis", request: Request, estimates: Tables, shown: Tables) -> list[Path]:
        """`estimates` has whole curves, and `shown` the tables as they are printed."""
        from samgep._files import atomic_files

        writers: dict[Path, Callable[[Path], None]] = {}
        if self.out:
            writers[self.out] = partial(_write_estimates, estimates)
        if self.plot:
            writers[self.plot] = partial(_plot_curves, analysis, request, "mean_episodes" in estimates)
        ratios = [estimates[name] for name in RATIOS if name in estimates]
        if self.forest:
            writers[self.forest] = partial(_plot_forest, ratios)
        if self.tables:
            writers[self.tables] = partial(_write_for_a_paper, shown)
        if self.report:
            effects = [estimates[name] for name in EFFECTS if name in estimates]
            writers[self.report] = partial(_write_report, analysis, request, effects)
        with atomic_files(*writers) as scratch:
            for write, path in zip(writers.values(), scratch, strict=True):
                write(path)
        return list(writers)


def _write_estimates(estimates: Tables, path: Path) -> None:
    import pandas as pd

    from samgep.data import write_table

    parts = {
        name: part.convert_dtypes().assign(description=part.attrs["description"])
        for name, part in estimates.items()
    }
    whole = pd.concat(parts, names=["target"])
    last = [name for name in (*NUMBERS, "schoenfeld_p", "description") if name in whole]
    write_table(whole[[*whole.columns.drop(last), *last]].reset_index("target"), path)


def _plot_curves(analysis: "Analysis", request: Request, episodes: bool, path: Path) -> None:
    from samgep.report import plot_estimates, save_figure

    targets = [analysis.cumulative_incidence, analysis.mean_episodes][: 1 + episodes]
    save_figure(plot_estimates(*(target(request.by, compare=request.compare) for target in targets)), path)


def _plot_forest(ratios: list["pd.DataFrame"], path: Path) -> None:
    from samgep.report import plot_forest, save_figure

    if not ratios:
        raise InputError("--forest has no ratio to draw. Give --by, --rate-ratio or --hazard-ratio.")
    save_figure(plot_forest(ratios), path)


def _write_for_a_paper(tables: Tables, path: Path) -> None:
    """One table after another. A CSV table has no caption of its own, so a line gives it one."""
    from samgep.report import write_paper_table

    ending = path.suffix.lower()
    texts = [FIRST_LINES[ending]]
    for table in tables.values():
        write_paper_table(table, path)
        caption = '"{}"\n'.format(table.attrs["description"].replace('"', '""')) if ending == ".csv" else ""
        texts.append(caption + path.read_text(encoding="utf-8").strip())
    path.write_text("\n\n".join(texts) + "\n", encoding="utf-8")


def _write_report(analysis: "Analysis", request: Request, effects: list["pd.DataFrame"], path: Path) -> None:
    from samgep.report import write_analysis_report

    write_analysis_report(analysis, path, by=request.by or None, times=request.times, effects=effects)
