"""The Markov Gaussian process, as a member of the blend."""

from dataclasses import dataclass, replace

import numpy as np

from samgep._arrays import Floats
from samgep.chain import Chain, Posterior
from samgep.model.members._emission import Emission, emission_terms
from samgep.model.members._member import Member, Regression
from samgep.model.members._records import Records
from samgep.model.members._states import States, log_prior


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
class GaussianProcess(Member):
    """Log densities are multiplied by `scale`, and state 1 gains `shift`; 1 and 0 leave the model as it is.

    A `windowed` member predicts from three timepoints, and any other from the whole record.
    """

    kind = "gaussian_process"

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

    def chain(self, records: Records, past_only: bool = False) -> Chain:
        evidence = self.evidence(records, self.projection.scores(records))
        return Chain(records.offsets, self.states.log_potentials(records) + evidence[:, :2])

    def posterior(self, records: Records) -> Posterior:
        if not self.windowed:
            return super().posterior(records)
        evidence = self.evidence(records, self.projection.scores(records))
        chain, openings = chain_and_openings(records, self.states.log_potentials(records), evidence)
        return chain.window(openings)

    def with_ar_scale(self, ar_scale: float) -> "GaussianProcess":
        """With its residuals' autocorrelation multiplied by `ar_scale`."""
        emission = replace(self.emission, autocorrelation=ar_scale * self.emission.autocorrelation)
        return replace(self, emission=emission)

    def coefficients(self, covariates: list[str]) -> list[tuple[str, str, float]]:
        form, gls = self.states.form, self.emission.gls
        blocks = {
            "initial": (form.initial_terms(covariates), self.states.initial.coefficients),
            "transition": (form.transition_terms(covariates), self.states.transition.coefficients),
            "calibration": (["scale", "shift"], np.array([self.scale, self.shift])),
        }
        terms = [*emission_terms(covariates), "sigma", "power", "autocorrelation"]
        dimensions = np.column_stack([gls.coefficients, gls.sigma, gls.power, self.emission.autocorrelation])
        blocks |= {f"emission_{number}": (terms, values) for number, values in enumerate(dimensions, 1)}
        return [(block, *pair) for block, columns in blocks.items() for pair in zip(*columns, strict=True)]

    def convergence(self) -> list[tuple[str, bool, str]]:
        gls, fits = self.emission.gls, {"initial": self.states.initial, "transition": self.states.transition}
        rows = [
            (name, fit.converged, f"separated; smoothed by {fit.smoothing:.3f}" if fit.smoothing else "")
            for name, fit in fits.items()
        ]
        return [*rows, ("emission", bool(gls.converged.all()), "at a bound" if gls.at_bound.any() else "")]

    def regressions(self, name: str, covariates: list[str]) -> list[Regression]:
        states, emission = self.states, self.emission
        assert states.initial_data and states.transition_data and emission.data
        initial, transition = states.form.initial_terms(covariates), states.form.transition_terms(covariates)
        return [
            Regression(name, "initial", initial, states.initial, states.initial_data),
            Regression(name, "transition", transition, states.transition, states.transition_data),
            Regression(name, "emission", emission_terms(covariates), emission.gls, emission.data),
        ]


def chain_and_openings(records: Records, steps: Floats, evidence: Floats) -> tuple[Chain, Floats]:
    """The chain with labelled rows clamped, and what opens each three-timepoint window."""
    evidence = evidence + Chain.log_indicator(records.labels)[:, None]
    return Chain(records.offsets, steps + evidence[:, :2]), log_prior(records.offsets, steps) + evidence[:, 2]
