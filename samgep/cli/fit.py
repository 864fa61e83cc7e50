"""samgep fit"""

from pathlib import Path
from typing import Annotated, Any

import typer

from samgep.cli import _options as options, _review_log as review


def _published(text: str) -> Any:
    return typer.Option(help=f"With --paper. {text} By default it is chosen from the labels.")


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
    l1: Annotated[float | None, _published("The penalty on the feature weights.")] = None,
    ar_scale: Annotated[float | None, _published("The factor on the autocorrelation, 0 to 1.")] = None,
    blend: Annotated[float | None, _published("The share of the semi-supervised member, 0 to 1.")] = None,
    surrogate: Annotated[str | None, _published("The feature whose weight is 1.")] = None,
    e_step: Annotated[str, typer.Option(help="window (three timepoints) or exact.")] = "window",
    seed: options.Seed = 0,
    show_ids: Annotated[bool, typer.Option("--show-ids", help="Let the report name patients.")] = False,
    review_log: review.ReviewLog = None,
) -> None:
    """Fit a model, and write model.samgep, predictions.csv and report.html."""
    from samgep import SAMGEP, Embedding, InputError, read_cohort, write_table
    from samgep._files import atomic_files
    from samgep.estimate import read_log
    from samgep.report import write_report

    names = "model.samgep", "predictions.csv", "report.html"
    for name in names:
        options.refuse_overwrite(out / name, table, embeddings, review_log)
    settings = {"l1": l1, "ar_scale": ar_scale, "blend": blend, "surrogate": surrogate}
    settings = {name: value for name, value in settings.items() if value is not None}
    if settings and not paper:
        raise InputError(f"--{next(iter(settings)).replace('_', '-')} needs --paper.")
    cohort = read_cohort(table, patient, time, label, utilization, covariates or ())
    review_log = review_log or review.find(table)
    log = read_log(review_log, cohort) if review_log else None
    vectors = Embedding.read(embeddings) if embeddings else None
    model = SAMGEP.paper() if paper else SAMGEP()
    model.set_params(phenotype=phenotype, embeddings=vectors, random_state=seed, e_step=e_step, **settings)
    model.fit(cohort)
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
