"""samgep.glm against glm, MASS and sandwich, called as an R user would call them, on colon and cgd."""

import numpy as np
import pytest

import samgep

pytestmark = pytest.mark.filterwarnings("ignore:Rows left out")

COLON = "transform(subset(survival::colon, etype == 1), w = 1 + id %% 3 - (id %% 50 == 0) * (1 + id %% 3))"
CGD = "transform(survival::cgd, days = tstop - tstart, w = 1 + id %% 2)"
COUNTS = """aggregate(cbind(status, days = tstop - tstart) ~ id + treat + age + hos.cat + center,
    survival::cgd, sum)"""
SHARES = "aggregate(cbind(status, n = 1) ~ rx + extent + sex, survival::colon, sum)"
# Data, family, formula, a special case of it, and the column of weights.
MODELS = {
    "binomial": (COLON, "binomial", "status ~ rx * sex + ns(age, 3) + nodes", "status ~ rx + nodes", None),
    "weighted": (COLON, "binomial", "I(time < 500) ~ rx + ordered(extent)", "I(time < 500) ~ rx", "w"),
    "cbind": (
        SHARES,
        "binomial",
        "cbind(status, n - status) ~ rx + extent",
        "cbind(status, n - status) ~ 1",
        None,
    ),
    "shares": (SHARES, "binomial", "I(status/n) ~ 0 + rx + extent", "I(status/n) ~ 0 + extent", "n"),
    "gaussian": (
        CGD,
        "gaussian",
        "weight ~ poly(age, 2) + sex + offset(height/9)",
        "weight ~ age + offset(height/9)",
        "w",
    ),
    "poisson": (
        CGD,
        "poisson",
        "status ~ treat + age + offset(log(days))",
        "status ~ offset(log(days))",
        "w",
    ),
    "quasi": (COLON, "quasipoisson", "nodes ~ rx + bs(age, 4) + sex", "nodes ~ rx", "w"),
    "negative binomial": (
        COUNTS,
        "negative.binomial",
        "status ~ treat + hos.cat + offset(log(days))",
        "status ~ treat + offset(log(days))",
        None,
    ),
    "weighted negative binomial": (
        COLON,
        "negative.binomial",
        "nodes ~ age + factor(extent)",
        "nodes ~ age",
        "status",
    ),
}
EACH = pytest.mark.parametrize("name", MODELS)


def close(theirs, rel=1e-6):
    return pytest.approx(theirs, rel=rel, abs=1e-9, nan_ok=True)


@pytest.fixture
def both(r, from_r):
    def fit(name, patient=None):
        data, family, formula, smaller, weights = MODELS[name]
        frame = from_r(data)
        call = "MASS::glm.nb(%s, data" if family == "negative.binomial" else f"glm(%s, {family}, data"
        # R's standard errors lag one step behind its coefficients, so it is run until that does not show.
        call += f", weights = {weights or 'NULL'}, control = glm.control(1e-14, 100))"
        r(f"library(splines); fit <- {call % formula}; smaller <- {call % smaller}")
        return frame, *(
            samgep.glm(one, frame, family, weights=weights, patient=patient) for one in (formula, smaller)
        )

    return fit


@EACH
def test_fit_and_predictions(r, numbers, both, name):
    frame, fit, _ = both(name)
    assert list(fit.params.index) == list(r("names(coef(fit))"))
    assert fit.tidy().iloc[:, 1:5].to_numpy().ravel() == close(numbers("coef(summary(fit))"), 1e-5)
    ours = [fit.deviance, fit.null_deviance, fit.df_resid, fit.dispersion, fit.aic]
    assert ours == close(
        numbers("with(summary(fit), c(deviance, null.deviance, df.residual, dispersion, aic))")
    )
    if fit.theta:
        # glm.nb's standard error of theta is that of the step before its last.
        assert [fit.theta, fit.theta_se] == close(numbers("c(fit$theta, fit$SE.theta)"), 1e-4)
    for ours, kind in (
        (fit.resid, "response"),
        (fit.pearson_resid, "pearson"),
        (fit.deviance_resid, "deviance"),
    ):
        theirs = numbers(f"resid(fit, '{kind}')[weights(fit) > 0]")
        assert ours.dropna().to_numpy()[fit.data.weights > 0] == pytest.approx(theirs, abs=1e-6)
    for kind in "link", "response":
        ours = fit.predict(frame.tail(30), se=True, type=kind)[["estimate", "se"]].to_numpy().ravel()
        assert ours == close(
            numbers(f"with(predict(fit, tail(data, 30), '{kind}', TRUE), cbind(fit, se.fit))")
        )
    assert fit.to_statsmodels().bse.to_numpy() == close(fit.bse.to_numpy())


@EACH
def test_anova_and_profile_intervals(r, numbers, both, name):
    _, fit, smaller = both(name)
    test = "F" if "t" in fit.tidy() else "Chisq"
    assert list(fit.anova().index) == list(r("rownames(suppressWarnings(anova(fit)))"))
    assert fit.anova().to_numpy().ravel() == close(
        numbers(f"suppressWarnings(anova(fit, test = '{test}'))"), 1e-5
    )
    between = smaller.anova(fit)
    if fit.theta:
        columns, theirs = ["theta", "df", "likelihood_ratio", "p"], "anova(smaller, fit)[c(2, 6:8)]"
    else:
        columns, theirs = (
            list(between),
            f"anova(smaller, fit, test = '{test}')[c(3, 4, 1, 2, 5:{between.shape[1]})]",
        )
    assert between[columns].to_numpy().ravel() == close(numbers(theirs), 1e-5)
    # confint interpolates between the points of a profile, which are set closer here than by default.
    theirs = numbers("confint(profile(smaller, alpha = 0.04, del = 0.1, maxsteps = 99))")
    assert smaller.intervals()[["low", "high"]].to_numpy().ravel() == close(theirs, 1e-5)


@pytest.mark.parametrize(
    ("name", "patient"),
    [("poisson", "id"), ("gaussian", "id"), ("binomial", "age"), ("negative binomial", "center")],
)
def test_clustered_errors_equal_the_sandwich(r, numbers, both, name, patient):
    _, fit, smaller = both(name, patient)
    r(f"V <- sandwich::vcovCL(fit, data[rownames(model.frame(fit)), '{patient}'])")
    assert fit.covariance.to_numpy().ravel() == close(numbers("V"), 1e-5)
    last = fit.encoder.term_columns[fit.anova().index[-1]]
    r("wald <- function(j) coef(fit)[j] %*% solve(V[j, j], coef(fit)[j])")
    assert fit.anova()["chi_square"].iloc[-1] == close(
        numbers(f"wald({last.start + 1}:{last.stop})")[0], 1e-5
    )
    if name != "gaussian":  # There the smaller model's terms have other names.
        extra = np.flatnonzero(~fit.params.index.isin(smaller.params.index)) + 1
        theirs = numbers(f"wald(c({', '.join(map(str, extra))}))")[0]
        assert fit.anova(smaller)["chi_square"].iloc[-1] == close(theirs, 1e-5)
