"""Fit a link to held-out scores. With few charts it stays close to its prior."""

from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from samgep._arrays import Floats
from samgep.model.members._calibration import calibrate, row_weights, within_patient_correlation
from samgep.model.members._link import SHARED_TERMS, Link
from samgep.model.members._persistence import PRIOR_PERSISTENCE, fit_persistence
from samgep.model.members._records import Records
from samgep.model.members._training import Scores, Training

NEAR_DECAY, NEAR_WEIGHT, FAR_DECAY = 0.6, 0.4, 0.97
# The log odds per standard deviation of the score, before any label is seen.
PRIOR_SLOPE = 1.3
# The prior precisions of the log of that slope, and of the intercept.
CALIBRATION_PRECISION = np.array([5.0, 0.3])
# Prior standard deviations, in those of the score: of a member's weight, and of each shared term's.
MEMBER_SPREAD = 0.2
SHARED_SPREADS = (0.8, 0.3, 0.1, 0.1)
FREE_SPREADS = (2.0, 0.5)
SCORING_STEPS = 2
USUAL_CHARTS, WIDEST = 50, 3.0
# The variance of a standard logistic variable, by which a score's spread flattens the mean probability.
LOGISTIC_VARIANCE = np.pi**2 / 3


def fit_link(
    training: Training, members: list[Scores], shares: Floats, whole_record: float = 0.0
) -> tuple[Link, Floats]:
    """The link, and the members' shares in it.

    `shares`, and the weight of the mean over the `whole_record`, are what the prior expects.
    """
    sample, reviewed = training.reference.records, training.reviewed
    scores = np.column_stack([member.reference for member in members])
    by_row = np.array([member.by_row for member in members])
    trend = np.linalg.lstsq(np.column_stack([np.ones(sample.n_rows), np.log1p(sample.time)]), scores)[0]
    per_deviation = _per_deviation(scores)
    mix = shares * by_row * per_deviation
    settings = training.problem.onset, PRIOR_PERSISTENCE, NEAR_DECAY, NEAR_WEIGHT, FAR_DECAY
    link = Link(trend, by_row, mix, np.empty(0), 0.0, *settings)
    terms = link.terms(sample, scores)

    # Each column of `moves` is one way to change the score. A member's trend in time moves with it.
    own, time = len(members), len(members) + SHARED_TERMS.index("log_time")
    per_deviation = _per_deviation(terms[:, :own] + terms[:, [time]] * trend[1])
    moves = np.diag([*per_deviation, 1, 1, *_per_deviation(terms[:, time:])])
    moves[time, :own] = trend[1] * per_deviation
    weights = np.array([*shares, 0, whole_record, 0, 0])

    held_out_terms = link.terms(reviewed, np.column_stack([member.held_out for member in members]))
    if training.folds:
        columns = (held_out_terms - terms.mean(axis=0)) @ moves
        columns *= _per_deviation(terms @ moves @ weights[:, None])
        weights = _moved(training, columns, weights, np.array([*[MEMBER_SPREAD] * own, *SHARED_SPREADS]))
        weights[:own] = np.maximum(weights[:own], 0) if weights[:own].max() > 0 else shares
    fitted = replace(link, coefficients=moves @ weights)
    spread = fitted.log_odds(sample, terms)
    scale = float(_per_deviation(spread[:, None])[0])
    fitted = fitted.rescaled(scale, -scale * spread.mean())
    fitted = fitted.rescaled(*_calibration(reviewed, fitted.log_odds(reviewed, held_out_terms), training.prevalence))
    probability = expit(fitted.log_odds(reviewed, held_out_terms))
    if not link.onset:
        fitted = replace(fitted, persistence=fit_persistence(reviewed, probability))
    return fitted, weights[:own] / weights[:own].sum()


def _per_deviation(columns: Floats) -> Floats:
    """1 over each column's standard deviation, and 0 for a constant."""
    deviation = columns.std(axis=0)
    varies = deviation > 1e-5 * np.abs(columns).max(axis=0) + 1e-12
    return np.divide(1, deviation, out=np.zeros(len(deviation)), where=varies)


def _calibration(records: Records, score: Floats, prevalence: float) -> tuple[float, float]:
    """A standardised score's slope and intercept. A few charts cannot make the slope negative."""
    intercept = logit(prevalence) * np.sqrt(1 + PRIOR_SLOPE**2 / LOGISTIC_VARIANCE)
    log_slope, intercept = calibrate(
        records,
        lambda numbers: expit(np.exp(numbers[0]) * score + numbers[1]),
        np.array([np.log(PRIOR_SLOPE), intercept]),
        CALIBRATION_PRECISION,
    )
    return float(np.exp(log_slope)), float(intercept)


def _moved(training: Training, columns: Floats, centre: Floats, spreads: Floats) -> Floats:
    """The weights of `columns` after the labels, from a normal prior, by a few scoring steps.

    The score's variance is taken between patients, with the model's own as a floor, so that twenty long
    charts are not mistaken for hundreds of independent rows. Charts are drawn by their counts and not by
    their labels, so the design's weights would only add noise here.
    """
    records = replace(training.reviewed, weights=np.ones(training.reviewed.n_rows))
    rows, labels = row_weights(records, within_patient_correlation(records)), np.nan_to_num(records.labels)
    width = min(np.sqrt(records.n_patients / USUAL_CHARTS), WIDEST)
    weights, prior = centre, np.diag(np.array([*FREE_SPREADS, *(width * spreads)]) ** 2)
    for _ in range(SCORING_STEPS):
        score = columns @ weights
        slope, intercept = _calibration(records, score, training.prevalence)
        probability = expit(slope * score + intercept)
        # The intercept and the slope are fitted again afterwards, and move freely here.
        design = np.column_stack([np.ones(len(score)), slope * score, slope * columns])
        variance = probability * (1 - probability)
        by_patient = np.add.reduceat(design * (rows * (labels - probability))[:, None], records.offsets[:-1])
        information = (design.T * (rows * variance)) @ design
        noise = by_patient.T @ by_patient + (design.T * (rows**2 * variance)) @ design
        pull = by_patient.sum(axis=0) + information[:, 2:] @ (weights - centre)
        total = information @ prior @ information + noise
        weights = centre + (prior @ information @ np.linalg.lstsq(total, pull, rcond=1e-10)[0])[2:]
    return weights
