"""What can be estimated, and how many reviewed charts and events each target needs."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd

from samgep._arrays import Bools, Floats
from samgep._errors import InputError, listed
from samgep.estimate import _textbook
from samgep.estimate._correction import Scale
from samgep.estimate._follow_up import Outcome
from samgep.estimate._groups import design
from samgep.estimate._histories import Histories
from samgep.estimate._textbook import Fit

FEWEST_CHARTS = 10
FEWEST_AT_RISK = 5
FEWEST_WITH_EVENTS = 5
MOST_TIMES = 500


@dataclass(frozen=True)
class Sample:
    """One group's patients, and the histories read from its reviewed charts."""

    name: str
    outcome: Outcome
    members: Bools
    reviewed: Bools
    weights: Floats
    observed: Histories
    complete: bool
    """Every period of every chart was read: the textbook estimators apply as they are."""

    @property
    def has_events(self) -> Bools:
        return self.observed.per_patient(self.observed.events) > 0

    def require_events(self, fewest: int, purpose: str) -> None:
        seen = int(self.has_events.sum())
        if seen < (1 if self.complete else fewest):
            raise InputError(
                f"In {self.name}, {seen} of the {len(self.weights)} reviewed charts have an event; "
                f"{purpose} needs at least {1 if self.complete else fewest}. Review more charts."
            )


class Target(Protocol):
    """An estimator made ready for one sample."""

    scale: Scale
    index: dict[str, object]
    """The columns that say which estimate is which."""

    def fit(self, histories: Histories, weights: Floats, chosen: Bools) -> Fit: ...


class Curve:
    """Cumulative incidence or the mean number of episodes, for as long as enough charts are at risk."""

    def __init__(self, sample: Sample, times: Floats) -> None:
        self.scale: Scale = "proportion" if sample.outcome == "first_event" else "count"
        self._estimator = _textbook.incidence if sample.outcome == "first_event" else _textbook.mean_count
        if not sample.complete:
            observed = sample.observed
            at_risk = np.searchsorted(np.sort(observed.start), times)
            at_risk -= np.searchsorted(np.sort(observed.stop), times)
            if at_risk[0] < FEWEST_AT_RISK:
                raise InputError(
                    f"In {sample.name}, {at_risk[0]} reviewed charts are labelled and at risk at time "
                    f"{times[0]:g}, where the curve begins; it needs at least {FEWEST_AT_RISK}."
                )
            times = times[np.logical_and.accumulate(at_risk >= FEWEST_AT_RISK)]
        self.times = times[np.linspace(0, len(times) - 1, min(len(times), MOST_TIMES)).round().astype(int)]
        self.index: dict[str, object] = {"time": self.times}

    def fit(self, histories: Histories, weights: Floats, chosen: Bools) -> Fit:
        return self._estimator(histories, weights, self.times)


class Rate:
    """Episodes per period."""

    scale: Scale = "count"

    def __init__(self, sample: Sample) -> None:
        if not sample.complete:
            sample.require_events(FEWEST_WITH_EVENTS, "a rate")
        self.index: dict[str, object] = {}

    def fit(self, histories: Histories, weights: Floats, chosen: Bools) -> Fit:
        return _textbook.rate(histories, weights)


class HazardRatios:
    """Cox regression of the first event on baseline covariates."""

    scale: Scale = "log"

    def __init__(self, sample: Sample, covariates: pd.DataFrame) -> None:
        if covariates.columns.empty:
            raise InputError("A hazard ratio needs at least one covariate.")
        columns = design(covariates[sample.members])
        self.terms = list(columns)
        self.index: dict[str, object] = {"term": self.terms}
        self._design = np.zeros((len(covariates), columns.shape[1]))
        self._design[sample.members] = columns
        self._failure = (
            f"In {sample.name}, the hazard ratios of {listed(columns)} cannot be estimated: among the "
            "reviewed charts a covariate is constant, repeats the others, or puts every event on one side. "
            "Use fewer covariates, or review more charts."
        )
        for name, values in covariates[sample.members].items():
            if values.dtype.kind not in "iuf" or values.nunique() == 2:
                self._require_levels(sample, str(name), values)
        sample.require_events(
            FEWEST_WITH_EVENTS * max(2, columns.shape[1]), f"a Cox model of {listed(columns)}"
        )

    @staticmethod
    def _require_levels(sample: Sample, name: str, values: pd.Series) -> None:
        reviewed = values[sample.reviewed[sample.members]]
        for level in values.unique():
            charts = (reviewed == level).to_numpy()
            events = int(sample.has_events[charts].sum())
            if events == 0 or (charts.sum() < FEWEST_CHARTS and not sample.complete):
                raise InputError(
                    f"In {sample.name}, {name} = {level} has {charts.sum()} reviewed charts, {events} "
                    f"with an event. A hazard ratio needs at least {FEWEST_CHARTS}, and an event, at every "
                    "level: review more charts, or merge levels."
                )

    def fit(self, histories: Histories, weights: Floats, chosen: Bools) -> Fit:
        try:
            return _textbook.cox(histories, weights, self._design[chosen])
        except _textbook.NoMaximumError:
            raise InputError(self._failure) from None
