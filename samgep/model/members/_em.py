"""Semi-supervised EM for the Markov Gaussian process, on fixed scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from samgep._arrays import Floats
from samgep._progress import track
from samgep.chain import Chain
from samgep.model.members._emission import Emission, emission_data
from samgep.model.members._gaussian_process import GaussianProcess, chain_and_openings
from samgep.model.members._records import Records

EStep = Literal["window", "exact"]
TOLERANCE = 1e-3
HALVINGS = 6


@dataclass(frozen=True)
class Convergence:
    """`change` is the largest move of a probability in the last step. The exact E-step has likelihoods."""

    steps: int
    converged: bool
    change: float
    log_likelihoods: tuple[float, ...]

    @classmethod
    def after(cls, steps: int, change: float, log_likelihoods: Sequence[float] = ()) -> "Convergence":
        return cls(steps, change < TOLERANCE, change, tuple(log_likelihoods))


def run_em(
    member: GaussianProcess,
    records: Records,
    e_step: EStep,
    max_steps: int,
    full: bool,
    patient_weights: Floats | None = None,
) -> tuple[GaussianProcess, Convergence]:
    """From a supervised member. Labelled rows are clamped.

    The window keeps the transitions and autocorrelations. The exact E-step refits them, and shortens
    or refuses any step that would lower the likelihood.
    """
    exact = e_step == "exact"
    weights = np.ones(records.n_patients) if patient_weights is None else patient_weights
    row_weights = weights[records.row_patient, None, None]
    scores, steps = member.projection.scores(records), member.states.log_potentials(records)
    data = emission_data(records, scores, full, pairs=np.empty(0))

    def expect(candidate: GaussianProcess) -> tuple[Floats, float]:
        evidence = candidate.evidence(records, scores, data.design)
        if not exact:
            chain, openings = chain_and_openings(
                records, candidate.states.with_initial(records, steps), evidence
            )
            return chain.window_pairs(openings), np.nan
        potentials = candidate.states.log_potentials(records) + evidence[:, :2]
        chain = Chain(records.offsets, potentials).clamped(records.labels)
        return chain.exact().pairs, float(weights @ chain.log_likelihood())

    pairs, log_likelihood = expect(member)
    history, change, taken = [log_likelihood], 0.0, 0
    for _ in track(range(max_steps), "EM"):
        data = replace(data, pair_weights=pairs * row_weights, start=member.emission.gls, max_steps=1)
        candidate = replace(
            member,
            states=member.states.refitted(records, data.pair_weights, transitions=exact),
            emission=Emission.fit(data, None if exact else member.emission.autocorrelation),
        )
        # Dimensions are fitted one by one, so the emission's step can overshoot the joint likelihood.
        for halving in range(1, HALVINGS + 2):
            updated, log_likelihood = expect(candidate)
            if not log_likelihood < history[-1]:
                break
            emission = (
                member.emission if halving == HALVINGS else member.emission.midway_to(candidate.emission)
            )
            candidate = replace(candidate, emission=emission)
        else:
            return member, Convergence(taken, False, change, tuple(history))
        moved = updated[:, :, 1] - pairs[:, :, 1]
        member, pairs, change = candidate, updated, float(np.abs(moved[:, 0] + moved[:, 1]).max())
        history.append(log_likelihood)
        taken += 1
        if change < TOLERANCE:
            break
    return member, Convergence.after(taken, change, history if exact else ())
