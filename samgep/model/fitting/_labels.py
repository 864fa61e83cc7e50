"""What the labels must satisfy, and what they imply for each row."""

import numpy as np

from samgep._arrays import Floats
from samgep._errors import InputError
from samgep.data import Cohort
from samgep.model.fitting._chart_labels import last_rows


def require_both_classes(labels: Floats) -> None:
    if np.isnan(labels).all():
        raise InputError(
            "No row has a label. Name the label column, with 1 or 0 where a chart was reviewed, "
            "or start without labels from the main codes: surrogate= (--surrogate)."
        )
    for value, kind in ((1, "cases"), (0, "controls")):
        if not (labels == value).any():
            raise InputError(f"The label column has no {kind}: no row is {value}. Review more charts.")


def row_labels(cohort: Cohort, answers: Floats | None, onset: bool) -> Floats:
    """Until a one-label case is placed, its label stands on the last row that the answer covers."""
    from samgep.estimate import implied_labels

    labels = cohort.labels.copy()
    if answers is not None:
        labels[answers == 0] = 0
        last = last_rows(answers == 1, cohort.offsets)
        labels[last[last >= 0]] = 1
    return implied_labels(cohort.replaced(labels=labels), onset)
