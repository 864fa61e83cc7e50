"""Linear members: `main_codes` from the codes that the user names, and `strongest_codes` from the labels."""

from dataclasses import dataclass

import numpy as np

from samgep._arrays import Floats
from samgep.model.members._fit_link import fit_link
from samgep.model.members._link import Link, Linked
from samgep.model.members._records import Records
from samgep.model.members._reference import RECENT_DECAY, recent, variables
from samgep.model.members._relevance import relevance
from samgep.model.members._training import Candidate, Scores, Training

# A profile's weight is this power of its z statistic, so that the few clearest outweigh the many others.
SHARPNESS = 4
# A code that the user names speaks for the patient as well as for the period.
MAIN_WHOLE_RECORD = 0.4


@dataclass(frozen=True)
class CodeScore(Linked):
    """A weighted sum of the features and covariates, in the row and in its recent past."""

    kind = "code_score"

    weights: Floats
    decay: float
    link: Link

    def scores(self, records: Records, past_only: bool = False) -> Floats:
        return _scores(records, self.weights[:, None], self.decay)


def fit_main_codes(training: Training) -> Candidate:
    """The profiles of the named codes. No label goes into the score. With no code named, it is a constant."""
    reference, named = training.reference, list(training.problem.surrogates)
    profile_weights = np.zeros(len(reference.unit))
    profile_weights[named] = reference.unit[named]
    weights = reference.weights(profile_weights)[:, None]
    scores = Scores(
        _scores(reference.records, weights)[:, 0], _scores(training.reviewed, weights)[:, 0], by_row=True
    )
    return _candidate(training, weights[:, 0], scores, MAIN_WHOLE_RECORD)


def fit_strongest_codes(training: Training) -> Candidate | None:
    """Every variable is tried as the main code, and counts by how clearly its profile follows the labels."""
    if not training.reviewed.has_both_classes:
        return None
    reference, reviewed = training.reference, training.reviewed
    values = recent((variables(reviewed).toarray() - reference.centre).astype(np.float32), reviewed.is_first)
    profiles = reference.profiles(values[reviewed.is_labelled])
    everyone = np.ones((1, len(profiles)), dtype=bool)
    z = relevance(training.labelled, profiles, np.vstack([training.taught, everyone]), caution=1.0)
    z = z / (np.abs(z).max(axis=1, keepdims=True) + 1e-12)
    weights = np.column_stack([reference.weights(one) for one in np.sign(z) * np.abs(z) ** SHARPNESS])
    scores = training.cross_fitted(_scores(reference.records, weights), _scores(reviewed, weights))
    return _candidate(training, weights[:, -1], scores)


def _scores(records: Records, weights: Floats, decay: float = RECENT_DECAY) -> Floats:
    features = records.counts.shape[1]
    sums = records.counts @ weights[:features] + records.covariates @ weights[features:]
    return recent(sums, records.is_first, decay)


def _candidate(training: Training, weights: Floats, scores: Scores, whole_record: float = 0.0) -> Candidate:
    link = fit_link(training, [scores], np.ones(1), whole_record)[0]
    per_unit = weights[: training.records.counts.shape[1]] * 2 / (scores.reference.std() + 1e-12)
    return Candidate(CodeScore(weights, RECENT_DECAY, link), scores, per_unit, whole_record)
