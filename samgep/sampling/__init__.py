"""How the charts were drawn: the review log, each chart's weight, and the guards against selection."""

from samgep.sampling._design import Design, review_design
from samgep.sampling._frame import frame_columns as frame_columns
from samgep.sampling._log import (
    LogSource as LogSource,
    has_labels as has_labels,
    patient_positions as patient_positions,
    read_log as read_log,
)

__all__ = ["Design", "review_design"]
