"""Where spans of follow-up come from: the user's table, observation periods, or the events themselves."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from samgep._errors import InputError
from samgep.data.events._database import patient_names
from samgep.data.events._dropped import Dropped, refuse_respelled
from samgep.data.events._periods import Moments, Period, midnight
from samgep.data.tables import Reader, Source, open_frame

if TYPE_CHECKING:
    from duckdb import DuckDBPyRelation

_START = ("start", "index_date", "start_date", "cohort_start_date")
_END = ("end", "end_date", "cohort_end_date", "end_of_follow_up", "stop", "stop_date")


def listed_spans(
    source: Source,
    patient: str,
    covariates: Sequence[str],
    known: pd.DataFrame,
    period: Period,
    dropped: Dropped,
) -> pd.DataFrame:
    """The user's follow-up table. `known` has the patients that the events know."""
    reader = Reader(
        source,
        {patient_names(patient): "id", **dict.fromkeys(covariates, "auto")},
        {_START: "time", _END: "time"},
    )
    dropped.add_named("follow-up columns", "not used", reader.unused)
    spans = read_patient_rows(reader, period, ("start", "end"))
    spans["end"] = period.through(spans["end"].to_numpy())
    refuse_rows(reader, spans, spans["end"] < spans["start"], "ends before it starts")
    for name in covariates:
        refuse_rows(reader, spans, spans[name].isna(), f"has no {name}")
        differs = spans[name] != spans.groupby("patient")[name].transform("first")
        refuse_rows(reader, spans, differs, f"has another {name} than the patient's first row")
    theirs, ours = pd.Index(spans["patient"].unique()), pd.Index(known["patient"].unique())
    refuse_respelled(theirs.difference(ours), ours.difference(theirs), reader.title)
    return spans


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


def refuse_rows(reader: Reader, sheet: pd.DataFrame, bad: pd.Series, problem: str) -> None:
    if bad.any():
        row = sheet.index[bad][0]
        raise InputError(f"{reader.title}, row {row} (patient {sheet['patient'][row]}), {problem}.")


def complete_spans(
    spans: pd.DataFrame, defaults: pd.DataFrame, window: dict[str, Moments], period: Period, dropped: Dropped
) -> pd.DataFrame:
    """Fill blank bounds with the outermost of each patient's `defaults`, then cut to the study window."""
    everyone = pd.Index(spans["patient"].unique())
    outer = defaults.groupby("patient").agg({"start": "min", "end": "max"}).reindex(spans["patient"])
    bounds = {}
    for name, cut in (("start", np.maximum), ("end", np.minimum)):
        given, default = (period.moments(table[name], "Follow-up") for table in (spans, outer))
        bounds[name] = np.where(pd.isna(given), default, given)
        if name in window:
            bounds[name] = cut(bounds[name], window[name])
    spans = spans.assign(**bounds)[bounds["start"] <= bounds["end"]]
    dropped.add_named("patients", "no time in follow-up", everyone.difference(spans["patient"]))
    if spans.empty:
        raise InputError("No patient has any follow-up. Check the start and end dates, and the patient ids.")
    return spans


def study_window(start: Any, end: Any, period: Period) -> dict[str, Moments]:
    """The bounds that the user gave, on the events' scale."""
    cells = pd.DataFrame(
        {name: [str(value)] for name, value in (("start", start), ("end", end)) if value is not None}
    )
    if cells.empty:
        return {}
    title = "The study window"
    bounds = Reader((title, open_frame(cells)), dict.fromkeys(cells, "time"), {}).frame().dropna(axis=1)
    window = {name: period.moments(bounds[name], title)[0] for name in bounds}
    return {
        name: period.through(bound)[()] if name == "end" and period.dated else bound
        for name, bound in window.items()
    }


def recorded_spans(rows: "DuckDBPyRelation", period: Period, title: str) -> pd.DataFrame:
    """Each patient's first and last time. Periods of whole days open at midnight."""
    timed = rows.filter("patient IS NOT NULL AND isfinite(time)")
    bounds = 'patient::VARCHAR AS patient, min(time) AS time, max(time) AS "end"'
    record = timed.aggregate(bounds, "patient").df()
    if record.empty:
        raise InputError(f"{title} have no row with both a patient and a time.")
    first = period.moments(record.pop("time"), title)
    return record.assign(start=midnight(first) if period.whole_days else first)
