"""A cohort's follow-up in the user's own terms: dates, or the numbers of their table."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from samgep.data.cohort._periods import DAY, Moments, midnight

if TYPE_CHECKING:
    from samgep.data.cohort._cohort import Cohort


def follow_up_of(cohort: "Cohort") -> pd.DataFrame:
    """An end is the last day that was followed, or in a plain table the time of the last row."""
    first, last = cohort.offsets[:-1], cohort.offsets[1:] - 1
    start: Moments
    end: Moments
    if (observation := cohort.observation) is None:
        times = cohort.time if (dates := cohort.dates()) is None else dates
        start, end, died = times[first], times[last], np.zeros(cohort.n_patients, bool)
    else:
        period, index = observation.period, observation.patients["index"].to_numpy()
        row_start, row_stop = observation.row_bounds()
        start, end = period.moment(index, row_start[first]), period.moment(index, row_stop[last])
        if period.dated:
            end = np.where((end == midnight(end)) & (end > start), end - DAY, end)
        died = observation.patients["died"].to_numpy()
    return pd.DataFrame(
        {"patient": cohort.patients, "start": start, "end": end, "exit": np.where(died, "death", "censored")}
    )
