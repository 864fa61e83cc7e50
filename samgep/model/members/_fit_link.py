"""Fit a link to held-out scores. With few charts it stays close to its prior."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit, logit

from samgep._arrays import Floats
from samgep.model.members._calibration import (
    calibrate,
    fit_paths,
    row_weights,
    within_patient_correlation,
)
from samgep.model.members._link import SHARED_TERMS, Link
from samgep.model.members._reference import per_deviation
from samgep.model.members._rows import EncodedRows
from samgep.model.members._rule import OF_MAIN_CODES, USUAL_CHARTS, Descriptors
from samgep.model.members._training import Scores, Training

NEAR_DECAY, NEAR_WEIGHT, FAR_DECAY = 0.6, 0.4, 0.97
# The log odds per standard deviation of the score, before any label is seen.
PRIOR_SLOPE = 1.3
# The prior precisions of the log of that slope, and of the intercept.
CALIBRATION_PRECISION = np.array([8.0, 0.3])
# The variance of a standard logistic variable, by which a score's spread flattens the mean probability.
LOGISTIC_VARIANCE = np.pi**2 / 3
# Prior standard deviations: of a member's weight, of each shared term's, and of the intercept and slope.
MEMBER_SPREAD, SHARED_SPREADS, FREE_SPREADS = 0.2, (0.8, 0.3, 0.15, 0.15, 0.6), (2.0, 0.5)
# A variance between few charts is itself unsure. So the spreads hold for the usual number of charts, and grow
# with the root of their number, by at most this factor.
WIDEST = 3.0
SCORING_STEPS = 3
END_STEPS, END_PRECISION = 4, 0.2


@dataclass(frozen=True)
class Pooling:
    """A link's terms, for the reference sample and held out for the charts.

    Weights are those of the standardised members and of the shared terms. `moves` makes them coefficients.
    """

    training: Training
    link: Link
    terms: Floats
    held_out: Floats
    moves: Floats

    @classmethod
    def of(cls, training: Training, members: list[Scores], shares: Floats) -> "Pooling":
        sample, own = training.reference.records, len(members)
        scores = np.column_stack([member.reference for member in members])
        by_row = np.array([member.cut is None for member in members])
        trend = np.linalg.lstsq(np.column_stack([np.ones(sample.n_rows), np.log1p(sample.time)]), scores)[0]
        smoothing = shares * by_row * per_deviation(scores), NEAR_DECAY, NEAR_WEIGHT, FAR_DECAY
        link = Link(trend, by_row, *smoothing, training.problem.onset, 0.0, np.empty(0), looks_ahead=True)
        terms = link.terms(sample, scores)
        held_out = link.terms(training.reviewed, np.column_stack([member.held_out for member in members]))
        # Members are standardised, trend and all.
        time = own + SHARED_TERMS.index("log_time")
        scales = per_deviation(terms[:, :own] + terms[:, [time]] * trend[1])
        moves = np.diag([*scales, 1, 1, *per_deviation(terms[:, time : time + 2]), 1])
        moves[time, :own] = trend[1] * scales
        return cls(training, link, terms, held_out, moves)

    @cached_property
    def columns(self) -> tuple[Floats, Floats]:
        """What the weights multiply: for the reference sample, and for the charts."""
        mean = self.terms.mean(axis=0)
        return (self.terms - mean) @ self.moves, (self.held_out - mean) @ self.moves

    @property
    def descriptors(self) -> Descriptors:
        records, rows = self._unweighted
        labels, scores = np.nan_to_num(records.labels), self.columns[1].T[: len(self.link.mix)]

        def merit(score: Floats) -> float:
            slope, intercept = _calibration(records, score, float(rows @ labels / rows.sum()))
            return -float(rows @ np.logaddexp(0, (1 - 2 * labels) * (slope * score + intercept)))

        merits = np.array([*map(merit, scores)] if len(scores) > 1 else [0.0])
        return Descriptors.of(self.training, merits - merits.max())

    @cached_property
    def _unweighted(self) -> tuple[EncodedRows, Floats]:
        """The charts, and how much each row counts.

        Charts are drawn by their counts, not their labels, so the design's weights would only add noise.
        """
        records = replace(self.training.reviewed, weights=np.ones(self.training.reviewed.n_rows))
        return records, row_weights(records, within_patient_correlation(records))

    def scoring_step(self, weights: Floats) -> tuple[Floats, Floats]:
        """Near `weights`, the posterior mean is `matrix @ prior mean + offset`. Returns those two.

        The score's variance is taken between patients, with the model's own as a floor, so that twenty long
        charts are not mistaken for hundreds of independent rows.
        """
        training, columns = self.training, self.columns[1] * per_deviation(self.columns[0] @ weights)
        (records, rows), labels = self._unweighted, np.nan_to_num(training.reviewed.labels)
        spreads = np.array([*[MEMBER_SPREAD] * len(self.link.mix), *SHARED_SPREADS])
        spreads *= min(np.sqrt(records.n_patients / USUAL_CHARTS), WIDEST)
        prior, score = np.diag(np.array([*FREE_SPREADS, *spreads]) ** 2), columns @ weights
        slope, intercept = _calibration(records, score, training.prevalence)
        probability = expit(slope * score + intercept)
        # The intercept and the slope are fitted again afterwards, and move freely here.
        design = np.column_stack([np.ones(len(score)), slope * score, slope * columns])
        variance = probability * (1 - probability)
        by_patient = np.add.reduceat(design * (rows * (labels - probability))[:, None], records.offsets[:-1])
        information = (design.T * (rows * variance)) @ design
        noise = by_patient.T @ by_patient + (design.T * (rows**2 * variance)) @ design
        total = information @ prior @ information + noise
        gain = (prior @ information @ np.linalg.pinv(total, rcond=1e-10, hermitian=True))[2:]
        kept = np.eye(len(weights)) - gain @ information[:, 2:]
        return kept, gain @ (by_patient.sum(axis=0) + information[:, 2:] @ weights)


def prior_weights(training: Training, members: dict[str, Scores]) -> tuple[Floats, Pooling]:
    """By the rule, the members' shares and then the weights of the shared terms; and the terms for those."""
    scores, own = list(members.values()), len(members)
    # The rule was learned with cases and controls. Without them, a score is only smoothed.
    weights = np.append(np.full(own, 1 / own), np.zeros(len(SHARED_TERMS)))
    pooling = Pooling.of(training, scores, weights[:own])
    if training.reviewed.has_both_classes:
        weights = pooling.descriptors.prior(list(members), pooling.columns[0][:, :own])
    # So the first few charts move the pool only a little from where the main codes alone put it.
    weights[own:] += weights[:own] @ [one.named for one in scores] * (OF_MAIN_CODES - weights[own:])
    return weights, Pooling.of(training, scores, weights[:own]) if own > 1 else pooling


def fit_link(training: Training, members: dict[str, Scores]) -> tuple[Link, Floats]:
    """The link, and the members' shares in it."""
    sample, reviewed, own = training.reference.records, training.reviewed, len(members)
    prior, pooling = prior_weights(training, members)
    weights = prior
    for _ in range(SCORING_STEPS if training.folds else 0):
        matrix, offset = pooling.scoring_step(weights)
        weights = matrix @ prior + offset
    weights[:own] = np.maximum(weights[:own], 0) if weights[:own].max() > 0 else prior[:own]

    link = replace(pooling.link, coefficients=pooling.moves @ weights)
    terms, held_out = pooling.terms, pooling.held_out
    log_odds = link.log_odds(sample, terms)
    scale = float(per_deviation(log_odds))
    link = link.rescaled(scale, -scale * log_odds.mean())
    link = link.rescaled(*_calibration(reviewed, link.log_odds(reviewed, held_out), training.prevalence))
    if not link.onset:
        log_odds = link.log_odds(reviewed, held_out)
        persistence, steadiness = fit_paths(reviewed, log_odds, link.steadying(reviewed, log_odds))
        link = replace(link, persistence=persistence, steadiness=steadiness)
    shares = weights[:own] / weights[:own].sum()
    return _blind_to_the_end(training, link, list(members.values()), terms), shares


def _blind_to_the_end(training: Training, link: Link, members: list[Scores], terms: Floats) -> Link:
    """With the shift under which cutting the sample's records leaves the new last rows as they were."""
    reference = training.reference
    sample, cut, kept = reference.records, reference.cut, reference.cut_rows
    last = cut.offsets[1:][np.diff(cut.offsets) < np.diff(sample.offsets)] - 1
    if not len(last):
        return link
    scores = [member.reference[kept] if member.cut is None else member.cut for member in members]
    cut_terms = link.terms(cut, np.column_stack(scores))
    response = 1 - link.missing_future(sample)[kept[last]]
    design = np.column_stack([np.ones(len(last)), np.log1p(cut.time[last])])
    level = expit(link.log_odds(sample, terms)).mean()
    for _ in range(END_STEPS):
        whole = expit(link.log_odds(sample, terms))
        ended = expit(link.log_odds(cut, cut_terms)[last])
        information = (design.T * response * ended * (1 - ended)) @ design + END_PRECISION * np.eye(2)
        pull = (whole[kept[last]] - ended) @ design - END_PRECISION * np.array(link.end_shift)
        end_shift = tuple((link.end_shift + np.linalg.solve(information, pull)).tolist())
        # The intercept makes up for the shift, so that the calibration holds.
        drift = (level - whole.mean()) / (np.mean(whole * (1 - whole)) + 1e-12)
        link = replace(link, end_shift=end_shift, intercept=link.intercept + float(drift))
    return link


def _calibration(records: EncodedRows, score: Floats, prevalence: float) -> tuple[float, float]:
    """A standardised score's slope and intercept. A few charts cannot make the slope negative."""
    intercept = logit(prevalence) * np.sqrt(1 + PRIOR_SLOPE**2 / LOGISTIC_VARIANCE)
    log_slope, intercept = calibrate(
        records,
        lambda numbers: expit(np.exp(numbers[0]) * score + numbers[1]),
        np.array([np.log(PRIOR_SLOPE), intercept]),
        CALIBRATION_PRECISION,
    )
    return float(np.exp(log_slope)), float(intercept)
