"""The Markov Gaussian process, as a member of the blend."""

from dataclasses import dataclass

import numpy as np

from samgep._arrays import Floats
from samgep.chain import Chain, Posterior
from samgep.model._emission import Emission
from samgep.model._records import Records
from samgep.model._states import States, log_prior


def trend_design(records: Records) -> Floats:
    """What moves counts in either state: a constant, utilization and time."""
    return np.column_stack([np.ones(records.n_rows), records.log_utilization, np.log1p(records.time)])


@dataclass(frozen=True)
class Projection:
    """Scores are `counts @ loadings`, less a trend in utilization and time."""

    loadings: Floats
    trend: Floats

    @classmethod
    def plain(cls, loadings: Floats) -> "Projection":
        return cls(loadings, np.zeros((3, loadings.shape[1])))

    def scores(self, records: Records) -> Floats:
        return records.counts @ self.loadings - trend_design(records) @ self.trend


@dataclass(frozen=True)
class MGP:
    """Log densities are multiplied by `scale`, and state 1 gains `shift`; 1 and 0 leave the model as it is.

    A `windowed` member predicts from three timepoints, and any other from the whole record.
    """

    projection: Projection
    states: States
    emission: Emission
    windowed: bool
    scale: float = 1.0
    shift: float = 0.0

    def evidence(self, records: Records, scores: Floats, design: Floats | None = None) -> Floats:
        """Calibrated `Emission.log_densities`."""
        densities = self.emission.log_densities(records, scores, design)
        densities *= self.scale
        densities[:, :, 1] += self.shift
        return densities

    def chain(self, records: Records) -> tuple[Chain, Floats]:
        evidence = self.evidence(records, self.projection.scores(records))
        return chain_and_openings(records, self.states.log_potentials(records), evidence)

    def posterior(self, records: Records) -> Posterior:
        """Given the counts, and the labels that `records` has."""
        chain, openings = self.chain(records)
        return chain.window(openings) if self.windowed else chain.exact()

    def past_only(self, records: Records) -> Floats:
        return self.chain(records)[0].past_only()


def chain_and_openings(records: Records, steps: Floats, evidence: Floats) -> tuple[Chain, Floats]:
    """The chain with labelled rows clamped, and what opens each three-timepoint window."""
    evidence = evidence + Chain.log_indicator(records.labels)[:, None]
    return Chain(records.offsets, steps + evidence[:, :2]), log_prior(records.offsets, steps) + evidence[:, 2]
