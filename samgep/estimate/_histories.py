"""Event histories in counting-process form, whether read from charts or expected by the model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from samgep._arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class Histories:
    """One entry per row: its patient is at risk on (start, stop], and its events fall at stop.

    `at_risk` and `events` are 0 or 1 for a chart that was read, and expectations for a prediction.
    """

    n_patients: int
    patient: Ints
    start: Floats
    stop: Floats
    at_risk: Floats
    events: Floats

    def take(self, chosen: Bools) -> "Histories":
        """The chosen patients, renumbered, without the rows where they are not at risk."""
        rows = chosen[self.patient] & (self.at_risk > 0)
        number = np.cumsum(chosen) - 1
        return Histories(
            int(chosen.sum()),
            number[self.patient[rows]],
            self.start[rows],
            self.stop[rows],
            self.at_risk[rows],
            self.events[rows],
        )

    def per_patient(self, values: Floats) -> Floats:
        return np.bincount(self.patient, values, self.n_patients).astype(float)

    @cached_property
    def times(self) -> Floats:
        """The distinct stop times: the columns of `event_matrix` and `exits`."""
        return np.unique(self.stop)

    @cached_property
    def event_matrix(self) -> sparse.csr_array:
        """Events, patients by times."""
        return self._matrix(self.events, self.patient, np.searchsorted(self.times, self.stop))

    @cached_property
    def exits(self) -> sparse.csr_array:
        """Patients by times: the sum of a row from time t onwards is the patient's presence at t."""
        before = np.searchsorted(self.times, self.start, side="right") - 1
        late = before >= 0
        leaving = self._matrix(self.at_risk, self.patient, np.searchsorted(self.times, self.stop))
        return leaving - self._matrix(self.at_risk[late], self.patient[late], before[late])

    def risk_sets(self, values: Floats) -> Floats:
        """Sum per-patient values over the risk set of each time."""
        return np.cumsum((self.exits.T @ values)[::-1], axis=0)[::-1]

    def exposure_to(self, increments: Floats) -> Floats:
        """Sum per-time increments over the times at which each patient is at risk."""
        return self.exits @ np.cumsum(increments, axis=0)

    def _matrix(self, values: Floats, rows: Ints, columns: Ints) -> sparse.csr_array:
        return sparse.csr_array((values, (rows, columns)), shape=(self.n_patients, len(self.times)))
