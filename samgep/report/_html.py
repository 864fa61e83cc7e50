"""One self-contained page on a fitted model and its cohort."""

import base64
import io
import platform
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import jinja2
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from samgep._errors import InputError
from samgep._files import StrPath, atomic_path
from samgep.data import Cohort
from samgep.estimate import Analysis, LogSource, has_labels
from samgep.metrics import evaluate
from samgep.model import SAMGEP, Summary
from samgep.report._estimate_plots import plot_estimates
from samgep.report._figures import panels
from samgep.report._prediction_plots import plot_calibration, plot_roc, plot_tracks

SHOWN_FEATURES = 15
MOST_GROUPS, MOST_COVARIATES = 4, 3
LIBRARIES = ("samgep", "numpy", "scipy", "pandas", "scikit-learn", "numba")
METHOD_NAMES = {"corrected": "Label-corrected", "reviewed": "Reviewed charts alone", "plug_in": "Plug-in"}
METRICS = {
    "auc": ("AUC", "0.5 is chance, 1 is perfect"),
    "average_precision": ("Average precision", "Chance is the share of rows labelled 1"),
    "f1": ("F1", "At a cut-off of 0.5"),
    "brier": ("Brier score", "Lower is better"),
    "abc_cdf_gain": ("Timing of the first event", "ABC gain: 0 is the event rate alone, 1 is perfect"),
    "abc_count_gain": ("Count of episodes", "ABC gain, as above"),
}
Section = dict[str, Any]


def write_report(
    model: SAMGEP, cohort: Cohort, path: StrPath, show_ids: bool = False, review_log: LogSource | None = None
) -> None:
    """Write the cohort, cross-validated performance, features, label-corrected curves and methods as HTML.

    A part that the labels cannot support gives the reason in its place.

    Args:
        model: A fitted model.
        cohort: The patients to report on. Each is predicted by a refit without that patient's labels.
        path: The file to write. It loads nothing else and runs no script.
        show_ids: Add single patients' tracks, with their ids. Otherwise the page holds only aggregates.
        review_log: As for `samgep.estimate.Analysis`.
    """
    # A cohort that does not suit the model must fail here: on the page, the message could name a patient.
    model.encoding_.encode(cohort)
    summary, analysis = model.summary(), Analysis(model, cohort, review_log)
    estimates = [_attempt(_estimates, analysis, None)]
    if "problem" not in estimates[0]:
        levels = cohort.baseline.nunique()
        for name in levels.index[levels.between(2, MOST_GROUPS)][:MOST_COVARIATES]:
            estimates.append({"by": name} | _attempt(_estimates, analysis, name))
    weights = summary.feature_weights.head(SHOWN_FEATURES)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("samgep.report", "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template("_html_page.html").render(
        title=summary.description.partition(":")[0],
        cohort=_cohort_facts(cohort),
        performance=_attempt(_performance, analysis, show_ids),
        features=weights.assign(
            share=weights["weight"].abs() / (weights["weight"].abs().max() or 1)
        ).itertuples(),
        estimates=estimates,
        methods=_methods(model, summary),
        show_ids=show_ids,
    )
    with atomic_path(path) as scratch:
        scratch.write_text(page, encoding="utf-8")


def _attempt(section: Callable[..., Section], *arguments: Any) -> Section:
    try:
        return section(*arguments)
    except InputError as error:
        return {"problem": _reason(error)}


def _reason(error: InputError) -> str:
    """An estimate's message names a patient only after its first line."""
    return str(error).partition("\n")[0]


def _cohort_facts(cohort: Cohort) -> dict[str, str]:
    reviewed, known = has_labels(cohort), ~np.isnan(cohort.labels)
    cases = len(np.unique(cohort.row_patient[cohort.labels == 1]))
    low, median, high = np.quantile(np.diff(cohort.offsets), (0.25, 0.5, 0.75))
    return {
        "Patients": f"{cohort.n_patients:,}",
        "Rows": f"{cohort.n_rows:,}",
        "Median rows (quartiles)": f"{median:g} ({low:g} to {high:g})",
        "Features": f"{len(cohort.features):,}",
        "Reviewed charts": f"{reviewed.sum():,}",
        "Charts with an event": f"{cases:,}",
        "Labelled rows": f"{known.sum():,}",
        "Rows labelled 1": f"{(cohort.labels == 1).sum():,}",
    }


def _performance(analysis: Analysis, show_ids: bool) -> Section:
    posterior, cohort = analysis.posterior, analysis.cohort
    outputs = ("probability", "cumulative_probability", "expected_episodes")
    table = cohort.table(**{name: getattr(posterior, name) for name in outputs})
    reviewed = cohort.select(cohort.patients[has_labels(cohort)])
    scores = evaluate(reviewed, table, random_state=analysis.model.random_state).set_index("metric").dropna()
    figure, (left, right) = panels(2, 2, (5.0, 4.2))
    plot_roc(reviewed, {"Cross-validated": table}, left)
    plot_calibration(reviewed, {"Cross-validated": table}, right)
    return {
        "metrics": [
            (*words, _interval(scores.loc[name])) for name, words in METRICS.items() if name in scores.index
        ],
        "figure": _image(figure),
        "tracks": show_ids and _image(plot_tracks(reviewed, {"Cross-validated": table})),
        "weighted": analysis.log is not None,
    }


def _estimates(analysis: Analysis, by: str | None) -> Section:
    """Groups are shown label-corrected only; the whole cohort also by the other two methods."""
    compare, episodes = by is None, None
    incidence = analysis.cumulative_incidence(by, compare=compare)
    marks = analysis.landmarks(incidence)
    parts = [marks.assign(row=[f"Cumulative incidence at time {time:g}" for time in marks["time"]])]
    problem = None
    try:
        if analysis.model.phenotype != "onset":
            episodes = analysis.mean_episodes(by, compare=compare)
            parts.append(analysis.episode_rate(by, compare=compare).assign(row="Episodes per period"))
    except InputError as error:
        problem = _reason(error)
    rows = pd.concat(parts, ignore_index=True)
    columns = rows["method"].map(METHOD_NAMES) if compare else [f"{by} = {level}" for level in rows[by]]
    cells = rows.assign(column=columns, cell=rows.apply(_interval, axis=1))
    table = cells.pivot(index="row", columns="column", values="cell")
    return {
        "figure": _image(plot_estimates(incidence, episodes)),
        "table": table.loc[cells["row"].unique(), cells["column"].unique()].fillna(""),
        "basis": analysis.describe(),
        "partial": problem,
    }


def _methods(model: SAMGEP, summary: Summary) -> dict[str, str]:
    settings = model.get_params(deep=False)
    embeddings = "learned from the cohort" if settings.pop("embeddings") is None else "supplied"
    seed = settings.pop("random_state")
    return {
        "Model": summary.description,
        "Settings": ", ".join(f"{name} = {value}" for name, value in settings.items() if value is not None),
        "Embeddings": embeddings,
        "Covariates": ", ".join(covariate.name for covariate in model.encoding_.covariates) or "none",
        "Blend": ", ".join(f"{row.member} {row.weight:.2f}" for row in summary.members.itertuples()),
        "Tuning": "\n".join(
            f"{row.setting} = {row.value:.3g} ({row.source})" for row in summary.tuning.itertuples()
        ),
        "Converged": "\n".join(
            f"{row.part}: {'yes' if row.converged else 'no'}{row.detail and f' ({row.detail})'}"
            for row in summary.convergence.itertuples()
        ),
        "Validation": "Refits by folds of patients, tuning included; bootstrap intervals over patients",
        "Estimates": "Kaplan-Meier, Nelson-Aalen and episodes per period, corrected by the reviewed charts",
        "Seed": str(seed),
        "Versions": ", ".join(
            [*(f"{name} {version(name)}" for name in LIBRARIES), f"Python {platform.python_version()}"]
        ),
    }


def _interval(row: pd.Series) -> str:
    return f"{row['estimate']:.3f} ({row['low']:.3f} to {row['high']:.3f})"


def _image(figure: Figure) -> str:
    png = io.BytesIO()
    try:
        figure.savefig(png, format="png", dpi=150)
    finally:
        plt.close(figure)
    return f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
