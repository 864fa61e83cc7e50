"""Cohorts, and the files, dated events and OMOP tables that they come from."""

from samgep.data._cohort import Cohort
from samgep.data._database import connect, load_events
from samgep.data._omop import Omop
from samgep.data._read_cohort import read_cohort
from samgep.data._tables import read_table, write_table

__all__ = ["Cohort", "Omop", "connect", "load_events", "read_cohort", "read_table", "write_table"]
