"""What the labels must satisfy."""

import numpy as np

from samgep._arrays import Floats
from samgep._errors import InputError


def require_both_classes(labels: Floats) -> None:
    if np.isnan(labels).all():
        raise InputError(
            "No row has a label. Name the label column, with 1 or 0 where a chart was reviewed, "
            "or start without labels from the main codes: surrogate= (--surrogate)."
        )
    for value, kind in ((1, "cases"), (0, "controls")):
        if not (labels == value).any():
            raise InputError(f"The label column has no {kind}: no row is {value}. Review more charts.")
