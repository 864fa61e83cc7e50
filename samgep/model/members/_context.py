"""What the forest sees of a row: its counts, their recent past and their near future."""

from dataclasses import dataclass

import numpy as np

from samgep._arrays import Floats, Ints
from samgep._compile import compiled
from samgep.model.members._records import Records

PAST_DECAY = 0.7
FUTURE_DECAY = 0.6
BLOCK_CELLS = 2**22
# Utilization, time and covariates are few beside the counts, so they are drawn this much more often.
SETTING_ODDS = 3


@dataclass(frozen=True)
class Context:
    """Columns are the setting, and then `features` and their embedded sums: now, past and future."""

    features: Ints
    vectors: Floats
    past_decay: float
    future_decay: float

    @classmethod
    def of(cls, records: Records, vectors: Floats) -> "Context":
        features = np.flatnonzero(np.bincount(records.counts.indices, minlength=len(vectors)))
        return cls(features, np.column_stack([vectors, np.ones(len(vectors))]), PAST_DECAY, FUTURE_DECAY)

    @property
    def width(self) -> int:
        return len(self.features) + self.vectors.shape[1]

    @property
    def block_rows(self) -> int:
        return BLOCK_CELLS // (3 * self.width + 200)

    def inputs(self, records: Records) -> Floats:
        setting = np.column_stack([records.log_utilization, records.time, records.gap, records.covariates])
        inputs = np.zeros((records.n_rows, setting.shape[1] + 3 * self.width), dtype=np.float32)
        now = inputs[:, setting.shape[1] :][:, : self.width]
        inputs[:, : setting.shape[1]] = setting
        now[:, : len(self.features)] = records.counts[:, self.features].astype(np.float32).toarray()
        now[:, len(self.features) :] = records.counts @ self.vectors
        _add_neighbours(inputs, records.gap, self.width, self.past_decay, self.future_decay)
        return inputs

    def columns(self, inputs: Floats, future: bool) -> Ints:
        """The columns that a tree may draw, each as often as its odds."""
        setting = inputs.shape[1] - 3 * self.width
        odds = np.where(np.arange(inputs.shape[1]) < setting, SETTING_ODDS, 1)
        return np.repeat(np.arange(inputs.shape[1]), odds)[: None if future else -self.width]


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
