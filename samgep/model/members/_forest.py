"""The `forest` member: a chain whose evidence is a forest's log odds."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import logit

from samgep._arrays import Bools, Floats
from samgep._progress import track
from samgep.chain import Chain, Posterior
from samgep.model.members._calibration import calibrate
from samgep.model.members._context import Context
from samgep.model.members._member import Member
from samgep.model.members._records import Records
from samgep.model.members._states import labelled_pairs
from samgep.model.members._training import Candidate, Training
from samgep.model.members._trees import Trees

TREES = 200
# The first trees never look at later rows, and alone give the past-only probabilities.
PAST_TREES = 60
BAG_SHARE = 0.6
# Bags are dealt in runs of this many trees.
RUN = 10
# A share of votes is moved towards the prevalence and away from 0 and 1, to keep its log odds finite.
VOTE_SHARE, PREVALENCE_SHARE, VOTE_FLOOR = 0.97, 0.029, 0.0005
PERSISTENCE_PRIOR_VARIANCE = 25.0
PERSISTENCE_BOUNDS = (-3, 12)
MAX_TRAINING_CELLS = 2**26
MAX_TRAINING_ROWS = 30_000
# The scale of the log odds, a shift, and the log potential of a change of state.
CALIBRATION_CENTRE = np.array([1.0, 0.0, 0.0])
CALIBRATION_PRECISION = np.array([10.0, 2.0, 3.0])


@dataclass(frozen=True)
class Forest(Member):
    """The forest's errors are alike in neighbouring rows, so it needs far less smoothing than the states
    have persistence. The calibrated chain gives the probabilities, and `persistence`, a log odds ratio,
    ties them into paths.
    """

    kind = "forest"

    context: Context
    trees: Trees
    onset: bool
    prevalence: float
    calibration: Floats
    past_calibration: Floats
    persistence: float
    past_trees: int
    vote_share: float
    prevalence_share: float
    vote_floor: float

    @classmethod
    def fit(cls, training: Training) -> Candidate:
        """A patient's held-out probabilities come from the trees that did not see them."""
        records, onset, rng = training.reviewed, training.problem.onset, training.rng
        context = Context.of(records, training.problem.vectors)
        most_rows = min(MAX_TRAINING_ROWS, MAX_TRAINING_CELLS // (3 * context.width))
        taught = records.sample_patients(records.reviewed, most_rows, rng)
        # Each patient is in the same share of the trees, and so is left out of some in every run.
        turns = rng.permuted(
            np.broadcast_to(np.arange(RUN, dtype=np.int8)[:, None], (TREES // RUN, RUN, len(taught))), axis=1
        )
        bags = (turns.reshape(TREES, -1) < RUN * BAG_SHARE) & taught
        sample = records.of_patients(taught)
        rows = np.flatnonzero(sample.is_labelled)
        inputs, outcomes = context.inputs(sample)[rows], sample.labels[rows]
        in_bag = bags[:, taught][:, sample.row_patient[rows]]
        columns = [context.columns(inputs, future) for future in (False, True)]
        samples = (
            (np.flatnonzero(in_bag[tree]), columns[tree >= PAST_TREES])
            for tree in track(range(TREES), "Forest")
        )
        trees = Trees.grow(inputs, outcomes, samples, rng)
        prevalences = in_bag @ outcomes / np.maximum(in_bag.sum(axis=1), 1)
        member = cls(
            context,
            trees,
            onset,
            prevalence=float(prevalences.mean()),
            calibration=CALIBRATION_CENTRE,
            past_calibration=CALIBRATION_CENTRE,
            persistence=0.0,
            past_trees=PAST_TREES,
            vote_share=VOTE_SHARE,
            prevalence_share=PREVALENCE_SHARE,
            vote_floor=VOTE_FLOOR,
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
        persistence = 0.0 if onset else _fit_persistence(records, probability)
        return Candidate(replace(member, persistence=persistence), probability)

    def chain(self, records: Records, past_only: bool = False) -> Chain:
        trees = self.past_trees if past_only else len(self.trees.roots)
        calibration = self.past_calibration if past_only else self.calibration
        chain = self._chain(records, self._evidence(records, trees), calibration)
        if self.onset:
            return chain
        probability = chain.past_only()[:, 0] if past_only else chain.exact().probability
        return Chain.of(_persistent(records, probability, self.persistence))

    def _evidence(self, records: Records, trees: int) -> Floats:
        votes = [
            self.trees.votes(self.context.inputs(block), trees).sum(axis=0, dtype=np.float64) / trees
            for block in records.blocks(self.context.block_rows)
        ]
        return self._log_odds_ratio(np.concatenate(votes), self.prevalence)

    def _held_out_evidence(self, records: Records, bags: Bools, prevalences: Floats) -> Floats:
        """From the past-only trees and from all of them."""
        evidence = np.empty((2, records.n_rows))
        for rows in records.block_slices(self.context.block_rows):
            votes = self.trees.votes(self.context.inputs(records.take(rows)), TREES)
            for target, trees in zip(evidence, (PAST_TREES, TREES), strict=True):
                unseen = ~bags[:trees, records.row_patient[rows]]
                shares = unseen / unseen.sum(axis=0)
                # Leaving a case out lowers its trees' prevalence; that must not count against it.
                target[rows] = self._log_odds_ratio(
                    (votes[:trees] * shares).sum(axis=0), prevalences[:trees] @ shares
                )
        return evidence

    def _chain(self, records: Records, evidence: Floats, calibration: Floats) -> Chain:
        scale, shift, change = calibration
        potentials = np.zeros((records.n_rows, 2, 2))
        potentials[:, 0, 1] = change * ~records.is_first
        potentials[:, 1, 0] = -np.inf if self.onset else change
        potentials[:, :, 1] += (self._log_odds(self.prevalence, self.prevalence) + scale * evidence + shift)[
            :, None
        ]
        return Chain(records.offsets, potentials)

    def _log_odds(self, votes: Floats | float, prevalence: Floats | float) -> Floats:
        return logit(self.vote_share * votes + self.prevalence_share * prevalence + self.vote_floor)

    def _log_odds_ratio(self, votes: Floats, prevalence: Floats | float) -> Floats:
        return self._log_odds(votes, prevalence) - self._log_odds(prevalence, prevalence)


def _persistent(records: Records, probability: Floats, persistence: float) -> Posterior:
    potentials = np.zeros((records.n_rows, 2, 2))
    potentials[:, 1, 1] = persistence / np.sqrt(np.maximum(records.gap, 1))
    return Chain(records.offsets, potentials).with_probability(probability)


def _fit_persistence(records: Records, probability: Floats) -> float:
    steps = labelled_pairs(records)

    def loss(persistence: float) -> float:
        return persistence**2 / (2 * PERSISTENCE_PRIOR_VARIANCE) - float(
            (steps * Chain.of(_persistent(records, probability, persistence)).log_potentials).sum()
        )

    return float(minimize_scalar(loss, bounds=PERSISTENCE_BOUNDS, options={"xatol": 0.01}).x)
