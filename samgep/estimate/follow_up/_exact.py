"""Follow-up by exact times: reviewed events at their dates, and predictions spread over their periods."""

from functools import cached_property

import numpy as np
import pandas as pd

from samgep._arrays import Bools, Floats, Ints
from samgep._errors import InputError
from samgep.data import Cohort
from samgep.data.cohort import Period, Timeline, tied
from samgep.estimate.estimators import Histories, cut_intervals
from samgep.estimate.follow_up import _inferred
from samgep.estimate.follow_up._base import (
    ROUNDING,
    FollowUp,
    Length,
    Outcome,
    Rules,
    number,
    positions,
    thinned,
)
from samgep.estimate.follow_up._intervals import OUTSIDE, Intervals, just_before, overlay
from samgep.predictions import Predictions

# Twelve calendar months can be this many days short of twelve months of mean length.
CALENDAR_SLACK_DAYS = 3.0
# Predictions are spread over a grid. Any grid is valid, so a large cohort gets a coarse one.
GRID_TIMES, FEWEST_GRID_TIMES, MOST_PIECES = 40, 8, 4_000_000


class ExactFollowUp(FollowUp):
    """Time is in periods since each patient's index. With delayed entry, dates count from the first one."""

    def __init__(self, cohort: Cohort, timeline: Timeline, rules: Rules) -> None:
        super().__init__(cohort, rules)
        self.timeline, self.periods_per_year = timeline, timeline.periods_per_year
        unit = timeline.unit or f"{timeline.period_length:g}"
        self.time_unit = f"periods of {unit if unit[0].isdigit() else f'one {unit}'}"
        self._trims_edges = timeline.inferred and not rules.onset
        self.delayed = rules.clock == "delayed_entry"
        self._shift = timeline.origin - timeline.origin.min() * timeline.dated
        spans, events = timeline.spans, timeline.events
        self.span_patient, patient = spans["patient"].to_numpy(), events["patient"].to_numpy()
        start, self.span_stop, begun, ended, self._row_start, self._row_stop = self._on_clock(
            (self.span_patient, spans["start"].to_numpy()),
            (self.span_patient, spans["stop"].to_numpy()),
            (patient, events["start"].to_numpy()),
            (patient, events["end"].to_numpy()),
            (self.patient, timeline.row_start),
            (self.patient, timeline.row_stop),
        )
        self.origin = float(start.min()) if self.delayed else 0.0
        self._entry = start[self.first_span]
        self.dated_events, self._prevalent = self._merged(
            Intervals(patient, begun, ended), events["prevalent"].to_numpy()
        )
        # An event at the very start of follow-up needs its patient at risk then, with all who start together.
        early = (self._entry == 0) & (not self.delayed)
        early[patient[begun <= self._entry[patient]]] = True
        self.span_start = start.copy()
        self.span_start[self.first_span[early]] = just_before(self._entry[early])
        shift = self._shift * self.delayed
        self._read_windows = Intervals(
            np.arange(cohort.n_patients), timeline.read_start + shift, timeline.read_stop + shift
        )
        self.covariates = timeline.span_covariates.reset_index(drop=True)
        self.died = (timeline.exit == "death") & rules.competing_exits
        if timeline.unit and Period.parse(timeline.unit, True).months:
            self.grace = CALENDAR_SLACK_DAYS / timeline.period_length

    @property
    def row_time(self) -> Floats:  # type: ignore[override]
        """The middle of the part of each period that was followed."""
        return (self._row_start + np.minimum(self._row_stop, self.last[self.patient])) / 2

    def observed(self, outcome: Outcome, chosen: Bools, weights: Floats, cuts: Floats) -> Histories:
        self.refuse_selective_reading(outcome)
        if outcome == "rate" and self.rules.onset and self.timeline.inferred:
            _inferred.refuse_rate_of_onsets()
        spans, span = self._spans(outcome, chosen)
        own = chosen[self.dated_events.patient]
        episodes, counts = self.dated_events.take(own), ~(self._prevalent[own] & self.rules.exclude_prevalent)
        begins = Intervals(episodes.patient, just_before(episodes.start), episodes.start).take(counts)
        partly = bool((chosen & ~self.fully_read).any())
        rows = np.flatnonzero(chosen[self.patient] & partly)
        layers = spans, begins, episodes, self._rows(rows), self._read_windows.take(chosen)
        pieces, (in_span, in_begin, in_episode, in_row, in_window) = overlay(*layers)
        events, at_risk = in_begin != OUTSIDE, 1.0 * (in_window != OUTSIDE)
        if partly:
            at_risk *= self._read_share(outcome, weights)[rows[in_row]]
        if outcome == "first_event":
            over = pd.Series(events | (at_risk == 0)).groupby(pieces.patient).cumsum().to_numpy() - events > 0
            at_risk *= ~over & ~np.isin(pieces.patient, episodes.patient[~counts])
        elif self._leaves_out_episodes(outcome):
            at_risk *= in_episode == OUTSIDE
        if self._trims_edges:
            followed = (self.span_stop - self.span_start)[chosen[self.span_patient]].sum()
            kept = (spans.stop - spans.start).sum() / followed
            _inferred.refuse_made_by_events(int(counts.sum()), int(events.sum()), kept)
        # An event's own instant is joined to the stretch before it, so that every row has a length.
        joins = events & (in_span == np.roll(in_span, 1)) & (at_risk == np.roll(at_risk, 1))
        joins &= ~pieces.opens & ~np.roll(events, 1)
        pieces = pieces._replace(start=np.where(joins, np.roll(pieces.start, 1), pieces.start))
        at_risk *= ~np.roll(joins, -1)
        alive_till_then = at_risk * ~(events & (outcome == "first_event"))
        return self._histories(
            chosen, span[in_span], pieces, pieces.stop, at_risk, at_risk * events, alive_till_then
        ).split(cuts)

    def expected(
        self, outcome: Outcome, chosen: Bools, predictions: Predictions | None, cuts: Floats
    ) -> Histories:
        spans, span = self._spans(outcome, chosen)
        if predictions is not None and outcome != "rate":
            cuts = self._grid(cuts)
        within, start, stop = cut_intervals(spans.start, spans.stop, cuts)
        pieces = Intervals(spans.patient[within], start, stop)
        at_risk: Floats = np.ones(len(stop))
        if predictions is None:
            return self._histories(chosen, span[within], pieces, stop, at_risk, 0 * at_risk, at_risk)
        first_only = outcome == "first_event"
        so_far = predictions.cumulative_probability if first_only else predictions.expected_episodes
        earlier, later = self._spread(so_far, pieces)
        if self.rules.exclude_prevalent and self.rules.onset:
            prevalent = so_far[self.first][pieces.patient]
            earlier, later = np.maximum(earlier, prevalent), np.maximum(later, prevalent)
        if first_only:
            at_risk -= earlier
        elif self._leaves_out_episodes(outcome):
            inside = self._spread(
                self.running(self.continuing(predictions) * self.timeline.person_time), pieces
            )
            at_risk -= np.minimum((inside[1] - inside[0]) / np.maximum(stop - start, ROUNDING), 1)
        middle = np.maximum((start + stop) / 2, np.nextafter(start, np.inf))
        survivors = 1 - later if first_only else at_risk
        return self._histories(chosen, span[within], pieces, middle, at_risk, later - earlier, survivors)

    def curve_times(self, members: Bools) -> Floats:
        """The ends of whole periods; if nobody was followed for one, the quartiles of follow-up."""
        last = self.last[members].max()
        whole = np.arange(np.floor(self._entry[members].min()) + 1, np.floor(last + self.grace) + 1)
        return whole if len(whole) else np.unique(np.quantile(self.last[members], (0.25, 0.5, 0.75)))

    def landing_times(self) -> Floats:
        return np.union1d(pd.unique(self.span_stop), self.dated_events.start)

    def plain_starts(self, start: Floats) -> Floats:
        """A start just before an event moves back to the previous time; any other, up to its own."""
        times = np.union1d(self.landing_times(), self._entry)
        position = np.searchsorted(times, start, side="right")
        following = np.append(times, np.inf)[position]
        moved = np.where(
            np.isin(following, self.dated_events.start), np.r_[times[0] - 1, times][position], following
        )
        return np.where(just_before(following) <= start, moved, start)

    def periods(self, length: Length, name: str) -> float:
        """A plain number is a number of periods."""
        if isinstance(length, str) and length.strip()[-1:].isalpha():
            return self._length(length, name)
        return number(length, name)

    def describe(self) -> list[str]:
        since = (
            "on one axis, which patients join at their index"
            if self.delayed
            else "since each patient's index"
        )
        sentences = [
            f"Time is in {self.time_unit}, {since}.",
            f"Events at the index {'are left out' if self.rules.exclude_prevalent else 'count'}.",
        ]
        if deaths := int((self.timeline.exit == "death").sum()):
            role = "compete with the phenotype" if self.rules.competing_exits else "count as censoring"
            sentences.append(f"{deaths:,} deaths {role}.")
        if self.timeline.inferred:
            trimmed = ", so its edges are left out" if self._trims_edges else ""
            sentences.append(f"Follow-up was inferred from the codes{trimmed}.")
        return sentences

    def _length(self, length: Length, name: str) -> float:
        """In periods. As for the period itself, a plain number is in days or in the times' own unit."""
        try:
            return Period.parse(length, self.timeline.dated).mean_length / self.timeline.period_length
        except InputError:
            lengths = (
                " or a length such as '30 days'" if self.timeline.dated else ", as the cohort has no dates"
            )
            raise InputError(f"{name} must be a positive number{lengths}, not {length!r}.") from None

    def _on_clock(self, *parts: tuple[Ints, Floats]) -> list[Floats]:
        """Elapsed times as the clock shows them."""
        if not self.delayed:
            return [times.astype(float) for _, times in parts]
        moved = tied(np.concatenate([times + self._shift[patient] for patient, times in parts]))
        return np.split(moved, np.cumsum([len(times) for _, times in parts])[:-1])

    def _merged(self, events: Intervals, prevalent: Bools) -> tuple[Intervals, Bools]:
        """An event that begins less than the gap after the end of another is part of the same episode."""
        gap = self.rules.episode_gap
        if not gap:
            return events, prevalent
        least = self._length(gap, "episode_gap")
        new = events.opens | (events.start - np.roll(events.stop, 1) >= least * (1 - ROUNDING))
        return Intervals(events.patient[new], events.start[new], events.stop[np.roll(new, -1)]), prevalent[
            new
        ]

    def _spans(self, outcome: Outcome, chosen: Bools) -> tuple[Intervals, Ints]:
        """The chosen patients' spans, and their positions among all spans."""
        span = np.flatnonzero(chosen[self.span_patient])
        spans = Intervals(self.span_patient, self.span_start, self.span_stop).take(span)
        if self._trims_edges:
            spans = _inferred.without_edges(spans, self.timeline, self._entry, self.last, outcome)
        return spans.take(spans.stop > spans.start), span[spans.stop > spans.start]

    def _rows(self, rows: Ints) -> Intervals:
        """These rows' periods, stretched to leave no time out: skipped time joins the row before."""
        is_last = np.roll(self.first, -1)[rows]
        start = np.where(self.first[rows], -np.inf, self._row_start[rows])
        return Intervals(
            self.patient[rows], start, np.where(is_last, np.inf, np.roll(self._row_start, -1)[rows])
        )

    def _read_share(self, outcome: Outcome, weights: Floats) -> Floats:
        read = self.read.astype(float)
        return read * self.stand_ins(read, weights[self.patient]) if outcome == "rate" else read

    def _leaves_out_episodes(self, outcome: Outcome) -> bool:
        """After an onset there can be no other, so that time is never at risk."""
        return (self.rules.exclude_episode_time or self.rules.onset) and outcome in ("rate", "recurrences")

    def _grid(self, needed: Floats) -> Floats:
        most = max(MOST_PIECES // len(self.span_stop), FEWEST_GRID_TIMES)
        whole = self.curve_times(np.ones(self.cohort.n_patients, dtype=bool))
        further = min(max(most - len(needed), 0), GRID_TIMES)
        return np.union1d(thinned(needed, most), thinned(whole, further))

    @cached_property
    def _stacked(self) -> tuple[Floats, Floats]:
        """A shift that puts each patient's times after the previous patient's, and the rows' moved ends."""
        width = np.ceil(self._row_stop.max() - self._row_start.min()) + 1
        shift = np.arange(self.cohort.n_patients) * width
        return shift, self._row_stop + shift[self.patient]

    def _spread(self, so_far: Floats, pieces: Intervals) -> tuple[Floats, Floats]:
        """A running total by rows at the pieces' starts and stops. It rises evenly within a period."""
        (shift, row_stops), offsets, patient = self._stacked, self.cohort.offsets, pieces.patient

        def at(times: Floats) -> Floats:
            row = np.searchsorted(row_stops, times + shift[patient])
            row = np.clip(row, offsets[patient], offsets[patient + 1] - 1)
            start, stop = self._row_start[row], np.minimum(self._row_stop[row], self.last[patient])
            left = np.clip((stop - times) / np.maximum(stop - start, ROUNDING), 0, 1)
            return so_far[row] - left * (so_far[row] - np.where(self.first[row], 0.0, so_far[row - 1]))

        return at(pieces.start), at(pieces.stop)

    def _histories(
        self,
        chosen: Bools,
        span: Ints,
        pieces: Intervals,
        event_time: Floats,
        at_risk: Floats,
        events: Floats,
        may_die: Floats,
    ) -> Histories:
        patient, start, stop = pieces
        deaths = may_die * (self.died[patient] & (stop == self.last[patient])) if self.died.any() else 0.0
        histories = Histories(
            int(chosen.sum()),
            positions(chosen)[patient],
            span,
            start,
            stop,
            event_time,
            at_risk,
            events,
            deaths,
        )
        return histories.rows(at_risk > 0)
