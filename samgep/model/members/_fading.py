"""Sums and means over a patient's neighbouring rows, which count for less the further away they are.

They fade by rows, not by time, so irregular visits keep their history whatever the period is.
"""

import numpy as np

from samgep._arrays import Bools, Floats
from samgep._compile import compiled

# Fading on to subnormal numbers would be slow.
NEGLIGIBLE = 1e-20


def fading_sums(values: Floats, is_first: Bools, decay: float) -> Floats:
    """Each row of `values`, plus `decay` times the sum at the patient's previous row."""
    sums = np.array(values, dtype=np.float32, order="C")
    _accumulate(sums.reshape(len(sums), -1), np.ascontiguousarray(is_first), np.float32(decay))
    return sums


def fading_means(
    values: Floats, is_first: Bools, decay: float, neighbours: float = 1.0, past_only: bool = True
) -> Floats:
    """Weighted means of rows by columns. A row has weight 1, and one `k` away `neighbours * decay**k`.

    Being means, they do not grow with the number of rows: a record's length and its end are no evidence.
    """
    counted = np.column_stack([values, np.ones(len(values), dtype=np.float32)])
    others = fading_sums(counted, is_first, decay) - counted
    if not past_only:
        others += fading_sums(counted[::-1], np.roll(is_first, -1)[::-1], decay)[::-1] - counted
    totals = counted + neighbours * others
    return totals[:, :-1] / totals[:, -1:]


@compiled(fastmath=True)
def _accumulate(sums: Floats, is_first: Bools, decay: float) -> None:
    for row in range(1, len(sums)):
        if not is_first[row]:
            earlier, own = sums[row - 1], sums[row]
            for column in range(len(own)):
                total = own[column] + decay * earlier[column]
                own[column] = total if abs(total) > NEGLIGIBLE else 0
