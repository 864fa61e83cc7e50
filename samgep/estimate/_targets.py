"""Curves, rates and shares, and how many reviewed charts and events each needs."""

from dataclasses import replace

import numpy as np

from samgep._arrays import Bools, Floats
from samgep._errors import InputError
from samgep.estimate import estimators
from samgep.estimate._correction import Estimate, Limits
from samgep.estimate._sample import Sample, Target
from samgep.estimate.estimators import Fit, Histories, Scale
from samgep.estimate.follow_up import FollowUp, thinned

FEWEST_AT_RISK = 5
FEWEST_WITH_EVENTS = 3
MOST_TIMES = 500


class Curve(Target):
    """Cumulative incidence or the mean number of episodes, for as long as enough charts are at risk."""

    def __init__(self, sample: Sample, follow_up: FollowUp, times: Floats | None) -> None:
        self._estimator = estimators.incidence if sample.outcome == "first_event" else estimators.mean_count
        usual = follow_up.curve_times(sample.group.members)
        if times is None:
            times = thinned(_supported(sample, usual, follow_up.grace), MOST_TIMES)
        else:
            _require_follow_up(sample, follow_up, times, usual)
        self.times = self.cuts = times
        self.index = {"time": times}

    def fit(self, histories: Histories, weights: Floats) -> Fit:
        return self._estimator(histories, weights, self.times)


class RestrictedMean(Curve):
    """The mean time alive and free of the event. Its interval is that of the share of time lost."""

    def __init__(self, sample: Sample, follow_up: FollowUp, times: Floats | None) -> None:
        super().__init__(sample, follow_up, times)
        self._origin = follow_up.origin
        if times is None or times[0] <= self._origin:
            raise InputError(f"A restricted mean needs times after {self._origin:g}, where the clock starts.")

    def fit(self, histories: Histories, weights: Floats) -> Fit:
        return estimators.share_of_time_lost(histories, weights, self.times, self._origin)

    def limits(self, estimate: Estimate, tail: float) -> Limits:
        lost, whole = estimate.interval(tail), self.times - self._origin
        return Limits(
            whole * (1 - lost.estimate), whole * lost.se, whole * (1 - lost.high), whole * (1 - lost.low)
        )


class Rate(Target):
    """Episodes per period of person-time."""

    def __init__(self, sample: Sample) -> None:
        if not sample.complete:
            sample.require_events(FEWEST_WITH_EVENTS, "a rate")
        self.index = {}

    def fit(self, histories: Histories, weights: Floats) -> Fit:
        return estimators.rate(histories, weights)


class PerPatient(Target):
    """The mean number of events in a patient's own follow-up: of first events, a proportion."""

    def __init__(self, scale: Scale) -> None:
        self.index, self._scale = {}, scale

    def fit(self, histories: Histories, weights: Floats) -> Fit:
        return estimators.mean_per_patient(histories, weights, self._scale)


class AtRisk(Target):
    """The share of patients at risk of a first event."""

    def __init__(self, times: Floats) -> None:
        self.index, self.cuts = {"time": times}, times

    def fit(self, histories: Histories, weights: Floats) -> Fit:
        return estimators.share_at_risk(histories, weights, self.cuts)


def one_row_each(follow_up: FollowUp, chosen: Bools, had: Floats) -> Histories:
    """Histories that say only whether each patient had an event."""
    span = follow_up.first_span[chosen]
    start, stop, count = follow_up.span_start[span], follow_up.span_stop[span], len(span)
    return Histories(count, np.arange(count), span, start, stop, stop, np.ones(count), had[chosen])


def _supported(sample: Sample, times: Floats, grace: float) -> Floats:
    """The times before the first at which too few reviewed charts are at risk."""
    if sample.complete:
        return times
    at_risk = sample.observed.present_at(times - grace)
    if at_risk[0] < FEWEST_AT_RISK:
        raise InputError(
            f"In {sample.name}, {at_risk[0]} reviewed charts are labelled and at risk at time "
            f"{times[0]:g}, where the curve begins; it needs at least {FEWEST_AT_RISK}."
        )
    return times[np.logical_and.accumulate(at_risk >= FEWEST_AT_RISK)]


def _require_follow_up(sample: Sample, follow_up: FollowUp, times: Floats, usual: Floats) -> None:
    """A curve is known only while enough charts tell whether their patients have had the event."""
    if len(times) > MOST_TIMES:
        raise InputError(f"A curve takes at most {MOST_TIMES} times, not {len(times):,}.")
    if times[0] < follow_up.origin:
        raise InputError(f"Time {times[0]:g} comes before {follow_up.origin:g}, where the clock starts.")
    observed, last = sample.observed, follow_up.last[sample.reviewed]
    if sample.outcome == "first_event":
        ended = observed.events > 0
        observed = replace(observed, stop=np.where(ended, last[observed.patient], observed.stop))
    asked = np.union1d(usual[usual < times[-1]], times)
    known = observed.present_at(asked - follow_up.grace)
    if sample.complete:
        if times[-1] > last.max() + follow_up.grace:
            raise InputError(
                f"In {sample.name}, follow-up ends at time {last.max():g}, so there is no estimate at "
                f"{times[-1]:g}. Times are in {follow_up.time_unit}."
            )
    elif (few := known < FEWEST_AT_RISK).any():
        first = int(np.argmax(few))
        advice = f"The last time with enough is {asked[first - 1]:g}" if first else "Review more charts"
        raise InputError(
            f"In {sample.name}, there is no estimate at time {times[-1]:g}: it needs {FEWEST_AT_RISK} "
            f"reviewed charts all the way, and {known[first]} are followed to time {asked[first]:g}. "
            f"{advice}. Times are in {follow_up.time_unit}."
        )
