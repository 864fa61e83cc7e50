"""Follow-up in a plain table: each row is one period at risk, and its event falls at the row's time."""

from dataclasses import replace

import numpy as np
import pandas as pd

from samgep._arrays import Bools, Floats
from samgep.data import Cohort
from samgep.estimate.estimators import Histories
from samgep.estimate.follow_up._base import ROUNDING, FollowUp, Length, Outcome, Rules, number, positions
from samgep.predictions import Predictions

CLOCKS = {
    "shared": "Everyone is followed from the cohort's earliest time.",
    "first_row": "Time is counted from each patient's first row.",
    "delayed_entry": "Patients join the risk set at their first row.",
}
SHARED_START = 0.9


class RowFollowUp(FollowUp):
    """A patient has one span, and is at risk from one row's time to the next."""

    def __init__(self, cohort: Cohort, rules: Rules) -> None:
        super().__init__(cohort, rules)
        entered, self.clock = cohort.time[self.first], rules.clock
        if self.clock == "auto":
            self.clock = "shared" if np.mean(entered == entered.min()) >= SHARED_START else "first_row"
        self.row_time = cohort.time
        if self.clock == "first_row":
            # Rounding keeps ties that subtraction would break.
            self.row_time = (cohort.time - entered[self.patient]).round(9)
        self.counted = ~(self.first & rules.exclude_prevalent)
        self.span_patient = np.arange(cohort.n_patients)
        self.span_start = np.nextafter(entered, -np.inf)
        if self.clock != "delayed_entry":
            self.span_start = np.full(cohort.n_patients, -np.inf)
        self.span_stop = self.row_time[cohort.offsets[1:] - 1]
        self.covariates = cohort.baseline.reset_index(drop=True)
        self.died = np.zeros(cohort.n_patients, dtype=bool)
        self.gap = 0.0 if rules.episode_gap is None else self.periods(rules.episode_gap, "episode_gap")

    @property
    def origin(self) -> float:  # type: ignore[override]
        """Periods numbered from 1 are taken to begin at 0."""
        earliest = float(self.row_time.min())
        return 0.0 if 0 < earliest <= self.cohort.period * (1 + ROUNDING) else earliest

    def observed(self, outcome: Outcome, chosen: Bools, weights: Floats, cuts: Floats) -> Histories:
        """A first event is censored at the first unread period.

        An episode can begin in any period whose own label and previous label were both read.
        """
        self.refuse_selective_reading(outcome)
        read, positive = self.read, (self.labels == 1).astype(float)
        if outcome == "first_event":
            free = (self.running(~read) == 0) & (self.before(self.running(positive)) == 0)
            return self._histories(outcome, chosen, free.astype(float), positive, cuts)
        at_risk = (read & (self.first | np.roll(read, 1))).astype(float)
        if outcome == "rate":
            at_risk *= self.stand_ins(at_risk, weights[self.patient] * self.counted)
        begins = positive * (1 - self.before(positive))
        if self.gap:
            latest = pd.Series(np.where(positive, self.row_time, -np.inf)).groupby(self.patient).cummax()
            since = self.row_time - np.where(self.first, -np.inf, np.roll(latest, 1))
            begins *= since >= self.gap * (1 - ROUNDING)
        if self._leaves_out_episodes(outcome):
            at_risk *= 1 - (positive - begins)
        return self._histories(outcome, chosen, at_risk, at_risk * begins, cuts)

    def expected(
        self, outcome: Outcome, chosen: Bools, predictions: Predictions | None, cuts: Floats
    ) -> Histories:
        at_risk: Floats = np.ones(len(self.first))
        if predictions is None:
            return self._histories(outcome, chosen, at_risk, np.zeros(len(at_risk)), cuts)
        first_only = outcome == "first_event"
        so_far = predictions.cumulative_probability if first_only else predictions.expected_episodes
        earlier = self.before(so_far)
        if first_only:
            at_risk -= earlier
        elif self._leaves_out_episodes(outcome):
            at_risk -= self.continuing(predictions)
        return self._histories(outcome, chosen, at_risk, so_far - earlier, cuts)

    def curve_times(self, members: Bools) -> Floats:
        return np.sort(pd.unique(self.row_time[members[self.patient] & self.counted]))

    def landing_times(self) -> Floats:
        return np.sort(pd.unique(self.row_time))

    def plain_starts(self, start: Floats) -> Floats:
        times = self.landing_times()
        return np.r_[times[0] - self.cohort.period, times][np.searchsorted(times, start, side="right")]

    def periods(self, length: Length, name: str) -> float:
        return number(length, name, " in the unit of the table's times (days, for dates)")

    def describe(self) -> list[str]:
        first = "are left out" if self.rules.exclude_prevalent else "count"
        return [
            "The table keeps no exact dates or deaths, so each row is one period and any exit is censoring.",
            CLOCKS[self.clock],
            f"Events in a patient's first period {first}.",
        ]

    def _leaves_out_episodes(self, outcome: Outcome) -> bool:
        return self.rules.exclude_episode_time and outcome in ("rate", "recurrences")

    def _histories(
        self, outcome: Outcome, chosen: Bools, at_risk: Floats, events: Floats, cuts: Floats
    ) -> Histories:
        rows = np.flatnonzero(chosen[self.patient] & self.counted & (at_risk > 0))
        patient, stop = self.patient[rows], self.row_time[rows]
        start = np.where(self.first[rows], self.span_start[patient], self.row_time[rows - 1])
        histories = Histories(
            int(chosen.sum()),
            positions(chosen)[patient],
            patient,
            start,
            stop,
            stop,
            at_risk[rows],
            events[rows],
        )
        # A rate counts each recorded period as one unit of person-time, and no skipped one.
        return replace(histories, start=stop - 1) if outcome == "rate" else histories.split(cuts)
