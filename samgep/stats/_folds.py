"""The one way of dealing patients into folds."""

import numpy as np

from samgep._arrays import Bools, Ints


def deal_folds(strata: Ints | Bools, count: int, rng: np.random.Generator | None = None) -> Ints:
    """Each patient's fold, from 0 to `count - 1`.

    Patients are shuffled, sorted by `strata` and dealt like cards, so every fold gets its share of each.
    Without `rng` they are not shuffled.
    """
    order = np.arange(len(strata)) if rng is None else rng.permutation(len(strata))
    return np.argsort(order[np.argsort(strata[order], kind="stable")]) % count
