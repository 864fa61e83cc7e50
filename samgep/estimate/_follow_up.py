"""Where episodes begin in sampled paths."""

import numpy as np

from samgep._arrays import Bools, Ints
from samgep.data import Cohort


def episode_starts(paths: Ints, cohort: Cohort) -> Bools:
    """Draws by rows: whether an episode begins there."""
    return (paths == 1) & (cohort.is_first | (np.roll(paths, 1, axis=1) == 0))
