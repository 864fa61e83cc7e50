"""The non-Gaussian member of the blend: a chain whose evidence is a forest's log odds."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import logit

from samgep._arrays import Bools, Floats
from samgep._progress import track
from samgep.chain import Chain, Posterior
from samgep.model._calibration import calibrate
from samgep.model._context import Context
from samgep.model._forest import Forest
from samgep.model._records import Records
from samgep.model._states import labelled_pairs

TREES = 200
# The first trees never look at later rows, and alone give the past-only probabilities.
PAST_TREES = 60
BAG_SHARE = 0.6
MAX_TRAINING_CELLS = 2**26
MAX_TRAINING_ROWS = 30_000
# The scale of the log odds, a shift, and the log potential of a change of state.
CALIBRATION_CENTRE = np.array([1.0, 0.0, 0.0])
CALIBRATION_PRECISION = np.array([10.0, 2.0, 3.0])


@dataclass(frozen=True)
class ForestChain:
    """The forest's errors are alike in neighbouring rows, so it needs far less smoothing than the states
    have persistence. The calibrated chain gives the probabilities, and `persistence`, a log odds ratio,
    ties them into paths.
    """

    context: Context
    forest: Forest
    onset: bool
    prevalence: float
    calibration: Floats
    past_calibration: Floats
    persistence: float

    @classmethod
    def fit(
        cls, records: Records, vectors: Floats, onset: bool, rng: np.random.Generator
    ) -> tuple["ForestChain", Floats]:
        """On reviewed patients. Also returns their probabilities from the trees that did not see them."""
        context = Context.of(records, vectors)
        most_rows = min(MAX_TRAINING_ROWS, MAX_TRAINING_CELLS // (3 * context.width))
        taught = records.sample_patients(records.reviewed, most_rows, rng)
        # Each patient is in the same share of the trees, and so is left out of some in every run of ten.
        turns = rng.permuted(
            np.broadcast_to(np.arange(10, dtype=np.int8)[:, None], (TREES // 10, 10, len(taught))), axis=1
        )
        bags = (turns.reshape(TREES, -1) < 10 * BAG_SHARE) & taught
        training = records.of_patients(taught)
        rows = np.flatnonzero(training.is_labelled)
        inputs, outcomes = context.inputs(training)[rows], training.labels[rows]
        in_bag = bags[:, taught][:, training.row_patient[rows]]
        columns = [context.columns(inputs, future) for future in (False, True)]
        samples = (
            (np.flatnonzero(in_bag[tree]), columns[tree >= PAST_TREES])
            for tree in track(range(TREES), "Forest")
        )
        forest = Forest.grow(inputs, outcomes, samples, rng)
        prevalences = in_bag @ outcomes / np.maximum(in_bag.sum(axis=1), 1)
        member = cls(
            context, forest, onset, float(prevalences.mean()), CALIBRATION_CENTRE, CALIBRATION_CENTRE, 0.0
        )

        past, whole = member._held_out_evidence(records, bags, prevalences)
        member = replace(
            member,
            calibration=calibrate(
                records,
                lambda numbers: member._chain(records, whole, numbers).exact().probability,
                CALIBRATION_CENTRE,
                CALIBRATION_PRECISION,
            ),
            past_calibration=calibrate(
                records,
                lambda numbers: member._chain(records, past, numbers).past_only()[:, 0],
                CALIBRATION_CENTRE,
                CALIBRATION_PRECISION,
            ),
        )
        probability = member._chain(records, whole, member.calibration).exact().probability
        return replace(
            member, persistence=0.0 if onset else _fit_persistence(records, probability)
        ), probability

    def posterior(self, records: Records) -> Posterior:
        """Given the counts, and the labels that `records` has."""
        chain = self._chain(records, self._evidence(records, TREES), self.calibration)
        if not self.onset:
            paths = _persistent(records, chain.exact().probability, self.persistence)
            if not records.is_labelled.any():
                return paths
            chain = Chain(records.offsets, _log_steps(paths))
        return chain.clamped(records.labels).exact()

    def past_only(self, records: Records) -> Floats:
        chain = self._chain(records, self._evidence(records, PAST_TREES), self.past_calibration)
        if not self.onset:
            paths = _persistent(records, chain.past_only()[:, 0], self.persistence)
            chain = Chain(records.offsets, _log_steps(paths))
        return chain.clamped(records.labels).past_only()

    def _evidence(self, records: Records, trees: int) -> Floats:
        votes = [
            self.forest.votes(self.context.inputs(block), trees).sum(axis=0, dtype=np.float64) / trees
            for block in records.blocks(self.context.block_rows)
        ]
        return _log_odds_ratio(np.concatenate(votes), self.prevalence)

    def _held_out_evidence(self, records: Records, bags: Bools, prevalences: Floats) -> Floats:
        """From the past-only trees and from all of them."""
        evidence = np.empty((2, records.n_rows))
        for rows in records.block_slices(self.context.block_rows):
            votes = self.forest.votes(self.context.inputs(records.take(rows)), TREES)
            for target, trees in zip(evidence, (PAST_TREES, TREES), strict=True):
                unseen = ~bags[:trees, records.row_patient[rows]]
                shares = unseen / unseen.sum(axis=0)
                # Leaving a case out lowers its trees' prevalence; that must not count against it.
                target[rows] = _log_odds_ratio(
                    (votes[:trees] * shares).sum(axis=0), prevalences[:trees] @ shares
                )
        return evidence

    def _chain(self, records: Records, evidence: Floats, calibration: Floats) -> Chain:
        scale, shift, change = calibration
        potentials = np.zeros((records.n_rows, 2, 2))
        potentials[:, 0, 1] = change * ~records.is_first
        potentials[:, 1, 0] = -np.inf if self.onset else change
        potentials[:, :, 1] += (_log_odds(self.prevalence, self.prevalence) + scale * evidence + shift)[
            :, None
        ]
        return Chain(records.offsets, potentials)


def _log_odds(votes: Floats | float, prevalence: Floats | float) -> Floats:
    return logit(0.97 * votes + 0.029 * prevalence + 0.0005)


def _log_odds_ratio(votes: Floats, prevalence: Floats | float) -> Floats:
    return _log_odds(votes, prevalence) - _log_odds(prevalence, prevalence)


def _persistent(records: Records, probability: Floats, persistence: float) -> Posterior:
    potentials = np.zeros((records.n_rows, 2, 2))
    potentials[:, 1, 1] = persistence / np.sqrt(np.maximum(records.gap, 1))
    return Chain(records.offsets, potentials).with_probability(probability)


def _log_steps(paths: Posterior) -> Floats:
    return np.log(np.stack([1 - paths.steps[0], paths.steps[0]], axis=-1) + 1e-12)


def _fit_persistence(records: Records, probability: Floats) -> float:
    steps = labelled_pairs(records)

    def loss(persistence: float) -> float:
        return persistence**2 / 50 - float(
            (steps * _log_steps(_persistent(records, probability, persistence))).sum()
        )

    return float(minimize_scalar(loss, bounds=(-3, 12), options={"xatol": 0.01}).x)
