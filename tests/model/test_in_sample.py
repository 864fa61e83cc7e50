"""Predictions know whose labels made them, and the model keeps nothing that says who those patients are."""

import re
import zipfile

import numpy as np
import pandas as pd
import pytest

import samgep
from samgep import Cohort


@pytest.fixture(scope="module")
def loaded(saved):
    return samgep.load(saved)


CHANGES = {
    "as it was": lambda f: f,
    "shuffled, without labels": lambda f: f.sample(frac=1, random_state=0).drop(columns="label"),
    "ids as text": lambda f: f.assign(patient=f["patient"].astype(str).str.zfill(6)),
    "new ids": lambda f: f.assign(patient=f["patient"] * 7 + 1000),
    "an earlier extract": lambda f: f[f["time"] < 12],
    "a few patients": lambda f: f[f["patient"] % 20 == 0],
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_loaded_model_marks_the_reviewed_training_patients(loaded, train, test, change):
    frame = CHANGES[change](pd.concat([train, test], ignore_index=True))
    reviewed = pd.concat([train["label"].notna(), test["label"].isna()], ignore_index=True)
    marked, reviewed = loaded.predict(Cohort(frame))["in_sample"], reviewed[frame.index]
    cells = (frame.filter(like="f0") > 0).sum(axis=1).groupby(frame["patient"]).transform("sum")
    assert (marked == reviewed)[(cells >= 12) | (change == "as it was")].all()
    assert marked.any() and not marked[~reviewed].any()


def test_other_patients_with_the_same_ids_are_not_marked(loaded, train, test):
    test["patient"] -= test["patient"].min() - train["patient"].min()
    assert "in_sample" not in loaded.predict(Cohort(test))
    assert loaded.predict(Cohort(test), given_labels=True)["in_sample"].all()


def test_records_too_thin_to_checksum_are_marked_by_their_labels(train, test):
    train, test = (frame[frame["time"] < 4].iloc[:, :6] for frame in (train, test))
    model = samgep.SAMGEP().fit(Cohort(train))
    assert not len(model.fitted_.seen.openings)
    assert model.predict(Cohort(train))["in_sample"].equals(train["label"].notna().rename("in_sample"))
    assert "in_sample" not in model.predict(Cohort(test))


def test_in_sample_predictions_are_not_scored_as_accuracy(run_cli, saved, train, tmp_path):
    table, predictions = tmp_path / "table.csv", tmp_path / "predictions.csv"
    train.to_csv(table, index=False)
    assert "flatter the model" in run_cli("predict", saved, table, "--out", predictions)[1]
    status, output, error = run_cli("evaluate", table, predictions)
    assert status == 1 and "auc" not in output.lower() and "held" in error


def test_ids_dates_and_long_lists_of_categories_stay_out_of_the_model(train, test, tmp_path):
    ids = train["patient"]
    extra = {
        "mrn": "MRN" + ids.astype(str),
        "born": pd.Timestamp("1950-03-04") + pd.to_timedelta(ids % 9, "D"),
        "seen": "04/03/195" + (ids % 9).astype(str),
        "site": "clinic " + (ids % 40).astype(str),
    }
    samgep.SAMGEP().fit(Cohort(train.assign(**extra), covariates=list(extra))).save(tmp_path / "model")
    with zipfile.ZipFile(tmp_path / "model") as archive:
        assert not re.search("MRN|1950-|/195|clinic", archive.read("model.json").decode())
    model = samgep.load(tmp_path / "model")
    assert "leaves out covariate 'mrn', 'born', 'seen', 'site'" in model.summary().description
    assert model.predict(Cohort(test)).equals(samgep.SAMGEP().fit(Cohort(train)).predict(Cohort(test)))


def test_a_record_number_named_as_a_feature_leaves_none_of_its_values(train, tmp_path):
    numbers = np.random.default_rng(0).integers(10**6, 10**7, train["patient"].max() + 1)
    train["mrn"] = numbers[train["patient"]]
    samgep.SAMGEP().fit(Cohort(train, features=list(train.columns[4:]))).save(tmp_path / "model")
    with zipfile.ZipFile(tmp_path / "model") as archive:
        text = archive.read("model.json").decode()
        arrays = [np.load(archive.open(name)) for name in archive.namelist() if name.endswith("npy")]
    assert not any(f" {number}" in text for number in numbers)
    assert not any(np.isin(array, numbers).any() for array in arrays)
