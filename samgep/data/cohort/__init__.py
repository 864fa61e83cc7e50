"""The study: counts and labels by patient and period, and the facts that go with them."""

from samgep.data.cohort._cohort import Cohort
from samgep.data.cohort._cohort_columns import Rows
from samgep.data.cohort._fact_columns import CHART_LABEL, FACT_COLUMNS
from samgep.data.cohort._observation import Observation, row_events, that_vary
from samgep.data.cohort._periods import DATES, DAY, DAYS_PER_YEAR, INSTANT, Moments, Period, midnight
from samgep.data.cohort._placeholders import DOUBTFUL, EARLIEST, LATEST, placeholders
from samgep.data.cohort._read_cohort import read_cohort
from samgep.data.cohort._searching import by_patient, ranges
from samgep.data.cohort._ties import tied
from samgep.data.cohort._timeline import Timeline

__all__ = [
    "CHART_LABEL",
    "DATES",
    "DAY",
    "DAYS_PER_YEAR",
    "DOUBTFUL",
    "EARLIEST",
    "FACT_COLUMNS",
    "INSTANT",
    "LATEST",
    "Cohort",
    "Moments",
    "Observation",
    "Period",
    "Rows",
    "Timeline",
    "by_patient",
    "midnight",
    "placeholders",
    "ranges",
    "read_cohort",
    "row_events",
    "that_vary",
    "tied",
]
