"""samgep.gls against nlme itself, called as an R user would call it, without samgep's own R code."""

import numpy as np
import pandas as pd
import pytest

import samgep

METHODS = pytest.mark.parametrize("method", ["ML", "REML"])


def assert_matches(r, fit, call):
    r(f"library(nlme); fit <- gls({call}, method = '{fit.method}')")

    def theirs(code):
        return np.array(r(f"as.numeric({code})"))

    assert list(fit.params.index) == list(r("names(coef(fit))"))
    assert fit.llf == pytest.approx(theirs("logLik(fit)")[0], abs=1e-6)
    assert [fit.aic, fit.bic] == pytest.approx(theirs("c(AIC(fit), BIC(fit))"), abs=2e-6)
    assert fit.params.to_numpy() == pytest.approx(theirs("coef(fit)"), rel=1e-5)
    assert fit.bse.to_numpy() == pytest.approx(theirs("sqrt(diag(vcov(fit)))"), rel=1e-5)
    assert fit.pvalues.to_numpy() == pytest.approx(theirs("summary(fit)$tTable[, 4]"), abs=1e-5)
    limits = fit.tidy()[["low", "high"]].to_numpy().ravel("F")
    assert limits == pytest.approx(theirs("intervals(fit, which = 'coef')$coef[, -2]"), abs=1e-4)
    assert fit.sigma == pytest.approx(theirs("fit$sigma")[0], rel=1e-4)
    assert fit.phi == pytest.approx(theirs("coef(fit$modelStruct$corStruct, FALSE)")[0], abs=1e-5)
    if fit.variance_power:
        assert fit.power == pytest.approx(theirs("coef(fit$modelStruct$varStruct)")[0], abs=1e-4)
    return theirs


@pytest.fixture
def to_r(r, tmp_path):
    def write(frame):
        frame.sort_values(["patient", "time"]).to_csv(tmp_path / "data.csv", index=False)
        r(f"data <- read.csv('{tmp_path}/data.csv')")
        r("data$arm <- factor(data$arm, c('a', 'b', 'C'))")

    return write


@METHODS
def test_ovary(r, from_r, method):
    formula = "follicles ~ sin(2*pi*Time) + cos(2*pi*Time)"
    fit = samgep.gls(formula, from_r("nlme::Ovary"), patient="Mare", time=None, method=method)
    # nlme normalises residuals across the wrong boundaries unless the rows follow the groups' levels.
    r("data <- transform(as.data.frame(nlme::Ovary), Mare = factor(Mare, unique(Mare)))")
    theirs = assert_matches(r, fit, f"{formula}, data, corAR1(form = ~1 | Mare)")
    assert fit.normalized_resid.to_numpy() == pytest.approx(theirs("resid(fit, 'normalized')"), abs=1e-5)


@METHODS
def test_ovary_in_continuous_time(r, from_r, method):
    formula = "follicles ~ poly(Time, 3)"
    fit = samgep.gls(formula, from_r("nlme::Ovary"), patient="Mare", time="Time", method=method)
    assert_matches(r, fit, f"{formula}, Ovary, corCAR1(form = ~Time | Mare)")


@METHODS
def test_orthodont(r, from_r, method):
    frame = from_r("nlme::Orthodont")
    formula = "distance ~ Sex * I(age - 11)"
    fit = samgep.gls(formula, frame, patient="Subject", time="age", variance_power="age", method=method)
    # Ages are two years apart, so nlme's default start of 0 is a stationary point that it never leaves.
    assert_matches(r, fit, f"{formula}, Orthodont, corAR1(0.5, form = ~age | Subject), varPower(form = ~age)")


@METHODS
def test_body_weight(r, from_r, method):
    formula = "log(weight) ~ Time * factor(Diet)"
    fit = samgep.gls(formula, from_r("nlme::BodyWeight"), patient="Rat", time="Time", method=method)
    assert fit.phi > 0.99
    assert_matches(r, fit, f"{formula}, BodyWeight, corAR1(0.9, form = ~Time | Rat)")


@METHODS
@pytest.mark.parametrize(
    ("phi", "steps", "structure"),
    [
        (0.5, (1, 1, 1, 2, 3), "corAR1"),
        (-0.7, (1, 1, 1, 2, 3), "corAR1"),
        (0.995, (1, 1, 1, 2, 3), "corAR1"),
        (0.5, (0.2, 0.75, 1.3, 2.9), "corCAR1"),
    ],
)
def test_records_with_gaps_and_one_row_patients(r, to_r, records, phi, steps, structure, method):
    frame = records(phi, steps)
    to_r(frame)
    fit = samgep.gls("x ~ y * time", frame, variance_power="H", method=method)
    theirs = assert_matches(
        r, fit, f"x ~ y * time, data, {structure}(form = ~time | patient), varPower(form = ~H)"
    )
    order = frame.sort_values(["patient", "time"]).index
    for ours, kind in (
        (fit.resid, "response"),
        (fit.pearson_resid, "pearson"),
        (fit.normalized_resid, "normalized"),
    ):
        assert ours[order].to_numpy() == pytest.approx(theirs(f"resid(fit, '{kind}')"), abs=1e-4)


def test_missing_values_are_left_out_as_by_na_omit(r, to_r, records):
    frame = records().astype({"y": "Int64"})
    frame.loc[::7, "x"], frame.loc[::11, "y"], frame.loc[::13, "H"] = np.nan, pd.NA, np.nan
    to_r(frame)
    with pytest.warns(UserWarning, match=r"missing values: 98 \(x 50, y 32, H 27\)"):
        fit = samgep.gls("x ~ y", frame, variance_power="H")
    assert_matches(
        r, fit, "x ~ y, data, corAR1(form = ~time | patient), varPower(form = ~H), na.action = na.omit"
    )
    assert fit.resid.isna().equals(frame.isna().any(axis=1))
