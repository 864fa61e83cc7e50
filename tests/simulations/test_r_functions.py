"""Generators and methods in R, against a live R."""

import numpy as np
import pandas as pd
import pytest

import samgep
from samgep.simulations import run_grid

pytestmark = pytest.mark.usefixtures("rscript")


def run(folder, code, **keys):
    (folder / "own.R").write_text(code, encoding="utf-8")
    for key in ("generator", "methods"):
        if isinstance(keys.get(key), str):
            reference = f"{folder}/own.R:{keys[key]}"
            keys[key] = [reference] if key == "methods" else reference
    return run_grid({"estimands": ["x"], "replicates": 1} | keys, folder / "out", jobs=1).replicates


def test_errors_and_warnings_are_recorded_and_one_process_serves_all(normal_mean, tmp_path):
    rows = run_grid(
        normal_mean("mean.py:wald", "mean.R:fussy", replicates=20), tmp_path / "out", jobs=1
    ).replicates
    rows = rows.query("method == 'fussy'")
    first = np.array([np.random.default_rng(seed).normal(0.5) for seed in rows["seed"]])
    assert rows["error"].tolist() == np.where(first > 1, "RError: too large, café", "").tolist()
    assert rows["warning"].tolist() == np.where(first < 0, "negative", "").tolist()
    assert rows["estimate"].nunique() == 1


def test_a_rows_seeds_repeat_it_in_r(tmp_path):
    code = """
    draw <- function(random_state, size) {
      first <- runif(1); set.seed(random_state); stopifnot(first == runif(1), identical(size, 3))
      list(lm(dist ~ speed, cars), list(x = 0))
    }
    fit <- function(data) { first <- runif(1); list(estimate = coef(data)[2], se = first) }"""
    rows = run(tmp_path, code, generator="draw", methods="fit", settings={"size": 3}, replicates=2)
    assert rows["estimate"].tolist() == pytest.approx([3.932409] * 2)
    assert rows["se"].nunique() == 2


def test_python_data_arrive_in_r_exactly(tmp_path):
    def draw(random_state):
        table = pd.DataFrame(
            {
                "double": [0.1 + 0.2, np.nan],
                "whole": pd.array([7, None], "Int64"),
                "id": [2**62 + 1, 1],
                "text": ['"); quit() # é', None],
                "arm": pd.Categorical(["b", None], ["b", "a"]),
                "day": pd.to_datetime(["2020-02-29", None]),
                "flag": pd.array([True, None], "boolean"),
            }
        )
        return {"table": table, "matrix": np.arange(6).reshape(2, 3), "nested": [None, "a", (1, 2.5)]}, {
            "x": 0
        }

    code = r"""fit <- function(data, random_state) {
      table <- data.frame(
        double = c(0.1 + 0.2, NA), whole = c(7, NA), id = c("4611686018427387905", "1"),
        text = c('"); quit() # \u00e9', NA), arm = factor(c("b", NA), c("b", "a")),
        day = as.Date(c("2020-02-29", NA)), flag = c(TRUE, NA))
      stopifnot(identical(data$table, table), identical(data$matrix, matrix(0:5, 2, byrow = TRUE)))
      stopifnot(identical(data$nested, list(NULL, "a", c(1, 2.5))))
      list(estimate = data$table$double[1])
    }"""
    row = run(tmp_path, code, generator=draw, methods="fit").iloc[0]
    assert (row["error"], row["estimate"]) == ("", 0.1 + 0.2)


def test_r_data_arrive_in_python_exactly(tmp_path):
    def fit(data, random_state):
        table = data["table"]
        assert table["double"][0] == 0.1 + 0.2 and table["text"][0] == "é" and table["whole"][0] == 7
        assert table["day"][0] == pd.Timestamp("2020-02-29") and table.iloc[1].isna().all()
        assert table["arm"].cat.categories.tolist() == ["b", "a"]
        assert data["matrix"].tolist() == [[0, 2, 4], [1, 3, 5]] and data["n"] == 3
        return {"estimate": data["named"]["b"]}

    code = r"""draw <- function(random_state) {
      table <- data.frame(
        double = c(0.1 + 0.2, NA), whole = c(7L, NA), text = c("\u00e9", NA),
        arm = factor(c("b", NA), c("b", "a")), day = as.Date(c("2020-02-29", NA)))
      attr(table, "made_by") <- draw
      list(list(table = table, matrix = matrix(0:5, 2), n = 3L, named = c(a = 1, b = 2)), c(x = 0))
    }"""
    row = run(tmp_path, code, generator="draw", methods=[fit]).iloc[0]
    assert (row["error"], row["estimate"]) == ("", 2)


def test_a_classifier_in_r_scores_as_its_twin_in_python(tmp_path):
    def twin(train, test, random_state):
        return test.table(probability=np.tanh(test.counts[:, [0]].toarray().ravel() / 9))

    (tmp_path / "own.R").write_text("""first <- function(train, test, random_state) {
      stopifnot(all(is.na(test$label)), any(train$label == 1, na.rm = TRUE))
      data.frame(test[c("patient", "time")], probability = tanh(test$f001 / 9))
    }""")
    settings = {"patients": 100, "test_patients": 50, "features": 20}
    config = {"replicates": 1, "settings": settings, "methods": [twin, f"{tmp_path}/own.R:first"]}
    rows = run_grid(config, tmp_path / "out", jobs=1).replicates
    assert rows["error"].tolist() == ["", ""]
    assert rows["brier"][0] == pytest.approx(rows["brier"][1])


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("draw <- function(n, x = m[, 1]) notAPackage::f()", 'install.packages\\("notAPackage"\\)'),
        ("draw <- function(n) { library(notAPackage) }", "notAPackage is not installed"),
        ("draw <- function(n {", "unexpected"),
        ("drew <- function(n) 1", "no function of that name"),
        ("draw <- function(size) if (requireNamespace('notAPackage')) notAPackage::f()", "unused argument"),
    ],
)
def test_what_r_lacks_is_reported_before_any_work(tmp_path, code, message):
    with pytest.raises(samgep.InputError, match=message):
        run(tmp_path, code, generator="draw", methods=[estimates_zero], settings={"n": 1})
    assert not (tmp_path / "out").exists()


def estimates_zero(data, random_state):
    return {"estimate": 0}


def test_a_missing_r_is_reported_before_any_work(normal_mean, run_cli, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    status, _, error = run_cli("grid", normal_mean("mean.R:wald"), "--out", tmp_path / "out")
    assert status == 1 and "Rscript is not on the PATH" in error and not (tmp_path / "out").exists()
