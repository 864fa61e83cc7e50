"""Who is in the cohort, and from when to when."""

import numpy as np
import pandas as pd
import pyarrow as pa

from samgep._arrays import Bools, Ints
from samgep._errors import InputError
from samgep.data.events._periods import Moments, Period
from samgep.data.tables import settle_ids

MOST_ROWS = 50_000_000


class FollowUp:
    """Each patient's spans of follow-up, and the periods in them.

    Every period from a patient's index date to their last end has a key; keys rise by patient, then time.
    """

    def __init__(self, spans: pd.DataFrame, period: Period) -> None:
        """`spans` has a patient as text, a start and an inclusive end; its other columns are covariates."""
        ids = settle_ids(pa.array(list(spans["patient"]), pa.string())).to_pandas().array
        spans = spans.assign(patient=ids).sort_values(["patient", "start"])
        self.period = period
        self._owner, self.ids = pd.factorize(spans["patient"])
        self.patients = self.ids.astype(str)
        self._start, self._end = (period.moments(spans[name], "Follow-up") for name in ("start", "end"))
        self._first_span = np.flatnonzero(np.diff(self._owner, prepend=-1))
        self._last_span = np.append(self._first_span[1:], len(spans)) - 1
        self.covariates = spans.iloc[self._first_span].drop(columns=["patient", "start", "end"])
        self.index_date = self._start[self._first_span]
        self.last_moment = np.maximum.reduceat(self._end, self._first_span)
        self._lengths = period.number(self.index_date, self.last_moment) + 1
        self._refuse_above(2**62, self._lengths.sum(dtype=float))
        self._offsets = np.cumsum(self._lengths) - self._lengths
        self._low, high = self.key(self._owner, self._start), self.key(self._owner, self._end) + 1
        self._low[1:] = np.maximum(self._low[1:], np.maximum.accumulate(high)[:-1])  # spans may overlap
        self._sizes = np.maximum(high - self._low, 0)
        self.n_periods = int(self._sizes.sum())

    def key(self, patients: Ints, moments: Moments) -> Ints:
        return self._offsets[patients] + self.period.number(self.index_date[patients], moments)

    def locate(self, keys: Ints) -> tuple[Ints, Ints]:
        """The patient and the period number of each key."""
        patients = np.searchsorted(self._offsets, keys, side="right") - 1
        return patients, keys - self._offsets[patients]

    def covers(self, patients: Ints, moments: Moments) -> Bools:
        span = self._first_span[patients]
        later = np.arange(len(span))
        while len(later):
            later = later[
                (span[later] < self._last_span[patients[later]]) & (moments[later] > self._end[span[later]])
            ]
            span[later] += 1
        return (self._start[span] <= moments) & (moments <= self._end[span])

    def all_keys(self) -> Ints:
        """Every period that overlaps a span."""
        self._refuse_above(MOST_ROWS, self.n_periods)
        return np.repeat(self._low - (np.cumsum(self._sizes) - self._sizes), self._sizes) + np.arange(
            self.n_periods
        )

    def _refuse_above(self, most: int, rows: float) -> None:
        if rows > most:
            longest = np.argmax(self._lengths)
            first, last = (
                str(moments[longest]).partition("T")[0] for moments in (self.index_date, self.last_moment)
            )
            raise InputError(
                f"The cohort would have {rows:,.0f} rows; the limit is {MOST_ROWS:,}. Patient "
                f"{self.patients[longest]} has the longest follow-up, from {first} to {last}. "
                "Give a longer period, a start or an end, or skip empty periods."
            )
