"""The report's account of the model: how accurate it is, what it looks at, and how it was set."""

import base64
import io
from dataclasses import dataclass

import numpy as np
import pandas as pd

from samgep.data import Cohort
from samgep.estimate import Analysis
from samgep.metrics import calibration_bins, evaluate, roc_points, scored_rows
from samgep.model import SAMGEP, Summary
from samgep.report._paper_tables import interval, percent
from samgep.report.page._parts import Chart, Scale, Table

SHOWN_FEATURES = 15
_LEAST_CONTRIBUTION = 0.0005  # less would print as 0.0%
_SCORES = {
    "auc": ("AUC", "0.5 is chance, 1 is perfect"),
    "patient_auc": ("AUC by patient", "For ever having the phenotype"),
    "average_precision": ("Average precision", "Chance is the share of periods with the phenotype"),
    "f1": ("F1", "At a cut-off of 0.5"),
    "brier": ("Brier score", "Lower is better"),
    "abc_cdf_gain": ("Timing of the first event", "0 is no better than the event rate alone, 1 is perfect"),
    "abc_count_gain": ("Count of episodes", "Likewise (both are ABC gains)"),
}
_CALLS = {
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "Positive predictive value",
    "npv": "Negative predictive value",
}
_OUTPUTS = ("probability", "cumulative_probability", "expected_episodes")


@dataclass(frozen=True)
class Accuracy:
    """Held-out predictions against the reviewed charts. `headline` has the figures as text, by metric."""

    scores: Table
    calls: Table
    charts: list[Chart]
    headline: dict[str, str]
    tracks: str | None


@dataclass(frozen=True)
class Feature:
    code: str
    name: str | None
    patients: float
    contribution: float
    raises: bool


def accuracy(analysis: Analysis, seed: int | None, show_ids: bool) -> Accuracy:
    cohort, log = analysis.cohort, analysis.design.log
    table = cohort.table(**{name: getattr(analysis.posterior, name) for name in _OUTPUTS})
    found = (
        evaluate(cohort, table, review_log=log, random_state=seed)
        .set_index("metric")
        .dropna(subset="estimate")
    )
    text = {
        str(name): percent(estimate, low, high)
        if str(name).endswith(tuple(_CALLS))
        else interval(estimate, low, high, 3)
        for name, estimate, low, high in found[["estimate", "low", "high"]].itertuples()
    }
    scores = [(words, reading, text[name]) for name, (words, reading) in _SCORES.items() if name in text]
    calls = [(words, text.get(name, ""), text.get(f"patient_{name}", "")) for name, words in _CALLS.items()]
    by_period = "auc" in text  # not if every chart has only one answer
    return Accuracy(
        Table(
            "Accuracy of the probabilities",
            pd.DataFrame(scores, columns=["Measure", "Reading", "Estimate (95% CI)"]),
            2,
        ),
        Table(
            "Agreement with the charts",
            pd.DataFrame(calls, columns=["Estimate (95% CI)", "By period", "By patient"]),
        ),
        _charts(scored_rows(cohort, {"": table}, log)[0][""]) if by_period else [],
        text,
        _tracks(cohort, table) if show_ids and by_period else None,
    )


def _charts(rows: pd.DataFrame) -> list[Chart]:
    rows = rows.dropna(subset="label")
    roc, calibration = (
        _square("ROC curve: sensitivity", "1 - specificity"),
        _square("Calibration: periods with the phenotype", "Predicted probability"),
    )
    points, bins = roc_points(rows), calibration_bins(rows)
    roc.add_line("", points["false"], points["true"])
    calibration.add_points("", *(bins[name] for name in ("predicted", "observed", "low", "high")))
    return [roc, calibration]


def _square(up: str, across: str) -> Chart:
    unit = Scale(0, 1)
    marks = unit.marks(np.linspace(0, 1, 6), "{:.0%}".format)
    return Chart(up, across, unit, unit, marks, marks, diagonal=True)


def _tracks(cohort: Cohort, table: pd.DataFrame) -> str:
    import matplotlib.pyplot as plt

    from samgep.report._prediction_plots import plot_tracks

    figure, png = plot_tracks(cohort, {"Cross-validated": table}), io.BytesIO()
    try:
        figure.savefig(png, format="png", dpi=150)
    finally:
        plt.close(figure)
    return f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"


def main_features(summary: Summary, cohort: Cohort) -> list[Feature]:
    """By their share of the variation in the model's score: a rare code may weigh much and add little."""
    table = summary.feature_weights
    table = table[table["feature"].isin(cohort.features)]
    if table["contribution"].isna().all():  # a model file of format 1 does not know its features' spread
        counts = abs(cohort.counts).log1p()
        variance = pd.Series(counts.power(2).mean(axis=0) - counts.mean(axis=0) ** 2, cohort.features)
        squares = table["weight"] ** 2 * variance[table["feature"]].to_numpy()
        table = table.assign(contribution=squares / (squares.sum() or 1))
    table = table[table["contribution"] >= _LEAST_CONTRIBUTION].nlargest(SHOWN_FEATURES, "contribution")
    recorded = cohort.counts[:, pd.Index(cohort.features).get_indexer(table["feature"])].tocoo()
    having = np.zeros((cohort.n_patients, len(table)), bool)
    having[cohort.row_patient[recorded.row], recorded.col] = True
    return [
        Feature(row.feature, cohort.names.get(row.feature), patients, row.contribution, row.weight > 0)
        for row, patients in zip(table.itertuples(), having.mean(axis=0), strict=True)
    ]


def settings(model: SAMGEP, summary: Summary) -> dict[str, str]:
    """What a colleague needs to repeat the fit."""
    given = model.get_params(deep=False)
    learned = given.pop("embeddings") is None
    seed = given.pop("random_state")
    details = {
        "Model": summary.description,
        "Its parts, with their shares": ", ".join(
            f"{row.member.replace('_', '-')} {row.weight:.0%}" for row in summary.members.itertuples()
        ),
        "Covariates in the model": ", ".join(covariate.name for covariate in model.encoding_.covariates)
        or "None.",
        "Similarity of codes": "Learned from this cohort." if learned else "From the supplied embeddings.",
        "Fitting": _progress(summary.convergence),
        "Tuned values": "\n".join(
            f"{row.setting.replace('_', ' ')}: {row.value:.3g} ({row.source})"
            for row in summary.tuning.itertuples()
        ),
        "Arguments": ", ".join(f"{name}={value!r}" for name, value in given.items() if value is not None),
        "Random seed": str(seed),
    }
    return {name: words for name, words in details.items() if words}


def _progress(convergence: pd.DataFrame) -> str:
    """Stopping the EM algorithm early is usual, so it is told apart from a regression that failed."""
    is_em = convergence["part"] == "EM"
    failed = convergence[~is_em & ~convergence["converged"].astype(bool)]
    lines = [f"The fit of the {row.part} did not converge. {row.detail}" for row in failed.itertuples()]
    if not lines and not is_em.all():
        lines.append("Every regression converged.")
    lines += [f"Learning from the unreviewed patients: {detail}." for detail in convergence["detail"][is_em]]
    return "\n".join(lines)
