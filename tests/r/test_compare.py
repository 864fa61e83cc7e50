import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import samgep
from samgep._errors import InputError
from samgep.r._bridge import INSTALL, run
from samgep.r._refits import of_formula
from samgep.stats._logistic import fit_logistic

PAPER = {"l1": 0.05, "ar_scale": 0.25, "blend": 0.5}
ODD_NAME = 'a `b` "c"\'); stop("ran'


def simulate(**changes):
    return samgep.simulate(
        **{"patients": 120, "labels": 40, "test_patients": 30, "features": 24, "skipped": 0.25} | changes
    )


@pytest.fixture(scope="module")
def data():
    return simulate()


@pytest.fixture(scope="module")
def vectors(data):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(24, 3)), index=data.train.features)


@pytest.fixture(scope="module")
def paper(data, vectors):
    return samgep.SAMGEP.paper(embeddings=vectors, **PAPER).fit(data.train)


@pytest.mark.parametrize(
    ("name", "formula"),
    [("infert", "case ~ spontaneous + induced + age"), ("esoph", "cbind(ncases, ncontrols) ~ agegp + alcgp")],
)
def test_logistic_fits_match_glm(r, name, formula):
    r(f"fit <- glm({formula}, binomial, {name}, control = list(epsilon = 1e-14))")
    outcomes, weights = np.array(r("fit$y")), np.array(r("as.numeric(fit$prior.weights)"))
    design = np.array(r("as.numeric(t(model.matrix(fit)))")).reshape(len(outcomes), -1)
    assert fit_logistic(design, outcomes, weights).coefficients == pytest.approx(
        np.array(r("coef(fit)")), rel=1e-8
    )


def test_the_table_holds_the_models_own_coefficients(r, data, paper):
    table = samgep.r.compare(paper, data.train)
    assert table["agrees"].all(), table[~table["agrees"]]
    emissions = ["emission_1", "emission_2", "emission_3"]
    assert table.groupby("member")["block"].unique().map(list).to_dict() == {
        "supervised": ["initial", "transition", *emissions, "predictions"],
        "semi_supervised": ["initial", *emissions],
    }
    both = table.merge(paper.summary().coefficients, on=["member", "block", "term"])
    assert len(both) > 50 and (both["python"] == both["estimate"]).all()
    assert both[both["block"].isin(["initial", "transition"])]["difference"].abs().max() < 1e-8
    notes = table.groupby(["member", "block"])["note"].first()
    assert "posterior" in notes["semi_supervised", "initial"]
    assert "case weights" in notes["semi_supervised", "emission_1"]
    assert samgep.r.verdict(table).startswith(f"All {len(table)} values agree")


@pytest.mark.parametrize("e_step", ["window", "exact"])
@pytest.mark.parametrize("phenotype", ["relapsing", "onset"])
@pytest.mark.parametrize("published", [False, True])
def test_every_kind_of_model_agrees(r, vectors, published, phenotype, e_step):
    frame = simulate(phenotype=phenotype).train.to_frame()
    frame[ODD_NAME] = (pd.factorize(frame["patient"])[0] % 3).astype(str)
    frame.loc[::9, "label"] = np.nan
    cohort = samgep.Cohort(frame, covariates=[ODD_NAME])
    settings = {"phenotype": phenotype, "embeddings": vectors, "e_step": e_step}
    model = samgep.SAMGEP.paper(**settings, **PAPER) if published else samgep.SAMGEP(**settings)
    table = samgep.r.compare(model.fit(cohort), cohort)
    assert table["agrees"].all(), table[~table["agrees"]]
    assert f"{ODD_NAME}[1]" in set(table["term"])
    assert table["note"].str.contains("ridge").any() != published


def test_a_separated_fit_is_compared_like_with_like(r, data, vectors):
    labels = data.train.labels
    cohort = data.train.with_labels(np.where(data.train.is_first, 0 * labels, labels))
    table = samgep.r.compare(samgep.SAMGEP.paper(embeddings=vectors, **PAPER).fit(cohort), cohort)
    assert table["agrees"].all()
    assert "separated" in table["note"].iloc[0]


def test_the_r_fitted_mgp_predicts_as_ours_and_ids_survive(r, data, paper):
    frame = data.test.to_frame().sample(frac=1, random_state=0)
    frame["patient"] = 2**62 + pd.factorize(frame["patient"])[0]
    new = samgep.Cohort(frame)
    ours, theirs = paper.predict(new, member="supervised"), samgep.r.predict(paper, data.train, new)
    assert theirs["patient"].equals(frame["patient"])
    assert 0 < (ours.iloc[:, 2:] - theirs.iloc[:, 2:]).abs().max().max() < 1e-4


def test_another_cohort_is_refused(r, data, paper):
    with pytest.raises(InputError, match="does not give this model"):
        samgep.r.compare(paper, data.test)
    with pytest.raises(InputError, match="with the cohort"):
        samgep.r.compare(paper)


def test_a_wrong_estimate_is_caught(r, records):
    fit = samgep.gls("x ~ y * time", records(), variance_power="H")
    table = samgep.r.compare(replace(fit, params=fit.params * [1, 1.0001, 1, 1]))
    assert table.loc[~table["agrees"], "term"].tolist() == ["y"]
    assert samgep.r.verdict(table) == f"1 of {len(table)} values do not agree with R, in 'gls'."


@pytest.mark.filterwarnings("ignore:Phi or the power")
@pytest.mark.parametrize("method", ["ML", "REML"])
@pytest.mark.parametrize(
    ("formula", "phi", "stretch", "note"),
    [
        ("x ~ y", 0.5, 2, ""),
        ("x ~ y", 0.998, 7, ""),
        ("x ~ y", -0.6, 3, ""),
        ("x ~ y", -0.6, 1.5, "phi is 0"),
        ("patient ~ 1", 0, 1, "phi or"),
    ],
)
def test_formulas_agree_where_nlme_needs_care(r, records, formula, phi, stretch, note, method):
    frame = records(phi).eval(f"time = time * {stretch}")
    table = samgep.r.compare(samgep.gls(formula, frame, variance_power="H", method=method))
    assert table["agrees"].all(), table
    assert table["note"].str.startswith(note).all()


def test_errors_and_warnings_of_r_reach_python(r, records, capfd):
    refit = of_formula(samgep.gls("x ~ y", records(), variance_power="H"))
    with (
        pytest.warns(samgep.r.RWarning, match="NaNs produced"),
        pytest.raises(samgep.r.RError, match="missing value"),
    ):
        run(replace(refit, data=refit.data | {"scale": -refit.data["scale"]}))
    assert capfd.readouterr() == ("", "")


def test_a_block_that_fails_in_r_leaves_the_rest(r, data, paper, monkeypatch):
    def fail_once(refit):
        return run(replace(refit, data={"y": refit.data["y"]}) if refit.block == "transition" else refit)

    monkeypatch.setattr("samgep.r._compare.run", fail_once)
    with pytest.warns(samgep.r.RWarning, match="could not fit supervised transition"):
        table = samgep.r.compare(paper, data.train)
    assert table["agrees"].equals(table["block"] != "transition")


def test_the_command_compares_a_saved_model(r, run_r, run_cli, data, paper, tmp_path):
    files = tmp_path / "model.samgep", tmp_path / "table.csv"
    paper.save(files[0])
    samgep.write_table(data.train.to_frame().sample(frac=1, random_state=0), files[1])
    status, printed, _ = run_cli("compare-r", *files, "--out", tmp_path / "out")
    table = pd.read_csv(tmp_path / "out/comparison.csv")
    assert status == 0 and f"All {len(table)} values agree" in printed
    assert (tmp_path / "out/comparison.png").stat().st_size > 10_000

    assert run_cli("compare-r", *files, "--script", tmp_path / "script")[0] == 0
    fitted = (table["block"] != "predictions").sum()
    assert f"{fitted} of {fitted} values agree" in run_r("Rscript", "compare.R", cwd=tmp_path / "script")


def test_the_command_compares_a_formula_with_any_names(r, run_r, run_cli, records, tmp_path):
    frame = records().rename(columns={"y": ODD_NAME, "H": "use; 1"})
    frame.loc[::10, "x"] = np.nan
    samgep.write_table(frame, tmp_path / "table.csv")
    formula = "x ~ arm + `{}`".format(ODD_NAME.replace("`", r"\`"))
    arguments = "compare-r", tmp_path / "table.csv", "--formula", formula, "--variance-power", "use; 1"
    status, printed, _ = run_cli(*arguments)
    assert status == 0 and "All 14 values agree" in printed

    assert run_cli(*arguments, "--script", tmp_path / "script")[0] == 0
    assert 'stop("ran' not in (tmp_path / "script/compare.R").read_text()
    assert "14 of 14 values agree" in run_r("Rscript", "compare.R", cwd=tmp_path / "script")


def test_starting_r_leaves_the_library_path_of_child_processes_alone(r):
    assert f"{r('R.home()')[0]}/lib" not in os.environ.get("LD_LIBRARY_PATH", "")


@pytest.mark.parametrize(
    "breakage", ["sys.modules['rpy2'] = None", "os.environ.update(R_HOME='/absent', PATH='')"]
)
def test_without_r_there_is_one_message_with_the_install_command(records, tmp_path, breakage):
    records().to_csv(tmp_path / "table.csv", index=False)
    code = f"import os, sys; {breakage}; from samgep.cli import main; main()"
    command = sys.executable, "-c", code, "compare-r", tmp_path / "table.csv", "--formula", "x ~ y"
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.splitlines() == [f"Error: {INSTALL}"]


def test_a_model_without_labels_has_nothing_to_compare(r, data):
    cohort = data.train.keep_labels([])
    model = samgep.SAMGEP(surrogate=cohort.features[0]).fit(cohort)
    for repeat in samgep.r.compare, samgep.r.predict:
        with pytest.raises(InputError, match="nothing to repeat"):
            repeat(model, cohort)
