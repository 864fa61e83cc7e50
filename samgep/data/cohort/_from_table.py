"""Check a table's columns other than its features, and turn them into the parts of a `Cohort`."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from samgep._arrays import Bools, Floats, Ints
from samgep._columns import find_columns
from samgep._errors import InputError, listed
from samgep.data.cohort import _fact_columns as facts
from samgep.data.cohort._cohort_columns import Rows
from samgep.data.cohort._not_features import refuse_non_features
from samgep.data.cohort._read_observation import read_observation
from samgep.data.cohort._study import STUDY, Study, checksum, restore_covariate
from samgep.data.cohort._ties import tied
from samgep.data.tables import row_name_columns

if TYPE_CHECKING:
    from samgep.data.cohort._cohort import Cohort

_FILLED_BY_CHANCE, _FEWEST_FILLED = 1e-3, 10
_TOP_ROWS = 200


@dataclass(frozen=True)
class Layout:
    """Which of a table's columns has which role, as the table spells them."""

    keys: list[Hashable]
    label: list[Hashable]
    chart_label: list[Hashable]
    utilization: list[Hashable]
    covariates: list[Hashable]
    facts: list[Hashable]
    row_names: list[Hashable]
    study: Study

    @property
    def taken(self) -> list[Hashable]:
        described = (self.keys, self.label, self.chart_label, self.utilization, self.covariates)
        return [name for names in (*described, self.facts, self.row_names) for name in names]


def find_layout(
    frame: pd.DataFrame,
    patient: str,
    time: str,
    label: str | None,
    utilization: str | None,
    covariates: Sequence[str],
    features: Sequence[Hashable] | None,
) -> Layout:
    """The roles that the user gives, and then those that the table records."""
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"A cohort is made from a DataFrame, not {type(frame).__name__}.")
    if frame.columns.has_duplicates:
        raise InputError(f"Column {listed(frame.columns[frame.columns.duplicated()])} appears twice.")
    keys = find_columns(frame, [patient, time])
    # A column under its default name is never a feature, even when it is switched off with None.
    labels = find_columns(frame, [label or "label"], required=label not in (None, "label"))
    used = find_columns(frame, [utilization or "utilization"], utilization not in (None, "utilization"))
    named = find_columns(frame, [covariates] if isinstance(covariates, str) else list(covariates))
    given = [*keys, *labels, *used, *named]
    if twice := {name for name in given if given.count(name) > 1}:
        raise InputError(f"Column {listed(twice)} is given two roles.")
    if len(frame) == 0:
        raise InputError("The table has no rows.")
    present = [name for name in frame.columns if _is_fact(name)]
    study = Study.parse(frame[STUDY].unique()) if STUDY in present else Study()
    refuse_lost_facts(present, study)
    recorded = find_columns(frame, list(study.covariates), required=False)
    others = {*keys, *labels, *used, *(() if features is None else features)}
    describing = list(dict.fromkeys([*(name for name in recorded if name not in others), *named]))
    chart_label = [name for name in find_columns(frame, [facts.CHART_LABEL], False) if name not in given]
    row_names = [] if features is not None else _row_names(frame)
    return Layout(keys, labels, chart_label, used, describing, present, row_names, study)


def _row_names(frame: pd.DataFrame) -> list[Hashable]:
    """What `reset_index`, or saving and reading a file, makes of a frame's index."""
    positions = row_name_columns(
        list(map(str, frame.columns)), lambda i: list(map(str, frame.iloc[:_TOP_ROWS, i]))
    )
    return list(frame.columns[positions])


def refuse_lost_facts(columns: Sequence[Hashable], study: Study) -> None:
    """Stop if a table has some of the columns of facts, or copies that a merge has renamed, but not all."""
    if not any(map(_is_fact, columns)):
        return
    if lost := [
        name for name in (STUDY, *(f"samgep_{name}" for name in study.columns)) if name not in columns
    ]:
        raise InputError(
            f"The table has lost column {listed(lost)}. The samgep_ columns hold the study's dates, exits "
            "and roles: keep them all, under their own names, or drop them all to make a plain table."
        )


def _is_fact(column: Hashable) -> bool:
    return str(column).startswith(facts.FACT_COLUMNS)


def fill(cohort: "Cohort", frame: pd.DataFrame, layout: Layout, labelled: bool, utilized: bool) -> Rows:
    """Set everything but the features, and return the namer of the table's rows."""
    rows = Rows(frame[layout.keys[0]], frame[layout.keys[1]])
    order = _sort(cohort, rows)
    row_patient = cohort.row_patient
    cohort.labels = np.full(len(frame), np.nan)
    cohort.chart_labels = cohort.utilization = cohort.observation = cohort.review_log = None
    if labelled and layout.label:
        cohort.labels = rows.labels(frame[layout.label[0]])[order]
    if labelled and layout.chart_label:
        cohort.chart_labels = _chart_labels(rows, frame[layout.chart_label[0]], order, row_patient)
    if utilized and layout.utilization:
        cohort.utilization = rows.utilization(frame[layout.utilization[0]])[order]
    study = layout.study
    covariates = _covariates(frame, layout, rows, order, cohort.offsets[row_patient])
    cohort.baseline = covariates.iloc[cohort.offsets[:-1]].set_axis(cohort.patients)
    if study.period:
        observation = read_observation(frame, rows, order, row_patient, cohort.time, study, covariates)
        cohort.observation = observation.agreeing_with(cohort.labels, row_patient)
    if facts.EVENTS in layout.facts:
        _refuse_filled_labels(cohort, facts.filled_cells(frame[facts.EVENTS])[0][order] >= 0)
    if facts.REVIEW in layout.facts:
        cohort.review_log = facts.read_review_column(
            frame[facts.REVIEW].iloc[order], row_patient, cohort.patients
        )
    cohort.names = facts.read_names_column(frame[facts.NAMES]) if facts.NAMES in layout.facts else {}
    cohort.phenotype, cohort.agreement = study.phenotype, study.agreement
    return rows


def _refuse_filled_labels(cohort: "Cohort", was_read: Bools) -> None:
    """After `fillna(0)`, every unread chart would pass for one that was read and had no event."""
    if np.isnan(cohort.labels).any():
        return
    read, is_case = (
        np.logical_or.reduceat(rows, cohort.offsets[:-1]) for rows in (was_read, cohort.labels == 1)
    )
    if read.all() or not read.any() or is_case[~read].any():
        return
    if (1 - is_case[read].mean()) ** (~read).sum() < _FILLED_BY_CHANCE and (~read).sum() >= _FEWEST_FILLED:
        raise InputError(
            f"{(~read).sum():,} patients had no labels when samgep wrote this table, and now have only 0s. "
            "Leave the label empty where a chart was not read: 0 says that it was read, and had no event."
        )


def _sort(cohort: "Cohort", rows: Rows) -> Ints:
    """Set the patients, their offsets and the times; return the order that sorts the table's rows."""
    ids = rows.patient
    rows.refuse(ids.isna().to_numpy(), ids, "every row needs a patient id")
    if isinstance(ids.dtype, pd.CategoricalDtype):
        ids = ids.astype(ids.dtype.categories.dtype)
    if ids.dtype.kind == "f":
        rows.refuse((ids.abs() > 2**53).to_numpy(), ids, "ids this long lose digits as decimal numbers")
    codes, cohort.patients = pd.factorize(ids, sort=True)
    times = rows.times(codes)
    change = np.diff(codes)
    in_order = ((change > 0) | ((change == 0) & (np.diff(times) > 0))).all()
    order = cohort._order = np.arange(len(codes)) if in_order else np.lexsort((times, codes))
    cohort.offsets = np.concatenate([[0], np.cumsum(np.bincount(codes))])
    cohort.time = times[order]
    if (times != np.floor(times)).any():
        cohort.time = tied(cohort.time, cohort.period)
    if (repeated := (cohort.steps == 0) & ~cohort.is_first).any():
        earlier, later = order[np.argmax(repeated) - np.array([1, 0])]
        raise InputError(
            f"Duplicate patient and time: {rows.describe(later)} repeats row {earlier + 1}. "
            "Add the counts up, or drop one of the rows."
        )
    return order


def _chart_labels(rows: Rows, column: pd.Series, order: Ints, row_patient: Ints) -> Floats | None:
    answers = rows.labels(column)[order]
    differs = np.empty(len(order), bool)
    differs[order] = answers < pd.Series(answers).groupby(row_patient).transform("max")
    rows.refuse(differs, column, "a chart has one answer, on every row that it covers")
    return None if np.isnan(answers).all() else answers


def _covariates(frame: pd.DataFrame, layout: Layout, rows: Rows, order: Ints, first: Ints) -> pd.DataFrame:
    """The covariates of each sorted row. `first` is the first sorted row of that row's patient."""
    first_rows = np.empty_like(order)
    first_rows[order] = order[first]
    columns = {}
    for name in layout.covariates:
        values = restore_covariate(frame[name], layout.study.describes(name))
        varies = rows.varies(values, first_rows)
        if not layout.study.period:
            rule = "a covariate is constant within a patient, unless the cohort was built from events"
            rows.refuse(varies, values, rule)
        columns[str(name)] = values.iloc[order].reset_index(drop=True)
    return pd.DataFrame(columns, index=range(len(order)))


def vet_features(cohort: "Cohort", study: Study) -> None:
    """For features that nobody named: they are merely the columns that were left over."""
    cohort.features_vouched = study.features == checksum(cohort.features)
    if cohort.features_vouched:
        return
    refuse_non_features(cohort.counts, cohort.features, cohort.row_patient, cohort.labels)
    if lost := [name for name in study.covariates if not find_columns(cohort.baseline, [name], False)]:
        changes = (cohort.counts[1:] - cohort.counts[:-1])[~cohort.is_first[1:]]
        steady = np.setdiff1d(cohort.counts.indices, changes.indices)
        if len(steady) and cohort.n_rows > cohort.n_patients:
            raise InputError(
                f"Covariate {listed(lost)} is gone, and column {cohort.features[steady[0]]!r} is constant "
                "within each patient. If it was renamed, name it as a covariate; if not, list the features."
            )
