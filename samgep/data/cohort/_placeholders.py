"""Dates that databases write where they have none, such as 1900-01-01 and 9999-12-31."""

import numpy as np

from samgep._arrays import Bools
from samgep.data.cohort._periods import DATES, DAY, Moments, midnight

# No health record lies outside these. Records shifted to hide identities, such as MIMIC's, reach 2210.
EARLIEST, LATEST = np.array(["1901-01-02", "2262-01-01"], DATES)
# Real days that also serve as the zero or the ceiling of a date type (Excel for Mac, SAS, Unix,
# SQL Server), or as a round "never".
DOUBTFUL = np.array(
    [
        *("1904-01-01", "1960-01-01", "1969-12-31", "1970-01-01", "2038-01-19", "2079-06-06"),
        *("2049-12-31", "2050-01-01", "2050-12-31", "2099-01-01", "2099-12-31", "2100-01-01"),
        *("2100-12-31", "2199-12-31", "2200-01-01"),
    ],
    DATES,
)
_ISOLATION = 3 * 365 * DAY


def placeholders(dates: Moments, others: Moments | None = None) -> Bools:
    """Which of the dates are placeholders.

    A doubtful day is one only if it lies years outside the range of all ordinary dates, here and in `others`.
    """
    ordinary = ordinary_dates(dates if others is None else np.concatenate([dates, others]))
    impossible = (dates < EARLIEST) | (dates >= LATEST)
    if not len(ordinary):
        return impossible
    isolated = (dates < ordinary.min() - _ISOLATION) | (dates > ordinary.max() + _ISOLATION)
    return impossible | (isolated & np.isin(midnight(dates), DOUBTFUL))


def ordinary_dates(dates: Moments) -> Moments:
    return dates[(dates >= EARLIEST) & (dates < LATEST) & ~np.isin(midnight(dates), DOUBTFUL)]
