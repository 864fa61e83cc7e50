"""An OMOP CDM becomes a cohort."""

from collections.abc import Sequence
from typing import Any

from samgep._files import StrPath
from samgep.data.events import _features, _spans
from samgep.data.events._database import connect
from samgep.data.events._event_cohort import EventCohort
from samgep.data.events._features import CodeList
from samgep.data.events._omop import EVENT_TABLES, Omop
from samgep.data.events._periods import Period
from samgep.data.events._plan import Plan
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
    plan = Plan(follow_up, (start, end), covariates, min_patients, review, phenotype, skip_empty, "person_id")
    plan.list_codes(features, ("concept_id", "concept", "code"), descendants)
    with connect() as database:
        omop, timed = Omop(database, cdm), not length.whole_days
        tables = [*EVENT_TABLES, "visit_occurrence", "observation_period"]
        plan.dropped.add_named("files", "not quite named as an OMOP table", omop.near_misses(tables))
        below = _features.omop_descendants(omop) if descendants else None
        rows = omop.events(timed=timed).select("* REPLACE (nullif(code, '0') AS code)")
        visits = None
        if omop.has("visit_occurrence"):
            visits = omop.dated("visit_occurrence", None, "visit_start_date", False, timed)
        parts = plan.tally(
            rows, visits, _spans.observation_periods(omop, length, plan.dropped), below, length
        )
    return plan.cohort(*parts)
