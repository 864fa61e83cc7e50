"""Table 1, and the balance that weights achieve. Both describe all patients, and need no labels."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from samgep._arrays import Bools, Floats
from samgep._errors import InputError
from samgep.estimate._covariates import MOST_LEVELS, Names
from samgep.estimate._study import Study
from samgep.formula import Categories

Row = tuple[str, str, list[str], float]
"""A variable, its level, a cell for each column, and the standardised mean difference."""


def baseline_table(study: Study, by: Names) -> pd.DataFrame:
    follow_up, grouping = study.follow_up, study.covariates.frame(by).columns
    groups = study.covariates.groups(by) if len(grouping) else []
    masks = [np.ones(study.cohort.n_patients, dtype=bool), *(group.members for group in groups)]
    rows: list[Row] = [("Patients", "", [f"{mask.sum():,}" for mask in masks], np.nan)]
    for name, values in follow_up.covariates.iloc[follow_up.first_span].items():
        if name not in grouping:
            rows += _variable(str(name), values, masks)
    rows += _numbers(*_follow_up_lengths(study), masks)
    if follow_up.died.any():
        rows.append(_share("Deaths", "", follow_up.died, masks))
    rows.append(_share("Reviewed charts", "", study.design.read, masks))
    table = pd.DataFrame(
        [(name, level, *cells, smd) for name, level, cells, smd in rows],
        columns=["variable", "level", "All", *(group.title for group in groups), "smd"],
    )
    return study.headed(table if len(groups) > 1 else table.drop(columns="smd"), "Patients at their index")


def balance(study: Study, by: str | None, terms: Names) -> pd.DataFrame:
    table, weighting = study.covariates, study.weighting
    by = by or weighting.treatment
    if by is None or len(groups := table.groups(by)) < 2:
        raise InputError("A balance table needs treatment_weights, or `by`: a covariate that makes groups.")
    spoken_for = (*groups[0].values, weighting.given)
    others = [
        str(name)
        for name, values in study.follow_up.covariates.items()
        if name not in spoken_for and values.nunique() > 1
    ]
    formula = table.formula(terms or weighting.confounders or others)
    design = table.terms(formula, table.everyone, baseline=True).design
    masks = [group.members for group in groups]
    differences = {
        "term": design.names,
        "before": [_largest_smd(column, masks) for column in design.matrix.T],
        "after": [_largest_smd(column, masks, weighting.at_baseline) for column in design.matrix.T],
    }
    return study.headed(pd.DataFrame(differences), "Standardised mean differences before and after weighting")


def _follow_up_lengths(study: Study) -> tuple[str, Floats]:
    """In a calendar unit where the cohort has one."""
    timeline = study.cohort.timeline
    if timeline is None:
        return "Follow-up, periods", np.diff(study.cohort.offsets).astype(float)
    periods = np.add.reduceat(timeline.person_time, study.cohort.offsets[:-1])
    if timeline.unit is None:
        return "Follow-up, periods", periods
    count, _, word = timeline.unit.rpartition(" ")
    return f"Follow-up, {word.removesuffix('s')}s", periods * float(count or 1)


def _variable(name: str, values: pd.Series, masks: list[Bools]) -> Iterator[Row]:
    if values.dtype.kind in "iuf" and values.nunique() > 2:
        yield from _numbers(name, values.to_numpy(dtype=float), masks)
    elif values.nunique() <= MOST_LEVELS:
        categories = Categories.fit(values)
        codes = categories.codes(values)
        for code, level in enumerate(categories.levels):
            yield _share(name, level, codes == code, masks)


def _numbers(name: str, values: Floats, masks: list[Bools]) -> Iterator[Row]:
    parts = [pd.Series(values[mask]) for mask in masks]
    # Two significant digits of the spread say enough.
    spread = parts[0].std()
    digits = max(1 - int(np.floor(np.log10(spread))), 1) if spread > 1e-6 else 1
    means = [f"{part.mean():,.{digits}f} ({part.std():,.{digits}f})" for part in parts]
    quartiles = [[f"{value:,.{digits}f}" for value in part.quantile([0.5, 0.25, 0.75])] for part in parts]
    yield name, "mean (SD)", means, _largest_smd(values, masks[1:])
    yield name, "median [IQR]", ["{} [{}, {}]".format(*three) for three in quartiles], np.nan


def _share(name: str, level: str, marked: Bools, masks: list[Bools]) -> Row:
    cells = [f"{marked[mask].sum():,} ({marked[mask].mean():.1%})" for mask in masks]
    return name, level, cells, _largest_smd(marked.astype(float), masks[1:])


def _largest_smd(values: Floats, masks: list[Bools], weights: Floats | None = None) -> float:
    """The unweighted spread is the yardstick, so that a change after weighting is one of the means."""
    if len(masks) < 2:
        return np.nan
    weights = np.ones(len(values)) if weights is None else weights
    means = np.array([np.average(values[mask], weights=weights[mask]) for mask in masks])
    is_indicator = np.isin(values, (0, 1)).all()
    variances = np.array([pd.Series(values[mask]).var(ddof=0 if is_indicator else 1) for mask in masks])
    with np.errstate(divide="ignore", invalid="ignore"):
        differences = (means[1:] - means[0]) / np.sqrt((variances[1:] + variances[0]) / 2)
    return float(differences[np.nan_to_num(np.abs(differences)).argmax()])
