"""samgep.r.compare, write_script and compare-r for glm fits."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import samgep
from samgep._errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore:Rows left out")
ODD_NAME = '=a `b` "c"\'); stop("ran'


@pytest.fixture
def frame(records):
    rng, frame = np.random.default_rng(0), records()
    return frame.assign(
        patient=2**62 + frame["patient"],
        n=rng.negative_binomial(2, 0.4, len(frame)),
        w=pd.array(rng.choice([0, 1, 2, 3, None], len(frame)), dtype="Int64"),
        flag=rng.random(len(frame)) < 0.4,
        _stage=pd.Categorical(rng.choice(["x", ODD_NAME, "z"], len(frame)), ordered=True),
        **{ODD_NAME: frame["H"].mask(frame["time"] == 2)},
    )


@pytest.mark.parametrize(
    ("formula", "family", "options"),
    [
        ("x ~ ARM * ns(time, 2) + _stage", "gaussian", {"weights": "w"}),
        ("flag ~ . - patient - w", "binomial", {"patient": "patient"}),
        ("n ~ flag + offset(log(H))", "quasi-poisson", {"weights": "w", "patient": "patient"}),
        ("n ~ relevel(arm, 'b') + cut(time, 3)", "negative-binomial", {}),
    ],
)
def test_r_builds_the_same_model_from_the_raw_columns(r, frame, formula, family, options):
    fit = samgep.glm(formula, frame.drop(columns="H") if "." in formula else frame, family, **options)
    table = samgep.r.compare(fit, print_code=False)
    assert table["agrees"].all(), table.to_string()
    wrong = samgep.r.compare(replace(fit, params=fit.params + 1e-4 * fit.bse), print_code=False)
    assert not wrong["agrees"].all()


def test_the_command_and_its_script(r, run_r, run_cli, frame, tmp_path):
    samgep.write_table(frame, tmp_path / "data.csv")
    formula = "n ~ _stage + `{}`".format(ODD_NAME.replace("`", r"\`"))
    arguments = "compare-r", tmp_path / "data.csv", "--formula", formula, "--family", "poisson", "--cluster"
    for _ in range(2):
        status, printed, _ = run_cli(*arguments, "--out", tmp_path / "out")
        assert status == 0 and "All 10 values agree" in printed and "sandwich::vcovCL" in printed
        assert run_cli(*arguments, "--script", tmp_path / "script")[0] == 0
    assert "10 of 10 values agree" in run_r("Rscript", "compare.R", cwd=tmp_path / "script")


def test_a_script_replaces_no_file_of_the_user(frame, tmp_path):
    (tmp_path / "data.csv").write_text("mine")
    with pytest.raises(InputError, match="Name a new folder"):
        samgep.r.write_script(samgep.glm("x ~ y", frame), folder=tmp_path)
    assert (tmp_path / "data.csv").read_text() == "mine"


def test_the_users_r_options_neither_matter_nor_change(r, frame):
    r("options(contrasts = c('contr.sum', 'contr.sum'))")
    try:
        assert samgep.r.compare(samgep.glm("x ~ arm", frame), print_code=False)["agrees"].all()
        assert r("getOption('contrasts')")[0] == "contr.sum"
    finally:
        r("options(contrasts = c('contr.treatment', 'contr.poly'))")


def test_the_command_needs_no_patient_or_time_for_a_glm(r, run_cli, tmp_path):
    (tmp_path / "counts.csv").write_text("N;Arm\n1;a\n3;b\n0;a\n5;b\n2;a\n")
    status, printed, _ = run_cli(
        "compare-r", tmp_path / "counts.csv", "--formula", "n ~ arm", "--family", "poisson"
    )
    assert status == 0 and "All 6 values agree" in printed
