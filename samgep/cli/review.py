"""samgep review"""

from pathlib import Path
from typing import Annotated, Any

import typer

from samgep._errors import InputError
from samgep.cli import _options as options, _review_log as review


def command(
    table: options.Table,
    charts: Annotated[int, typer.Option(min=1, help="How many charts to draw.")] = 50,
    model: Annotated[
        Path | None, typer.Option(help="A fitted model: needed for an informed round and for projections.")
    ] = None,
    strategy: Annotated[
        str, typer.Option(help="random, or informed: favour the charts that the model is least sure of.")
    ] = "random",
    out: Annotated[
        Path | None,
        typer.Option(help="The review log to start or extend. By default, NAME.review.csv beside TABLE."),
    ] = None,
    project_only: Annotated[
        bool, typer.Option("--project-only", help="Show what the charts would buy, and draw none.")
    ] = False,
    terms: review.Terms = None,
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
    """Draw the charts to read next, record their probabilities, and project the intervals."""
    from samgep import load, write_table
    from samgep.estimate import Analysis, next_charts

    out = out or review.beside(table)
    options.refuse_overwrite(out, table, model)
    # A new file carries on from the table's own log, or the earlier rounds would pass for random.
    earlier = out if out.exists() else review.find(table)
    if (project_only or terms) and (model is None or hand_picked):
        raise InputError("A projection needs --model, and charts that were not hand-picked.")
    fitted = load(model) if model else None
    cohort = review.read_for(
        fitted, table, (patient, time, label, utilization), (covariates or []) + (terms or [])
    )
    draw: dict[str, Any] = {"strategy": strategy, "hand_picked": hand_picked, "random_state": seed}
    log = None if project_only else next_charts(cohort, charts, model=fitted, review_log=earlier, **draw)
    if fitted is not None and not hand_picked:
        try:
            widths = Analysis(fitted, cohort, earlier).projected_widths(
                [0, charts, 2 * charts, 4 * charts], terms
            )
        except InputError as error:
            if project_only:
                raise
            print(f"No projection. {error}")
        else:
            print("95% intervals to expect after further random charts, if the model gets no better:")
            review.print_table(widths)
    if log is not None:
        write_table(log, out)
        print(f"Round {log['round'].max()}: read the last {charts} charts of {out}, from the top down.")
        if out.resolve() != review.beside(table).resolve():
            print(f"Keep this log, and give it to `samgep estimate` as --review-log {out}")
