"""What the Gaussian members share: a discriminant for each fold, and scores that never saw their labels."""

from dataclasses import dataclass, replace

import numpy as np

from samgep._arrays import Bools, Floats
from samgep._progress import track
from samgep.chain import Chain
from samgep.model.members._calibration import calibrate
from samgep.model.members._discriminant import Prior, Signal
from samgep.model.members._em import Convergence
from samgep.model.members._emission import Emission, emission_data
from samgep.model.members._gaussian_process import GaussianProcess, Projection
from samgep.model.members._records import Records
from samgep.model.members._states import StateForm, States
from samgep.model.members._training import Candidate, Scores, Training

STATE_RIDGE = 50.0
# The scale and the shift of a Gaussian process's evidence.
CALIBRATION_CENTRE = np.array([1.0, 0.0])
CALIBRATION_PRECISION = np.array([20.0, 5.0])


@dataclass(frozen=True)
class Split:
    """The discriminant of the reviewed patients who are not `held_out`."""

    held_out: Bools
    training: Records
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
    """One calibrated process for each split, on scores whose weights never saw the patient's labels."""
    reviewed, parts = training.reviewed, training.once(splits)
    scores = _cross_fitted(reviewed, parts, projections)
    processes = []
    for part, projection in zip(parts, projections, strict=True):
        own = scores[reviewed.rows_of(~part.held_out)]
        emission = Emission.fit(emission_data(part.training, own, full=False))
        process = GaussianProcess(projection, part.states, emission, windowed=False)
        processes.append(_calibrated(process, part.training, own))
    return processes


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


def _cross_fitted(reviewed: Records, parts: list[Split], projections: list[Projection]) -> Floats:
    scores = projections[-1].scores(reviewed)
    for part, projection in zip(parts[:-1], projections, strict=False):
        scores[reviewed.rows_of(part.held_out)] = projection.scores(reviewed.of_patients(part.held_out))
    return scores


def _calibrated(process: GaussianProcess, records: Records, scores: Floats) -> GaussianProcess:
    steps = process.states.log_potentials(records)
    densities = process.emission.log_densities(records, scores)[:, :2]

    def probability(numbers: Floats) -> Floats:
        return Chain(records.offsets, steps + numbers[0] * densities + [0, numbers[1]]).exact().probability

    scale, shift = calibrate(records, probability, CALIBRATION_CENTRE, CALIBRATION_PRECISION)
    return replace(process, scale=float(scale), shift=float(shift))
