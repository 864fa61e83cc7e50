import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as oracle

import samgep
from samgep.metrics import beside_truth, compare, score
from samgep.metrics._scorer import Scorer
from samgep.stats._scores import Ranking, auc


def records(seed=0, patients=40, signal=1.5):
    """Labels and predictions with many ties and a strong patient effect."""
    rng = np.random.default_rng(seed)
    lengths = rng.integers(1, 12, patients)
    frame = pd.DataFrame({"patient": np.repeat([f"p{i:03}" for i in range(patients)], lengths), "x": 1.0})
    frame["time"] = frame.groupby("patient").cumcount() * 2
    frame["label"] = (rng.random(len(frame)) < np.repeat(rng.beta(0.5, 1.5, patients), lengths)) * 1.0
    noise = np.repeat(rng.normal(size=patients), lengths) + 0.5 * rng.normal(size=len(frame))
    frame["probability"] = (1 / (1 + np.exp(1 - signal * frame["label"] - noise))).round(1)
    frame["cumulative_probability"] = frame.groupby("patient")["probability"].cummax()
    frame["expected_episodes"] = frame.groupby("patient")["probability"].cumsum() / 2
    return frame


def cohort_of(frame):
    return samgep.Cohort(frame, features=["x"])


def by_definition(frame):
    """Every metric, one patient at a time."""
    known = frame.dropna(subset="label")
    label, probability = known["label"], known["probability"]
    expected = {
        "auc": oracle.roc_auc_score(label, probability),
        "average_precision": oracle.average_precision_score(label, probability),
        "f1": oracle.f1_score(label, probability >= 0.5),
        "f1_cutoff": 0.5,
        "brier": oracle.brier_score_loss(label, probability),
    }
    runs = [rows[rows["label"].notna().cummin()] for _, rows in frame.groupby("patient")]
    runs = [rows for rows in runs if len(rows)]
    episodes = [np.cumsum(np.diff(rows["label"], prepend=0) == 1) for rows in runs]
    had_event = [np.minimum(curve, 1) for curve in episodes]
    rate = sum(curve[-1] for curve in episodes) / sum(map(len, episodes))
    hazard = sum(c[-1] for c in had_event) / sum((c == 0).sum() + c[-1] for c in had_event)
    for name, truth, column, null in (
        ("abc_cdf", had_event, "cumulative_probability", lambda k: 1 - (1 - hazard) ** k),
        ("abc_count", episodes, "expected_episodes", lambda k: rate * k),
    ):
        expected[name] = np.mean([np.abs(r[column] - c).mean() for r, c in zip(runs, truth, strict=True)])
        null_area = np.mean([np.abs(null(np.arange(1, len(c) + 1)) - c).mean() for c in truth])
        expected[f"{name}_gain"] = 1 - expected[name] / null_area
    return expected


@pytest.mark.parametrize("seed", range(4))
def test_weighted_scores_match_scikit_learn(seed):
    frame = records(seed)
    label, probability = frame["label"].to_numpy(), frame["probability"].to_numpy()
    assert auc(label, probability) == pytest.approx(oracle.roc_auc_score(label, probability), abs=1e-12)
    weights = np.random.default_rng(seed).poisson(1, len(frame)) * 0.7
    areas = Ranking(label, probability, np.arange(len(frame)), len(frame)).areas(weights[:, None])
    for ours, theirs in zip(areas, (oracle.roc_auc_score, oracle.average_precision_score), strict=True):
        assert ours[0] == pytest.approx(theirs(label, probability, sample_weight=weights), abs=1e-12)


def test_ranking_scores_of_one_class_are_undefined():
    assert np.isnan(auc(np.zeros(3), np.arange(3.0)))
    assert np.isnan(auc(np.ones(3), np.arange(3.0)))
    assert np.isnan(Ranking(np.zeros(3), np.arange(3.0), np.arange(3), 3).areas(np.ones((3, 1)))).all()


@pytest.mark.parametrize("unlabelled", [0, 0.3])
@pytest.mark.parametrize("seed", range(3))
def test_metrics_match_their_definitions(seed, unlabelled):
    frame = records(seed)
    frame.loc[np.random.default_rng(seed).random(len(frame)) < unlabelled, "label"] = np.nan
    assert score(cohort_of(frame), frame) == pytest.approx(by_definition(frame), abs=1e-12)


def test_a_weighting_equals_the_cohort_with_those_patients_repeated():
    frame = records()
    times_drawn = np.random.default_rng(1).poisson(1, 40)
    copies = [
        rows.assign(patient=f"{name}-{copy}")
        for (name, rows), times in zip(frame.groupby("patient"), times_drawn, strict=True)
        for copy in range(times)
    ]
    weighted = Scorer(beside_truth(cohort_of(frame), frame), None, None)(times_drawn[:, None] * 1.0)
    expected = by_definition(pd.concat(copies, ignore_index=True))
    assert {name: values[0] for name, values in weighted.items()} == pytest.approx(expected, abs=1e-12)


def test_rows_are_matched_by_patient_and_time():
    frame = records()
    extra = pd.concat([frame, frame.assign(patient=frame["patient"] + "-other", probability=0.0)])
    shuffled = extra.sample(frac=1, random_state=0).reset_index(drop=True)
    pd.testing.assert_frame_equal(
        samgep.evaluate(cohort_of(frame.sample(frac=1, random_state=1)), shuffled),
        samgep.evaluate(cohort_of(frame), frame),
    )


def test_unlabelled_rows_need_no_prediction():
    frame = records()
    frame.loc[::4, "label"] = np.nan
    assert score(cohort_of(frame), frame.dropna()) == score(cohort_of(frame), frame)


def test_curves_are_undefined_when_no_record_is_labelled_from_its_start():
    frame = records()
    frame.loc[frame["time"] == 0, "label"] = np.nan
    result = samgep.evaluate(cohort_of(frame), frame).set_index("metric")
    assert result.filter(like="abc", axis=0).isna().all(axis=None)
    assert result.loc["auc"].notna().all()


def test_missing_curves_are_derived_from_independent_rows():
    frame = pd.DataFrame({"patient": [1, 1, 2], "time": [0, 1, 0], "label": [0, 1, 0], "x": 1})
    rows = beside_truth(cohort_of(frame), frame.assign(probability=[0.2, 0.5, 0.1]))
    assert rows["cumulative_probability"].tolist() == pytest.approx([0.2, 0.6, 0.1])
    assert rows["expected_episodes"].tolist() == pytest.approx([0.2, 0.6, 0.1])


def test_perfect_predictions_score_perfectly():
    frame = records()
    result = score(cohort_of(frame), frame[["patient", "time"]].assign(probability=frame["label"]))
    assert [result[name] for name in ("auc", "f1", "abc_cdf_gain", "abc_count_gain")] == [1, 1, 1, 1]


def test_f1_reports_the_lowest_cutoff_with_the_target_specificity():
    frame = records()
    result = score(cohort_of(frame), frame, specificity=0.9)
    controls, cutoff = frame.loc[frame["label"] == 0, "probability"], result["f1_cutoff"]
    assert (controls < cutoff).mean() >= 0.9 > (controls < cutoff - 1e-9).mean()
    assert result["f1"] == pytest.approx(oracle.f1_score(frame["label"], frame["probability"] >= cutoff))


def test_intervals_cover_the_population_value_when_rows_cluster_in_patients():
    population = records(patients=30_000)
    truth = pd.Series(score(cohort_of(population), population))[["auc", "brier", "abc_cdf_gain"]]
    covered = []
    for seed in range(1, 61):
        frame = records(seed, patients=150)
        result = samgep.evaluate(cohort_of(frame), frame, replicates=200).set_index("metric").loc[truth.index]
        covered.append((result["low"] <= truth) & (truth <= result["high"]))
    assert (np.mean(covered, axis=0) >= 0.85).all()


def test_comparisons_are_paired():
    weak, strong = records(signal=1.5), records(signal=1.8)
    result = compare(cohort_of(weak), {"weak": weak, "strong": strong, "same": weak})
    aucs = result[result["metric"] == "auc"].set_index("method")
    assert aucs.loc["strong", "low"] < aucs.loc["weak", "estimate"]
    assert aucs.loc["strong", "difference_low"] > 0
    assert (aucs.loc["same", ["difference", "difference_low", "difference_high"]] == 0).all()
    alone = samgep.evaluate(cohort_of(weak), strong)
    together = result.loc[result["method"] == "strong", alone.columns].reset_index(drop=True)
    pd.testing.assert_frame_equal(together, alone)


def test_one_patient_has_no_interval():
    frame = pd.DataFrame({"patient": 1, "time": [0, 1], "label": [0, 1], "x": 1, "probability": [0.1, 0.7]})
    assert samgep.evaluate(cohort_of(frame), frame)[["low", "high"]].isna().all(axis=None)


@pytest.mark.parametrize(
    ("damage", "options", "message"),
    [
        (lambda table: table.iloc[1:], {}, r"lack 1 of .* \(patient p000, time 0\)"),
        (lambda table: table.iloc[:0], {}, "predictions lack"),
        (lambda table: pd.concat([table, table.iloc[:1]]), {}, "patient p000 at time 0 twice"),
        (lambda table: table.drop(columns="probability"), {}, "no column 'probability'"),
        (lambda table: table.assign(probability=1.5), {}, "'probability' has 1.5 for patient p000 at time 0"),
        (lambda table: table.assign(probability="high"), {}, "'probability' has high"),
        (lambda table: table.assign(expected_episodes=np.inf), {}, "'expected_episodes' has inf"),
        (lambda table: table, {"replicates": 99}, "100 to 100,000 replicates"),
        (lambda table: table, {"cutoff": 0.5, "specificity": 0.9}, "not both"),
        (lambda table: table, {"cutoff": 50}, "cut-off is a probability"),
        (lambda table: table, {"specificity": 95}, "specificity is above 0"),
    ],
)
def test_bad_input_is_named(damage, options, message):
    frame = records()
    with pytest.raises(samgep.InputError, match=message):
        samgep.evaluate(cohort_of(frame), damage(frame), **options)


@pytest.mark.parametrize(("label", "lacking"), [(0, "cases"), (1, "controls"), (np.nan, "cases")])
def test_both_classes_are_needed(label, lacking):
    frame = records().assign(label=label)
    with pytest.raises(samgep.InputError, match=f"no labelled {lacking}"):
        samgep.evaluate(cohort_of(frame), frame)
