"""Who is in the cohort, and from when to when."""

import numpy as np
import pandas as pd
import pyarrow as pa

from samgep._arrays import Bools, Ints
from samgep._errors import InputError
from samgep.data.cohort import Moments, Observation, Period, ranges, that_vary
from samgep.data.events._spans import disjoint, shown
from samgep.data.tables import settle_ids

MOST_ROWS = 50_000_000


class FollowUp:
    """Each patient's spans of follow-up, and the periods in them.

    Every period from a patient's index date to their last end has a key; keys rise by patient, then time.
    """

    def __init__(self, spans: pd.DataFrame, patients: pd.DataFrame, period: Period) -> None:
        """The two tables that `settle_spans` gives."""
        ids = settle_ids(pa.array(list(spans["patient"]), pa.string())).to_pandas().array
        spans = spans.assign(patient=ids).sort_values(["patient", "start", "end"])
        covariates = spans.columns.drop(["patient", "start", "end"])
        spans = disjoint(spans, covariates, period)
        self.period = period
        self._owner, self.ids = pd.factorize(spans["patient"])
        self.patients = self.ids.astype(str)
        self._facts = patients.loc[self.patients]
        self._start, self._end = (period.moments(spans[name], "Follow-up") for name in ("start", "end"))
        self._first_span = np.flatnonzero(np.diff(self._owner, prepend=-1))
        self._last_span = np.append(self._first_span[1:], len(spans)) - 1
        self._covariates = spans[covariates].reset_index(drop=True)
        self.index_date = period.moments(self._facts["index"], "Follow-up")
        self.last_moment = np.maximum.reduceat(self._end, self._first_span)
        self._lengths = period.number(self.index_date, self.last_moment) + 1
        self._refuse_above(2**62, self._lengths.sum(dtype=float))
        self._offsets = np.cumsum(self._lengths) - self._lengths
        self._low, high = self.key(self._owner, self._start), self.key(self._owner, self._end) + 1
        self._low[1:] = np.maximum(
            self._low[1:], np.maximum.accumulate(high)[:-1]
        )  # spans may share a period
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

    def observation(self, keys: Ints) -> tuple[Observation, pd.DataFrame]:
        """The spans cut at the edges of the rows with these keys, and the covariates of each row.

        A row takes on the skipped periods after it, and a patient's first row also those before it.
        """
        period, owner = self.period, self._owner
        patients, numbers = self.locate(keys)
        origin = self.index_date[patients]
        opens = period.elapsed(origin, period.opening(origin, numbers))
        lowest, beyond = (np.searchsorted(patients, owner, side=side) for side in ("left", "right"))
        first, last = (
            np.maximum(np.searchsorted(keys, self.key(owner, moments), side="right") - 1, lowest)
            for moments in (self._start, self._end)
        )
        row, span = ranges(first, np.minimum(last + 1, beyond))
        start, end = (period.elapsed(self.index_date[owner], at)[span] for at in (self._start, self._end))
        stop = np.where(row == last[span], end, np.minimum(opens[np.minimum(row + 1, len(keys) - 1)], end))
        start = np.where(row == first[span], start, np.minimum(opens[row], stop))
        # With numeric times, a span that ends as a period opens touches its row for no time at all.
        kept = (stop > start) | ((np.bincount(row, stop - start) == 0)[row] & (np.diff(row, prepend=-1) > 0))
        pieces = pd.DataFrame({"row": row[kept], "start": start[kept], "stop": stop[kept]})
        covariates = self._covariates.iloc[span[kept]]
        facts = self._facts.iloc[np.unique(patients)].reset_index(drop=True)
        facts = facts.assign(read_start=-np.inf, read_stop=np.inf)
        observation = Observation(period, facts, pieces, that_vary(covariates, owner[span[kept]]))
        return observation, covariates.iloc[observation.first_pieces].reset_index(drop=True)

    def _refuse_above(self, most: int, rows: float) -> None:
        if rows > most:
            longest = np.argmax(self._lengths)
            first, last = shown(self.index_date[longest]), shown(self.last_moment[longest])
            raise InputError(
                f"The cohort would have {rows:,.0f} rows; the limit is {MOST_ROWS:,}. Patient "
                f"{self.patients[longest]} has the longest follow-up, from {first} to {last}. "
                "Give a longer period, a start or an end, or skip empty periods."
            )
