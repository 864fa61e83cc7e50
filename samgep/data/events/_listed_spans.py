"""The user's follow-up table: who was followed, from when to when, on what, and why it ended."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from samgep._errors import InputError, listed
from samgep.data.cohort import Period
from samgep.data.events._database import patient_names
from samgep.data.events._dropped import Dropped
from samgep.data.events._redcap import merged_records
from samgep.data.events._unused_columns import refuse_unread_follow_up
from samgep.data.tables import MISSING, Reader, Source, fold

EXITS = ("censored", "death")
_START = ("start", "index_date", "start_date", "cohort_start_date")
_END = ("end", "end_date", "cohort_end_date", "end_of_follow_up", "stop", "stop_date")
_COHORT_ID = "cohort_definition_id"


def listed_spans(
    source: Source,
    patient: str,
    covariates: Sequence[str],
    optional_covariates: Sequence[str],
    exits: Mapping[Any, str],
    cohort_id: int | str | None,
    unbounded: Sequence[str],
    period: Period,
    dropped: Dropped,
) -> tuple[str, pd.DataFrame]:
    """The table's title, and its `patient`, `start`, `end`, `exit` ("" if blank) and covariates.

    `unbounded` has those of "start" and "end" that only the events could supply otherwise.
    """
    optional: dict[Any, Any] = {_START: "time", _END: "time", "exit": "text", _COHORT_ID: "id"}
    if _COHORT_ID in covariates:
        del optional[_COHORT_ID]
    reader = Reader(
        source,
        {patient_names(patient): "id", **dict.fromkeys(covariates, "auto")},
        optional | dict.fromkeys(optional_covariates, "auto"),
    )
    dropped.add_named("follow-up columns", "not used", reader.unused)
    lacking = [name for name in (*unbounded, "exit") if name not in reader.kinds]
    refuse_unread_follow_up(source, patient, reader.unused, lacking, reader.title)
    spans = merged_records(reader, read_patient_rows(reader, period, ("start", "end")))
    if cohort_id is not None or _COHORT_ID not in covariates:
        spans = _one_cohort(spans, cohort_id, reader.title)
    spans["end"] = period.through(spans["end"].to_numpy())
    refuse_rows(reader.title, spans, spans["end"] < spans["start"], "ends before it starts")
    named = [name for name in (*covariates, *optional_covariates) if name in spans]
    for name in named:
        refuse_rows(reader.title, spans, spans[name].isna(), f"has no {name}")
        _refuse_respelt_levels(spans[name], reader.title)
    spans["exit"] = _exits(spans, exits, reader.title)
    return reader.title, spans[["patient", "start", "end", "exit", *named]]


def _refuse_respelt_levels(values: pd.Series, title: str) -> None:
    """A "Placebo" beside "placebo" would make two groups of one."""
    if values.dtype.kind != "O":
        return
    levels = pd.Series(values.unique()).astype(str)
    plain = levels.map(fold).str.rstrip(".")
    if len(alike := levels[plain.duplicated(keep=False)]):
        twins = levels[plain == plain[alike.index[0]]]
        raise InputError(f"{title}, column {values.name!r}, has {listed(twins)}. Spell each level one way.")


def _one_cohort(spans: pd.DataFrame, cohort_id: int | str | None, title: str) -> pd.DataFrame:
    """An OHDSI cohort table holds every cohort of a study, such as its outcomes."""
    ids = spans[_COHORT_ID].astype(str) if _COHORT_ID in spans else pd.Series("", spans.index)
    if cohort_id is None:
        if ids.nunique() > 1:
            raise InputError(
                f"{title} holds the cohorts {listed(ids.unique())}. Choose one as the cohort id, or name "
                f"{_COHORT_ID} as a covariate to compare them."
            )
        return spans
    if not (chosen := ids == str(cohort_id)).any():
        raise InputError(f"{title} has no row whose {_COHORT_ID} is {cohort_id}.")
    return spans[chosen].copy()


def _exits(spans: pd.DataFrame, declared: Mapping[Any, str], title: str) -> pd.Series:
    """Each row's exit as one of `EXITS`, or "" where it is blank."""
    if "exit" not in spans:
        if declared:
            raise InputError(f"Exits are declared, but {title} has no column 'exit'.")
        return pd.Series("", spans.index)
    meanings = {_spelling(blank): "" for blank in MISSING} | {name: name for name in EXITS}
    meanings |= {_spelling(value): fold(meaning) for value, meaning in declared.items()}
    cells = spans["exit"].astype(object).fillna("")
    exits = cells.map({cell: meanings.get(_spelling(cell)) for cell in cells.unique()})
    if len(unknown := cells[exits.isna()].unique()):
        refuse_rows(
            title,
            spans,
            exits.isna(),
            f"has an exit that is not 'death' or 'censored'. Declare each of {listed(unknown)} as one of "
            "those, as in exits={'transplant': 'death', 'moved': 'censored'} or --exit transplant=death",
        )
    refuse_rows(title, spans, (exits == "death") & spans["end"].isna(), "is a death with no end")
    # A patient's exit is often repeated on all of their rows; the last one counts.
    ordered = spans.assign(exit=exits).sort_values("end", kind="stable", na_position="last")
    last = ordered.groupby("patient")["exit"].transform("last").reindex(spans.index)
    refuse_rows(title, spans, (exits == "death") & (last != "death"), "is a death, but follow-up goes on")
    return last


def _spelling(value: Any) -> str:
    return fold(str(value)).removesuffix(".0")


def read_patient_rows(reader: Reader, period: Period, times: Sequence[str]) -> pd.DataFrame:
    """A sheet indexed by row number, with ids as text and every one of `times` on the events' scale."""
    sheet = reader.settle(list(reader.chunks()))
    if sheet.empty:
        raise InputError(f"{reader.title} has no rows.")
    if (absent := sheet["patient"].isna()).any():
        raise InputError(f"{reader.title}, row {sheet.index[absent][0]}, has no patient.")
    blank = pd.Series(np.nan, sheet.index)
    moments = {name: period.moments(sheet.get(name, blank), reader.title) for name in times}
    return sheet.assign(patient=sheet["patient"].astype(str), **moments)


def refuse_rows(title: str, sheet: pd.DataFrame, bad: Any, problem: str) -> None:
    if len(found := np.flatnonzero(bad)):
        row, patient = sheet.index[found[0]], sheet["patient"].iloc[found[0]]
        raise InputError(f"{title}, row {row} (patient {patient}), {problem}.")
