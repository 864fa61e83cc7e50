"""Cohorts, and the files, dated events and OMOP tables that they come from."""

from samgep.data._build import cohort_from_events, cohort_from_omop
from samgep.data._cohort import Cohort
from samgep.data._database import connect, load_events
from samgep.data._event_cohort import EventCohort
from samgep.data._features import read_edges
from samgep.data._omop import Omop, is_omop
from samgep.data._read_cohort import read_cohort
from samgep.data._tables import read_table
from samgep.data._writer import write_table

__all__ = [
    "Cohort",
    "EventCohort",
    "Omop",
    "cohort_from_events",
    "cohort_from_omop",
    "connect",
    "is_omop",
    "load_events",
    "read_cohort",
    "read_edges",
    "read_table",
    "write_table",
]
