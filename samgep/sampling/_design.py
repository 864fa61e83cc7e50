"""The review design: what each chart stands for, and the refusal of charts that cannot stand for the rest."""

from dataclasses import replace
from functools import cached_property
from typing import Protocol

import numpy as np
import pandas as pd

from samgep._arrays import Bools, Floats
from samgep._errors import InputError
from samgep.data import Cohort
from samgep.sampling import _guards
from samgep.sampling._log import LogSource, has_labels, read_log
from samgep.sampling._rounds import Round, chart_weights, rounds_of


class RowPredictions(Protocol):
    """Arrays in the cohort's sorted order, such as `samgep.predictions.Predictions`."""

    @property
    def probability(self) -> Floats: ...

    @property
    def cumulative_probability(self) -> Floats: ...


class Design:
    """How a cohort's charts were drawn. `review_design` makes it.

    Attributes:
        log: The review log, indexed by position in the cohort, or None.
        read: Whether each patient has labels.
        weights: How many patients each chart stands for, in the order of `cohort.patients`. It is 0 for a
            chart that was not read, and for one that was labelled outside the log.
    """

    def __init__(self, cohort: Cohort, log: pd.DataFrame | None) -> None:
        self.log, self.read = log, has_labels(cohort)
        self._cohort = cohort
        self._rounds = [] if log is None else rounds_of(log, cohort, self.read)
        if self._is_census():
            self._rounds = []
        elif self._opening_was_picked():
            self._rounds[0] = replace(self._rounds[0], hand_picked=True)
        self.weights = self._weigh(self._rounds)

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
            name: The group, for a message.

        Raises:
            InputError: Naming the cause.
        """
        self.check_log()
        if self.read.all() and not self._rounds:
            return
        if problem := self._problem_of_sample:
            raise InputError(problem)
        traits = self._traits
        if predictions is not None:
            self.check_held_out(predictions.probability)
            predicted = _guards.predicted_traits(self._cohort, predictions)
            _guards.refuse_predicted_selection(predicted, self._had_event, self.weights, self._rounds)
            traits = traits.join(predicted)
        if members is not None and not members.all():
            _guards.refuse_selected_group(traits[members], self.weights[members], self._rounds, name)

    def check_log(self) -> None:
        """The part of `check` that metrics need: the log is this table's, and its rounds were read fairly."""
        if not self.read.any():
            raise InputError(
                "No chart in this cohort has labels, so the model's errors here cannot be measured. "
                "Draw charts with `samgep review`, and add their labels."
            )
        _guards.refuse_faulty_rounds(self._rounds, self._had_event)

    def check_features(self) -> None:
        """The part of `check` that a fit needs: no feature is a trace of the review itself."""
        if self.weights.any() and not self.read.all():
            _guards.refuse_label_copies(self._cohort, self._features, self.weights)

    def check_held_out(self, probability: Floats) -> None:
        """The part of `check` that finds predictions made with the reviewed patients' own labels."""
        _guards.refuse_in_sample(self._cohort, probability, self.weights)

    def describe(self) -> str:
        """The charts and their weighting, in words."""
        used = self.weights > 0
        drawn = "taken as a simple random sample"
        if self._rounds or used.all():
            drawn = "weighted by the review log" if self._rounds else "the whole cohort"
        sentences = [f"{used.sum():,} reviewed charts, {drawn}."]
        alone = sum(each.read.sum() for each in self._rounds if not each.stands_for_others)
        for count, sentence in (
            (sum((~each.read).sum() for each in self._rounds), "charts in the log have not been read."),
            (alone, "charts were not drawn at random from this cohort, and stand only for themselves."),
            ((self.read & ~used).sum(), "labelled charts outside the log's rounds only train the model."),
        ):
            if count:
                sentences.append(f"{count:,} {sentence}")
        return " ".join(sentences)

    def _weigh(self, rounds: list[Round]) -> Floats:
        if any(each.stands_for_others for each in rounds):
            return chart_weights(rounds, len(self.read))
        # A model may still be fitted where `check` refuses the log.
        return self.read * (len(self.read) / max(self.read.sum(), 1))

    def _is_census(self) -> bool:
        """Every chart is read, and the cohort is more than the log's own sample of a larger frame."""
        logged = sum(len(each.positions) for each in self._rounds)
        sample = logged == len(self.read) and any(each.frame_size > logged for each in self._rounds)
        return bool(self.read.all()) and not sample

    def _opening_was_picked(self) -> bool:
        """Round 0 is only presumed random. If it was not, its charts stand for themselves alone."""
        if not self._rounds or self._rounds[0].number != 0 or not self._rounds[0].stands_for_others:
            return False
        opening = self._weigh(self._rounds[:1])
        later = [replace(self._rounds[0], hand_picked=True), *self._rounds[1:]]
        if any(each.stands_for_others for each in later) and _guards.events_differ(
            self._had_event, opening, self._weigh(later)
        ):
            return True
        features = _guards.feature_columns(self._cohort, opening)
        return _guards.selected_in(self._cohort, self._traits, features, opening) is not None

    @cached_property
    def _had_event(self) -> Bools:
        return np.logical_or.reduceat(self._cohort.labels == 1, self._cohort.offsets[:-1])

    @cached_property
    def _traits(self) -> pd.DataFrame:
        return _guards.recorded_traits(self._cohort)

    @cached_property
    def _features(self) -> _guards.Columns:
        return _guards.feature_columns(self._cohort, self.weights)

    @cached_property
    def _problem_of_sample(self) -> str | None:
        """What the records alone show, kept because every group of every estimate asks."""
        try:
            self.check_features()
            _guards.refuse_wrong_total(self._rounds, self.weights)
            _guards.refuse_selection(self._cohort, self._traits, self._features, self.weights, self._rounds)
        except InputError as error:
            return str(error)
        return None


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
    if not isinstance(cohort, Cohort):
        raise InputError(
            f"Expected a Cohort, not {type(cohort).__name__}. Make one with samgep.Cohort(frame)."
        )
    source = getattr(cohort, "review_log", None) if review_log is None else review_log
    return Design(cohort, None if source is None else read_log(source, cohort))
