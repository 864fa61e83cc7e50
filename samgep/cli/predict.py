"""samgep predict"""

from typing import Annotated

import typer

from samgep.cli import _options as options


def command(
    model: options.Model,
    table: options.Table,
    out: options.OutFile,
    patient: options.Patient = "patient",
    time: options.Time = "time",
    label: options.Label = "label",
    utilization: options.Utilization = "utilization",
    given_labels: Annotated[bool, typer.Option("--given-labels", help="Make labelled rows certain.")] = False,
    past_only: Annotated[bool, typer.Option("--past-only", help="Use no later row for any row.")] = False,
    member: Annotated[str | None, typer.Option(help="One member of the blend, as `fit` lists them.")] = None,
) -> None:
    """Write each row's probability, cumulative probability and expected episodes."""
    from samgep import load, read_cohort, write_table

    options.refuse_overwrite(out, model, table)
    fitted = load(model)
    encoding = fitted.encoding_
    covariates = [covariate.name for covariate in encoding.covariates]
    labels = label if given_labels else None
    cohort = read_cohort(table, patient, time, labels, utilization, covariates, encoding.features)
    write_table(fitted.predict(cohort, given_labels=given_labels, past_only=past_only, member=member), out)
    print(f"Wrote {cohort.n_rows:,} rows of {cohort.n_patients:,} patients to {out}")
