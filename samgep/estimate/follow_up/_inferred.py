"""Follow-up that runs from a patient's first code to their last.

It begins and ends on a code, so the events at those ends say nothing of how often events happen. Between
them, events come at their usual rate. A code may trail its event, so a whole edge is left out, not a day.
"""

import numpy as np

from samgep._arrays import Floats
from samgep._errors import InputError
from samgep.data.cohort import Timeline
from samgep.estimate.follow_up._base import Outcome
from samgep.estimate.follow_up._intervals import Intervals

# An edge is one period long, or this if it is less.
EDGE_DAYS = 31.0
# If the edges hold this share of the events more than their share of time, the events made the follow-up.
MOST_EXCESS, FEWEST_EDGE_EVENTS = 1 / 3, 5
CAUSE = "Follow-up was inferred from each patient's first and last code"
REMEDY = "Build the cohort with a follow-up table, or with a start and an end."


def without_edges(
    spans: Intervals, timeline: Timeline, entry: Floats, last: Floats, outcome: Outcome
) -> Intervals:
    """The spans, cut short at their inferred ends. Some may be left with no length."""
    edge = min(1.0, EDGE_DAYS / timeline.period_length) if timeline.dated else 1.0
    patient, start, stop = spans
    # A curve counts from the index, and an event there is prevalent like any other.
    if outcome in ("rate", "recurrences"):
        start = np.maximum(start, np.where(timeline.inferred_start, entry + edge, -np.inf)[patient])
    return Intervals(patient, start, np.minimum(stop, (last - edge * timeline.inferred_end)[patient]))


def refuse_made_by_events(events: int, events_kept: int, share_of_time_kept: float) -> None:
    if events - events_kept < FEWEST_EDGE_EVENTS:
        return
    if not events_kept or share_of_time_kept - events_kept / events > MOST_EXCESS:
        raise InputError(
            f"{CAUSE}, and {events - events_kept:,} of the {events:,} reviewed events lie at those ends, "
            f"so the time at risk is unknown. {REMEDY}"
        )


def refuse_rate_of_onsets() -> None:
    """A record often ends because of an onset, so leaving the edges out would lose the very events."""
    raise InputError(f"{CAUSE}, so the time at risk of an onset is unknown. {REMEDY}")
