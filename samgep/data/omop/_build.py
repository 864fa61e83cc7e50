"""An OMOP CDM becomes a cohort."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from samgep._errors import InputError
from samgep._files import StrPath
from samgep.data.cohort import Period
from samgep.data.events import (
    CodeList,
    EventCohort,
    Plan,
    Records,
    connect,
    feature_names,
    membership,
    patient_columns,
)
from samgep.data.omop import _people
from samgep.data.omop._concept_sets import ConceptSet, needed_details, read_concept_set, split_codes
from samgep.data.omop._index_dates import INDEX_EVENT, after_washout, first_events
from samgep.data.omop._tables import EVENT_TABLES, Omop
from samgep.data.omop._vocabulary import Vocabulary
from samgep.data.tables import Source

_TABLES = (*EVENT_TABLES, "visit_occurrence", "observation_period", "death")


def cohort_from_omop(
    cdm: StrPath,
    period: str | float = "month",
    *,
    index: CodeList | None = None,
    washout: float = 0,
    follow_up: Source | None = None,
    cohort_id: int | str | None = None,
    start: Any = None,
    end: Any = None,
    covariates: Sequence[str] = (),
    exits: Mapping[Any, str] | None = None,
    features: CodeList | None = None,
    descendants: bool = False,
    min_patients: int = 1,
    review: Source | None = None,
    review_date: str | None = None,
    patient: str | Mapping[str, str] = "patient",
    phenotype: str = "relapsing",
    skip_empty: bool = False,
) -> EventCohort:
    """Count an OMOP CDM's conditions, drugs, procedures, devices, measurements and observations.

    Patients are followed during their observation periods, until their death. Utilization is the number
    of visits that begin in the period.

    Args:
        cdm: A folder of CSV or Parquet tables, or a DuckDB file.
        period: Such as `"day"`, `"2 weeks"`, `"month"` or `"6 hours"`. A number is in days.
        index: A concept set, in any form that `features` takes. Each patient's first event of it is
            their index date, and other patients are left out.
        washout: The days of observation that must come before that event.
        follow_up: In place of `index`, the patients to keep, each with a start and perhaps an end.
        cohort_id: Which `cohort_definition_id` to keep, of `follow_up` or else of the CDM's `cohort` table.
        start: The study's first date.
        end: The study's last date.
        covariates: Columns of `follow_up`, or `age`, `sex` and, with `index`, `index_event`.
        exits: What other values of `exit` in `follow_up` mean, as for `cohort_from_events`.
        features: The concepts to count: ids or source codes, as a list or a table, or an ATLAS concept
            set as CSV, JSON or ZIP. By default, all.
        descendants: A concept in `features` or `index` also stands for its descendants, unless its list
            has ATLAS's own flags.
        min_patients: Without `features`, leave out concepts that fewer patients have.
        review: The chart-review sheet, as for `cohort_from_events`.
        review_date: Its column of event dates, if that is not called `start` or `date`.
        patient: The id column of `review` and `follow_up`, or of each, as in `{"review": "record_id"}`.
        phenotype: With `"onset"`, the label stays 1 from the first event on.
        skip_empty: Leave out periods with no counted event and no visit, instead of giving them zeros.

    Returns:
        The cohort. Its features are concept ids or listed codes, and `names` has their names.

    Example:
        >>> import pathlib, samgep
        >>> pathlib.Path("cdm").mkdir()
        >>> _ = pathlib.Path("cdm/condition_occurrence.csv").write_text(
        ...     "person_id,condition_concept_id,condition_start_date\\n"
        ...     "1,10,2020-01-05\\n1,20,2020-02-20\\n1,10,2020-03-25\\n2,10,2020-01-05\\n"
        ... )
        >>> samgep.cohort_from_omop("cdm", index=[20], features=[10]).counts.toarray()
        array([[0.],
               [1.]])
    """
    _refuse_contradictions(
        index, washout, cohort_id if follow_up is None else follow_up, features, descendants
    )
    length = Period.parse(period, dated=True)
    ids = patient_columns(patient, follow_up=follow_up, review=review)
    plan = Plan(
        ids={table: "person_id" if column == "patient" else column for table, column in ids.items()},
        follow_up=follow_up,
        start=start,
        end=end,
        covariates=covariates,
        exits=exits,
        cohort_id=None if follow_up is None else cohort_id,
        min_patients=min_patients,
        review=review,
        review_date=review_date,
        phenotype=phenotype,
        skip_empty=skip_empty,
    )
    entry, counted = (None if s is None else read_concept_set(s, descendants) for s in (index, features))
    with connect() as database:
        omop = Omop(database, cdm)
        if cohort_id is not None and follow_up is None:
            plan.follow_up, plan.cohort_id = _people.cohort_table(omop), cohort_id
        return plan.build(_read_records(omop, plan, not length.whole_days, entry, washout, counted), length)


def _refuse_contradictions(
    index: Any, washout: float, follow_up: Any, features: Any, descendants: bool
) -> None:
    if index is not None and follow_up is not None:
        raise InputError("Index dates come from a concept set or from a table of patients, not both.")
    if isinstance(washout, str) or not washout >= 0:
        raise InputError(f"The washout is a number of days, 0 or more, not {washout!r}.")
    if washout and index is None:
        raise InputError("A washout comes before the first event of a concept set: give one as the index.")
    if descendants and features is None and index is None:
        raise InputError("Descendants count towards listed codes: give a list of features.")


def _read_records(
    omop: Omop,
    plan: Plan,
    timed: bool,
    entry: pd.DataFrame | None,
    washout: float,
    counted: pd.DataFrame | None,
) -> Records:
    """`entry` and `counted` are the items of the index and the features. Index dates go into the `plan`."""
    dropped = plan.dropped
    dropped.add_named("files", "not quite named as an OMOP table", omop.near_misses(_TABLES))
    dropped.add_named("files", "empty", omop.empty_files(_TABLES))
    vocabulary = Vocabulary(omop, dropped)
    lists = [items for items in (entry, counted) if items is not None]
    rows = omop.events(timed=timed, details=needed_details(*lists) if lists else ())
    codes = pd.Index(rows.select("code").distinct().df()["code"].dropna())
    observed = _people.observation_periods(omop, dropped)
    records = Records(
        rows.select("* REPLACE (nullif(split_part(code, '|', 1), '0') AS code)"),
        observed=observed,
        deaths=_people.deaths(omop, observed, timed, dropped),
        traits=_people.traits(omop, plan.covariates),
    )
    if omop.has("visit_occurrence"):
        records.visits = omop.dated("visit_occurrence", None, "visit_start_date", False, timed)
    kinds = split_codes(codes) if lists else pd.DataFrame({"concept": codes})
    if entry is not None:
        concept_set, compared = ConceptSet(entry, vocabulary, kinds), INDEX_EVENT in plan.covariates
        firsts = first_events(omop.database, rows, entry, concept_set, compared, dropped)
        plan.follow_up = after_washout(firsts, observed, washout, dropped)
    if counted is None:
        records.names = vocabulary.describe(kinds["concept"].unique())["concept_name"].dropna().to_dict()
        return records
    features = ConceptSet(counted, vocabulary, kinds)
    reach, examples = features.reach(dropped), sorted(kinds["concept"].unique())
    records.events = rows.select(
        r"* REPLACE (if(regexp_full_match(code, '0\|\w+[|0]*'), NULL, code) AS code)"
    )
    records.features = lambda codes, dropped: membership(
        counted, reach[reach["code"].isin(codes)], codes, dropped, examples
    )
    records.names = feature_names(counted.assign(name=counted["name"].fillna(features.names)))
    return records
