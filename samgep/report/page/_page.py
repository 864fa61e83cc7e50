"""One self-contained page on a cohort, its model and its estimates."""

import platform
from collections.abc import Sequence
from functools import partial
from importlib.metadata import version

import jinja2
import numpy as np
import pandas as pd

from samgep._columns import find_columns
from samgep._errors import InputError
from samgep._files import StrPath, atomic_path
from samgep.data import Cohort
from samgep.estimate import Analysis
from samgep.model import SAMGEP
from samgep.report._effects import is_ratio
from samgep.report._units import Units
from samgep.report.page import _model, _prose, _results
from samgep.report.page._parts import Problem, attempt
from samgep.report.page._results import Effect, Times
from samgep.sampling import LogSource

MOST_GROUPS, MOST_COVARIATES = 4, 3
LIBRARIES = ("samgep", "numpy", "scipy", "pandas", "scikit-learn", "numba")


def write_report(
    model: SAMGEP,
    cohort: Cohort,
    path: StrPath,
    show_ids: bool = False,
    review_log: LogSource | None = None,
    *,
    by: str | Sequence[str] | None = None,
    times: Times = None,
    effects: Effect | Sequence[Effect] = (),
) -> None:
    """Write a page for a clinical reader: a summary, the findings, the model's accuracy, and the methods.

    A part that the labels cannot support gives the reason in its place.

    Args:
        model: A fitted model.
        cohort: The patients to report on. Each is predicted without that patient's labels.
        path: The HTML file to write. It loads nothing else and runs no script.
        show_ids: Add single patients' tracks, with their ids. Otherwise the page holds only aggregates.
        review_log: As for `samgep.estimate.Analysis`.
        by: The covariates whose groups get curves; the first also splits Table 1. By default, up to three
            that have two to four values.
        times: When to tabulate the cumulative incidence. By default, at round times.
        effects: What to show in forest plots: tables from `Analysis`, or a formula such as "arm + age",
            which gives its rate ratios and hazard ratios.

    Example:
        >>> import samgep
        >>> cohort = samgep.simulate(patients=150, labels=60, test_patients=1, features=20).train
        >>> samgep.report.write_report(samgep.SAMGEP().fit(cohort), cohort, "report.html")
    """
    # A cohort that lacks the model's columns is a mistake to stop at, not a remark on the page.
    model.predict(cohort.select(cohort.patients[:1]))
    analysis = Analysis(model, cohort, review_log)
    write_analysis_report(analysis, path, show_ids, by=by, times=times, effects=effects)


def write_analysis_report(
    analysis: Analysis,
    path: StrPath,
    show_ids: bool = False,
    *,
    by: str | Sequence[str] | None = None,
    times: Times = None,
    effects: Effect | Sequence[Effect] = (),
) -> None:
    """The page of `write_report` for an analysis, with its weights, its rules and any classifier.

    Args:
        analysis: Its predictions are made only once, for this page and your other estimates.
        path: The HTML file to write.
        show_ids: As for `write_report`.
        by: As for `write_report`.
        times: As for `write_report`.
        effects: As for `write_report`.
    """
    cohort, model = analysis.cohort, analysis.model if isinstance(analysis.model, SAMGEP) else None
    units, groupings = Units.of(cohort), _groupings(cohort, by)
    summary = None if model is None else model.summary()
    reviewed = _prose.n_charts(cohort)[0] > 0
    accuracy, occurrences, forests = None, [], []
    if reviewed:
        if analysis.model is not None:
            seed = None if model is None else model.random_state
            accuracy = attempt(partial(_model.accuracy, analysis, seed or 0, show_ids))
        occurrences = [attempt(partial(_results.occurrence, analysis, None, times, units))]
        if not isinstance(occurrences[0], Problem):
            occurrences += [
                attempt(partial(_results.occurrence, analysis, name, times, units)) for name in groupings
            ]
        tables = list(_results.effect_tables(analysis, effects))
        ratios = [table for table in tables if isinstance(table, pd.DataFrame) and is_ratio(table)]
        forests = [
            table if isinstance(table, Problem) else _results.forest(analysis, table, ratios)
            for table in tables
        ]
    details = {} if model is None or summary is None else _model.settings(model, summary)
    weights = analysis.design.weights
    versions = [*(f"{name} {version(name)}" for name in LIBRARIES), f"Python {platform.python_version()}"]
    page = _template().render(
        opening=_prose.opening(analysis, units, accuracy, occurrences, forests),
        reviewed=reviewed,
        plain=cohort.timeline is None,
        patients=attempt(partial(_results.patients_table, analysis, groupings[0] if groupings else None)),
        balance=attempt(partial(_results.balance_table, analysis)),
        occurrences=list(zip([None, *groupings], occurrences, strict=False)),
        forests=forests,
        accuracy=accuracy,
        weighted=len(np.unique(weights[weights > 0].round(6))) > 1,
        features=[] if summary is None else _model.main_features(summary, cohort),
        methods=_prose.methods(
            analysis, units, isinstance(accuracy, _model.Accuracy), next(iter(occurrences), None), forests
        ),
        details=details | {"Versions": ", ".join(versions)},
        show_ids=show_ids,
    )
    with atomic_path(path) as scratch:
        scratch.write_text(page, encoding="utf-8")


def _groupings(cohort: Cohort, by: str | Sequence[str] | None) -> list[str]:
    if by is not None:
        names = [by] if isinstance(by, str) else list(by)
        columns = pd.DataFrame(columns=[*cohort.baseline, *cohort.features])
        if len(found := find_columns(columns, names, required=False)) < len(names):
            raise InputError(
                f"The report's groups {names} must be among the covariates {list(cohort.baseline)}."
            )
        return list(map(str, found))
    # Groups by a covariate that changes later would invite a comparison with immortal time.
    fixed = cohort.baseline.drop(columns=list(cohort.timeline.varying) if cohort.timeline else [])
    levels = fixed.nunique()
    return list(levels.index[levels.between(2, MOST_GROUPS)][:MOST_COVARIATES])


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("samgep.report.page", "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html")
