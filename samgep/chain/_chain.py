"""From potentials to posteriors: exact, by the three-timepoint window, or from past rows only."""

import math
from dataclasses import dataclass

import numpy as np

from samgep._arrays import Floats, Ints
from samgep._compile import compiled
from samgep.chain._posterior import Posterior

LEAST_STEP = 1e-12
# Beyond these log odds ratios, rounding swamps the formula that couples two rows.
LEAST_LOG_RATIO, MOST_LOG_RATIO = -15.0, 30.0


@dataclass(frozen=True)
class Chain:
    """Stacked records: patient `i` has rows `offsets[i]` to `offsets[i + 1]`.

    `log_potentials[t, u, v]` is `log P(Y_t = v, row t | Y_t-1 = u, earlier rows)`, up to a constant
    for the row. A record is entered from state 0, so a first row has its two potentials at `u = 0`.
    """

    offsets: Ints
    log_potentials: Floats

    @classmethod
    def of(cls, posterior: Posterior) -> "Chain":
        """The chain of a one-member posterior. No step is quite impossible, so any labels can be imposed."""
        (steps,) = posterior.steps
        return cls(posterior.offsets, np.log(np.stack([1 - steps, steps], axis=-1) + LEAST_STEP))

    def clamped(self, labels: Floats) -> "Chain":
        """The chain in which labelled rows are certain; NaN is unlabelled."""
        return Chain(self.offsets, self.log_potentials + self.log_indicator(labels)[:, None, :])

    @staticmethod
    def log_indicator(labels: Floats) -> Floats:
        """Rows by states: minus infinity where the label rules the state out, else 0."""
        return np.where(labels[:, None] == (1, 0), -np.inf, 0.0)

    def exact(self) -> Posterior:
        """The posterior given every row of the record."""
        return Posterior.of(self.offsets, self._backward()[0])

    def log_likelihood(self) -> Floats:
        """For each patient, the log of the potentials summed over all paths."""
        return self._backward()[1]

    def _backward(self) -> tuple[Floats, Floats]:
        steps, log_likelihood = np.empty((len(self.log_potentials), 2)), np.zeros(len(self.offsets) - 1)
        _fill_backward(self.offsets, self.log_potentials, steps, log_likelihood)
        return steps, log_likelihood

    def past_only(self) -> Floats:
        """Rows by (probability, cumulative probability, expected episodes), given rows up to each one."""
        outputs = np.empty((len(self.log_potentials), 3))
        _fill_forward(self.offsets, self.log_potentials, outputs)
        return outputs

    def window_pairs(self, openings: Floats) -> Floats:
        """`P(Y_t-1 = u, Y_t = v | rows t-1, t, t+1)` as rows by `u` by `v`.

        `openings[t, u]` is `log P(Y_t = u, row t)` when no earlier row is looked at.
        """
        pairs = np.empty(self.log_potentials.shape)
        _fill_window(self.offsets, self.log_potentials, openings, pairs)
        return pairs

    def window(self, openings: Floats) -> Posterior:
        """The three-timepoint probabilities. Overlapping windows are made into one distribution."""
        pairs = self.window_pairs(openings)
        return self.with_probability(np.minimum(pairs[:, 0, 1] + pairs[:, 1, 1], 1.0))

    def with_probability(self, probability: Floats) -> Posterior:
        """The Markov chain with these marginals and this chain's odds ratios between neighbouring rows.

        Where state 1 cannot be left, the marginals are raised to their running maximum.
        """
        steps = np.empty((len(self.log_potentials), 2))
        _fill_coupled(self.offsets, self.log_potentials, np.ascontiguousarray(probability), steps)
        return Posterior.of(self.offsets, steps)


@compiled(no_cpython_wrapper=True)
def _share(zero: float, one: float) -> tuple[float, float]:
    """Of two log weights: the second's share, and the log of their sum."""
    top = max(zero, one)
    if top == -np.inf:
        return 1.0, top
    ratio = math.exp(-abs(zero - one))
    return (1.0 if one > zero else ratio) / (1.0 + ratio), top + math.log(1.0 + ratio)


@compiled()
def _fill_backward(offsets: Ints, potentials: Floats, steps: Floats, log_likelihood: Floats) -> None:
    for patient in range(len(offsets) - 1):
        later0 = later1 = 0.0
        for row in range(offsets[patient + 1] - 1, offsets[patient] - 1, -1):
            steps[row, 0], from0 = _share(potentials[row, 0, 0] + later0, potentials[row, 0, 1] + later1)
            steps[row, 1], from1 = _share(potentials[row, 1, 0] + later0, potentials[row, 1, 1] + later1)
            if row == offsets[patient]:
                steps[row, 1], from1 = steps[row, 0], from0
            top = max(from0, from1)
            later0, later1 = from0 - top, from1 - top
            log_likelihood[patient] += top


@compiled()
def _fill_forward(offsets: Ints, potentials: Floats, outputs: Floats) -> None:
    for patient in range(len(offsets) - 1):
        in0, in1, never = 0.0, -np.inf, 0.0
        episodes0 = episodes1 = 0.0
        for row in range(offsets[patient], offsets[patient + 1]):
            recovered, to0 = _share(in0 + potentials[row, 0, 0], in1 + potentials[row, 1, 0])
            stayed, to1 = _share(in0 + potentials[row, 0, 1], in1 + potentials[row, 1, 1])
            probability, total = _share(to0, to1)
            in0, in1, never = to0 - total, to1 - total, never + potentials[row, 0, 0] - total
            episodes0, episodes1 = (
                (1 - recovered) * episodes0 + recovered * episodes1,
                (1 - stayed) * (episodes0 + 1) + stayed * episodes1,
            )
            outputs[row, 0] = probability
            outputs[row, 1] = max(1 - math.exp(never), probability)
            outputs[row, 2] = max((1 - probability) * episodes0 + probability * episodes1, outputs[row, 1])


@compiled()
def _fill_window(offsets: Ints, potentials: Floats, openings: Floats, pairs: Floats) -> None:
    for patient in range(len(offsets) - 1):
        for row in range(offsets[patient], offsets[patient + 1]):
            before0, before1, after0, after1 = 0.0, -np.inf, 0.0, 0.0
            if row > offsets[patient]:
                before0, before1 = openings[row - 1, 0], openings[row - 1, 1]
            if row + 1 < offsets[patient + 1]:
                after0 = _share(potentials[row + 1, 0, 0], potentials[row + 1, 0, 1])[1]
                after1 = _share(potentials[row + 1, 1, 0], potentials[row + 1, 1, 1])[1]
            recovered, to0 = _share(before0 + potentials[row, 0, 0], before1 + potentials[row, 1, 0])
            stayed, to1 = _share(before0 + potentials[row, 0, 1], before1 + potentials[row, 1, 1])
            probability = _share(to0 + after0, to1 + after1)[0]
            pairs[row, 0, 0], pairs[row, 1, 0] = (
                (1 - probability) * (1 - recovered),
                (1 - probability) * recovered,
            )
            pairs[row, 0, 1], pairs[row, 1, 1] = probability * (1 - stayed), probability * stayed


@compiled()
def _fill_coupled(offsets: Ints, potentials: Floats, probability: Floats, steps: Floats) -> None:
    for patient in range(len(offsets) - 1):
        before = 0.0
        for row in range(offsets[patient], offsets[patient + 1]):
            now = probability[row]
            if potentials[row, 1, 0] == -np.inf:
                now, both = max(now, before), before
            elif now * (1 - now) == 0 or before * (1 - before) == 0:
                both = now * before
            else:
                log_ratio = potentials[row, 0, 0] - potentials[row, 0, 1]
                log_ratio += potentials[row, 1, 1] - potentials[row, 1, 0]
                # Plackett's cell probability for two margins and an odds ratio.
                excess = math.expm1(min(max(log_ratio, LEAST_LOG_RATIO), MOST_LOG_RATIO))
                square = 1 + 2 * excess * (before + now - 2 * before * now) + (excess * (before - now)) ** 2
                below = 1 + (before + now) * excess + math.sqrt(max(square, 0.0))
                both = 2 * (excess + 1) * before * now / max(below, 1e-300)
                both = min(max(both, before + now - 1), min(before, now))
            steps[row, 0] = min((now - both) / (1 - before), 1.0) if before < 1 else now
            steps[row, 1] = both / before if before > 0 else 1.0
            before = now
