"""The `embedded` member: the published emission, on the score and the first embedded dimensions."""

from samgep.model.members._splits import candidate, fit_processes, splits
from samgep.model.members._training import Candidate, Training

EMBEDDED_DIMENSIONS = 3


def fit_embedded(training: Training) -> Candidate:
    vectors = training.problem.vectors[:, :EMBEDDED_DIMENSIONS]
    projections = [training.background.projection(part.weights, vectors) for part in training.once(splits)]
    return candidate(training, fit_processes(training, projections, full=True))
