"""What must not move the default model's answer: the end of a record, the calendar, a unit, or the design."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score

import samgep
from samgep import SAMGEP, Cohort


def probability(model, frame):
    return model.predict(Cohort(frame))["probability"]


def reviewed(frame, charts):
    return Cohort(frame).keep_labels(range(charts))


def auc(model, frame):
    return roc_auc_score(frame["label"], probability(model, frame))


@pytest.mark.parametrize("phenotype", ["onset", "relapsing"])
def test_cutting_records_does_not_raise_their_last_row(phenotype):
    """A case's record ends one row after onset, and every record opens with a burst of tests."""
    rng = np.random.default_rng(0)
    lengths, is_case = rng.integers(3, 12, 700), rng.random(700) < 0.5
    frame = pd.DataFrame({"patient": np.repeat(np.arange(700), lengths)})
    frame["time"] = frame.groupby("patient").cumcount()
    frame["label"] = (is_case[frame["patient"]] & (frame["time"] >= lengths[frame["patient"]] - 2)) * 1.0
    for name in "abcdef":
        frame[name] = rng.poisson(0.5 + 4 * (frame["time"] == 0) + 0.2 * frame["label"])
    model, fourth = SAMGEP(phenotype).fit(reviewed(frame, 100)), frame.index[frame["time"] == 3]
    whole, cut = (probability(model, rows)[fourth].mean() for rows in (frame, frame[frame["time"] <= 3]))
    assert cut == pytest.approx(whole, abs=0.025)
    assert cut == pytest.approx(frame["label"][fourth].mean(), abs=0.06)


def test_the_end_shift_keeps_the_mean_of_rows_without_a_future(monkeypatch):
    def draw(patients, seed):
        rng, (patient, time) = np.random.default_rng(seed), np.divmod(np.arange(8 * patients), 8)
        label = (rng.random(patients) < 0.15)[patient] * 1.0
        return pd.DataFrame({"patient": patient, "time": time, "label": label, "a": rng.normal(0.6 * label)})

    def change():
        new = draw(10_000, 9)
        early, models = new["time"] < 2, (SAMGEP().fit(reviewed(draw(1500, seed), 150)) for seed in range(4))
        return np.mean(
            [abs(probability(m, new[early]).mean() - probability(m, new)[early].mean()) for m in models]
        )

    corrected = change()
    monkeypatch.setattr("samgep.model.members._fit_link.END_STEPS", 0)
    assert corrected < min(0.01, 0.75 * change())


def test_the_same_patients_in_later_years_get_the_same_predictions(train, test):
    entry = train["patient"] % 7 * 12
    model = SAMGEP().fit(Cohort(train.assign(time=train["time"] + 2000 + entry)))
    now, later = (probability(model, test.assign(time=test["time"] + start)) for start in (2000, 2300))
    assert_allclose(later, now)


def test_the_published_estimator_does_not_extrapolate_the_calendar(train, test):
    model = SAMGEP.paper(l1=0.05, ar_scale=0.25, blend=0.5).fit(Cohort(train))
    assert_allclose(probability(model, test.assign(time=test["time"] + 300)), probability(model, test))


def test_time_stands_still_past_the_longest_training_record(train, test):
    model = SAMGEP().fit(Cohort(train[train["time"] < 10]))
    assert model.encoding_.encode(Cohort(test)).time.max() == 9 < test["time"].max()


def test_one_fraction_leaves_a_count_a_count(estimator, model, train, test):
    features = list(Cohort(train).features)
    train[features] = train[features].to_numpy(float)
    train.loc[train.index[-1], features] = 0.5
    changed = estimator().fit(Cohort(train))
    assert changed.encoding_.logged.all()
    assert auc(changed, test) == pytest.approx(auc(model, test), abs=0.02)


def test_a_measure_counts_by_its_rank_whatever_its_unit_skew_or_outliers():
    rng = np.random.default_rng(0)
    patient, time = np.divmod(np.arange(1500), 5)
    label = (rng.random(1500) < 0.3) * 1.0
    level = rng.normal(1.5 * label)
    frame = pd.DataFrame({"patient": patient, "time": time, "label": label, "other": rng.normal(size=1500)})
    versions = [
        level,
        np.exp(3 * level),
        np.round(1400 + 30 * level),
        np.where(time + patient == 0, 1e9, level),
    ]
    tables = [frame.assign(measure=values) for values in versions]
    plain, *others = (probability(SAMGEP().fit(reviewed(one, 60)), one) for one in tables)
    assert min(spearmanr(plain, other).statistic for other in others) > 0.97


@pytest.fixture(scope="module")
def coded():
    """A persistent state in a fifth of patients, with a main code, codes that go with it, and noise."""
    rng = np.random.default_rng(0)
    patient, time = np.divmod(np.arange(4000), 5)
    label = (rng.random(800) < 0.2)[patient] * 1.0
    effects = {"main": 0.5} | {f"with_{k}": 0.2 for k in range(6)} | {f"noise_{k}": 0 for k in range(40)}
    codes = {name: rng.poisson(0.1 + effect * label) for name, effect in effects.items()}
    return pd.DataFrame({"patient": patient, "time": time, "label": label} | codes)


def test_without_charts_the_main_code_and_its_companions_beat_the_code_alone(coded):
    only_main = coded[["patient", "time", "label", "main"]]
    alone, backed = (auc(SAMGEP(surrogate="main").fit(reviewed(one, 0)), one) for one in (only_main, coded))
    assert backed > alone + 0.01 > 0.85


def test_the_main_code_is_a_head_start_and_a_useless_one_costs_nothing(coded):
    def mean_auc(charts, surrogate):
        cohorts = (Cohort(coded).keep_labels(range(start, start + charts)) for start in (0, 100))
        return np.mean([auc(SAMGEP(surrogate=surrogate).fit(cohort), coded) for cohort in cohorts])

    assert mean_auc(10, "main") > mean_auc(10, None) + 0.005
    assert mean_auc(30, "noise_0") > mean_auc(30, None) - 0.003


def test_a_main_code_that_never_occurs_is_refused(coded):
    with pytest.raises(samgep.InputError, match="No row has the main codes"):
        SAMGEP(surrogate="absent").fit(reviewed(coded.assign(absent=0), 0))


def test_a_very_rare_main_code_still_ranks(coded, monkeypatch):
    monkeypatch.setattr("samgep.model.members._reference.SAMPLE_ROWS", 250)
    frame = coded.assign(rare=(coded["patient"] == 1) * 1)
    scores = probability(SAMGEP(surrogate="rare").fit(reviewed(frame, 0)), frame)
    assert frame["patient"][scores.idxmax()] == 1


def test_one_case_among_the_charts_is_enough_to_fit_and_to_hold_out(coded):
    is_case = coded.groupby("patient")["label"].max() == 1
    cohort = Cohort(coded).keep_labels([*is_case.index[is_case][:1], *is_case.index[~is_case][:24]])
    model = SAMGEP().fit(cohort)
    assert auc(model, coded) > 0.65
    assert model.held_out(cohort)["probability"].mean() == pytest.approx(0.04, abs=0.04)


def test_calibration_follows_the_design_when_cases_were_oversampled(coded):
    """The draw knew more about the cases than the features do, so only its weights give the true level."""
    rng, is_case = np.random.default_rng(1), coded.groupby("patient")["label"].max()
    chance = 0.08 + 0.5 * is_case
    drawn = chance[rng.random(len(chance)) < chance]
    log = pd.DataFrame({"patient": drawn.index, "round": 1, "probability": drawn.to_numpy()})
    frame = coded[["patient", "time", "label", "with_0", "noise_0"]]
    cohort = Cohort(frame).keep_labels(drawn.index)
    assert probability(SAMGEP().fit(cohort, review_log=log), frame).mean() == pytest.approx(
        is_case.mean(), abs=0.04
    )
    assert probability(SAMGEP().fit(cohort), frame).mean() > 0.45


def test_missing_covariates_take_their_training_means(estimator, train, test):
    def cohort(frame, missing):
        ids = frame["patient"]
        columns = {"age": (ids % 50 + 20.0).mask(missing(ids)), "site": (ids % 3).map("abc".__getitem__)}
        columns |= {"site": columns["site"].mask(missing(ids + 1)), "empty": np.nan}
        return Cohort(frame.assign(**columns), covariates=list(columns))

    gaps, whole = (estimator().fit(cohort(train, rule)) for rule in (lambda i: i % 5 == 0, lambda i: i < 0))
    assert gaps.encoding_.covariate_terms == ["age", "is.na(age)", "site[b]", "site[c]", "is.na(site)"]
    unknown = cohort(test, lambda ids: ids > 0)
    assert np.allclose(whole.encoding_.encode(unknown).covariates, [0, 1 / 3, 1 / 3])
    for model in gaps, whole:
        assert model.predict(unknown)["probability"].corr(test["label"]) > 0.4


def test_a_result_is_ranked_among_results_and_not_measured_is_typical(estimator, train):
    rng = np.random.default_rng(0)
    lab = (8 + 4 * train["label"].fillna(0) + rng.integers(3, size=len(train))) * (
        rng.random(len(train)) < 0.4
    )
    cohort = Cohort(train.assign(lab=lab).drop(columns="utilization")).replaced(units={"lab": "mg/dL"})
    model = estimator().fit(cohort)
    rows = model.encoding_.encode(cohort)
    scores = pd.Series(rows.counts[:, [-1]].toarray()[:, 0]).groupby(lab.to_numpy()).first()
    assert scores[8] < scores[0] == 0 < scores[10] < scores[13]
    doubled = Cohort(train.assign(lab=2 * lab).drop(columns="utilization")).replaced(units={"lab": "mmol/L"})
    assert np.array_equal(
        estimator().fit(doubled).encoding_.encode(doubled).log_utilization, rows.log_utilization
    )
    with pytest.raises(samgep.InputError, match="'lab' is in mmol/L, and the model was fitted in mg/dL"):
        model.predict(doubled)
