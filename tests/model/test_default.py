"""The parts that the default model adds."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import samgep
from samgep.model.encoding._encoding import Encoding
from samgep.model.members._calibration import calibrate
from samgep.model.members._discriminant import Background, Prior
from samgep.model.members._semi_supervised import EM_STEPS
from samgep.model.members._trees import Trees


@pytest.fixture
def records(test):
    cohort = samgep.Cohort(test)
    return Encoding.fit(cohort, None).encode(cohort)


def brier(model, cohort, member=None):
    return np.mean((model.posterior(cohort, member=member).probability - cohort.labels) ** 2)


def test_the_sparse_discriminant_matches_dense_algebra(records):
    background = Background.of(records)
    trend = np.column_stack([np.ones(records.n_rows), records.log_utilization, np.log1p(records.time)])
    columns = np.column_stack([records.counts.toarray() / background.unit, records.labels])
    residuals = columns - trend @ np.linalg.lstsq(trend, columns)[0]
    later = np.flatnonzero(records.gap == 1)
    pooled = np.corrcoef(residuals[later, :-1].ravel(), residuals[later - 1, :-1].ravel())[0, 1]
    assert_allclose(background.autocorrelation, pooled, atol=1e-3)
    carried = np.where(records.gap > 0, background.autocorrelation**records.gap, 0)[:, None]
    white = (residuals - carried * np.roll(residuals, 1, axis=0)) / np.sqrt(1 - carried**2)
    counts, state = white[:, :-1], white[:, -1]
    assert_allclose(background.covariance, counts.T @ counts / len(counts), atol=1e-12)

    signal = background.signal(records)
    assert_allclose(signal.difference, state @ counts / (state @ state), atol=1e-12)
    scores = np.add.reduceat(
        state[:, None] * (counts - np.outer(state, signal.difference)), records.offsets[:-1]
    )
    inflation = (scores**2).sum(axis=0) / (state @ state) / np.diag(background.covariance)
    assert_allclose(signal.inflation, np.maximum(inflation, 1))

    prior = Prior.fit(background, signal, np.random.default_rng(0).normal(size=(20, 3)))
    precision = np.linalg.inv(np.diag(prior.variances) + prior.factors @ prior.factors.T)
    expected = np.linalg.solve(background.covariance + precision / signal.information, signal.difference)
    assert_allclose(prior.weights(background, signal.difference, signal.information), expected, atol=1e-10)
    assert prior.variances[:6].max() > 3 * np.median(prior.variances[6:])


def test_each_leaf_holds_its_rows_share_of_cases():
    rng = np.random.default_rng(0)
    inputs = rng.poisson(2, (600, 4)).astype(np.float32)
    outcomes = ((inputs[:, 0] > 1) ^ (inputs[:, 1] > 1)).astype(float)
    forest = Trees.grow(inputs, outcomes, [(np.arange(400), np.arange(4)) for _ in range(30)], rng)
    votes = forest.votes(inputs, 30)
    for share in np.unique(votes[0, :400]):
        assert_allclose(outcomes[:400][votes[0, :400] == share].mean(), share, rtol=1e-6)
    assert roc_auc_score(outcomes[400:], votes.mean(axis=0)[400:]) > 0.95


def test_calibration_finds_the_truth(draw_mgp):
    cohort = draw_mgp(3000, 3, 0, [1.0])
    rng = np.random.default_rng(0)
    first = rng.normal(0, 2, cohort.n_rows)

    def labelled_by(probability):
        return Encoding.fit(cohort, None).encode(cohort.with_labels(rng.random(cohort.n_rows) < probability))

    records = labelled_by(expit(0.5 * first - 1))
    numbers = calibrate(records, lambda n: expit(n[0] * first + n[1]), np.array([1.0, 0]), np.ones(2))
    assert_allclose(numbers, [0.5, -1], atol=0.06)


def test_em_helps_when_the_model_is_right(draw_mgp):
    effects = np.resize([0.4, -0.4, 0.2], 40)
    errors = np.zeros(2)
    for seed in range(3):
        model = samgep.SAMGEP().fit(draw_mgp(500, 8, seed, effects).keep_labels(range(15)))
        new = draw_mgp(300, 8, 10 + seed, effects)
        errors += [brier(model, new, member) for member in ("supervised", "semi_supervised")]
    assert errors[1] < 0.95 * errors[0]


def test_em_does_no_harm_when_a_stronger_hidden_state_is_not_the_phenotype(draw_mgp, monkeypatch):
    def draw(patients, seed):
        phenotype = draw_mgp(patients, 8, seed, np.resize([0.5, 0.0], 12)).to_frame()
        other = draw_mgp(patients, 8, seed + 50, [0.0]).to_frame()["label"].to_numpy()
        phenotype.iloc[:, 4:] += 4 * np.outer(other, np.arange(12) < 6)
        return samgep.Cohort(phenotype)

    errors = np.zeros(2)
    for seed in range(3):
        cohort, new = draw(500, seed).keep_labels(range(50)), draw(300, 10 + seed)
        for position, steps in enumerate((0, EM_STEPS)):
            monkeypatch.setattr("samgep.model.members._semi_supervised.EM_STEPS", steps)
            errors[position] += brier(samgep.SAMGEP().fit(cohort), new)
    assert errors[1] < 1.01 * errors[0]


def test_the_forest_takes_over_where_no_linear_score_works(draw_mgp):
    def draw(seed):
        frame = draw_mgp(100, 10, seed, [4.0, 0.0]).to_frame()
        frame["x00"] *= np.random.default_rng(seed).choice([-1, 1], len(frame))
        return samgep.Cohort(frame)

    model, new = samgep.SAMGEP().fit(draw(0)), draw(1)
    assert model.member_weights_["forest"] > 0.8
    assert roc_auc_score(new.labels, model.posterior(new).probability) > 0.95
