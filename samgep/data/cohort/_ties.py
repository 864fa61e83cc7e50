"""Times that differ only by rounding, such as 3 * 0.1 and 3 / 10, are one time."""

import numpy as np
import pandas as pd

from samgep._arrays import Floats

TOLERANCE = 1.5e-8  # of one step; R's survival package uses the same figure
_LAST_DIGITS = 1e-14  # of the largest time: text files keep 15 digits


def tied(times: Floats, step: float = 1.0) -> Floats:
    """The times, with each cluster of nearly equal ones replaced by its least. `step` is a usual interval."""
    codes, distinct = pd.factorize(times, sort=True)
    tolerance = max(TOLERANCE * step, _LAST_DIGITS * np.abs(distinct).max(initial=0))
    opens = np.diff(distinct, prepend=-np.inf) > tolerance
    return times if opens.all() else distinct[opens][np.cumsum(opens) - 1][codes]
