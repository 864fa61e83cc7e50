"""From a cohort's rows to event histories: the clock, first periods and partly read charts."""

from typing import Literal, get_args

import numpy as np
from scipy.stats import hypergeom

from samgep._arrays import Bools, Floats, Ints
from samgep._errors import InputError, listed
from samgep.chain import Posterior
from samgep.data import Cohort
from samgep.estimate._histories import Histories
from samgep.model import implied_labels

Clock = Literal["auto", "shared", "first_row", "delayed_entry"]
Outcome = Literal["first_event", "episodes", "rate"]

CLOCKS = {
    "shared": "Everyone is followed from the cohort's earliest time.",
    "first_row": "Time is counted from each patient's first row.",
    "delayed_entry": "Patients join the risk set at their first row.",
}
SHARED_START = 0.9
SELECTIVE_READING_P = 1e-3
LEAST_READ_SHARE = 0.25
MOST_UNSEEN_PERIODS = 0.05


def episode_starts(paths: Ints, cohort: Cohort) -> Bools:
    """Draws by rows: whether an episode begins there."""
    return (paths == 1) & (cohort.is_first | (np.roll(paths, 1, axis=1) == 0))


class FollowUp:
    """When each row's patient was at risk, and what the labels or a posterior say happened then."""

    def __init__(self, cohort: Cohort, onset: bool, clock: Clock, exclude_prevalent: bool) -> None:
        if clock not in get_args(Clock):
            raise InputError(f"clock must be one of {listed(get_args(Clock))}, not {clock!r}.")
        self.cohort, self.patient, self.first = cohort, cohort.row_patient, cohort.is_first
        self.labels = implied_labels(cohort, onset)
        entered = cohort.time[self.first]
        if clock == "auto":
            clock = "shared" if np.mean(entered == entered.min()) >= SHARED_START else "first_row"
        self.clock = clock
        # Rounding keeps ties that subtraction would break.
        self.stop = (cohort.time - entered[self.patient]).round(9) if clock == "first_row" else cohort.time
        self.last = self.stop[cohort.offsets[1:] - 1]
        opening = np.nextafter(self.stop, -np.inf) if clock == "delayed_entry" else -np.inf
        self.start = np.where(self.first, opening, np.roll(self.stop, 1))
        self.counted = ~(self.first & exclude_prevalent)

    def before(self, values: Floats) -> Floats:
        """Each row's previous value within its patient, and 0 for a first row."""
        return np.where(self.first, 0.0, np.roll(values, 1))

    def running(self, values: Floats | Bools) -> Floats:
        """Running sums within patients."""
        total = np.cumsum(values, dtype=float)
        return total - (total - values)[self.first][self.patient]

    def expected(self, outcome: Outcome, posterior: Posterior) -> Histories:
        """The histories that a posterior expects, over whole records."""
        if outcome == "first_event":
            so_far = posterior.cumulative_probability
            at_risk = 1 - self.before(so_far)
        else:
            so_far = posterior.expected_episodes
            at_risk = np.ones(len(so_far))
        return self._histories(at_risk, so_far - self.before(so_far))

    def observed(self, outcome: Outcome, weights: Floats) -> Histories:
        """The histories in the labels.

        A first event is censored at the first unread period. An episode can begin in any period
        whose own label and previous label were both read.
        """
        read, positive = ~np.isnan(self.labels), (self.labels == 1).astype(float)
        self._refuse_selective_reading("before", ~self.first, np.roll(read, 1))
        if outcome == "first_event":
            at_risk = (self.running(~read) == 0) & (self.before(self.running(positive)) == 0)
            return self._histories(at_risk.astype(float), at_risk * positive)
        self._refuse_selective_reading("after", ~np.roll(self.first, -1), np.roll(read, -1))
        known = (read & (self.first | np.roll(read, 1))).astype(float)
        if outcome == "rate":
            known *= self._stand_ins(known, weights[self.patient] * self.counted)
        return self._histories(known, known * positive * (1 - self.before(positive)))

    def _histories(self, at_risk: Floats, events: Floats) -> Histories:
        n_patients, counted = self.cohort.n_patients, self.counted
        return Histories(n_patients, self.patient, self.start, self.stop, at_risk * counted, events * counted)

    def _stand_ins(self, known: Floats, row_weights: Floats) -> Floats:
        """Rates vary along a record, so read periods stand in for unread ones at the same place in it."""
        place = np.arange(len(known)) - self.cohort.offsets[self.patient]
        present, read = np.bincount(place, row_weights), np.bincount(place, row_weights * known)
        unseen = present[read < LEAST_READ_SHARE * present].sum()
        if unseen > MOST_UNSEEN_PERIODS * present.sum():
            raise InputError(
                f"A rate needs charts read from end to end, but {unseen / present.sum():.0%} of the reviewed "
                "patients' periods lie where few charts were read. Label those periods, or cut every "
                "record to the periods that were read."
            )
        return np.minimum(
            np.divide(present, read, out=np.ones(len(read)), where=read > 0), 1 / LEAST_READ_SHARE
        )[place]

    def _refuse_selective_reading(self, side: str, has_neighbour: Bools, neighbour_read: Bools) -> None:
        """Fisher's exact test of whether unread periods cluster beside events."""
        rows = has_neighbour & ~np.isnan(self.labels)
        events, gaps = rows & (self.labels == 1), rows & ~neighbour_read
        both = events & gaps
        if (
            both.any()
            and hypergeom.sf(both.sum() - 1, rows.sum(), events.sum(), gaps.sum()) < SELECTIVE_READING_P
        ):
            lost = "times to the first event" if side == "before" else "episodes"
            raise InputError(
                f"Unlabelled periods come just {side} an event far more often than by chance, so {lost} "
                f"cannot be counted fairly. Label the periods {side} each event too, with 0 where nothing "
                f"happened.\nOne such event is in {self.cohort.describe_row(int(np.argmax(both)))}."
            )
