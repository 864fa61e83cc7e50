"""samgep review"""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from samgep._errors import InputError
from samgep.cli import _options as options, _review_log as review
from samgep.cli._outputs import check_output

if TYPE_CHECKING:
    import pandas as pd

    from samgep.data import Cohort

PROJECTED_MULTIPLES = (0, 1, 2, 4)


def command(
    table: options.Table,
    charts: Annotated[int, typer.Option(min=1, help="How many charts to draw.")] = 50,
    model: Annotated[
        Path | None,
        typer.Option(help="A fitted model or a table of predictions, for an informed round and projections."),
    ] = None,
    strategy: Annotated[
        str, typer.Option(help="random, or informed: favour the charts that would tell the most.")
    ] = "random",
    target: Annotated[
        str | None,
        typer.Option(
            help="The estimate that an informed round should sharpen: cumulative_incidence, episode_rate, "
            "rate_ratio or hazard_ratio. By default, the first two."
        ),
    ] = None,
    terms: Annotated[
        list[str] | None,
        typer.Option("--terms", "--hazard-ratio", help="A covariate of the ratio. Repeat it for more."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            help="The review log to start or extend; by default, NAME.review.csv beside TABLE. "
            "With --filled, the labelled table to write."
        ),
    ] = None,
    sheet: Annotated[
        Path | None,
        typer.Option(help="The abstraction sheet to write, .xlsx or .csv. By default, beside the log."),
    ] = None,
    filled: Annotated[
        list[Path] | None,
        typer.Option(help="Draw nothing, and add this filled sheet's labels to TABLE. Repeat it for more."),
    ] = None,
    phenotype: Annotated[
        str | None, typer.Option(help="With --filled: relapsing or onset. By default, as TABLE records it.")
    ] = None,
    project_only: Annotated[
        bool, typer.Option("--project-only", help="Show what the charts would buy, and draw none.")
    ] = False,
    hand_picked: Annotated[
        bool,
        typer.Option(
            "--hand-picked", help="The charts labelled before the log began were not a random sample."
        ),
    ] = False,
    seed: options.Seed = 0,
    covariates: options.Covariates = None,
    patient: options.Patient = "patient",
    time: options.Time = "time",
    label: options.Label = "label",
    utilization: options.Utilization = "utilization",
) -> None:
    """Draw the charts to read next and write their abstraction sheet, or read a filled sheet back."""
    columns = patient, time, label, utilization
    if filled:
        if model or sheet or project_only or target or strategy != "random":
            raise InputError("--filled only adds labels. Draw the next round with a command of its own.")
        return _add_labels(table, filled, out, phenotype, columns, covariates or [])
    if (project_only or terms) and (model is None or (hand_picked and not target)):
        raise InputError("A projection needs --model, and charts that were not hand-picked.")
    log = out or review.beside(table)
    if not project_only:
        check_output(log, _is_log, table, model)
    if sheet:
        _check_sheet(sheet, table, model, log)
    source = review.load_source(model, patient, time) if model else None
    cohort = review.read_for(source, table, columns, (covariates or []) + (terms or []))
    if project_only:
        return _project(source, cohort, _earlier(log, table), charts, terms)
    choice = {"strategy": strategy, "model": source, "target": target}
    choice["terms"] = terms if target and target.endswith("ratio") else None
    earlier = _draw(cohort, charts, table, log, sheet, hand_picked=hand_picked, random_state=seed, **choice)
    if source is not None and not hand_picked and (cohort.labels == 1).any():
        try:
            _project(source, cohort, earlier, charts, terms)
        except InputError as error:
            print(f"\nNo projection. {error}")


def _earlier(log: Path, table: Path) -> Path | None:
    """A new file carries on from the table's own log, or the earlier rounds would pass for random."""
    return log if log.exists() and log.stat().st_size else review.find(table)


def _draw(
    cohort: "Cohort", charts: int, table: Path, log: Path, sheet: Path | None, **choice: Any
) -> "pd.DataFrame | None":
    """Write the longer log and the new round's sheet. Returns the log as it was."""
    from filelock import FileLock

    from samgep._files import atomic_files
    from samgep.data import write_table
    from samgep.estimate import next_charts
    from samgep.sampling import write_review_sheet

    log.parent.mkdir(parents=True, exist_ok=True)
    # Without the lock, two commands would extend the same log, and the later would erase the other's round.
    with FileLock(log.resolve().with_name(f".{log.resolve().name}.lock")):
        longer = next_charts(cohort, charts, review_log=_earlier(log, table), **choice)
        number = longer["round"].max()
        sheet = sheet or log.with_name(f"{log.stem.removesuffix('.review')}.round{number}.xlsx")
        _check_sheet(sheet, table, log)
        with atomic_files(sheet, log) as (sheet_scratch, log_scratch):
            write_review_sheet(cohort, longer, sheet_scratch)
            write_table(longer, log_scratch)
    print(f"Round {number}: read the {charts} charts in {sheet}, from the top down.")
    print("Give each one reviewed = yes, even if it has no event, and a row for each event or episode. Then:")
    print(
        " ", shlex.join(["samgep", "review", str(table), "--filled", str(sheet), "--out", "LABELLED_TABLE"])
    )
    if log.resolve() == review.beside(table).resolve():
        print(f"The draw is recorded in {log}. Keep it beside the table.")
    else:
        print(f"Keep the log, and give it to `samgep estimate` as --review-log {log}")
    return longer[:-charts] if len(longer) > charts else None


def _project(source: Any, cohort: "Cohort", log: Any, charts: int, terms: list[str] | None) -> None:
    from samgep.estimate import Analysis

    further = [multiple * charts for multiple in PROJECTED_MULTIPLES]
    widths = Analysis(source, cohort, log).projected_widths(further, terms)
    print("\n95% intervals to expect after further random charts, if the model gets no better:")
    review.print_table(widths)


def _add_labels(
    table: Path,
    sheets: list[Path],
    out: Path | None,
    phenotype: str | None,
    columns: tuple[str, str, str, str],
    names: list[str],
) -> None:
    from samgep.data import apply_review, read_cohort
    from samgep.sampling import review_design

    if out is None:
        raise InputError("With --filled, name the labelled table to write, as in --out labelled.parquet.")
    check_output(out, lambda path: True, table, *sheets, review.find(table))
    cohort = read_cohort(table, *columns, names)
    # The table may carry a log, and have one beside it. The longer is the later.
    logs = (review_design(cohort, source).log for source in (review.find(table), None))
    cohort = cohort.with_review_log(max((log for log in logs if log is not None), key=len, default=None))
    summaries = []
    for sheet in sheets:
        cohort = apply_review(cohort, sheet, phenotype=phenotype)
        summaries.append(f"With {sheet}:\n{cohort.summary()}")
    design = review_design(cohort)
    design.check_log()
    if out.exists() and not _may_replace(out, cohort):
        raise InputError(
            f"{out} has labels, draws or columns that the new table lacks, so it is left as it is. "
            "Give every filled sheet, or choose another name for the output."
        )
    cohort.write(out)
    print(*summaries, design.describe(), sep="\n\n")
    print(f"Wrote {out}, which holds the review log too. Use it for the fit and for further rounds.")


def _may_replace(path: Path, new: "Cohort") -> bool:
    """Whether a file holds an earlier stage of the same review, and nothing that `new` lacks."""
    import numpy as np

    from samgep.data import read_cohort
    from samgep.sampling import answers

    try:
        old = read_cohort(path)
    except InputError:
        return not path.stat().st_size
    if old.review_log is None or new.review_log is None:
        return False
    same_rows = old.patients.equals(new.patients) and np.array_equal(old.time, new.time)
    same_columns = old.features == new.features and set(old.baseline) <= set(new.baseline)
    if not same_rows or not same_columns:
        return False
    labels_kept = (np.isnan(answers(old)) | (answers(old) == answers(new))).all()
    return bool(labels_kept and old.review_log["patient"].isin(new.review_log["patient"]).all())


def _is_log(path: Path) -> bool:
    """A log may have the user's notes in it, and be saved again in any format. They are kept."""
    from samgep.data import read_table

    columns = read_table(path, {"patient": "id", "probability": "number"}, others="text").columns
    return {"time", "label", "follow_up_start"}.isdisjoint(columns.str.casefold())


def _check_sheet(sheet: Path, *inputs: Path | None) -> None:
    from samgep.sampling import check_sheet_path, is_blank_sheet

    check_output(sheet, is_blank_sheet, *inputs)
    check_sheet_path(sheet)
