"""Event histories in counting-process form, whether read from charts or expected by a classifier."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from samgep._arrays import Bools, Floats, Ints
from samgep.data.cohort import ranges

ROW_FIELDS = ("patient", "span", "start", "stop", "event_time", "at_risk", "events", "deaths", "weight")


@dataclass(frozen=True)
class Histories:
    """One entry per row: its patient is at risk on (start, stop].

    `at_risk`, `events` and `deaths` are 0 or 1 for a chart that was read, and expectations for a prediction.
    """

    n_patients: int
    patient: Ints
    span: Ints
    """The position of the row's covariates in the follow-up's table of spans."""
    start: Floats
    stop: Floats
    event_time: Floats
    """When the row's events fall: `stop`, unless only their period is known."""
    at_risk: Floats
    events: Floats
    deaths: Floats | float = 0.0
    """Competing exits, which fall at `stop`."""
    weight: Floats | float = 1.0
    """For treatment and censoring. The weights of the chart review belong to patients, and come apart."""

    def rows(self, which: Bools | Ints) -> "Histories":
        """Some of the rows, of the same patients."""
        if which.dtype == bool and which.all():
            return self
        # Fields often share one array, and a large cohort has no room for a copy of each.
        arrays = {name: values for name in ROW_FIELDS if np.ndim(values := getattr(self, name))}
        taken = {key: values[which] for key, values in {id(a): a for a in arrays.values()}.items()}
        return replace(self, **{name: taken[id(values)] for name, values in arrays.items()})

    def split(self, cuts: Floats) -> "Histories":
        """The same histories, with no row that runs across any of the sorted `cuts`."""
        row, start, stop = cut_intervals(self.start, self.stop, cuts)
        if len(row) == len(self.stop):
            return self
        whole = self.rows(row)
        holds_events = (start < whole.event_time) & (whole.event_time <= stop)
        return replace(
            whole,
            start=start,
            stop=stop,
            event_time=np.where(holds_events, whole.event_time, stop),
            events=whole.events * holds_events,
            deaths=whole.deaths * (stop == whole.stop),
        )

    @property
    def person_time(self) -> Floats:
        return self.at_risk * (self.stop - self.start)

    def presence(self, times: Floats) -> sparse.csr_array:
        """Patients by the sorted times: the chance of being at risk then."""
        column, row = ranges(
            *(np.searchsorted(times, ends, side="right") for ends in (self.start, self.stop))
        )
        return sparse.csr_array(
            (self.at_risk[row], (self.patient[row], column)), (self.n_patients, len(times))
        )

    def present_at(self, times: Floats) -> Ints:
        """How many patients have a row that holds each time."""
        return np.searchsorted(np.sort(self.start), times) - np.searchsorted(np.sort(self.stop), times)

    def per_patient(self, values: Floats) -> Floats:
        return np.bincount(self.patient, values, self.n_patients).astype(float)

    def typical_weight(self, weights: Floats) -> float:
        """The treatment and censoring weight that an event is expected to carry."""
        if not np.ndim(self.weight):
            return float(self.weight)
        carried = weights[self.patient] * self.at_risk * self.weight
        return float((carried * self.weight).sum() / carried.sum())


def cut_intervals(start: Floats, stop: Floats, cuts: Floats) -> tuple[Ints, Floats, Floats]:
    """Cut each (start, stop] at the sorted `cuts` inside it: each piece's interval, start and stop."""
    first = np.searchsorted(cuts, start, side="right")
    band, interval = ranges(first, np.maximum(np.searchsorted(cuts, stop), first) + 1)
    edges = np.r_[-np.inf, cuts, np.inf]
    return interval, np.maximum(start[interval], edges[band]), np.minimum(stop[interval], edges[band + 1])
