from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from samgep._errors import InputError
from samgep.cli._options import Label, Patient, Seed, Table, Time, Utilization, refuse_overwrite

if TYPE_CHECKING:
    import pandas as pd


def command(
    table: Table,
    predictions: Annotated[
        list[Path] | None,
        typer.Argument(help="Tables of patient, time and probability. Several are compared with the first."),
    ] = None,
    out: Annotated[Path | None, typer.Option(help="A folder for metrics.csv and the plots.")] = None,
    cutoff: Annotated[float | None, typer.Option(help="The cut-off of F1; 0.5 by default.")] = None,
    specificity: Annotated[
        float | None, typer.Option(help="Instead, the cut-off with this specificity.")
    ] = None,
    replicates: Annotated[
        int, typer.Option(min=100, max=100_000, help="Bootstrap samples of patients.")
    ] = 1000,
    members: Annotated[
        bool,
        typer.Option(
            "--members", help="Instead of reading predictions, cross-validate SAMGEP and its members."
        ),
    ] = False,
    phenotype: Annotated[str, typer.Option(help="With --members: relapsing or onset.")] = "relapsing",
    paper: Annotated[bool, typer.Option("--paper", help="With --members: the published estimator.")] = False,
    patient: Patient = "patient",
    time: Time = "time",
    label: Label = "label",
    utilization: Utilization = "utilization",
    seed: Seed = 0,
) -> None:
    """Score predictions against a table's labels, with bootstrap intervals."""
    import samgep
    from samgep import metrics
    from samgep.data import read_cohort, write_table
    from samgep.metrics import check_f1_rule, read_for_scoring

    if members == bool(predictions):
        raise InputError("Give either files of predictions, or --members to make them by cross-validation.")
    check_f1_rule(cutoff, specificity)
    if out is not None:
        refuse_overwrite(out / "metrics.csv", table, *predictions or ())
    if predictions:
        cohort, tables = read_for_scoring(
            table, {str(path): path for path in predictions}, patient, time, label
        )
    else:
        cohort = read_cohort(table, patient, time, label, utilization)
        model = (samgep.SAMGEP.paper if paper else samgep.SAMGEP)(phenotype=phenotype, random_state=seed)
        tables = metrics.cross_validate_members(model, cohort)
    scores = metrics.compare(
        cohort, tables, cutoff=cutoff, specificity=specificity, replicates=replicates, random_state=seed
    )
    if len(tables) == 1:
        scores = scores[["metric", "estimate", "low", "high"]]
    print_scores(scores)
    if any("held_out_probability" in frame for frame in tables.values()):
        print("Patients whose labels the model was fitted on are scored by their held-out predictions.")
    if out is not None:
        from samgep import report

        write_table(scores, out / "metrics.csv")
        report.save_prediction_plots(cohort, tables, out)
        if len(tables) > 1:
            report.save_figure(report.plot_comparison(scores), out / "comparison.png")
        print(f"\nThe metrics and plots are in {out}")


def print_scores(scores: "pd.DataFrame") -> None:
    print(scores.to_string(index=False, float_format="{:.3f}".format, na_rep="n/a"))
    print("low, high: 95% bootstrap interval over patients.")
    if "difference" in scores:
        print(f"difference: minus {scores['method'].iloc[0]}, on the same bootstrap samples.")
    if scores.loc[scores["metric"] == "abc_cdf", "estimate"].isna().any():
        print("The ABC metrics need patients who are labelled from their first row.")
