"""Histories as sparse matrices of units by distinct times, and the one Kaplan-Meier estimator."""

import numpy as np
import pandas as pd
from scipy import sparse

from samgep._arrays import Floats, Ints
from samgep.estimate.estimators._fit import reciprocal
from samgep.estimate.estimators._histories import Histories


class RiskSets:
    """Who is at risk when. A column is one distinct time in one stratum; strata follow one another.

    Attributes:
        times: Each column's time.
        events: Units by columns.
        deaths: Units by columns.
        exits: Units by columns. The sum of a row from one column onwards is the unit's presence there.
    """

    def __init__(self, histories: Histories, unit: Ints, n_units: int, stratum: Ints | None = None) -> None:
        distinct = np.union1d(pd.unique(histories.stop), pd.unique(histories.event_time))
        leaves = np.searchsorted(distinct, histories.stop)
        falls = leaves
        if histories.event_time is not histories.stop:
            falls = np.searchsorted(distinct, histories.event_time)
        before = np.searchsorted(distinct, histories.start, side="right") - 1
        self.times, self.stratum = distinct, np.zeros(len(distinct), dtype=int)
        if stratum is not None and stratum.any():
            shift = stratum[unit].astype(np.int64) * len(distinct)
            keys = np.union1d(pd.unique(shift + leaves), pd.unique(shift + falls))
            leaves, falls, before = (
                np.searchsorted(keys, shift + column, side="right") - 1 for column in (leaves, falls, before)
            )
            self.times, self.stratum = distinct[keys % len(distinct)], keys // len(distinct)

        def matrix(values: Floats | float, column: Ints) -> sparse.csr_array:
            values = np.broadcast_to(values * histories.weight, unit.shape)
            kept = (values != 0) & (column >= 0)
            return sparse.csr_array((values[kept], (unit[kept], column[kept])), (n_units, len(self.times)))

        self.exits = matrix(histories.at_risk, leaves) - matrix(histories.at_risk, before)
        self.events, self.deaths = matrix(histories.events, falls), matrix(histories.deaths, leaves)

    @classmethod
    def of_patients(cls, histories: Histories) -> "RiskSets":
        return cls(histories, histories.patient, histories.n_patients)

    def totals(self, values: Floats) -> Floats:
        """Sum per-unit values over the risk set of each column."""
        return from_the_end(self.exits.T @ values)

    def exposure_to(self, increments: Floats) -> Floats:
        """Sum per-column increments over the columns at which each unit is at risk."""
        return self.exits @ np.cumsum(increments, axis=0)


class KaplanMeier:
    """The chance of having escaped `endings`, a matrix of patients by the columns of `sets`."""

    def __init__(self, sets: RiskSets, endings: sparse.csr_array, weights: Floats) -> None:
        self.endings = endings
        self.at_risk, ended = sets.totals(weights), endings.T @ weights
        self.hazard = np.clip(ended * reciprocal(self.at_risk), 0, 1)
        self.survival_before = np.r_[1.0, np.cumprod(1 - self.hazard)[:-1]]
        self.survival = self.survival_before * (1 - self.hazard)
        # How far one unexpected ending lowers the log of the survival from then on.
        self.log_effect = reciprocal(self.at_risk - ended)


def from_the_end(values: Floats) -> Floats:
    """Sums from each position onwards."""
    return np.cumsum(values[::-1], axis=0)[::-1]
