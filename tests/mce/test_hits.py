import math
import tracemalloc
from itertools import combinations, permutations

import numpy as np
import pandas as pd
import pytest

from samgep import Embedding, InputError
from samgep.mce import hits, read_sets
from samgep.mce._hits import _draw_seeds


def on_a_circle(degrees):
    angles = np.radians(list(degrees.values()))
    return Embedding(degrees, np.column_stack([np.cos(angles), np.sin(angles)]))


def brute_force(frame, sets, members, queries, k, count_seeds):
    pool = frame.loc[sorted({code for codes in sets.values() for code in codes} & set(frame.index))]
    directions = pool.div(np.linalg.norm(pool, axis=1), axis=0)
    scores = []
    for seeds in queries:
        ranked = (directions @ pool.loc[list(seeds)].sum()).sort_values(ascending=False).index
        retrieved = [code for code in ranked if count_seeds or code not in seeds][
            : math.ceil(len(members) * k / 100)
        ]
        scores.append(len(set(retrieved) & set(members)) / len(members))
    return np.mean(scores)


@pytest.fixture
def random_case():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        rng.normal(size=(80, 5)) * rng.uniform(0.2, 3, (80, 1)), index=[f"c{i}" for i in range(80)]
    )
    return frame, {
        f"s{size}": [f"c{i}" for i in rng.choice(90, size, replace=False)] for size in (4, 13, 14, 30)
    }


def test_a_worked_example():
    embedding = on_a_circle({"a": 0, "b": 10, "x": 30, "c": 70, "y": 100, "in no set": 5})
    sets = {"abc": ["a", "b", "c", "no vector"], "xy": ["x", "y"], "empty": [], "single": ["a", "a"]}
    result = hits(embedding, sets, k=[50, 100])
    # Nearest first. a: b x c.  b: a x c.  c: y x b.  x: b a.  y: c x.
    assert result.per_set["hits"].tolist() == pytest.approx([2 / 9, 5 / 9, 0, 1 / 4])
    assert result.average["hits"].tolist() == pytest.approx([1 / 9, (5 / 9 + 1 / 4) / 2])
    assert (result.pool, result.skipped) == (5, ("empty", "single"))


@pytest.mark.parametrize("count_seeds", [False, True])
def test_one_seed_matches_brute_force(random_case, count_seeds):
    frame, sets = random_case
    for row in hits(frame, sets, k=[10, 100, 130, 5000], count_seeds=count_seeds).per_set.itertuples():
        members = [code for code in sets[row.set] if code in frame.index]
        queries = [[code] for code in members]
        assert row.hits == pytest.approx(brute_force(frame, sets, members, queries, row.k, count_seeds))
        assert row.low - 1e-12 <= row.hits <= row.high + 1e-12


@pytest.mark.parametrize("count_seeds", [False, True])
def test_several_seeds_match_brute_force(random_case, count_seeds, monkeypatch):
    frame, sets = random_case
    monkeypatch.setattr(
        "samgep.mce._hits._draw_seeds", lambda t, n, _: (np.arange(t)[:, None] + np.arange(n)) % t
    )
    result = hits(frame, sets, k=[100, 200], n_seeds=5, count_seeds=count_seeds)
    assert "s4" in result.skipped
    for row in result.per_set.itertuples():
        members = sorted(code for code in sets[row.set] if code in frame.index)
        queries = [(members * 2)[i : i + 5] for i in range(len(members))]
        assert row.hits == pytest.approx(brute_force(frame, sets, members, queries, row.k, count_seeds))


def test_every_choice_of_seeds_is_equally_likely():
    rng = np.random.default_rng(0)
    draws = pd.Series([tuple(sorted(row)) for _ in range(1000) for row in _draw_seeds(5, 3, rng)])
    assert set(draws) == set(combinations(range(5), 3))
    assert draws.value_counts(normalize=True).between(0.085, 0.115).all()


def test_ties_score_the_mean_over_all_ways_of_breaking_them():
    degrees, sets = {"a": 0, "b": 40, "c": 90, "x": 40, "y": 40}, {"abc": "abc", "xy": "xy"}
    broken = []
    for order in permutations("bxy"):
        for seed in "abc":
            others = sorted(
                {*degrees} - {seed}, key=lambda c: (abs(degrees[c] - degrees[seed]), (*order, c).index(c))
            )
            broken.append(len({*others[:2]} & {*"abc"}) / 3)
    assert hits(on_a_circle(degrees), sets, k=50).per_set["hits"][0] == pytest.approx(np.mean(broken))


@pytest.mark.parametrize("n_seeds", [1, 3])
def test_vectors_that_say_nothing_score_the_chance_level(planted_sets, n_seeds):
    names = sorted(code for codes in planted_sets.values() for code in codes)
    alike = hits(Embedding(names, np.zeros((120, 4))), planted_sets, n_seeds=n_seeds).average
    np.testing.assert_allclose(alike["hits"], alike["chance"])
    noise = Embedding(names, np.random.default_rng(0).normal(size=(120, 200)))
    published = hits(noise, planted_sets, n_seeds=n_seeds, count_seeds=True).average
    np.testing.assert_allclose(published["hits"], published["chance"], atol=0.04)


def test_a_common_pool_equals_dropping_the_other_concepts(random_case):
    frame, sets = random_case
    pd.testing.assert_frame_equal(
        hits(frame, sets, pool=frame.index[:50]).per_set, hits(frame[:50], sets).per_set
    )


def test_the_interval_of_the_average_resamples_sets():
    vectors = Embedding(range(1000), np.random.default_rng(0).normal(size=(1000, 3)))
    result = hits(vectors, {str(i): range(i, 1000, 100) for i in range(100)}, k=1000)
    width = (result.average["high"] - result.average["low"]).item()
    assert width == pytest.approx(2 * 1.96 * result.per_set["hits"].sem(), rel=0.15)


def test_no_matrix_of_the_pool_by_itself():
    size = 8000
    vectors = Embedding(range(size), np.random.default_rng(0).normal(size=(size, 4)))
    sets = {str(i): range(i, size, 8) for i in range(8)}
    hits(vectors, {"compile": range(3)})
    tracemalloc.start()
    try:
        hits(vectors, sets, k=10)
        assert tracemalloc.get_traced_memory()[1] < size * size
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("options", "message"),
    [({"k": 0}, "k must"), ({"n_seeds": 0}, "seeds"), ({"pool": []}, "look like 'c0'")],
)
def test_bad_requests(random_case, options, message):
    with pytest.raises(InputError, match=message):
        hits(*random_case, **options)


def test_sets_from_a_file(tmp_path):
    path = tmp_path / "sets.csv"
    path.write_text("Set_ID,set_name,Code\n1,Other,001.0\n1,Other,NA\n1,Other,NA\n2,Other,None\n3,Empty,\n")
    assert read_sets(path) == {"Other (1)": ["001.0", "NA"], "Other (2)": ["None"], "Empty": []}
    path.write_text("set,concept\nHeart failure,I50\nHEART  FAILURE,I11\n")
    assert read_sets(path) == {"Heart failure": ["I50", "I11"]}
    path.write_text("phenotype,concept\nA,1\n,2\n")
    with pytest.raises(InputError, match="'2' is on a row that names no set"):
        read_sets(path)
