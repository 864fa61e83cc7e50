"""The default model's members and their pool. Each part is held by a case that it alone gets right."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score

import samgep
from samgep.model.encoding import Encoding
from samgep.model.members import Reference
from samgep.model.members._calibration import calibrate, fit_paths
from samgep.model.members._discriminant import Background, Prior
from samgep.model.members._fit_process import EM_STEPS
from samgep.model.members._rows import fading_means
from samgep.model.members._trees import Trees
from samgep.model.recipes._default import MEMBERS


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
    covariance = counts.T @ counts / len(counts)
    assert_allclose(background.covariance, 0.6 * covariance + 0.4 * np.diag(np.diag(covariance)), atol=1e-12)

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


@pytest.fixture(scope="module")
def grown():
    """Trees on 400 of 600 rows, whose outcome is an exclusive or."""
    rng = np.random.default_rng(0)
    inputs = rng.poisson(2, (600, 4)).astype(np.float32)
    outcomes = ((inputs[:, 0] > 1) ^ (inputs[:, 1] > 1)).astype(float)
    return (
        Trees.grow(inputs, outcomes, [(np.arange(400), np.arange(4)) for _ in range(30)], rng),
        inputs,
        outcomes,
    )


def rows_by_node(trees, inputs, node, rows):
    yield node, rows
    if trees.column[node] >= 0:
        above = inputs[rows, trees.column[node]] > trees.value[node]
        for side in 0, 1:
            yield from rows_by_node(trees, inputs, trees.child[node] + side, rows[above == side])


def test_each_split_moves_its_leaves_towards_their_rows_shares_of_cases(grown):
    trees, inputs, outcomes = grown
    rows = dict(rows_by_node(trees, inputs, 0, np.arange(400)))
    for node in (node for node in rows if trees.column[node] >= 0):
        for child in trees.child[node] + np.arange(2):
            step = (outcomes[rows[child]].mean() - outcomes[rows[node]].mean()) / (1 + 20 / len(rows[node]))
            assert trees.share[child] == pytest.approx(trees.share[node] + step, abs=1e-6)
    assert roc_auc_score(outcomes[400:], trees.votes(inputs).mean(axis=0)[400:]) > 0.95


@pytest.mark.parametrize("rows", [1, 33, 5000])
def test_sets_of_rows_reach_the_leaves_that_each_row_would(grown, rows):
    trees, inputs, _ = grown
    inputs = inputs[np.random.default_rng(0).integers(len(inputs), size=rows)]
    for root, votes in zip(trees.roots, trees.votes(inputs), strict=True):
        for node, reached in rows_by_node(trees, inputs, root, np.arange(rows)):
            assert trees.column[node] >= 0 or (votes[reached] == trees.value[node]).all()


def test_pruning_leaves_no_node_of_few_patients(grown):
    (trees, inputs, _), patient = grown, np.arange(600) // 40

    def counts(forest):
        nodes = dict(
            pair for root in forest.roots for pair in rows_by_node(forest, inputs, root, np.arange(600))
        )
        return np.array([len(set(patient[nodes[node]])) for node in range(len(forest.column))])

    found = trees.patients(inputs, patient)
    assert np.array_equal(found, counts(trees)) and found.min() < 9 <= counts(trees.pruned(found >= 9)).min()
    assert np.array_equal(trees.pruned(found > 0).votes(inputs), trees.votes(inputs))


def test_the_forest_learns_nothing_of_a_code_that_one_patient_has(train):
    """The code is in each of one reviewed patient's episodes, so it would make a pure leaf."""
    case = train.groupby("patient")["label"].sum().idxmax()
    own = (train["patient"] == case) & (train["label"] == 1)
    model = samgep.SAMGEP().fit(samgep.Cohort(train.assign(rare=own * 5)))
    forest = model.blend_.named["forest"]
    split_on = forest.inputs.variable_of_columns()[forest.trees.column[forest.trees.column >= 0]]
    assert own.sum() >= 6 and 20 in forest.inputs.chosen and 20 not in split_on


def test_the_pool_leans_on_the_member_that_suits_the_cohort(draw_mgp):
    features = np.random.default_rng(0).normal(size=(2000, 8))
    crossed, relapses = (
        table(features[:, 0] * features[:, 1] > 0, features[:, :3], 8),
        draw_mgp(150, 12, 0, np.full(6, 0.4), phi=0.95),
    )
    first, second = (
        samgep.SAMGEP().fit(one.keep_labels(range(25))).member_weights_ for one in (crossed, relapses)
    )
    assert first["forest"] > 0.6 and second[["supervised", "semi_supervised"]].sum() > 0.6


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
            monkeypatch.setattr("samgep.model.members._fit_process.EM_STEPS", steps)
            errors[position] += brier(samgep.SAMGEP().fit(cohort), new)
    assert errors[1] < 1.02 * errors[0]


def auc(model, cohort, member=None):
    return roc_auc_score(cohort.labels, model.posterior(cohort, member=member).probability)


def table(label, features, rows):
    """Patients with `rows` consecutive rows each."""
    patient, time = np.divmod(np.arange(len(label)), rows)
    columns = {f"x{number:03}": column for number, column in enumerate(features.T)}
    return samgep.Cohort(pd.DataFrame({"patient": patient, "time": time, "label": label * 1.0} | columns))


def auc_without(monkeypatch, cohort, charts, *members):
    """Over all patients, of whom the first `charts` are reviewed."""
    with monkeypatch.context() as patched:
        for name in members:
            patched.setitem(MEMBERS, name, lambda training: None)
        return auc(samgep.SAMGEP().fit(cohort.keep_labels(range(charts))), cohort)


def test_fading_means_are_weighted_means_within_a_patient(records):
    values, rows = records.counts.toarray(), slice(*records.offsets[3:5])
    lag = np.subtract.outer(*[np.arange(rows.stop - rows.start)] * 2)
    for past_only in (True, False):
        weights = np.where(lag == 0, 1, 0.4 * 0.6 ** np.abs(lag) * ((lag > 0) | (not past_only)))
        means = fading_means(values, records.is_first, 0.6, 0.4, past_only)
        assert_allclose(means[rows], weights @ values[rows] / weights.sum(axis=1, keepdims=True), atol=1e-5)


def test_a_profile_is_the_code_plus_its_ridge_fit_on_all_codes(records):
    def standardised(columns):
        return (columns - columns.mean(axis=0)) / columns.std(axis=0)

    values = records.counts.toarray()
    recent = values + fading_means(values, records.is_first, 0.6)
    scaled = (recent - recent.mean(axis=0)) / np.maximum(recent.std(axis=0), np.median(recent.std(axis=0)))
    fits = Ridge(alpha=records.n_rows).fit(scaled, recent).predict(scaled)
    profiles = Reference.of(records).profiles(recent)
    assert_allclose(
        profiles - profiles.mean(axis=0), standardised(standardised(recent) + standardised(fits)), atol=1e-3
    )


def test_the_forest_finds_an_interaction(monkeypatch):
    features = np.random.default_rng(0).normal(size=(1500, 3))
    cohort = table(features[:, 0] * features[:, 1] > 0, features, 5)
    assert auc_without(monkeypatch, cohort, 80) > 0.85
    assert auc_without(monkeypatch, cohort, 80, "forest") < 0.7


def test_a_measure_that_is_abnormal_either_way_is_found_among_noise(monkeypatch):
    features = np.random.default_rng(0).normal(size=(1500, 150))
    cohort = table(np.abs(features[:, 0]) > 1, features, 5)
    assert auc_without(monkeypatch, cohort, 30, "forest") > 0.95
    monkeypatch.setattr("samgep.model.members._reference.SIDE_SHARE", 1)
    assert auc_without(monkeypatch, cohort, 30, "forest") < 0.7


@pytest.mark.parametrize("lasts, least, most", [(10, 0.5, 1), (1, 0, 0.1)])
def test_probabilities_are_made_as_steady_as_the_labels(lasts, least, most):
    rng = np.random.default_rng(0)
    state = np.repeat(rng.random(3000 // lasts) < 0.4, lasts)
    cohort = table(state, rng.normal(size=(3000, 1)), 30)
    records, log_odds = Encoding.fit(cohort, None).encode(cohort), rng.normal(4 * state - 2, 2)
    steadying = fading_means(log_odds[:, None], records.is_first, 0.6, past_only=False)[:, 0] - log_odds
    assert least <= fit_paths(records, log_odds, steadying)[1] <= most


def test_a_useless_main_code_loses_its_share_and_a_true_one_keeps_it():
    rng = np.random.default_rng(0)
    state = np.repeat(rng.random(600) < 0.3, 4)
    cohort = table(state, rng.poisson(0.3 + np.outer(state, np.arange(12) < 6)), 8).keep_labels(range(15))
    true, useless = (
        samgep.SAMGEP(surrogate=cohort.features[column]).fit(cohort).member_weights_["main_codes"]
        for column in (0, 11)
    )
    assert useless < 0.15 and true > 0.5


def gain(monkeypatch, cohort, charts, member):
    """What `member` adds to the AUC of a pool without the Gaussian processes."""
    with_it, without = (
        auc_without(monkeypatch, cohort, charts, "supervised", "semi_supervised", *dropped)
        for dropped in ([], [member])
    )
    return with_it - without


def test_all_codes_earns_its_place_where_every_measure_adds_a_little(monkeypatch):
    levels = np.random.default_rng(0).normal(size=(1200, 20))
    assert gain(monkeypatch, table(levels @ np.linspace(1, 3, 20) > 0, levels, 2), 100, "all_codes") > 0.01


def test_strongest_codes_earns_its_place_where_rare_codes_go_together(monkeypatch):
    """Most of the phenotype's codes are in no reviewed chart, so only the other patients show them."""
    rng = np.random.default_rng(0)
    state = np.repeat(np.arange(1000) % 3 == 0, 2)
    effects = np.concatenate([[0.8], np.full(100, 0.02), np.zeros(50)])
    cohort = table(state, rng.poisson(0.003 + np.outer(state, effects)), 2)
    assert gain(monkeypatch, cohort, 9, "strongest_codes") > 0.001


def test_the_gaussian_process_earns_its_place_where_noise_persists(draw_mgp, monkeypatch):
    cohort = draw_mgp(150, 12, 0, np.full(6, 0.4), phi=0.95)
    assert (
        auc_without(monkeypatch, cohort, 40)
        > auc_without(monkeypatch, cohort, 40, "supervised", "semi_supervised") + 0.03
    )


@pytest.mark.parametrize("persists", [True, False])
def test_rows_are_smoothed_only_if_the_state_persists(persists):
    rng = np.random.default_rng(0)
    state = np.repeat(rng.random(200) < 0.3, 10) if persists else rng.random(2000) < 0.3
    values = state + rng.normal(size=2000)
    best = np.repeat(values.reshape(-1, 10).mean(axis=1), 10) if persists else values
    cohort = table(state, values[:, None], 10)
    model = samgep.SAMGEP().fit(cohort.keep_labels(range(120)))
    assert auc(model, cohort) > roc_auc_score(state, best) - 0.015


def test_many_charts_are_thinned_without_losing_a_rare_phenotype(monkeypatch):
    rng = np.random.default_rng(0)
    state = np.repeat(np.arange(1000) % 40 == 0, 3)
    cohort = table(state, rng.poisson(0.3 + np.outer(state, [1, 1, 1])), 3)
    monkeypatch.setattr("samgep.model.members._training.ENOUGH_ROWS", 450)
    model = samgep.SAMGEP().fit(cohort)
    assert auc(model, cohort) > 0.95
    assert model.posterior(cohort).probability.mean() == pytest.approx(state.mean(), abs=0.008)


def test_a_few_cases_are_enough_to_leave_a_main_code_that_misses_some():
    """The main code has false carriers and misses a third of the cases. Six other codes find them all."""
    rng = np.random.default_rng(0)
    case, mimic = (
        np.repeat(rng.random(1000) < share, 10) & (rng.random(10_000) < 0.25) for share in (0.1, 0.1)
    )
    coded = (case & np.repeat(rng.random(1000) < 0.65, 10)) | mimic
    cohort = table(case, np.column_stack([coded, rng.poisson(0.25 + 1.2 * case[:, None], (10_000, 6))]), 10)
    model = samgep.SAMGEP(surrogate=cohort.features[0]).fit(cohort.keep_labels(range(100)))
    probability = model.posterior(cohort).probability
    assert probability[case & ~coded].mean() > 3 * probability[coded & ~case].mean()
