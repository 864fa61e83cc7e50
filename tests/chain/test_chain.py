import itertools

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from scipy.special import logsumexp

from samgep.chain import Chain, Posterior

LENGTHS = [1, 2, 3, 7, 1, 5]
OFFSETS = np.cumsum([0, *LENGTHS])
RECORDS = [slice(start, stop) for start, stop in itertools.pairwise(OFFSETS)]


def random_chain(seed, onset=False, scale=2.0):
    potentials = np.random.default_rng(seed).normal(0, scale, (OFFSETS[-1], 2, 2))
    if onset:
        potentials[:, 1, 0] = -np.inf
    return Chain(OFFSETS, potentials)


def enumerate_paths(potentials):
    """Every path, its previous states, its probability, and the log of the total weight."""
    paths = np.array(list(itertools.product((0, 1), repeat=len(potentials))))
    before = np.pad(paths[:, :-1], ((0, 0), (1, 0)))
    scores = potentials[np.arange(len(potentials)), before, paths].sum(axis=1)
    return paths, before, np.exp(scores - logsumexp(scores)), logsumexp(scores)


def outputs(potentials):
    paths, before, weight, _ = enumerate_paths(potentials)
    ever, episodes = np.maximum.accumulate(paths, axis=1), np.cumsum(paths > before, axis=1)
    return np.array([weight @ paths, weight @ ever, weight @ episodes])


def summaries(posterior):
    return np.array([posterior.probability, posterior.cumulative_probability, posterior.expected_episodes])


@pytest.mark.parametrize("onset", [False, True])
@pytest.mark.parametrize("scale", [2.0, 900.0])
@pytest.mark.parametrize("labelled", [False, True])
def test_exact_and_past_only_match_enumeration(onset, scale, labelled):
    chain = random_chain(1, onset, scale)
    if labelled:
        labels = np.full(OFFSETS[-1], np.nan)
        labels[[0, 7, 10, 15]] = 1, 0, 1, 0
        chain = chain.clamped(labels)
    posterior = chain.exact()
    for patient, rows in enumerate(RECORDS):
        potentials = chain.log_potentials[rows]
        paths, before, weight, total = enumerate_paths(potentials)
        assert_allclose(summaries(posterior)[:, rows], outputs(potentials), atol=1e-10)
        assert_allclose(chain.log_likelihood()[patient], total, atol=1e-10)
        for u, v in itertools.product((0, 1), repeat=2):
            assert_allclose(posterior.pairs[rows, u, v], weight @ ((before == u) & (paths == v)), atol=1e-10)
        truncated = [outputs(potentials[: stop + 1])[:, -1] for stop in range(len(potentials))]
        assert_allclose(chain.past_only()[rows], truncated, atol=1e-10)


@pytest.mark.parametrize("onset", [False, True])
def test_window_matches_enumeration(onset):
    chain = random_chain(2, onset)
    openings = np.random.default_rng(3).normal(size=(OFFSETS[-1], 2))
    for rows in RECORDS:
        expected = []
        for row in range(rows.start, rows.stop):
            start = max(row - 1, rows.start)
            potentials = chain.log_potentials[start : min(row + 2, rows.stop)].copy()
            if start < row:
                potentials[0, 0] = openings[start]
            expected.append(outputs(potentials)[0, row - start])
        assert_allclose(chain.window_pairs(openings)[rows, :, 1].sum(axis=1), expected, atol=1e-10)
        coupled = np.maximum.accumulate(expected) if onset else expected
        assert_allclose(chain.window(openings).probability[rows], coupled, atol=1e-10)


def test_window_keeps_the_odds_ratios():
    chain = random_chain(4, scale=1.0)
    logs = np.log(chain.window(np.zeros((OFFSETS[-1], 2))).pairs[7:13])
    contrast = np.array([[1, -1], [-1, 1]])
    assert_allclose((logs * contrast).sum((1, 2)), (chain.log_potentials[7:13] * contrast).sum((1, 2)))


def test_sampled_paths_follow_the_mixture():
    members = [random_chain(seed).exact() for seed in (5, 6)]
    shares = np.repeat([[0.3], [0.7]], len(OFFSETS) - 1, axis=1)
    blend = Posterior(OFFSETS, np.concatenate([member.steps for member in members]), shares)
    assert_allclose(summaries(blend), 0.3 * summaries(members[0]) + 0.7 * summaries(members[1]))
    paths = blend.sample(8000, np.random.default_rng(0))[:, RECORDS[2]]
    expected = sum(
        share * enumerate_paths(random_chain(seed).log_potentials[RECORDS[2]])[2]
        for seed, share in [(5, 0.3), (6, 0.7)]
    )
    assert_allclose(np.bincount(paths @ [4, 2, 1], minlength=8) / len(paths), expected, atol=0.02)


def test_long_records_do_not_underflow():
    evidence = np.random.default_rng(7).normal(-700, 3, (10_000, 1, 2))
    chain = Chain(np.array([0, 10_000]), np.repeat(evidence, 2, axis=1))
    independent = np.exp(evidence[:, 0, 1] - logsumexp(evidence[:, 0], axis=1))
    assert_allclose(chain.exact().probability, independent, atol=1e-10)
    assert_allclose(chain.past_only()[:, 0], independent, atol=1e-10)
    assert_allclose(chain.window(evidence[:, 0].copy()).probability, independent, atol=1e-10)


@st.composite
def labelled_chains(draw):
    """Records of any lengths and potentials, with labels that some path can have."""
    offsets = np.cumsum([0, *draw(st.lists(st.integers(1, 5), min_size=1, max_size=3))])
    rows = int(offsets[-1])
    potentials = draw(arrays(float, (rows, 2, 2), elements=st.floats(-40, 40)))
    path, known = (draw(arrays(bool, rows)) for _ in range(2))
    if draw(st.booleans()):
        potentials[:, 1, 0] = -np.inf
        path = np.concatenate([np.sort(part) for part in np.split(path, offsets[1:-1])])
    return Chain(offsets, potentials), np.where(known, path, np.nan)


quick = settings(derandomize=True, max_examples=40, deadline=None, database=None)


@quick
@given(labelled_chains())
def test_any_chain_matches_enumeration_and_keeps_its_labels(case):
    chain, labels = case[0].clamped(case[1]), case[1]
    records = np.split(chain.log_potentials, chain.offsets[1:-1])
    posterior, known = chain.exact(), ~np.isnan(labels)
    assert_allclose(summaries(posterior), np.hstack([outputs(record) for record in records]), atol=1e-9)
    assert_allclose(posterior.probability[known], labels[known], atol=1e-12)
    last = chain.offsets[1:] - 1
    assert_allclose(chain.past_only()[last], posterior.outputs[last], atol=1e-9)


@quick
@given(labelled_chains(), st.floats(-500, 500))
def test_a_posterior_ignores_constants_and_survives_being_made_a_chain(case, constant):
    chain = case[0]
    posterior = chain.exact()
    shifted = Chain(chain.offsets, chain.log_potentials + constant)
    for other in shifted, Chain.of(posterior):
        assert_allclose(other.exact().outputs, posterior.outputs, atol=1e-9)
    assert_allclose(
        chain.with_probability(posterior.probability).probability, posterior.probability, atol=1e-9
    )
