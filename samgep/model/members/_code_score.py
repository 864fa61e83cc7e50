"""The linear members: `main_codes` as the user names them, `strongest_codes`, and `all_codes`."""

from dataclasses import dataclass, field, replace

import numpy as np

from samgep._arrays import Bools, Floats
from samgep.model.members._fit_link import fit_link
from samgep.model.members._link import Link, Linked
from samgep.model.members._reference import RECENT_DECAY, Variables, per_deviation
from samgep.model.members._rows import EncodedRows, fading_means, news, relevance
from samgep.model.members._training import Candidate, Training

# A profile's weight is this power of its z statistic, so that the few clearest outweigh the many others.
SHARPNESS = 4
# Profiles are standardised, which flatters rare codes, so `relevance` holds those back more than usual.
PROFILE_CAUTION = 1.0
# In the ridge regression, the share of the labels' variance that the prior expects the variables to explain.
EXPLAINED = 0.5
# A variable's part of that is this plus its squared z statistic, and three times as much if it rises with
# the phenotype, as codes mostly do.
LEAST_PART, LARGEST_Z, RISING_ODDS = 0.3, 8.0, 3.0
RIDGE_STEPS, RIDGE_TOLERANCE = 25, 1e-3
# Scores are bounded softly at this many standard deviations, or a rare code would silence the other members.
BOUND = 3.0


@dataclass(frozen=True)
class CodeScore(Linked):
    """A weighted sum of the variables in the row, plus a fading mean of another such sum.

    `weights` are variables by those two sums. The total, less `centre`, is bounded softly by `bound`.
    """

    kind = "code_score"

    weights: Floats
    decay: float
    centre: float
    bound: float
    link: Link
    variables: Variables = field(default_factory=Variables)

    def scores(self, records: EncodedRows, past_only: bool = False) -> Floats:
        totals = _totals(records, self.variables, self.weights[:, :, None], self.decay)
        return _bounded(totals - self.centre, self.bound)


def fit_main_codes(training: Training) -> Candidate | None:
    """The profiles of the named codes. No label goes into the score.

    With no code named it is a constant, which stands in only where the labels are all of one class.
    """
    if training.reviewed.has_both_classes and not training.problem.surrogates:
        return None
    reference, named = training.reference, list(training.problem.surrogates)
    profile_weights = np.zeros(len(reference.unit))
    profile_weights[named] = reference.unit[named]
    weights = np.tile(reference.weights(profile_weights)[:, None, None], (1, 2, 1))
    return _candidate(training, weights, named=True)


def fit_strongest_codes(training: Training) -> Candidate | None:
    """Every variable is tried as the main code, and counts by how clearly its profile follows the labels."""
    if not training.reviewed.has_both_classes:
        return None
    reference, (now, past) = training.reference, training.once(_labelled_values)
    z = relevance(training.labelled, reference.profiles(now + past), _groups(training), PROFILE_CAUTION)
    z = z / (np.abs(z).max(axis=1, keepdims=True) + 1e-12)
    weights = np.column_stack([reference.weights(one) for one in np.sign(z) * np.abs(z) ** SHARPNESS])
    return _candidate(training, np.stack([weights, weights], axis=1))


def fit_all_codes(training: Training) -> Candidate | None:
    """A ridge regression on all variables at once, which shrinks the relevant ones least."""
    if not training.reviewed.has_both_classes:
        return None
    labelled, groups, unit = training.labelled, _groups(training), training.reference.unit.astype(np.float32)
    now, past = (values / unit for values in training.once(_labelled_values))
    z = relevance(labelled, now + past, groups)
    parts = (LEAST_PART + np.minimum(z**2, LARGEST_Z**2)) * np.where(z > 0, RISING_ODDS, 1)
    spreads = np.sqrt(parts * EXPLAINED / (parts @ (now.var(axis=0) + past.var(axis=0)) + 1e-12)[:, None])
    outcome = (labelled.labels - labelled.labels.mean()) / labelled.labels.std()
    stacked = np.column_stack([now, past, outcome, np.ones(len(now))]).astype(np.float32)
    columns = news(stacked, labelled.is_first)
    fits = [_ridge(columns[rows], np.tile(spread, 2)) for rows, spread in zip(groups, spreads, strict=True)]
    return _candidate(training, (np.reshape(fits, (len(fits), 2, -1)) / unit).T)


def _ridge(columns: Floats, spreads: Floats) -> Floats:
    """Slopes with prior standard deviations `spreads`. The last columns are the outcome and a constant."""
    from scipy.sparse.linalg import lsqr

    own, constant, spreads = columns[:, :-1], columns[:, -1], spreads.astype(np.float32)
    own = own - np.outer(constant, constant @ own / (constant @ constant))
    design, outcome = (own[:, :-1] * spreads).astype(float), own[:, -1].astype(float)
    limits = {"iter_lim": RIDGE_STEPS, "atol": RIDGE_TOLERANCE, "btol": RIDGE_TOLERANCE}
    return lsqr(design, outcome, damp=1.0, **limits)[0] * spreads


def _groups(training: Training) -> Bools:
    """The labelled rows outside each fold, and then all of them."""
    return np.vstack([training.taught, np.ones(training.labelled.n_rows, dtype=bool)])


def _labelled_values(training: Training) -> tuple[Floats, Floats]:
    """The labelled rows' variables, and their fading means."""
    reviewed, reference = training.reviewed, training.reference
    now = (reference.variables.of(reviewed).toarray() - reference.centre).astype(np.float32)
    return now[reviewed.is_labelled], fading_means(now, reviewed.is_first, RECENT_DECAY)[reviewed.is_labelled]


def _totals(
    records: EncodedRows, variables: Variables, weights: Floats, decay: float = RECENT_DECAY
) -> Floats:
    """Rows by scorers, from `weights` that are variables by the two sums by scorers."""
    now, past = np.split(variables.of(records) @ weights.reshape(len(weights), -1), 2, axis=1)
    return now + fading_means(past, records.is_first, decay)


def _bounded(values: Floats, bound: float) -> Floats:
    return bound * np.arcsinh(values / bound)


def _candidate(training: Training, weights: Floats, named: bool = False) -> Candidate:
    """`weights` are those of each fold's scorer, if any, and then of the one that is kept."""
    variables = training.reference.variables
    totals = _totals(training.reference.records, variables, weights)
    scale = per_deviation(totals)
    weights, centre = weights * scale, totals.mean(axis=0) * scale
    parts = totals * scale, _totals(training.reviewed, variables, weights)
    scores = training.cross_fitted(*(_bounded(part - centre, BOUND) for part in parts))
    scores = replace(scores, named=named)
    link, _ = fit_link(training, {"codes": scores})
    member = CodeScore(weights[:, :, -1].copy(), RECENT_DECAY, float(centre[-1]), BOUND, link, variables)
    return Candidate(member, scores, member.weights.sum(axis=1)[: training.records.counts.shape[1]])
