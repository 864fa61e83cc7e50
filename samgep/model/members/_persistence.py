"""From each row's probability to a distribution of paths, in which neighbouring rows tend to agree."""

from dataclasses import replace

import numpy as np

from samgep._arrays import Floats
from samgep.chain import Chain, Posterior
from samgep.model.members._calibration import calibrate
from samgep.model.members._records import Records

# The log odds ratio between neighbouring rows before any label is seen, and its precision.
PRIOR_PERSISTENCE, PRECISION = 2.0, 0.04


def persistent_paths(
    records: Records, probability: Floats, persistence: float, onset: bool = False
) -> Posterior:
    """`persistence` is the log odds ratio between rows one period apart. An onset is never undone."""
    potentials = np.zeros((records.n_rows, 2, 2))
    potentials[:, 1, 1] = persistence / np.sqrt(np.maximum(records.gap, 1))
    potentials[:, 1, 0] = -np.inf if onset else 0
    return Chain(records.offsets, potentials).with_probability(probability)


def fit_persistence(records: Records, probability: Floats) -> float:
    """The persistence under which each label is likeliest, given the label before it."""
    before = np.where(records.is_first, np.nan, np.roll(records.labels, 1))
    steps = replace(records, labels=np.where(np.isnan(before), np.nan, records.labels))

    def given_before(numbers: Floats) -> Floats:
        after_0, after_1 = persistent_paths(records, probability, numbers[0]).steps[0].T
        return np.where(before == 1, after_1, after_0).clip(0, 1)

    return float(calibrate(steps, given_before, np.array([PRIOR_PERSISTENCE]), np.array([PRECISION]))[0])
