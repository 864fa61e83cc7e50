"""One group's reviewed charts, and what a target must do to be estimated from them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from samgep._arrays import Bools, Floats
from samgep._errors import InputError
from samgep.estimate._correction import Estimate, Limits
from samgep.estimate._covariates import Group
from samgep.estimate._weights import effective_size
from samgep.estimate.estimators import Fit, Histories
from samgep.estimate.follow_up import Outcome

FEWEST_CHARTS, FEWEST_IN_A_GROUP = 10, 6


@dataclass(frozen=True)
class Sample:
    """One group's patients, and the histories read from its reviewed charts."""

    group: Group
    outcome: Outcome
    reviewed: Bools
    weights: Floats
    """How many of the group's patients each reviewed chart stands for."""
    observed: Histories
    complete: bool
    """Every period of every chart was read, so that no estimate needs a least number of them."""

    @property
    def name(self) -> str:
        return self.group.name

    @property
    def is_census(self) -> bool:
        return len(self.weights) == self.group.members.sum()

    @cached_property
    def has_events(self) -> Bools:
        return self.observed.per_patient(self.observed.events) > 0

    def require_events(self, fewest: int, purpose: str) -> None:
        seen, fewest = int(self.has_events.sum()), 1 if self.complete else fewest
        if seen < fewest:
            raise InputError(
                f"In {self.name}, {seen} of the {len(self.weights)} reviewed charts have an event; "
                f"{purpose} needs at least {fewest}.{'' if self.complete else ' Review more charts.'}"
            )


def too_few_charts(weights: Floats, fewest: int) -> str | None:
    """None if charts with these weights are enough. Else a remark on their worth, empty if they are even."""
    worth = effective_size(weights)
    if worth >= fewest - 1e-9:
        return None
    return f", worth {worth:.1f} equally weighted ones" if worth < len(weights) - 0.1 else ""


class Target(ABC):
    """An estimator made ready for one sample. Making it refuses a sample that cannot support it."""

    index: dict[str, object]
    """The columns that say which estimate is which."""
    cuts: Floats = np.empty(0)
    """The times at which the predictions must be divided."""

    @abstractmethod
    def fit(self, histories: Histories, weights: Floats) -> Fit:
        """Fit labels or predictions, of the reviewed charts or of everyone."""

    def limits(self, estimate: Estimate, tail: float) -> Limits:
        return estimate.interval(tail)

    def check(self, labels: Fit) -> None:  # noqa: B027
        """Refuse a fit to the labels that cannot be believed."""
