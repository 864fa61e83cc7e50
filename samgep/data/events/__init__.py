"""Dated events and OMOP tables, counted into a cohort."""

from samgep.data.events._build import cohort_from_events
from samgep.data.events._build_omop import cohort_from_omop
from samgep.data.events._database import connect, load_events
from samgep.data.events._event_cohort import EventCohort
from samgep.data.events._features import CodeList, read_code_list, read_edges
from samgep.data.events._omop import EVENT_TABLES, Omop, is_omop
from samgep.data.events._periods import DAY, Period

__all__ = [
    "DAY",
    "EVENT_TABLES",
    "CodeList",
    "EventCohort",
    "Omop",
    "Period",
    "cohort_from_events",
    "cohort_from_omop",
    "connect",
    "is_omop",
    "load_events",
    "read_code_list",
    "read_edges",
]
