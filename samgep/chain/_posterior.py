"""A distribution over each patient's path, and all that follows from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from samgep._arrays import Floats, Ints
from samgep._compile import compiled


@dataclass(frozen=True)
class Posterior:
    """A mixture of Markov chains over stacked records.

    `steps[m, t, u]` is member `m`'s `P(Y_t = 1 | Y_t-1 = u)`, and records are entered from state 0.
    `weights[m, i]` is the member's share for patient `i`.
    """

    offsets: Ints
    steps: Floats
    weights: Floats

    @classmethod
    def of(cls, offsets: Ints, steps: Floats) -> "Posterior":
        """One chain, from its rows by previous states."""
        return cls(offsets, steps[None], np.ones((1, len(offsets) - 1)))

    @classmethod
    def joined(cls, parts: Sequence["Posterior"]) -> "Posterior":
        """The patients of one part after another. The parts have equally many members."""
        lengths = np.concatenate([[0], *(np.diff(part.offsets) for part in parts)])
        steps, weights = (
            np.hstack([part.steps for part in parts]),
            np.hstack([part.weights for part in parts]),
        )
        return cls(np.cumsum(lengths), steps, weights)

    @cached_property
    def _summaries(self) -> Floats:
        totals = np.zeros((3, self.steps.shape[1]))
        _add_summaries(self.offsets, self.steps, self.weights, totals)
        return totals

    @property
    def outputs(self) -> Floats:
        """Rows by (probability, cumulative probability, expected episodes)."""
        return self._summaries.T

    @property
    def probability(self) -> Floats:
        """`P(Y_t = 1)`."""
        return self._summaries[0]

    @property
    def cumulative_probability(self) -> Floats:
        """`P(Y_s = 1 for some s <= t)`."""
        return self._summaries[1]

    @property
    def expected_episodes(self) -> Floats:
        """The expected number of runs of ones that have begun by row `t`."""
        return self._summaries[2]

    @property
    def pairs(self) -> Floats:
        """`P(Y_t-1 = u, Y_t = v)` as rows by `u` by `v`; `u` is 0 for a first row."""
        pairs = np.zeros((self.steps.shape[1], 2, 2))
        _add_pairs(self.offsets, self.steps, self.weights, pairs)
        return pairs

    def sample(self, n: int, rng: np.random.Generator) -> Ints:
        """`n` whole paths for every patient, as draws by rows."""
        paths = np.empty((n, self.steps.shape[1]), dtype=np.int8)
        bounds = np.cumsum(self.weights, axis=0)[:-1]
        for path in paths:
            members = (rng.random(self.weights.shape[1]) >= bounds).sum(axis=0)
            _draw(self.offsets, self.steps, members, rng.random(len(path)), path)
        return paths


@compiled()
def _add_summaries(offsets: Ints, steps: Floats, weights: Floats, totals: Floats) -> None:
    for member in range(len(steps)):
        for patient in range(len(offsets) - 1):
            weight = weights[member, patient]
            now = ever = episodes = 0.0
            for row in range(offsets[patient], offsets[patient + 1]):
                begins = (1 - now) * steps[member, row, 0]
                now = begins + now * steps[member, row, 1]
                # The maxima and minima only undo rounding.
                ever = max(ever + (1 - ever) * steps[member, row, 0], now)
                episodes = max(episodes + begins, ever)
                totals[0, row] = min(totals[0, row] + weight * now, 1.0)
                totals[1, row] = min(totals[1, row] + weight * ever, 1.0)
                totals[2, row] += weight * episodes


@compiled()
def _add_pairs(offsets: Ints, steps: Floats, weights: Floats, pairs: Floats) -> None:
    for member in range(len(steps)):
        for patient in range(len(offsets) - 1):
            weight, now = weights[member, patient], 0.0
            for row in range(offsets[patient], offsets[patient + 1]):
                begins, stays = (1 - now) * steps[member, row, 0], now * steps[member, row, 1]
                pairs[row, 0, 0] += weight * (1 - now - begins)
                pairs[row, 0, 1] += weight * begins
                pairs[row, 1, 0] += weight * (now - stays)
                pairs[row, 1, 1] += weight * stays
                now = min(begins + stays, 1.0)


@compiled()
def _draw(offsets: Ints, steps: Floats, members: Ints, uniforms: Floats, path: Ints) -> None:
    for patient in range(len(offsets) - 1):
        state = 0
        for row in range(offsets[patient], offsets[patient + 1]):
            state = int(uniforms[row] < steps[members[patient], row, state])
            path[row] = state
