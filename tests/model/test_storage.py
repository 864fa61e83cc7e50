import copy
import io
import json
import pickle
import re
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import samgep
from samgep import Cohort, InputError

RELEASED = Path(__file__).parent / "released"


def rewritten(path, target, name, change):
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as changed:
        for entry in source.namelist():
            changed.writestr(entry, change(source.read(entry)) if entry == name else source.read(entry))
    return target


def test_a_loaded_model_is_the_same_model(model, saved, test, tmp_path):
    loaded, cohort = samgep.load(saved), Cohort(test)
    for options in ({}, {"past_only": True}, {"member": "supervised"}):
        assert loaded.predict(cohort, **options).equals(model.predict(cohort, **options))
    assert str(loaded.summary()) == str(model.summary())
    assert loaded.get_params() == model.get_params()
    loaded.save(tmp_path / "again.samgep")
    assert (tmp_path / "again.samgep").read_bytes() == saved.read_bytes()


@pytest.mark.parametrize(
    "path", [RELEASED / "v1-default.samgep", RELEASED / "v1-paper.samgep"], ids=lambda path: path.stem
)
def test_released_formats_open_and_predict_as_they_did(path):
    frame, model = pd.read_csv(RELEASED / "cohort.csv"), samgep.load(path)
    cohort = Cohort(frame, covariates=["arm"])
    table = model.predict(cohort).assign(past_only=model.predict(cohort, past_only=True)["probability"])
    pd.testing.assert_frame_equal(table, pd.read_csv(path.with_suffix(".csv")), atol=1e-9)
    assert len(model.summary().performance) == 3 * (len(model.member_weights_) + 1)


def test_the_file_holds_no_ids_or_rows(estimator, train, tmp_path):
    cohort = Cohort(train.assign(patient="secret-" + train["patient"].astype(str)))
    estimator().fit(cohort).save(tmp_path / "model")
    with zipfile.ZipFile(tmp_path / "model") as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    assert not any(b"secret" in content for content in entries.values())
    sizes = {
        size for name, c in entries.items() if name.endswith("npy") for size in np.load(io.BytesIO(c)).shape
    }
    assert not sizes & {cohort.n_rows, cohort.n_patients, train["label"].count()}


def test_damaged_and_newer_files_are_refused(saved, tmp_path):
    content, target = saved.read_bytes(), tmp_path / "bad.samgep"
    flipped = content[:200] + bytes([content[200] ^ 1]) + content[201:]
    for damaged in (b"", b"patient,time\n", content[:-100], flipped, pickle.dumps({})):
        target.write_bytes(damaged)
        with pytest.raises(InputError, match=r"bad\.samgep is damaged"):
            samgep.load(target)
    objects = io.BytesIO()
    np.save(objects, np.array([{}]), allow_pickle=True)
    with pytest.raises(InputError, match="damaged"):
        samgep.load(rewritten(saved, target, "0.npy", lambda _: objects.getvalue()))
    with pytest.raises(InputError, match=r"format version 99.*Upgrade"):
        samgep.load(
            rewritten(saved, target, "model.json", lambda t: json.dumps(json.loads(t) | {"version": 99}))
        )


def test_a_failed_save_keeps_the_old_file(model, tmp_path, monkeypatch):
    def fail(*_, **__):
        raise OSError("disk full")

    (tmp_path / "model").write_text("old")
    monkeypatch.setattr(np, "save", fail)
    with pytest.raises(OSError, match="disk full"):
        model.save(tmp_path / "model")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_no_constant_of_the_source_moves_a_stored_models_predictions(saved, test, monkeypatch):
    def predictions():
        model = samgep.load(saved)
        return [model.predict(Cohort(test), past_only=past_only) for past_only in (False, True)]

    before = predictions()
    limits = ("samgep.model.storage", "samgep.model.members._descent")  # sizes in bytes and bits
    for name, module in list(sys.modules.items()):
        if name.startswith("samgep.model.") and name not in limits:
            for constant, value in list(vars(module).items()):
                if constant.isupper() and type(value) in (int, float, np.ndarray):
                    changed = value * 3 // 2 if isinstance(value, int) else value * 1.5
                    monkeypatch.setattr(module, constant, changed)
    for was, now in zip(before, predictions(), strict=True):
        pd.testing.assert_frame_equal(was, now, atol=1e-12)


def test_the_file_names_no_class(saved):
    with zipfile.ZipFile(saved) as archive:
        document = archive.read("model.json").decode()
    assert json.loads(document)["version"] == 3
    assert not re.findall(r'"[A-Z]\w*":', document)


def test_a_pickle_holds_no_ids_or_rows(estimator, train, test):
    cohort = Cohort(train.assign(patient="secret-" + train["patient"].astype(str)))
    model = estimator().fit(cohort)
    content = pickle.dumps(model)
    assert b"secret" not in content
    for rows in cohort.time, cohort.labels, np.log1p(cohort.utilization):
        assert rows[:16].tobytes() not in content
    copied = copy.deepcopy(model)
    assert copied.predict(Cohort(test)).equals(model.predict(Cohort(test)))
    assert str(copied.summary()) == str(model.summary())
    assert hasattr(model, "cross_validated_") and not hasattr(copied, "cross_validated_")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("model.json", b"[" + b"[]," * 2_000_000 + b"[]]", "larger than 4 MB"),
        ("0.npy", bytes(70_000_000), "unpacks to more than"),
    ],
    ids=["json", "array"],
)
def test_a_file_that_would_swell_is_refused(saved, tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        samgep.load(rewritten(saved, tmp_path / "large.samgep", name, lambda _: content))


def test_a_value_of_the_wrong_type_is_refused(saved, tmp_path):
    def change(text):
        return text.replace(b'"derives_utilization": false', b'"derives_utilization": "no"')

    with pytest.raises(InputError, match="damaged"):
        samgep.load(rewritten(saved, tmp_path / "edited.samgep", "model.json", change))
