"""The classifiers that a grid knows by name. The ordinary ones are tuned by folds of labelled patients.

Each imports its part of scikit-learn itself, which spares the other grids most of a second in each process.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from samgep._arrays import Floats, Ints
from samgep._errors import InputError
from samgep.chain import Chain
from samgep.data import Cohort
from samgep.embeddings import learn_embedding
from samgep.formula import Categories
from samgep.model import SAMGEP
from samgep.simulations._history import HistoryPeers, log_features, reviewed_part
from samgep.simulations.grid import BuiltInMethod, FitInput
from samgep.stats import auc, deal_folds

FOLDS, FOREST_FOLDS = 5, 3
TREES, TUNING_TREES = 200, 25
# Candidates run from the simplest fit to the most flexible.
LASSO_COSTS = np.geomspace(0.005, 5, 16)
SHRINKAGES = (0.95, 0.8, 0.6, 0.4, 0.2, 0.05, 0.001)
LEAF_SIZES = (60, 25, 10, 3)
PATIENCE = 4


@dataclass(frozen=True)
class RowFeatures:
    """The labelled training rows and the test rows, with columns standardised in training."""

    train: Floats
    labels: Floats
    patient: Ints
    test: Floats

    @classmethod
    def of(cls, train: Cohort, test: Cohort, embedded: bool = False, context: bool = True) -> "RowFeatures":
        """The log counts or their embedding; with `context`, also log utilization, time and covariates."""
        vectors = learn_embedding(train).vectors if embedded else None

        def columns(cohort: Cohort) -> Floats:
            logs = log_features(cohort, train)
            features = logs.toarray() if vectors is None else logs @ vectors
            if not context:
                return features
            used = cohort.utilization
            if used is None:
                used = np.maximum(cohort.counts.sum(axis=1), 0)
            time = np.maximum(cohort.time - train.time.min(), 0) / train.period
            return np.column_stack(
                [features, np.log1p(used), time, np.log1p(time), *covariate_columns(cohort, train)]
            )

        reviewed = reviewed_part(train)
        labelled = ~np.isnan(reviewed.labels)
        known = columns(reviewed)[labelled]
        mean, scale = known.mean(axis=0), np.where(np.ptp(known, axis=0) > 0, known.std(axis=0), np.inf)
        return cls(
            (known - mean) / scale,
            reviewed.labels[labelled],
            reviewed.row_patient[labelled],
            (columns(test) - mean) / scale,
        )

    def tune(
        self,
        fit: Callable[[Any, Floats, Floats], Any],
        candidates: Iterable[Any],
        folds: int = FOLDS,
    ) -> Any:
        """The candidate whose mean AUC over held-out patients is highest, before it keeps falling."""
        fold = _patient_folds(self.patient, self.labels, folds)
        best, best_score, misses = None, -np.inf, 0
        for candidate in candidates:
            scores = []
            for held in fold == np.unique(fold)[:, None]:
                model = fit(candidate, self.train[~held], self.labels[~held])
                scores.append(auc(self.labels[held], model.predict_proba(self.train[held])[:, 1]))
            if (score := np.nansum(scores)) >= best_score:
                best, best_score, misses = candidate, score, 0
            elif (misses := misses + 1) == PATIENCE:
                break
        return best


def _patient_folds(patient: Ints, labels: Floats, folds: int) -> Ints:
    """A fold for each labelled row. Patients are dealt out in order of their cases, so folds share those."""
    if min(len(np.unique(patient[labels == label])) for label in (0, 1)) < 2:
        raise InputError(
            "Cross-validation needs cases and controls, each from at least two labelled patients."
        )
    codes = np.unique(patient, return_inverse=True)[1]
    return deal_folds(-np.bincount(codes, labels).astype(int), folds)[codes]


def lasso(rows: RowFeatures, random_state: int) -> Floats:
    from sklearn.linear_model import LogisticRegression

    def fit(cost: float, columns: Floats, labels: Floats) -> LogisticRegression:
        # liblinear penalises the intercept too; the scaling makes that negligible.
        model = LogisticRegression(
            C=cost, l1_ratio=1, solver="liblinear", tol=1e-3, intercept_scaling=10, random_state=random_state
        )
        return model.fit(columns, labels)

    cost = rows.tune(fit, LASSO_COSTS)
    return fit(cost, rows.train, rows.labels).predict_proba(rows.test)[:, 1]


def forest(rows: RowFeatures, random_state: int) -> Floats:
    from sklearn.ensemble import RandomForestClassifier

    def fit(leaf: int, columns: Floats, labels: Floats, trees: int = TUNING_TREES) -> RandomForestClassifier:
        return RandomForestClassifier(trees, min_samples_leaf=leaf, random_state=random_state).fit(
            columns, labels
        )

    leaf = rows.tune(fit, LEAF_SIZES, FOREST_FOLDS)
    return fit(leaf, rows.train, rows.labels, TREES).predict_proba(rows.test)[:, 1]


def _discriminant(rows: RowFeatures) -> Any:
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    def fit(shrinkage: float, columns: Floats, labels: Floats) -> LinearDiscriminantAnalysis:
        return LinearDiscriminantAnalysis(solver="lsqr", shrinkage=shrinkage).fit(columns, labels)

    return fit(rows.tune(fit, SHRINKAGES), rows.train, rows.labels)


def lda(rows: RowFeatures, random_state: int) -> Floats:
    return _discriminant(rows).predict_proba(rows.test)[:, 1]


def hmm(train: Cohort, test: Cohort) -> pd.DataFrame:
    """Constant transitions, and Gaussian log counts whose shrunk covariance both states share."""
    rows = RowFeatures.of(train, test, context=False)
    evidence = _discriminant(rows).decision_function(rows.test) - logit(rows.labels.mean())
    # State 2 stands for the start of a record. Half a count in each cell keeps unseen moves possible.
    previous = np.where(train.is_first, 2, np.roll(train.labels, 1))
    moves = previous * 2 + train.labels
    counts = np.bincount(moves[~np.isnan(moves)].astype(int), minlength=6).reshape(3, 2) + 0.5
    log_moves = np.log(counts / counts.sum(axis=1, keepdims=True))
    potentials = np.where(test.is_first[:, None, None], log_moves[2], log_moves[:2])
    potentials[:, :, 1] += evidence[:, None]
    posterior = Chain(test.offsets, potentials).exact()
    return test.table(
        probability=posterior.probability,
        cumulative_probability=posterior.cumulative_probability,
        expected_episodes=posterior.expected_episodes,
    )


def covariate_columns(cohort: Cohort, train: Cohort) -> list[Floats]:
    """Each covariate by row: a number as it is, and a category as indicators of the levels of `train`."""
    columns = []
    for name, known in train.baseline.items():
        own = cohort.baseline[name]
        values = own.to_numpy(float) if known.dtype.kind in "biuf" else Categories.fit(known).indicators(own)
        columns.append(values[cohort.row_patient])
    return columns


def _fit(make: Callable[..., SAMGEP], task: FitInput) -> SAMGEP:
    phenotype = "onset" if task.settings.get("phenotype") == "onset" else "relapsing"
    return make(phenotype=phenotype, random_state=task.random_state).fit(task.inputs[0])


_default, _paper = partial(_fit, SAMGEP), partial(_fit, SAMGEP.paper)


def _member(member: str | None, model: SAMGEP, task: FitInput) -> pd.DataFrame:
    return model.predict(task.inputs[1], member=member)


def _counts(task: FitInput) -> RowFeatures:
    train, test = task.inputs
    return RowFeatures.of(train, test)


def _embeddings(task: FitInput) -> RowFeatures:
    train, test = task.inputs
    return RowFeatures.of(train, test, embedded=True)


def _classify(
    classifier: Callable[[RowFeatures, int], Any], rows: RowFeatures, task: FitInput
) -> pd.DataFrame:
    return task.inputs[1].table(probability=classifier(rows, task.random_state))


def _history(task: FitInput) -> HistoryPeers:
    train, test = task.inputs
    return HistoryPeers(train, test, task.random_state)


def _trees(task: FitInput) -> HistoryPeers:
    """Grown here, so that `history_both` is charged for the trees that it shares."""
    peers = _history(task)
    _ = peers.trees
    return peers


def _peer(name: str, peers: HistoryPeers, task: FitInput) -> pd.DataFrame:
    return task.inputs[1].table(probability=getattr(peers, name))


CLASSIFIERS = {
    "samgep": BuiltInMethod(_default, partial(_member, None)),
    "paper": BuiltInMethod(_paper, partial(_member, None)),
    "paper_supervised": BuiltInMethod(_paper, partial(_member, "supervised")),
    "paper_semi_supervised": BuiltInMethod(_paper, partial(_member, "semi_supervised")),
    "lasso_counts": BuiltInMethod(_counts, partial(_classify, lasso)),
    "lasso_embeddings": BuiltInMethod(_embeddings, partial(_classify, lasso)),
    "forest_counts": BuiltInMethod(_counts, partial(_classify, forest)),
    "forest_embeddings": BuiltInMethod(_embeddings, partial(_classify, forest)),
    "lda_counts": BuiltInMethod(_counts, partial(_classify, lda)),
    "lda_embeddings": BuiltInMethod(_embeddings, partial(_classify, lda)),
    "hmm": BuiltInMethod(lambda task: hmm(*task.inputs), lambda table, _: table),
    "history_trees": BuiltInMethod(_trees, partial(_peer, "trees")),
    "history_ridge": BuiltInMethod(_history, partial(_peer, "ridge")),
    "history_both": BuiltInMethod(_trees, partial(_peer, "both")),
}
