"""From a cohort to event histories: the clock, what counts as an event, and partly read charts."""

from samgep.data import Cohort
from samgep.estimate.follow_up._base import Clock, FollowUp, Length, Outcome, Rules, Times, thinned
from samgep.estimate.follow_up._exact import ExactFollowUp
from samgep.estimate.follow_up._intervals import OUTSIDE, Intervals, overlay
from samgep.estimate.follow_up._labels import implied_labels, one_answer_each
from samgep.estimate.follow_up._rows import RowFollowUp

__all__ = [
    "OUTSIDE",
    "Clock",
    "FollowUp",
    "Intervals",
    "Length",
    "Outcome",
    "Rules",
    "Times",
    "follow_up_of",
    "implied_labels",
    "one_answer_each",
    "overlay",
    "thinned",
]


def follow_up_of(cohort: Cohort, rules: Rules) -> FollowUp:
    """By exact times if the cohort keeps them, and else by its rows."""
    if cohort.timeline is None:
        return RowFollowUp(cohort, rules)
    return ExactFollowUp(cohort, cohort.timeline, rules)
