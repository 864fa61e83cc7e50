"""Dated events become a cohort."""

from collections.abc import Mapping, Sequence
from typing import Any

from samgep.data.cohort import Period
from samgep.data.events._code_lists import CodeList
from samgep.data.events._database import connect, patient_columns
from samgep.data.events._event_cohort import EventCohort
from samgep.data.events._plan import Plan
from samgep.data.events._records import read_records
from samgep.data.tables import Columns, Source, read_table


def cohort_from_events(
    events: Source,
    period: str | float = "month",
    *,
    patient: str | Mapping[str, str] = "patient",
    time: str = "time",
    code: str = "code",
    count: str = "count",
    visit: str | None = None,
    visits: Source | None = None,
    follow_up: Source | None = None,
    start: Any = None,
    end: Any = None,
    covariates: Sequence[str] = (),
    exits: Mapping[Any, str] | None = None,
    cohort_id: int | str | None = None,
    features: CodeList | None = None,
    names: Mapping[Any, str] | Source | None = None,
    hierarchy: Source | None = None,
    min_patients: int = 1,
    review: Source | None = None,
    review_date: str | None = None,
    phenotype: str = "relapsing",
    skip_empty: bool = False,
) -> EventCohort:
    """Count dated events by patient and period. Each table may be a file or a DataFrame.

    Args:
        events: One row per event, of any length.
        period: Such as `"day"`, `"2 weeks"`, `"month"` or `"6 hours"`. A number is in the unit
            of numeric times, or in days.
        patient: The column of ids, or one for each table, as in `{"review": "record_id"}`.
        time: The column of dates or numbers. By default `time` or `date`.
        code: The column of codes. By default `code`, `concept` or `concept_id`.
        count: The column of counts. Without one, each row counts once.
        visit: A column of visit ids. Utilization is then the number of visits that begin in the period.
        visits: Or a table of visits, with a patient and a date.
        follow_up: The patients to keep, each with a `start` (the index date), an `end` and perhaps an
            `exit`: `death` or `censored`. A patient may have several spans, in which covariates may differ.
            By default everyone is followed from their first event to their last.
        start: The study's start: follow-up begins no earlier, and begins here unless `follow_up` says.
        end: The study's end, likewise.
        covariates: Columns of `follow_up` to carry into the cohort.
        exits: What other values of `exit` mean, as in `{"transplant": "death", "moved": "censored"}`.
        cohort_id: Which `cohort_definition_id` to keep, if `follow_up` has several.
        features: The codes to count: a list, or a table with a `code` or `concept` column, and
            perhaps a `feature` column that groups them. By default, all.
        names: What the codes are called: a mapping, or a table with a `code` and a `name`.
        hierarchy: Edges from child (`source`) to parent (`target`). A listed code then also counts
            its descendants.
        min_patients: Without `features`, leave out codes that fewer patients have.
        review: The chart-review sheet: a patient, and a `date` or a `start` and an `end`.
            A row without a date means "reviewed, no event". Patients without a row stay unlabelled.
        review_date: The sheet's column of event dates, if it has another name.
        phenotype: With `"onset"`, the label stays 1 from the first event on.
        skip_empty: Leave out periods with no counted event and no visit, instead of giving them zeros.

    Returns:
        The cohort, with its exact follow-up and reviewed events in `timeline`.

    Example:
        >>> import pandas as pd, samgep
        >>> events = pd.DataFrame({"patient": [1, 2], "date": ["2020-01-20", "2020-02-03"], "code": "G35"})
        >>> spans = pd.DataFrame({"patient": [1, 2], "start": "2020-01-01", "end": "2020-03-15"})
        >>> sheet = pd.DataFrame({"patient": [1], "date": ["2020-01-18"]})
        >>> samgep.cohort_from_events(events, "month", follow_up=spans, review=sheet).labels
        array([ 1.,  0.,  0., nan, nan, nan])
    """
    ids = patient_columns(patient, events=events, visits=visits, follow_up=follow_up, review=review)
    plan = Plan(
        ids=ids,
        follow_up=follow_up,
        start=start,
        end=end,
        covariates=covariates,
        exits=exits,
        cohort_id=cohort_id,
        min_patients=min_patients,
        review=review,
        review_date=review_date,
        phenotype=phenotype,
        skip_empty=skip_empty,
    )
    with connect() as database:
        records = read_records(
            database, events, ids, time, code, count, visit, visits, features, hierarchy, plan.dropped
        )
        records.names |= _read_names(names)
        return plan.build(records, Period.parse(period, dated=str(records.events.types[1]) == "TIMESTAMP"))


def _read_names(source: Mapping[Any, str] | Source | None) -> dict[str, str]:
    if source is None or isinstance(source, Mapping):
        return {str(code): str(name) for code, name in (source or {}).items()}
    columns: Columns = {
        ("code", "concept", "concept_id"): "text",
        ("name", "concept_name", "description"): "text",
    }
    return dict(read_table(source, columns, others=None)[["code", "name"]].dropna().to_numpy())
