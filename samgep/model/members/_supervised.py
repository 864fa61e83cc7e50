"""The `supervised` member: a Gaussian process on the discriminant's one score."""

from samgep.model.members._gaussian_process import GaussianProcess
from samgep.model.members._splits import candidate, fit_processes, splits
from samgep.model.members._training import Candidate, Training


def supervised_processes(training: Training) -> list[GaussianProcess]:
    projections = [training.background.projection(part.weights) for part in training.once(splits)]
    return fit_processes(training, projections)


def fit_supervised(training: Training) -> Candidate | None:
    if not training.reviewed.has_both_classes:
        return None
    return candidate(training, training.once(supervised_processes))
