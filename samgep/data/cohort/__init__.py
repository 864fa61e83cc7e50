"""The study: counts and labels by patient and period, and the facts that go with them."""

from samgep.data.cohort._cohort import Cohort
from samgep.data.cohort._cohort_columns import Rows
from samgep.data.cohort._read_cohort import read_cohort

__all__ = ["Cohort", "Rows", "read_cohort"]
