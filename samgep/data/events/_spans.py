"""Spans of follow-up, completed from what is known, cut to the study, and made not to overlap.

A table of spans has a `patient` as text, a `start`, an inclusive `end`, an `exit`, and any covariates.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from samgep._arrays import Bools
from samgep._errors import InputError
from samgep.data.cohort import DAY, DAYS_PER_YEAR, INSTANT, Moments, Period, placeholders
from samgep.data.events._dropped import Dropped
from samgep.data.tables import Reader, open_frame

LONGEST_YEARS = 125
_ROUNDING = 1e-9  # of a period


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


def settle_spans(
    spans: pd.DataFrame,
    record: pd.DataFrame,
    observed: pd.DataFrame | None,
    deaths: pd.DataFrame | None,
    window: dict[str, Moments],
    period: Period,
    dropped: Dropped,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The spans in which patients were really followed, and `Observation.patients` indexed by id.

    `record` has the first and last time of each patient's events, and `observed` their observation periods.
    """
    if observed is not None:
        observed = observed.dropna(subset="patient")
        observed = observed.assign(
            end=period.through(period.moments(observed["end"], "An observation period"))
        )
        seen = spans["patient"].isin(observed["patient"])
        dropped.add_named("listed patients", "no observation period", spans["patient"][~seen].unique())
        spans = spans[seen]
    spans = spans.reset_index(drop=True)
    everyone = pd.Index(spans["patient"].unique())
    death = _deaths(spans, deaths, period)
    bounds, inferred = _bounds(spans, record, observed, death, window, period)
    followed = bounds["start"] <= bounds["end"]
    facts = pd.DataFrame({"index": bounds["start"], "death": death, **inferred})[followed]
    spans = spans.assign(**bounds)[followed].drop(columns="exit")
    patients = facts.groupby(spans["patient"]).agg(
        {"index": "min", "death": "max", "inferred_start": "any", "inferred_end": "any"}
    )
    if observed is not None:
        spans = _while_observed(spans, observed, period)
    dropped.add_named("patients", "no time in follow-up", everyone.difference(spans["patient"]))
    if spans.empty:
        raise InputError("No patient has any follow-up. Check the start and end dates, and the patient ids.")
    last = spans.groupby("patient")["end"].max()
    patients = patients.loc[last.index]
    _refuse_unreal(patients["index"], last, record, period)
    return spans, patients.assign(died=patients.pop("death") <= last)


def _deaths(spans: pd.DataFrame, deaths: pd.DataFrame | None, period: Period) -> Moments:
    """For each span, the last moment of its patient's life if that is known. A listed exit comes first."""
    stated = spans.groupby("patient")["end"].transform("max").where(spans["exit"] == "death")
    death = period.moments(stated, "Follow-up")
    if deaths is None:
        return death
    recorded = deaths.groupby("patient")["time"].min().reindex(spans["patient"])
    return np.where(spans["exit"] == "", period.through(period.moments(recorded, "The deaths")), death)


def _bounds(
    spans: pd.DataFrame,
    record: pd.DataFrame,
    observed: pd.DataFrame | None,
    death: Moments,
    window: dict[str, Moments],
    period: Period,
) -> tuple[dict[str, Moments], dict[str, Bools]]:
    """Fill blank bounds from the best source that has them, and cut them to the study window and to death."""
    bounds, inferred = {}, {}
    for name, outermost, cut in (("start", "min", np.fmax), ("end", "max", np.fmin)):

        def of_patient(table: pd.DataFrame, name: str = name, outermost: str = outermost) -> Moments:
            outer = table.groupby("patient")[name].agg(outermost).reindex(spans["patient"])
            return period.moments(outer, "Follow-up")

        bound = period.moments(spans[name], "Follow-up")
        if observed is not None:
            bound = np.where(pd.isna(bound), of_patient(observed), bound)
        if name in window:
            bound = cut(bound, window[name])
        if name == "end":
            bound = cut(bound, death)
        inferred[f"inferred_{name}"] = pd.isna(bound)
        bounds[name] = np.where(pd.isna(bound), of_patient(record), bound)
    return bounds, inferred


def _while_observed(spans: pd.DataFrame, observed: pd.DataFrame, period: Period) -> pd.DataFrame:
    """The part of each span that lies in an observation period."""
    pairs = spans.merge(observed[["patient", "start", "end"]], on="patient", suffixes=("", " observed"))
    for name, cut in (("start", np.fmax), ("end", np.fmin)):
        pairs[name] = cut(pairs[name].to_numpy(), period.moments(pairs.pop(f"{name} observed"), "Follow-up"))
    return pairs[pairs["start"] <= pairs["end"]]


def _refuse_unreal(index: pd.Series, last: pd.Series, record: pd.DataFrame, period: Period) -> None:
    """Stop at a placeholder that no study window has cut, before it makes centuries of follow-up."""
    start, end = index.to_numpy(), last.to_numpy()
    if period.dated:
        real = np.concatenate([record["start"].to_numpy(), record["end"].to_numpy()])
        unknown_start, open_end = placeholders(start, real), placeholders(end, real)
        too_long = (end - start) / DAY > LONGEST_YEARS * DAYS_PER_YEAR
    else:
        unknown_start = too_long = np.zeros(len(start), bool)
        open_end = np.isin(end, [9_999, 99_999, 999_999, 9_999_999]) & (end > 2 * record["end"].max())
    for bad, problem in (
        (unknown_start, "The start is a placeholder: give the real one, or the study's start"),
        (open_end, "The end is a placeholder for 'still followed': give the study's end, which cuts it"),
        (too_long, "That is longer than a life: correct the date, or give the study's start and end"),
    ):
        if bad.any():
            at = np.argmax(bad)
            raise InputError(
                f"Patient {index.index[at]} is followed from {shown(start[at])} to {shown(end[at])}. "
                f"{problem}."
            )


def disjoint(spans: pd.DataFrame, covariates: Sequence[str], period: Period) -> pd.DataFrame:
    """Trim each span to start after the patient's earlier ones. `spans` is sorted by patient and start.

    A date that ends one span and starts the next belongs to the earlier one, as in R's (start, stop].
    """
    owner = pd.factorize(spans["patient"])[0]
    start, end = spans["start"].to_numpy(), spans["end"].to_numpy()
    reached = spans["end"].groupby(owner).cummax().groupby(owner).shift().to_numpy()
    overlaps = reached - start >= (DAY if period.dated else _ROUNDING * period.length)
    for name in covariates:
        if (clash := overlaps & (np.diff(pd.factorize(spans[name])[0], prepend=0) != 0)).any():
            at = np.argmax(clash)
            raise InputError(
                f"Patient {spans['patient'].iloc[at]} has another {name} in a span from {shown(start[at])}, "
                f"while an earlier span runs to {shown(reached[at])}. End one span where the next starts."
            )
    trimmed = spans.assign(start=np.fmax(start, reached + INSTANT if period.dated else reached))
    return trimmed[~(end <= reached)]


def shown(moment: Any) -> str:
    return str(moment).partition("T")[0].removesuffix(".0")
