"""What follow-up by rows and by exact times have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, get_args

import numpy as np
import pandas as pd

from samgep._arrays import Bools, Floats, Ints
from samgep._errors import InputError, listed
from samgep.data import Cohort
from samgep.estimate.estimators import Histories
from samgep.estimate.follow_up._intervals import Intervals
from samgep.estimate.follow_up._labels import implied_labels
from samgep.predictions import Predictions

Clock = Literal["auto", "shared", "first_row", "delayed_entry"]
Outcome = Literal["first_event", "episodes", "recurrences", "rate"]
"""What histories are for: first events, the mean number of episodes, their hazard, or their rate."""
Length = float | str
Times = Length | Sequence[Length] | Floats

SELECTIVE_READING_P = 1e-3
LEAST_READ_SHARE = 0.25
MOST_UNSEEN_PERIODS = 0.05
# Times that differ by less than this share of their size differ only by rounding.
ROUNDING = 1e-9


@dataclass(frozen=True)
class Rules:
    """The user's choices of how time and events are counted. `Analysis` describes them."""

    phenotype: str = "relapsing"
    clock: Clock = "auto"
    exclude_prevalent: bool = False
    competing_exits: bool = True
    episode_gap: Length | None = None
    exclude_episode_time: bool = False

    def __post_init__(self) -> None:
        if self.clock not in get_args(Clock):
            raise InputError(f"clock must be one of {listed(get_args(Clock))}, not {self.clock!r}.")
        if self.phenotype not in ("relapsing", "onset"):
            raise InputError(f"phenotype must be 'relapsing' or 'onset', not {self.phenotype!r}.")

    @property
    def onset(self) -> bool:
        return self.phenotype == "onset"


class FollowUp(ABC):
    """When each patient was at risk, and what the labels or the predictions say happened then.

    A span is a stretch of one patient's follow-up, (start, stop], in which no covariate changes.
    """

    span_patient: Ints
    span_start: Floats
    span_stop: Floats
    covariates: pd.DataFrame
    """One row per span."""
    died: Bools
    """Whether each patient's follow-up ends with a competing exit."""
    row_time: Floats
    """When an event that is known only by its row is taken to fall."""
    dated_events = Intervals(np.empty(0, dtype=int), np.empty(0), np.empty(0))
    """The reviewed episodes whose exact times are kept."""
    origin: float
    """Where the clock starts."""
    grace = 0.0
    """How far follow-up may fall short of a time and still count as reaching it."""
    time_unit = "the unit of the table's own times"
    periods_per_year: float | None = None

    def __init__(self, cohort: Cohort, rules: Rules) -> None:
        self.cohort, self.rules = cohort, rules
        self.patient, self.first = cohort.row_patient, cohort.is_first
        self.labels = implied_labels(cohort, rules.onset)
        self.read = ~np.isnan(self.labels)
        self.fully_read = np.logical_and.reduceat(self.read, cohort.offsets[:-1])

    @abstractmethod
    def observed(self, outcome: Outcome, chosen: Bools, weights: Floats, cuts: Floats) -> Histories:
        """The histories in the chosen patients' charts, with no row that runs across one of `cuts`."""

    @abstractmethod
    def expected(
        self, outcome: Outcome, chosen: Bools, predictions: Predictions | None, cuts: Floats
    ) -> Histories:
        """The histories that predictions expect over whole records; without any, those of no events."""

    @abstractmethod
    def curve_times(self, members: Bools) -> Floats:
        """The times at which these patients' curves are given by default."""

    @abstractmethod
    def describe(self) -> list[str]:
        """The rules in force, as sentences."""

    @abstractmethod
    def periods(self, length: Length, name: str) -> float:
        """A number, or a length such as "2 years", on the clock's scale. `name` is the setting's."""

    @abstractmethod
    def landing_times(self) -> Floats:
        """The distinct times at which something can happen."""

    @abstractmethod
    def plain_starts(self, start: Floats) -> Floats:
        """Starts that other software can use: finite, and more than an instant before any stop."""

    def records(self, outcome: Outcome, chosen: Bools) -> Histories:
        """The chosen patients' follow-up, as if none had an event."""
        return self.expected(outcome, chosen, None, np.empty(0))

    @cached_property
    def first_span(self) -> Ints:
        return np.flatnonzero(np.diff(self.span_patient, prepend=-1))

    @cached_property
    def last_span(self) -> Ints:
        return np.flatnonzero(np.diff(self.span_patient, append=-1))

    @cached_property
    def last(self) -> Floats:
        """When each patient's follow-up ends."""
        return self.span_stop[self.last_span]

    def times(self, wanted: Times) -> Floats:
        """The user's times, sorted. One that misses a recorded time only by rounding becomes that time."""
        given = np.atleast_1d(np.asarray(wanted, dtype=object))
        if given.ndim != 1 or not len(given):
            raise InputError(f"times must be a list of times, such as [12, 24], not {wanted!r}.")
        times = np.array([self.periods(time, "times") for time in given])
        known, slack = self.landing_times(), ROUNDING * np.maximum(np.abs(times), 1)
        nearest = known[np.minimum(np.searchsorted(known, times - slack), len(known) - 1)]
        return np.unique(np.where(np.abs(nearest - times) <= slack, nearest, times))

    def before(self, values: Floats) -> Floats:
        """Each row's previous value within its patient, and 0 for a first row."""
        return np.where(self.first, 0.0, np.roll(values, 1))

    def running(self, values: Floats | Bools) -> Floats:
        """Running sums within patients."""
        total = np.cumsum(values, dtype=float)
        return total - (total - values)[self.first][self.patient]

    def continuing(self, predictions: Predictions) -> Floats:
        """Each row's chance of lying within an episode that began earlier."""
        begins = predictions.expected_episodes - self.before(predictions.expected_episodes)
        return np.clip(predictions.probability - begins, 0, 1)

    def stand_ins(self, known: Floats, row_weights: Floats) -> Floats:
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

    def refuse_selective_reading(self, outcome: Outcome) -> None:
        """Unread periods must not cluster beside events. After a first event they do not matter to it."""
        self._refuse_gaps_beside_events("before", ~self.first & ~np.roll(self.read, 1), ~self.first)
        if outcome != "first_event":
            has_next = ~np.roll(self.first, -1)
            self._refuse_gaps_beside_events("after", has_next & ~np.roll(self.read, -1), has_next)

    def _refuse_gaps_beside_events(self, side: str, beside_gap: Bools, has_neighbour: Bools) -> None:
        """Fisher's exact test."""
        rows = has_neighbour & self.read
        events, gaps = rows & (self.labels == 1), rows & beside_gap
        if not (both := events & gaps).any():
            return
        from scipy.stats import hypergeom

        if hypergeom.sf(both.sum() - 1, rows.sum(), events.sum(), gaps.sum()) < SELECTIVE_READING_P:
            lost = "times to the first event" if side == "before" else "episodes"
            raise InputError(
                f"Unlabelled periods come just {side} an event far more often than by chance, so {lost} "
                f"cannot be counted fairly. Label the periods {side} each event too, with 0 where nothing "
                f"happened.\nOne such event is in {self.cohort.describe_row(int(np.argmax(both)))}."
            )


def number(value: object, name: str, hint: str = "") -> float:
    """A setting that must be a finite number, which the command line gives as text."""
    try:
        if np.isfinite(result := float(value)):  # type: ignore[arg-type]
            return result
    except (TypeError, ValueError):
        pass
    raise InputError(f"{name} must be a number{hint}, not {value!r}.")


def positions(chosen: Bools) -> Ints:
    """Each chosen patient's number among the chosen."""
    return np.cumsum(chosen) - 1


def thinned(times: Floats, most: int) -> Floats:
    """At most `most` of the times, evenly spread, with the first and the last."""
    return times[np.linspace(0, len(times) - 1, min(len(times), most)).round().astype(int)]
