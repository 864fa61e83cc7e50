"""Dated events become a cohort."""

from collections.abc import Sequence
from typing import Any

from samgep._errors import InputError
from samgep.data.events import _features
from samgep.data.events._database import connect, load_events, load_visits
from samgep.data.events._event_cohort import EventCohort
from samgep.data.events._features import CodeList
from samgep.data.events._periods import Period
from samgep.data.events._plan import Plan
from samgep.data.tables import Source


def cohort_from_events(
    events: Source,
    period: str | float = "month",
    *,
    patient: str = "patient",
    time: str = "time",
    code: str = "code",
    count: str = "count",
    visit: str | None = None,
    visits: Source | None = None,
    follow_up: Source | None = None,
    start: Any = None,
    end: Any = None,
    covariates: Sequence[str] = (),
    features: CodeList | None = None,
    hierarchy: Source | None = None,
    min_patients: int = 1,
    review: Source | None = None,
    phenotype: str = "relapsing",
    skip_empty: bool = False,
) -> EventCohort:
    """Count dated events by patient and period. Each table may be a file or a DataFrame.

    Args:
        events: One row per event, of any length.
        period: Such as `"day"`, `"2 weeks"`, `"month"` or `"6 hours"`. A number is in the unit
            of numeric times, or in days.
        patient: The column of ids.
        time: The column of dates or numbers. By default `time` or `date`.
        code: The column of codes. By default `code`, `concept` or `concept_id`.
        count: The column of counts. Without one, each row counts once.
        visit: A column of visit ids. Utilization is then the number of visits that begin in the period.
        visits: Or a table of visits, with a patient and a date.
        follow_up: The patients to keep, each with a `start` (the index date) and an `end`.
            By default everyone is followed from their first event to their last.
        start: The study's start: follow-up begins no earlier, and begins here unless `follow_up` says.
        end: The study's end, likewise.
        covariates: Columns of `follow_up` to carry into the cohort.
        features: The codes to count: a list, or a table with a `code` or `concept` column, and
            perhaps a `feature` column that groups them. By default, all.
        hierarchy: Edges from child (`source`) to parent (`target`). A listed code then also counts
            its descendants.
        min_patients: Without `features`, leave out codes that fewer patients have.
        review: The chart-review sheet: a patient, and a `date` or a `start` and an `end`.
            A row without a date means "reviewed, no event". Patients without a row stay unlabelled.
        phenotype: With `"onset"`, the label stays 1 from the first event on.
        skip_empty: Leave out periods with no counted event and no visit, instead of giving them zeros.
    """
    if visit and visits is not None:
        raise InputError("Give a column of visit ids or a table of visits, not both.")
    plan = Plan(follow_up, (start, end), covariates, min_patients, review, phenotype, skip_empty, patient)
    plan.list_codes(features, ("code", "concept", "concept_id"), hierarchy is not None)
    with connect() as database:
        descendants = None if hierarchy is None else _features.hierarchy_descendants(database, hierarchy)
        rows = load_events(database, events, patient, time, code, count, visit)
        visit_rows = None if visits is None else load_visits(database, visits, patient, time)
        if visit:
            first_events = "patient, min(time) AS time, NULL AS code, 1.0::DOUBLE AS count"
            visit_rows = rows.filter("visit IS NOT NULL").aggregate(first_events, "patient, visit")
        length = Period.parse(period, dated=str(rows.types[1]) == "TIMESTAMP")
        parts = plan.tally(rows, visit_rows, None, descendants, length)
    return plan.cohort(*parts)
