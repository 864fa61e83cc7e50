"""Weighted charts beside the cohort that they should stand for: what the guards look at."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from samgep._arrays import Bools, Floats
from samgep.data import Cohort
from samgep.sampling._log import has_event
from samgep.sampling._rounds import Round, chart_weights
from samgep.sampling._selection import Columns, scaled


@dataclass(frozen=True)
class Charts:
    """Whatever takes a pass over the cohort is kept, because every group of every estimate asks for it."""

    cohort: Cohort
    read: Bools
    rounds: list[Round]
    """Empty for a simple random sample, and for a census."""

    @cached_property
    def weights(self) -> Floats:
        if any(each.stands_for_others for each in self.rounds):
            return chart_weights(self.rounds, len(self.read))
        # With rounds, the guards refuse this, but a model may still be fitted.
        return self.read * (len(self.read) / max(self.read.sum(), 1))

    @cached_property
    def had_event(self) -> Bools:
        return has_event(self.cohort)

    @cached_property
    def traits(self) -> pd.DataFrame:
        """What is known of every patient without a model, by the name that a message gives it."""
        cohort, periods = self.cohort, np.diff(self.cohort.offsets)
        use = cohort.counts.sum(axis=1) if cohort.utilization is None else cohort.utilization
        traits = cohort.baseline.rename(columns=lambda name: f"covariate {name!r}").reset_index(drop=True)
        traits["length of record"] = periods
        traits["healthcare utilization"] = np.add.reduceat(use, cohort.offsets[:-1]) / periods
        if (timeline := cohort.timeline) is not None:
            traits["reason for exit"] = np.asarray(timeline.exit)
        return traits

    @cached_property
    def features(self) -> Columns:
        return Columns.of_features(self.cohort, self.weights > 0)

    @cached_property
    def feature_chances(self) -> Floats:
        """For each feature, the p-value of its difference between the charts and the cohort."""
        return self.features.chance(scaled(self.weights))
