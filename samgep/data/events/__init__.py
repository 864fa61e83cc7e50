"""Dated events, counted into a cohort."""

from samgep.data.cohort import DAY, Period
from samgep.data.events._build import cohort_from_events
from samgep.data.events._code_lists import CodeList, read_items as read_items
from samgep.data.events._database import (
    batches as batches,
    connect,
    load as load,
    load_events,
    patient_columns as patient_columns,
    quoted as quoted,
)
from samgep.data.events._dropped import Dropped as Dropped
from samgep.data.events._event_cohort import EventCohort
from samgep.data.events._features import (
    counted as counted,
    feature_names as feature_names,
    membership as membership,
    read_code_list,
    read_edges,
    with_keys as with_keys,
)
from samgep.data.events._meds import Trait as Trait, sex_of as sex_of
from samgep.data.events._plan import Plan as Plan
from samgep.data.events._records import Records as Records
from samgep.data.events._review import apply_review
from samgep.data.events._reviewers import describe_agreement as describe_agreement

__all__ = [
    "DAY",
    "CodeList",
    "EventCohort",
    "Period",
    "apply_review",
    "cohort_from_events",
    "connect",
    "load_events",
    "read_code_list",
    "read_edges",
]
