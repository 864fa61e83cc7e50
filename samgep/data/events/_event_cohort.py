"""A cohort that knows what was left out of it."""

import textwrap
from collections.abc import Iterator

import numpy as np
import pandas as pd

from samgep._errors import InputError
from samgep.data.cohort import Cohort, Observation
from samgep.data.events._reviewers import describe_agreement


class EventCohort(Cohort):
    """A `Cohort` made from dated events. Its `time` is the period's number, from 0 at the index date.

    Attributes:
        dropped: What was left out: `what`, `reason`, `count` and `examples`.
    """

    dropped: pd.DataFrame

    @property
    def index_dates(self) -> pd.Series:
        """When each patient's period 0 opens."""
        index = self._observed().patients["index"]
        return pd.Series(index.to_numpy(), self.patients, name="index_date")

    def calendar(self) -> pd.DataFrame:
        """Each row's `patient` and `time`, and its period: from `start`, up to but not including `end`."""
        period = self._observed().period
        origin, numbers = self.index_dates.to_numpy()[self.row_patient], self.time.astype(np.int64)
        return self.table(start=period.opening(origin, numbers), end=period.opening(origin, numbers + 1))

    def summary(self) -> str:
        """The cohort's size, how it was followed and read, and a line for each reason for leaving out."""
        lines = [repr(self), *self._remarks(), "Left out:" if len(self.dropped) else "Nothing was left out."]
        for what, reason, count, examples in self.dropped.to_numpy():
            such_as = f" ({textwrap.shorten(examples, 80)})" if examples else ""
            lines.append(f"{count:>12,} {what}: {reason}{such_as}")
        return "\n".join(lines)

    def _observed(self) -> Observation:
        if self.observation is None:
            raise InputError("This cohort was not built from events, so it has no calendar.")
        return self.observation

    def _remarks(self) -> Iterator[str]:
        if (timeline := self.timeline) is not None:
            if deaths := (timeline.exit == "death").sum():
                yield f"Follow-up ended in death for {deaths:,} patients."
            if inferred := (timeline.inferred_start | timeline.inferred_end).sum():
                yield f"For want of a date, follow-up starts or ends at an event for {inferred:,} patients."
            if timeline.varying:
                yield f"Covariates that vary in time: {', '.join(timeline.varying)}."
        if self.chart_labels is not None:
            charts = len(np.unique(self.row_patient[~np.isnan(self.chart_labels)]))
            yield f"{charts:,} charts have one answer, and no dates."
        if self.agreement:
            yield describe_agreement(self.agreement)
