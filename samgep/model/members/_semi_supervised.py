"""The `semi_supervised` member: the supervised one, with its weights estimated again on unlabelled rows."""

from dataclasses import replace

import numpy as np

from samgep._progress import track
from samgep.model.members._em import Convergence, run_em
from samgep.model.members._gaussian_process import GaussianProcess, Projection
from samgep.model.members._records import Records
from samgep.model.members._splits import Split, candidate, fit_processes, splits
from samgep.model.members._supervised import supervised_processes
from samgep.model.members._training import Candidate, Training

# EM is stopped early and tempered: run on, it follows the skew of the counts rather than the phenotype.
EM_STEPS = 3
EM_ROWS = 8_000
# The unlabelled rows count for at most this many times the labelled ones.
UNLABELLED_WORTH = 10.0


def fit_semi_supervised(training: Training) -> Candidate | None:
    if not training.reviewed.has_both_classes:
        return None
    records, parts, supervised = training.records, training.once(splits), training.once(supervised_processes)
    pool = records.sample_patients(~records.reviewed, EM_ROWS, training.rng)
    if not pool.any():
        return candidate(training, supervised, Convergence.after(0, 0.0))
    unlabelled = records.of_patients(pool)
    runs = [
        _em_weights(training, part, process, unlabelled)
        for part, process in zip(track(parts, "EM"), supervised, strict=True)
    ]
    processes = fit_processes(training, [projection for projection, _ in runs])
    if training.problem.e_step == "window":
        return candidate(training, processes, runs[-1][1])
    refits = [_em_parameters(*pair, unlabelled) for pair in zip(parts, processes, strict=True)]
    return candidate(training, [process for process, _ in refits], refits[-1][1])


def _em_weights(
    training: Training, part: Split, process: GaussianProcess, unlabelled: Records
) -> tuple[Projection, Convergence]:
    """Estimate the difference between the states again, with probabilities for the missing labels."""
    background, signal = training.background, part.signal
    process = replace(process, windowed=training.problem.e_step == "window")
    # What the unlabelled rows would be worth, had they been reviewed.
    complete = signal.information * unlabelled.n_rows / part.training.is_labelled.sum()
    worth = min(UNLABELLED_WORTH * signal.information, complete)
    probability, change = process.posterior(unlabelled).probability, 0.0
    for _ in range(EM_STEPS):
        expected = background.signal(replace(unlabelled, labels=probability))
        total = signal.information * signal.difference
        total += worth / complete * expected.information * expected.difference
        information = signal.information + worth
        weights = part.prior.weights(background, total / information, information)
        process = replace(process, projection=background.projection(weights))
        previous, probability = probability, process.posterior(unlabelled).probability
        change = float(np.abs(probability - previous).max())
    return process.projection, Convergence.after(EM_STEPS, change)


def _em_parameters(
    part: Split, process: GaussianProcess, unlabelled: Records
) -> tuple[GaussianProcess, Convergence]:
    """Exact EM for the states and the emission, with labelled and unlabelled rows worth half each."""
    records = part.training.followed_by(unlabelled)
    weights = np.where(records.reviewed, 1.0, min(part.training.n_rows / unlabelled.n_rows, 1.0))
    return run_em(process, records, "exact", EM_STEPS, full=False, patient_weights=weights)
