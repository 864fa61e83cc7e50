"""An OMOP CDM becomes a cohort."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import pandas as pd

from samgep._errors import InputError
from samgep._files import StrPath
from samgep.data.events import CodeList, Dropped, EventCohort, Period, Plan, Records, connect, read_code_list
from samgep.data.events._features import feature_matrix
from samgep.data.omop._tables import EVENT_TABLES, Omop
from samgep.data.tables import Source


def cohort_from_omop(
    cdm: StrPath,
    period: str | float = "month",
    *,
    follow_up: Source | None = None,
    start: Any = None,
    end: Any = None,
    covariates: Sequence[str] = (),
    features: CodeList | None = None,
    descendants: bool = False,
    min_patients: int = 1,
    review: Source | None = None,
    phenotype: str = "relapsing",
    skip_empty: bool = False,
) -> EventCohort:
    """Count an OMOP CDM's conditions, drugs, procedures, devices, measurements and observations.

    Features are named by concept id. Follow-up defaults to the observation periods, and utilization
    is the number of visits that begin in the period. Other arguments are those of `cohort_from_events`.

    Args:
        cdm: A folder of CSV or Parquet tables, or a DuckDB file.
        descendants: A listed concept also counts its descendants in `concept_ancestor`.
    """
    length = Period.parse(period, dated=True)
    plan = Plan(
        ids=dict.fromkeys(("follow_up", "review"), "person_id"),
        follow_up=follow_up,
        start=start,
        end=end,
        covariates=covariates,
        min_patients=min_patients,
        review=review,
        phenotype=phenotype,
        skip_empty=skip_empty,
    )
    if descendants and features is None:
        raise InputError("Descendants count towards listed codes: give a list of features.")
    with connect() as database:
        omop, timed = Omop(database, cdm), not length.whole_days
        tables = [*EVENT_TABLES, "visit_occurrence", "observation_period"]
        plan.dropped.add_named("files", "not quite named as an OMOP table", omop.near_misses(tables))
        below = omop_descendants(omop) if descendants else None
        rows = omop.events(timed=timed).select("* REPLACE (nullif(code, '0') AS code)")
        visits = None
        if omop.has("visit_occurrence"):
            visits = omop.dated("visit_occurrence", None, "visit_start_date", False, timed)
        records = Records(rows, visits, observation_periods(omop, length, plan.dropped))
        if features is not None:
            records.features = partial(feature_matrix, read_code_list(features), below)
        return plan.build(records, length)


def observation_periods(omop: Omop, period: Period, dropped: Dropped) -> pd.DataFrame | None:
    if not omop.has("observation_period"):
        return None
    start, end = "observation_period_start_date", "observation_period_end_date"
    spans = omop.table("observation_period", {"person_id": "id", start: "time", end: "time"})
    spans = spans.select(f'person_id::VARCHAR AS patient, {start} AS start, {end} AS "end"').df()
    if spans.empty:
        return None
    known = spans["patient"].notna()
    if omop.has("person"):
        ids = omop.table("person", {"person_id": "id"}).select("person_id::VARCHAR AS patient")
        people = pd.Index(ids.df()["patient"])
        dropped.add_named("patients", "no observation period", people.difference(spans["patient"]))
        known &= spans["patient"].isin(people)
    dropped.add("observation periods", "no such person", (~known).sum())
    return spans.assign(end=period.through(period.moments(spans["end"], "observation_period")))[known]


def omop_descendants(cdm: Omop) -> Any:
    pairs = cdm.table(
        "concept_ancestor", {"ancestor_concept_id": "integer", "descendant_concept_id": "integer"}
    )
    pairs = pairs.select("ancestor_concept_id::VARCHAR AS code, descendant_concept_id::VARCHAR AS descendant")
    return lambda codes: pairs.join(cdm.database.from_df(codes), "code", how="semi").df()
