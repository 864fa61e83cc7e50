"""An `Observation` from a table's columns of facts, which a user may have filtered, sorted or edited."""

from typing import Any

import numpy as np
import pandas as pd

from samgep._arrays import Floats, Ints
from samgep._columns import find_columns
from samgep._errors import InputError
from samgep.data.cohort import _fact_columns as facts
from samgep.data.cohort._cohort_columns import Rows
from samgep.data.cohort._observation import Observation, row_events, that_vary
from samgep.data.cohort._periods import DATES, Moments, Period
from samgep.data.cohort._searching import ranges
from samgep.data.cohort._study import Study, restore_covariate
from samgep.data.tables import read_table

_SLACK = 0.15  # of a period: calendar months stray this little from their mean length


def read_observation(
    table: pd.DataFrame,
    rows: Rows,
    order: Ints,
    row_patient: Ints,
    time: Floats,
    study: Study,
    covariates: pd.DataFrame,
) -> Observation:
    """`table` and `rows` are in the user's order; `order` sorts them as the other arguments are."""
    period = Period.parse(str(study.period), dated=str(study.period)[-1].isalpha())
    rule = "every row keeps the follow-up that samgep wrote; rows cannot be added by hand"
    start, stop = (rows.finite(table[name], rule)[order] for name in (facts.START, facts.STOP))
    opens, closes = start / period.mean_length, stop / period.mean_length
    is_first = np.diff(row_patient, prepend=-1) > 0
    # Only a patient's first row may start before its period, by taking on skipped periods.
    early = ~is_first & (opens < time - _SLACK)
    # One row may start late, after a gap, but not all of them.
    late = (opens > time + 1 + _SLACK) | ((opens > time + 1 - _SLACK).all() and not is_first.all())
    astray = np.empty(len(order), bool)
    astray[order] = (time % 1 != 0) | early | late | (closes < time - _SLACK)
    rows.refuse(
        astray,
        rows.time,
        f"it no longer matches {facts.START!r}. Keep the period numbers as they were, build the cohort "
        "again with another period, or drop all the samgep_ columns to make it a plain table",
    )

    def cells(name: str) -> pd.Series:
        return table[name].iloc[order] if name in table else pd.Series(np.nan, range(len(order)), name=name)

    first = np.flatnonzero(is_first)
    last = np.append(first[1:], len(order)) - 1
    inferred = _words(cells(facts.INFERRED).iloc[first], facts.INFERRED_BOUNDS)
    patients = pd.DataFrame(
        {
            "index": _index_dates(cells(facts.INDEX).iloc[first], period),
            "died": _words(cells(facts.EXIT).iloc[last], ("death", "censored")) == "death",
            "inferred_start": np.isin(inferred, ("start", "both")),
            "inferred_end": np.isin(inferred, ("end", "both")),
        }
    )
    partly_read, parts = _lines(cells(facts.READ).iloc[first])
    for name, bound, blank in zip(
        ("read_start", "read_stop"), _bounds(parts, facts.READ), (-np.inf, np.inf), strict=True
    ):
        patients[name] = pd.Series(bound, partly_read).reindex(patients.index).fillna(blank)
    pieces, covariates = _pieces(cells(facts.SPANS), start, stop, covariates, study)
    row, lines = _lines(cells(facts.EVENTS))
    events = row_events(row, *_bounds(lines, facts.EVENTS), np.array([len(line) > 2 for line in lines]))
    return Observation(period, patients, pieces, that_vary(covariates, row_patient[pieces["row"]]), events)


def _words(column: pd.Series, allowed: tuple[str, ...]) -> np.ndarray:
    codes, texts = facts.filled_cells(column)
    if not {*texts} <= {*allowed}:
        raise facts.damaged(str(column.name))
    return np.array([*texts, ""])[codes]


def _index_dates(column: pd.Series, period: Period) -> Moments:
    if period.dated:
        column = read_table(column.reset_index(drop=True).to_frame(), {facts.INDEX: "time"})[facts.INDEX]
    index = column if period.dated else pd.to_numeric(column.astype(object), errors="coerce")
    if index.isna().any() or (index.dtype.kind == "M") != period.dated:
        raise facts.damaged(facts.INDEX)
    return index.to_numpy(DATES if period.dated else float)


def _lines(column: pd.Series) -> tuple[Ints, list[Any]]:
    """The items of each row's list, and the row of each."""
    codes, lists = facts.parsed_cells(column)
    if not all(isinstance(cell, list) for cell in lists):
        raise facts.damaged(str(column.name))
    filled = np.flatnonzero(codes >= 0)
    sizes = np.array([len(cell) for cell in lists], dtype=np.int64)[codes[filled]]
    return np.repeat(filled, sizes), [line for code in codes[filled] for line in lists[code]]


def _bounds(lines: list[Any], name: str) -> tuple[Floats, Floats]:
    try:
        start, end = np.array([line[:2] for line in lines], dtype=float).reshape(len(lines), 2).T
    except (TypeError, ValueError, KeyError):
        raise facts.damaged(name) from None
    return start, end


def _pieces(
    column: pd.Series, start: Floats, stop: Floats, covariates: pd.DataFrame, study: Study
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The pieces of every row, and the covariates of each."""
    split, lines = _lines(column)
    sizes = np.maximum(np.bincount(split, minlength=len(start)), 1)
    place, row = ranges(np.zeros(len(sizes), np.int64), sizes)
    pieces = pd.DataFrame({"row": row, "start": start[row], "stop": stop[row]})
    listed = np.flatnonzero(np.isin(row, split))
    pieces.loc[listed, ["start", "stop"]] = np.column_stack(_bounds(lines, facts.SPANS))
    covariates = covariates.iloc[row].reset_index(drop=True)
    changes = pd.DataFrame([line[2] for line in lines], index=listed, dtype=object)
    for recorded, values in changes.items():
        for name in find_columns(covariates, [recorded], required=False):
            covariates[name] = _with_changes(covariates[name], values.dropna(), place, study)
    return pieces, covariates


def _with_changes(values: pd.Series, changes: pd.Series, place: Ints, study: Study) -> pd.Series:
    """A covariate with the values that it takes after a change within a row. The column has those before."""
    description = study.describes(values.name)
    opening = changes[place[changes.index] == 0]
    before = values[opening.index]
    if values.dtype.kind in "iuf":
        edited = not np.allclose(before.to_numpy(float), pd.to_numeric(opening, errors="coerce"))
    else:
        levels = {str(level) for known in description.values() for level in known}
        recoded = bool(levels) and not {*map(str, values.unique())} <= levels
        retyped = not description and values.dtype.kind == "O" and not isinstance(changes.iloc[0], str)
        edited = recoded or retyped or (before.astype(str) != opening.astype(str)).any()
    if edited:
        raise InputError(
            f"Covariate {values.name!r} was edited, but it also changes within periods, which "
            f"{facts.SPANS!r} records. Edit it in the follow-up table and build the cohort again."
        )
    changed = values.astype(object)
    changed[changes.index] = changes
    if isinstance(values.dtype, pd.CategoricalDtype):
        kind = "ordered" if values.dtype.ordered else "categories"
        return restore_covariate(changed, {kind: values.dtype.categories.tolist()})
    return changed.infer_objects()
