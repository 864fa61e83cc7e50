"""Classifiers that see a row's past and future, as SAMGEP does: its fair peers."""

from functools import cached_property

import numpy as np

from samgep._arrays import Floats, Ints
from samgep._errors import InputError
from samgep.data import Cohort
from samgep.simulations.methods._columns import log_features, reviewed_part

NEWEST_SHARE = 0.4
TREES, LEAF_ROWS = 200, 3


class HistoryPeers:
    """Extra trees and ridge logistic regression, untuned, fitted to the labelled rows of `train`.

    The columns are utilization and each feature three times (the row's own value, and a running mean from
    each end of the record), and log time. A column with no negative value in training is taken as
    log(1 + x). `trees`, `ridge` and `both` are probabilities, in the order of the rows of `test`.
    """

    def __init__(self, train: Cohort, test: Cohort, random_state: int = 0) -> None:
        if len(np.unique(train.labels[~np.isnan(train.labels)])) < 2:
            raise InputError("The labels need both cases and controls.")
        reviewed = reviewed_part(train)
        labelled = ~np.isnan(reviewed.labels)
        self._train, self._labels = _columns(reviewed, train)[labelled], reviewed.labels[labelled]
        self._test, self._random_state = _columns(test, train), random_state

    @cached_property
    def trees(self) -> Floats:
        from sklearn.ensemble import ExtraTreesClassifier

        model = ExtraTreesClassifier(TREES, min_samples_leaf=LEAF_ROWS, random_state=self._random_state)
        return model.fit(np.asfortranarray(self._train), self._labels).predict_proba(self._test)[:, 1]

    @cached_property
    def ridge(self) -> Floats:
        from sklearn.linear_model import LogisticRegression

        mean, spread = self._train.mean(axis=0), self._train.std(axis=0)
        # Without a floor, standardising would give a rare code the weight of a common one.
        spread = np.maximum(spread, np.median(spread) or np.median(spread[spread > 0]))
        model = LogisticRegression(C=1 / len(mean), max_iter=1000)
        model.fit((self._train - mean) / spread, self._labels)
        return model.predict_proba((self._test - mean) / spread)[:, 1].astype(float)

    @property
    def both(self) -> Floats:
        return (self.trees + self.ridge) / 2


def _columns(cohort: Cohort, train: Cohort) -> Floats:
    values = log_features(cohort, train, np.float32)
    used = [] if cohort.utilization is None else [np.log1p(cohort.utilization, dtype=np.float32)]
    own = np.column_stack([*used, values.toarray()])
    past = _running_mean(own, cohort.offsets)
    future = _running_mean(own[::-1], cohort.n_rows - cohort.offsets[::-1])[::-1]
    log_time = np.log1p(np.maximum(cohort.time, 0), dtype=np.float32)
    return np.column_stack([own, past, future, log_time])


def _running_mean(values: Floats, offsets: Ints) -> Floats:
    means, lengths = values.copy(), np.diff(offsets)
    for step in range(1, lengths.max()):
        rows = offsets[:-1][lengths > step] + step
        means[rows] = NEWEST_SHARE * values[rows] + (1 - NEWEST_SHARE) * means[rows - 1]
    return means
