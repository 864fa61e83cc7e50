"""samgep fit"""

from pathlib import Path
from typing import Annotated

import typer

from samgep.cli import _options as options
from samgep.cli import _review_log as review


def command(
    table: options.Table,
    out: options.OutFolder,
    patient: options.Patient = "patient",
    time: options.Time = "time",
    label: options.Label = "label",
    utilization: options.Utilization = "utilization",
    covariates: options.Covariates = None,
    phenotype: Annotated[
        str, typer.Option(help="relapsing (comes and goes) or onset (stays).")
    ] = "relapsing",
    embeddings: Annotated[
        Path | None, typer.Option(help="Vectors of the features. By default they are learned from TABLE.")
    ] = None,
    paper: Annotated[bool, typer.Option("--paper", help="Fit the estimator as published.")] = False,
    seed: options.Seed = 0,
    show_ids: Annotated[bool, typer.Option("--show-ids", help="Let the report name patients.")] = False,
    review_log: review.ReviewLog = None,
) -> None:
    """Fit a model, and write model.samgep, predictions.csv and report.html."""
    from samgep import SAMGEP, Embedding, read_cohort, write_table
    from samgep._files import atomic_files
    from samgep.estimate._sampling import read_log
    from samgep.report import write_report

    names = "model.samgep", "predictions.csv", "report.html"
    for name in names:
        options.refuse_overwrite(out / name, table, embeddings, review_log)
    cohort = read_cohort(table, patient, time, label, utilization, covariates or ())
    review_log = review_log or review.find(table)
    log = read_log(review_log, cohort) if review_log else None
    vectors = Embedding.read(embeddings) if embeddings else None
    model = (SAMGEP.paper if paper else SAMGEP)(phenotype, vectors, seed).fit(cohort)
    summary = model.summary()
    predictions = model.predict(cohort)
    if len(summary.performance):
        # The model has seen the reviewed patients' labels; `evaluate` scores them by these columns.
        predictions = predictions.join(model.cross_validated_.iloc[:, 2:].add_prefix("held_out_"))
    with atomic_files(*(out / name for name in names)) as (model_path, predictions_path, report_path):
        model.save(model_path)
        write_table(predictions, predictions_path)
        write_report(model, cohort, report_path, show_ids, log)
    print(f"{summary}\n\nWrote {', '.join(names)} in {out}")
