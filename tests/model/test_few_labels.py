"""Fits with no labels, with one label a chart, and with charts drawn by unequal chances."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import brier_score_loss, roc_auc_score

import samgep
from samgep import Cohort, InputError


def one_label_each(phenotype):
    simulation = samgep.simulate(
        patients=300,
        labels=150,
        test_patients=200,
        features=20,
        informative=6,
        effect=1.2,
        phenotype=phenotype,
    )
    frame = simulation.train.to_frame()
    return frame.assign(chart_label=frame.groupby("patient")["label"].transform("max")), simulation.test


@pytest.mark.parametrize("phenotype", ["relapsing", "onset"])
def test_one_label_a_chart_teaches_when_it_happened(phenotype):
    frame, new = one_label_each(phenotype)
    model = samgep.SAMGEP(phenotype).fit(Cohort(frame.drop(columns="label")))
    probability = model.posterior(new).probability
    cases = np.logical_or.reduceat(new.labels == 1, new.offsets[:-1])[new.row_patient]
    assert roc_auc_score(new.labels[cases], probability[cases]) > 0.85
    assert brier_score_loss(new.labels, probability) < 0.7 * new.labels.var()

    summary = model.summary()
    assert "150 have one label for the chart" in summary.description
    ever = model.cross_validated_.groupby("patient")["cumulative_probability"].last()
    expected = roc_auc_score(frame.groupby("patient")["chart_label"].last().dropna(), ever)
    assert summary.performance["estimate"][0] == pytest.approx(expected)


def test_an_onset_label_on_one_row_answers_for_the_rows_up_to_it():
    frame, new = one_label_each("onset")
    last = ~frame["patient"].duplicated(keep="last")
    by_row = frame.drop(columns="chart_label").assign(label=frame["label"].where(last))
    first, second = (samgep.SAMGEP("onset").fit(Cohort(f)) for f in (by_row, frame.drop(columns="label")))
    assert first.predict(new).equals(second.predict(new))


def test_the_summary_weighs_the_charts_by_the_review_log(test):
    chance = np.where(test.groupby("patient")["utilization"].first() > test["utilization"].median(), 0.9, 0.4)
    log = pd.DataFrame({"patient": test["patient"].unique(), "probability": chance})
    log = log[np.random.default_rng(0).random(len(log)) < chance]
    cohort = Cohort(test).keep_labels(log["patient"])
    model = samgep.SAMGEP().fit(cohort, review_log=log)
    scored = model.cross_validated_.assign(label=test["label"])
    weights = 1 / scored["patient"].map(log.set_index("patient")["probability"])
    metrics = roc_auc_score, brier_score_loss
    expected = [metric(scored["label"], scored["probability"], sample_weight=weights) for metric in metrics]
    summary = model.summary()
    assert_allclose(summary.performance["estimate"][[0, 2]], expected)
    assert "weighted by the review log" in summary.description
    assert str(samgep.SAMGEP().fit(cohort.with_review_log(log)).summary()) == str(summary)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (samgep.SAMGEP(surrogate=["f001", "f0002"]), "'f0002' is not one of the features.*'f002'"),
        (samgep.SAMGEP.paper(surrogate=["f001", "f002"]), "takes one surrogate"),
        (samgep.SAMGEP.paper(surrogate="f001"), "No row has a label"),
    ],
)
def test_unusable_surrogates_are_refused(train, model, message):
    with pytest.raises(InputError, match=message):
        model.fit(Cohort(train.drop(columns="label")))


def test_a_cohort_built_for_an_onset_is_fitted_as_one():
    cohort = samgep.simulate(patients=60, labels=30, test_patients=1, features=20, phenotype="onset").train
    stated = cohort.replaced(phenotype="onset")
    model = samgep.SAMGEP().fit(stated)
    assert model.predict(cohort).equals(samgep.SAMGEP("onset").fit(cohort).predict(cohort))
    assert "onset phenotype" in model.summary().description


def test_without_labels_every_output_says_that_it_only_ranks(run_cli, train, test, tmp_path):
    table, out = tmp_path / "table.csv", tmp_path / "fit"
    train.drop(columns="label").to_csv(table, index=False)
    model = out / "model.samgep"
    printed = [
        run_cli("fit", table, "--out", out, "--surrogate", "f001", "--surrogate", "F002")[1],
        run_cli("summary", model)[1],
        run_cli("predict", model, table, "--out", tmp_path / "scores.csv")[1],
        (out / "report.html").read_text(encoding="utf-8"),
    ]
    assert all("only ranks" in text and "not validated" in text for text in printed)
    status, _, error = run_cli("estimate", model, table)
    assert status == 1 and "No chart" in error
    predictions = samgep.load(model).predict(Cohort(test))
    assert not predictions["validated"].any() and not pd.read_csv(out / "predictions.csv")["validated"].any()
    assert roc_auc_score(test["label"], predictions["probability"]) > 0.7
