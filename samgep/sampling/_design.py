"""The review design: what each chart stands for, and the refusal of charts that cannot stand for the rest."""

from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np
import pandas as pd

from samgep._arrays import Bools, Floats
from samgep._errors import InputError
from samgep.data import Cohort
from samgep.sampling import _guards, _log_guards
from samgep.sampling._charts import Charts
from samgep.sampling._log import LogSource, has_labels, log_of
from samgep.sampling._rounds import Round, rounds_of


class RowPredictions(Protocol):
    """Arrays in the cohort's sorted order, such as `samgep.predictions.Predictions`."""

    @property
    def probability(self) -> Floats: ...

    @property
    def cumulative_probability(self) -> Floats: ...


@dataclass
class _Passed:
    """What the guards have let pass. Every estimate asks again about the same predictions and groups."""

    predictions: RowPredictions | None
    traits: pd.DataFrame
    groups: set[bytes] = field(default_factory=set)


class Design:
    """How a cohort's charts were drawn. `review_design` makes it.

    Attributes:
        log: The review log's rows for this cohort's patients, indexed by their positions, or None.
        read: Whether each patient has labels.
        weights: How many patients each chart stands for, in the order of `cohort.patients`. It is 0 for a
            chart that was not read, and for one that was labelled outside the log.
    """

    def __init__(self, cohort: Cohort, log: pd.DataFrame | None) -> None:
        self.log, self.read = None if log is None else log[log.index >= 0], has_labels(cohort)
        rounds = [] if log is None else rounds_of(log, cohort, self.read)
        self._as_logged = Charts(cohort, self.read, rounds)
        census = _is_census(rounds, self.read)
        self._charts = Charts(cohort, self.read, []) if census else _with_opening_judged(self._as_logged)
        self.weights = self._charts.weights
        self._passed: _Passed | None = None

    def check(
        self,
        predictions: RowPredictions | None = None,
        members: Bools | None = None,
        name: str = "the cohort",
    ) -> None:
        """Refuse charts that cannot stand for the other patients.

        Args:
            predictions: Held-out predictions for every row. They show selection that nothing else does.
            members: Marks a group of patients, whose charts must also be a fair sample of that group.
                Given without predictions, it says that an estimate will rest on the charts alone.
            name: The group, for a message.

        Raises:
            InputError: Naming the cause.
        """
        charts = self._charts
        if self._passed is None:
            self.check_log()
            if self.read.all() and not charts.rounds:
                return
            self.check_features()
            _log_guards.refuse_removed_charts(charts)
            _log_guards.refuse_wrong_total(charts)
            _guards.refuse_selection(charts)
            _guards.refuse_selective_reading(charts, charts.traits)
            self._passed = _Passed(None, charts.traits)
        if predictions is not None and predictions is not self._passed.predictions:
            self._passed = _Passed(predictions, charts.traits.join(self._checked_traits(predictions)))
        if predictions is None and members is not None:
            _guards.refuse_cases_only(charts, None)
        if members is not None and not members.all() and members.tobytes() not in self._passed.groups:
            _guards.refuse_selected_group(charts, self._passed.traits, members, name)
            self._passed.groups.add(members.tobytes())

    def check_log(self) -> None:
        """The part of `check` that metrics need: the log is this table's, and its rounds were read fairly."""
        if not self.read.any():
            raise InputError(
                "No chart in this cohort has labels, so the model's errors here cannot be measured. "
                "Draw charts with `samgep review`, and add their labels."
            )
        _log_guards.refuse_filled_zeros(self._as_logged)
        _log_guards.refuse_missing_rounds(self._charts)
        _log_guards.refuse_other_frame(self._charts)
        _log_guards.refuse_skipping(self._charts)

    def check_features(self) -> None:
        """The part of `check` that a fit needs: no feature copies the labels, and no label is filled in."""
        _log_guards.refuse_filled_zeros(self._as_logged)
        _guards.refuse_label_copies(self._charts)

    def check_held_out(self, probability: Floats) -> None:
        """The part of `check` that finds predictions made with the reviewed patients' own labels."""
        _guards.refuse_in_sample(self._charts, probability)

    def describe(self) -> str:
        """The charts and their weighting, in words."""
        used, rounds = self.weights > 0, self._charts.rounds
        drawn = "taken as a simple random sample"
        if rounds or used.all():
            drawn = "weighted by the review log" if rounds else "the whole cohort"
        sentences = [f"{used.sum():,} reviewed charts, {drawn}."]
        alone = sum(each.read.sum() for each in rounds if not each.stands_for_others)
        for count, sentence in (
            (sum(each.unread for each in rounds), "charts in the log have not been read."),
            (alone, "charts were not drawn at random from this cohort, and stand only for themselves."),
            ((self.read & ~used).sum(), "labelled charts outside the log's rounds only train the model."),
        ):
            if count:
                sentences.append(f"{count:,} {sentence}")
        return " ".join(sentences)

    def _checked_traits(self, predictions: RowPredictions) -> pd.DataFrame:
        """What the predictions say of each patient, once the whole cohort's charts agree with it."""
        charts, offsets = self._charts, self._charts.cohort.offsets
        ever = predictions.cumulative_probability[offsets[1:] - 1]
        highest = np.maximum.reduceat(predictions.probability, offsets[:-1])
        predicted = pd.DataFrame({_guards.EVER: ever, _guards.HIGHEST: highest})
        _guards.refuse_cases_only(charts, ever.mean())
        self.check_held_out(predictions.probability)
        _guards.refuse_predicted_selection(charts, predicted)
        _guards.refuse_selective_reading(charts, predicted)
        return predicted


def _is_census(rounds: list[Round], read: Bools) -> bool:
    """Every chart is read, and the cohort is more than the log's own sample of a larger frame."""
    logged = sum(len(each.positions) for each in rounds)
    sample = logged == len(read) and any(each.frame_size > logged for each in rounds)
    return bool(read.all()) and not sample


def _with_opening_judged(charts: Charts) -> Charts:
    """Round 0 is only presumed random. If it was not, its charts stand for themselves alone."""
    if not charts.rounds or charts.rounds[0].number != 0 or not charts.rounds[0].stands_for_others:
        return charts
    first, *later = charts.rounds
    opening = replace(charts, rounds=[first])
    picked = replace(charts, rounds=[replace(first, hand_picked=True), *later])
    unlike_later = any(each.stands_for_others for each in later) and _guards.events_differ(opening, picked)
    return picked if unlike_later or _guards.selected_by(opening) else charts


def review_design(cohort: Cohort, review_log: LogSource | None = None) -> Design:
    """The weights of a cohort's reviewed charts, and the means to check them.

    Args:
        cohort: All patients, with labels where a chart was reviewed.
        review_log: The log from `next_charts`, or a table or file of `patient` and `probability` of review.
            By default it is the cohort's own. Without any, the charts are taken as a simple random sample.

    Returns:
        The `Design`. Making it refuses only a log that cannot be read; `Design.check` refuses selection.

    Example:
        >>> import pandas as pd, samgep
        >>> frame = pd.DataFrame({"patient": range(6), "time": 1, "code": 1, "label": [1, 0] + [None] * 4})
        >>> log = pd.DataFrame({"patient": [0, 1], "probability": [0.5, 0.25]})
        >>> samgep.sampling.review_design(samgep.Cohort(frame), log).weights
        array([2., 4., 0., 0., 0., 0.])
    """
    return Design(cohort, log_of(cohort, review_log))
