"""The forest that model files of format 1 hold. It predicts as it always has, and is never fitted."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from samgep._arrays import Floats, Ints
from samgep._compile import compiled
from samgep.chain import Chain
from samgep.model.members._calibration import persistent_paths
from samgep.model.members._member import Member
from samgep.model.members._rows import EncodedRows
from samgep.model.members._trees import Trees

BLOCK_CELLS = 2**22


@dataclass(frozen=True)
class Context:
    """Columns are the setting, and then `features` and their embedded sums: now, past and future."""

    features: Ints
    vectors: Floats
    past_decay: float
    future_decay: float

    @property
    def width(self) -> int:
        return len(self.features) + self.vectors.shape[1]

    @property
    def block_rows(self) -> int:
        return BLOCK_CELLS // (3 * self.width + 200)

    def inputs(self, records: EncodedRows) -> Floats:
        setting = np.column_stack([records.log_utilization, records.time, records.gap, records.covariates])
        inputs = np.zeros((records.n_rows, setting.shape[1] + 3 * self.width), dtype=np.float32)
        now = inputs[:, setting.shape[1] :][:, : self.width]
        inputs[:, : setting.shape[1]] = setting
        now[:, : len(self.features)] = records.counts[:, self.features].astype(np.float32).toarray()
        now[:, len(self.features) :] = records.counts @ self.vectors
        _add_neighbours(inputs, records.gap, self.width, self.past_decay, self.future_decay)
        return inputs


@compiled(fastmath=True)
def _add_neighbours(inputs: Floats, gap: Floats, width: int, past_decay: float, future_decay: float) -> None:
    """A fading sum of the earlier rows, and a fading mean of this row and the later ones."""
    now = inputs.shape[1] - 3 * width
    past, future = now + width, now + 2 * width
    for row in range(1, len(inputs)):
        if gap[row] > 0:
            fade = np.float32(past_decay ** gap[row])
            counts, earlier, target = (
                inputs[row - 1, now:past],
                inputs[row - 1, past:future],
                inputs[row, past:future],
            )
            for k in range(width):
                total = fade * (earlier[k] + counts[k])
                # Cut off where fading would reach subnormal numbers, which are slow.
                target[k] = total if abs(total) > 1e-20 else 0
    mass = 0.0
    for row in range(len(inputs) - 1, -1, -1):
        following = min(row + 1, len(inputs) - 1)
        later_mass = mass * future_decay ** gap[following] if following > row and gap[following] > 0 else 0.0
        mass = 1 + later_mass
        own_share, later_share = np.float32(1 / mass), np.float32(later_mass / mass)
        counts, later, target = inputs[row, now:past], inputs[following, future:], inputs[row, future:]
        for k in range(width):
            total = own_share * counts[k] + later_share * later[k]
            target[k] = total if abs(total) > 1e-20 else 0


@dataclass(frozen=True)
class Format1Forest(Member):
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

    def chain(self, records: EncodedRows, past_only: bool = False) -> Chain:
        trees = self.past_trees if past_only else len(self.trees.roots)
        calibration = self.past_calibration if past_only else self.calibration
        chain = self._chain(records, self._evidence(records, trees), calibration)
        if self.onset:
            return chain
        probability = chain.past_only()[:, 0] if past_only else chain.exact().probability
        return Chain.of(persistent_paths(records, probability, self.persistence))

    def _evidence(self, records: EncodedRows, trees: int) -> Floats:
        votes = [
            self.trees.votes(self.context.inputs(block))[:trees].sum(axis=0, dtype=np.float64) / trees
            for block in records.blocks(self.context.block_rows)
        ]
        return self._log_odds_ratio(np.concatenate(votes), self.prevalence)

    def _chain(self, records: EncodedRows, evidence: Floats, calibration: Floats) -> Chain:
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
