"""The study: counts and labels by patient and period, follow-up, and how the charts were drawn."""

from samgep.data.cohort._cohort import Cohort, review_design, within_memory
from samgep.data.cohort._design import Design
from samgep.data.cohort._facts import CHART_LABEL, FACT_COLUMNS
from samgep.data.cohort._guards import differing_trait, feature_sums as feature_sums
from samgep.data.cohort._log import (
    LOG_COLUMNS,
    LogSource,
    id_hashes as id_hashes,
    is_presumed,
    log_beside,
    read_log,
    sheet_columns,
)
from samgep.data.cohort._log_guards import refuse_passed_over
from samgep.data.cohort._parts import (
    ADJUDICATION_PROBABILITY,
    Adjudication,
    ChartLabels,
    FullRecords as FullRecords,
    Observation,
    row_events,
    that_vary,
)
from samgep.data.cohort._periods import (
    DATES,
    DAY,
    DAYS_PER_YEAR,
    DOUBTFUL,
    EARLIEST,
    INSTANT,
    LATEST,
    Moments,
    Period,
    by_patient,
    midnight,
    placeholders,
    ranges,
    tied,
)
from samgep.data.cohort._read import (
    StoredRows as StoredRows,
    read_cohort,
    with_log_beside as with_log_beside,
)
from samgep.data.cohort._records import Rows
from samgep.data.cohort._timeline import Timeline

__all__ = [
    "ADJUDICATION_PROBABILITY",
    "CHART_LABEL",
    "DATES",
    "DAY",
    "DAYS_PER_YEAR",
    "DOUBTFUL",
    "EARLIEST",
    "FACT_COLUMNS",
    "INSTANT",
    "LATEST",
    "LOG_COLUMNS",
    "Adjudication",
    "ChartLabels",
    "Cohort",
    "Design",
    "LogSource",
    "Moments",
    "Observation",
    "Period",
    "Rows",
    "Timeline",
    "by_patient",
    "differing_trait",
    "is_presumed",
    "log_beside",
    "midnight",
    "placeholders",
    "ranges",
    "read_cohort",
    "read_log",
    "refuse_passed_over",
    "review_design",
    "row_events",
    "sheet_columns",
    "that_vary",
    "tied",
    "within_memory",
]
