"""The default's Gaussian processes: one for each fold, fitted on scores that never saw their labels."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from samgep._arrays import Bools, Floats
from samgep._progress import track
from samgep.chain import Chain
from samgep.model.members._calibration import calibrate
from samgep.model.members._discriminant import Prior, Signal
from samgep.model.members._emission import Emission, emission_data
from samgep.model.members._gaussian_process import Convergence, GaussianProcess, Projection, run_em
from samgep.model.members._rows import EncodedRows
from samgep.model.members._states import StateForm, States
from samgep.model.members._training import Candidate, Scores, Training

STATE_RIDGE = 50.0
# The scale and the shift of a Gaussian process's evidence.
CALIBRATION_CENTRE = np.array([1.0, 0.0])
CALIBRATION_PRECISION = np.array([20.0, 5.0])

# EM is stopped early and tempered: run on, it follows the skew of the counts rather than the phenotype.
EM_STEPS = 3
EM_ROWS = 5_000
# The unlabelled rows count for at most this many times the labelled ones.
UNLABELLED_WEIGHT = 4.0


@dataclass(frozen=True)
class Split:
    """The discriminant of the reviewed patients who are not `held_out`."""

    held_out: Bools
    training: EncodedRows
    states: States
    signal: Signal
    prior: Prior
    weights: Floats


def splits(training: Training) -> list[Split]:
    """One for each fold. The last holds nobody out: its members are the ones that are kept."""
    groups = [*training.folds, np.zeros(training.reviewed.n_patients, dtype=bool)]
    return [_split(training, group) for group in track(groups, "Feature weights")]


def _split(training: Training, held_out: Bools) -> Split:
    problem, background = training.problem, training.background
    kept = training.reviewed.of_patients(~held_out)
    signal = background.signal(kept.labelled_rows())
    prior = Prior.fit(background, signal, problem.vectors)
    weights = prior.weights(background, signal.difference, signal.information)
    states = States.fit(StateForm.of(problem.onset, problem.has_gaps, STATE_RIDGE), kept, weighted=True)
    return Split(held_out, kept, states, signal, prior, weights)


def fit_processes(training: Training, projections: list[Projection]) -> list[GaussianProcess]:
    """One process for each split. They share one emission, from scores that never saw their own labels."""
    reviewed, parts = training.reviewed, training.once(splits)
    scores = _cross_fitted(reviewed, parts, projections)
    emission = Emission.fit(emission_data(reviewed, scores, full=False))
    kept = _calibrated(GaussianProcess(projections[-1], parts[-1].states, emission, False), reviewed, scores)
    return [
        replace(kept, projection=projection, states=part.states)
        for part, projection in zip(parts, projections, strict=True)
    ]


def candidate(
    training: Training, processes: list[GaussianProcess], em: Convergence | None = None
) -> Candidate:
    """The last split's process, with the other splits' predictions for the patients that they held out."""
    reviewed = training.reviewed
    kept = processes[-1]
    held_out = kept.scores(reviewed)[:, 0]
    for fold, process in zip(training.folds, processes, strict=False):
        held_out[reviewed.rows_of(fold)] = process.scores(reviewed.of_patients(fold))[:, 0]
    whole, cut = (kept.scores(part)[:, 0] for part in (training.reference.records, training.reference.cut))
    return Candidate(kept, Scores(whole, held_out, cut), kept.projection.loadings[:, 0], em=em)


def _cross_fitted(reviewed: EncodedRows, parts: list[Split], projections: list[Projection]) -> Floats:
    scores = projections[-1].scores(reviewed)
    for part, projection in zip(parts[:-1], projections, strict=False):
        scores[reviewed.rows_of(part.held_out)] = projection.scores(reviewed.of_patients(part.held_out))
    return scores


def _calibrated(process: GaussianProcess, records: EncodedRows, scores: Floats) -> GaussianProcess:
    steps = process.states.log_potentials(records)
    densities = process.emission.log_densities(records, scores)[:, :2]

    def probability(numbers: Floats) -> Floats:
        return Chain(records.offsets, steps + numbers[0] * densities + [0, numbers[1]]).exact().probability

    scale, shift = calibrate(records, probability, CALIBRATION_CENTRE, CALIBRATION_PRECISION)
    return replace(process, scale=float(scale), shift=float(shift))


def supervised_processes(training: Training) -> list[GaussianProcess]:
    projections = [training.background.projection(part.weights) for part in training.once(splits)]
    return fit_processes(training, projections)


def fit_supervised(training: Training) -> Candidate | None:
    if not training.reviewed.has_both_classes:
        return None
    return candidate(training, training.once(supervised_processes))


def fit_semi_supervised(training: Training) -> Candidate | None:
    if not training.reviewed.has_both_classes:
        return None
    records, parts, supervised = training.records, training.once(splits), training.once(supervised_processes)
    pool = records.sample_patients(~records.reviewed, EM_ROWS, training.rng)
    if not pool.any():
        return candidate(training, supervised, Convergence.after(0, 0.0))
    unlabelled = records.of_patients(pool)
    regress = training.background.regression(unlabelled)
    runs = [
        _em_weights(training, part, process, unlabelled, regress)
        for part, process in zip(track(parts, "EM"), supervised, strict=True)
    ]
    processes = fit_processes(training, [projection for projection, _ in runs])
    if training.problem.e_step == "window":
        return candidate(training, processes, runs[-1][1])
    refits = [_em_parameters(*pair, unlabelled) for pair in zip(parts, processes, strict=True)]
    return candidate(training, [process for process, _ in refits], refits[-1][1])


def _em_weights(
    training: Training,
    part: Split,
    process: GaussianProcess,
    unlabelled: EncodedRows,
    regress: Callable[[Floats], tuple[Floats, float, Floats, Floats]],
) -> tuple[Projection, Convergence]:
    """Estimate the difference between the states again, with probabilities for the missing labels."""
    background, signal = training.background, part.signal
    process = replace(process, windowed=training.problem.e_step == "window")
    # The information in the unlabelled rows, had they been reviewed.
    complete = signal.information * unlabelled.n_rows / part.training.is_labelled.sum()
    added = min(UNLABELLED_WEIGHT * signal.information, complete)
    probability, change = process.posterior(unlabelled).probability, 0.0
    for step in range(1, EM_STEPS + 1):
        slopes, expected, *_ = regress(probability)
        total = signal.information * signal.difference
        total += added / complete * expected * slopes / background.unit
        information = signal.information + added
        weights = part.prior.weights(background, total / information, information)
        process = replace(process, projection=background.projection(weights))
        # Only the kept process reports its last change.
        if step == EM_STEPS and part.held_out.any():
            break
        previous, probability = probability, process.posterior(unlabelled).probability
        change = float(np.abs(probability - previous).max())
    return process.projection, Convergence.after(EM_STEPS, change)


def _em_parameters(
    part: Split, process: GaussianProcess, unlabelled: EncodedRows
) -> tuple[GaussianProcess, Convergence]:
    """Exact EM for the states and the emission, with half the weight on the unlabelled rows."""
    records = part.training.followed_by(unlabelled)
    weights = np.where(records.reviewed, 1.0, min(part.training.n_rows / unlabelled.n_rows, 1.0))
    return run_em(process, records, "exact", EM_STEPS, full=False, patient_weights=weights)
