"""How clearly each of many columns goes with the labels."""

import numpy as np

from samgep._arrays import Bools, Floats
from samgep.model.members._fading import fading_sums
from samgep.model.members._records import Records

# A patient's rows say much the same, so each is taken less this share of a fading sum of the earlier ones.
# That nearly whitens errors with a tenth of their variance between patients and three tenths in AR(1).
REPEATED_SHARE, REPEATED_DECAY = 0.2, 0.68
USUAL_CAUTION = 0.25


def relevance(labelled: Records, columns: Floats, groups: Bools, caution: float = USUAL_CAUTION) -> Floats:
    """The z statistic of each column's slope on the labels, as groups by columns.

    `groups` marks, as groups by rows, the patients that each statistic may use. `caution` times the columns'
    mean sum of squares is added to each one's, which holds back a column that few of these rows have.
    """
    stacked = np.column_stack([np.ones(labelled.n_rows), labelled.labels]).astype(np.float32)
    constant, labels = news(stacked, labelled.is_first).T
    columns = news(columns - columns.mean(axis=0), labelled.is_first)
    size = (groups @ constant**2)[:, None]
    labels = groups * (labels - constant * (groups @ (constant * labels))[:, None] / size)
    labels /= np.sqrt((labels**2).sum(axis=1) / groups.sum(axis=1))[:, None] + 1e-12
    squares = np.maximum(groups @ columns**2 - ((groups * constant) @ columns) ** 2 / size, 0)
    return labels @ columns / np.sqrt(squares + caution * squares.mean(axis=1, keepdims=True) + 1e-12)


def news(values: Floats, is_first: Bools) -> Floats:
    """What each row adds to the patient's earlier rows."""
    return values - REPEATED_SHARE / REPEATED_DECAY * (fading_sums(values, is_first, REPEATED_DECAY) - values)
