"""What samgep.gls accepts and refuses. No R is needed."""

import numpy as np
import pandas as pd
import pytest

import samgep
from samgep._errors import InputError


@pytest.mark.parametrize(
    ("name", "spelling"),
    [
        ("blood pressure", "`blood pressure`"),
        ('it\'s "x" ~ y^2', '`it\'s "x" ~ y^2`'),
        ("a`b", r"`a\`b`"),
        ("open('made', 'w')", "`open('made', 'w')`"),
        ("lambda", "lambda"),
        ("sys.bp", "sys.bp"),
        ("_0_", "_0_"),
        ("log", "log"),
        ("größe", "größe"),
    ],
)
def test_column_names_are_only_names(records, tmp_path, monkeypatch, name, spelling):
    monkeypatch.chdir(tmp_path)
    expected = samgep.gls("x ~ H + log(H)", records())
    fit = samgep.gls(f"x ~ {spelling} + log({spelling})", records().rename(columns={"H": name}))
    assert fit.params.to_numpy() == pytest.approx(expected.params.to_numpy())
    assert list(fit.params.index) == ["(Intercept)", spelling, f"log({spelling})"]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("formula", "change", "message"),
    [
        ("x ~ nothing", {}, "no column 'nothing'"),
        ("x y", {}, "Cannot read the formula"),
        ("x ~ y | arm", {}, "Cannot read the formula"),
        ("x ~ (y", {}, "Cannot read the formula"),
        ("~ y", {}, "Cannot read the formula"),
        ("x ~ 0", {}, "no coefficient"),
        ("x ~ print(y)", {}, r"Cannot compute print\(y\)"),
        ("x ~ log(arm)", {}, r"Cannot compute log\(arm\)"),
        ("x ~ log(y)", {}, r"log\(y\) is not finite in row"),
        ("arm ~ y", {}, "response arm"),
        ("x ~ y + I(2 * y)", {}, r"'I\(2 \* y\)' is a combination"),
        ("x ~ factor(H) * arm", {}, "more than 500 coefficients"),
        ("x ~ factor(H)", {}, "coefficients need more than"),
        ("x ~ arm", {"arm": "a"}, "arm is taken as a category"),
        ("x ~ y", {"y": pd.Timestamp("2020-01-01")}, "y holds dates"),
        ("x ~ y", {"x": np.nan}, "No row has a value"),
        ("x ~ y", {"time": 1}, "Duplicate patient and time"),
        ("x ~ y", {"H": 0}, "Column 'H' has 0"),
        ("x ~ y", {"patient": None}, "needs a patient id"),
    ],
)
def test_bad_input_is_named(records, formula, change, message):
    with pytest.raises(InputError, match=message):
        samgep.gls(formula, records().assign(**change), variance_power="H")


@pytest.mark.parametrize("unit", [1e-4, 1 / 12, 7, 86400])
def test_the_unit_of_time_changes_only_phi(records, unit):
    frame = records()
    expected, fit = (samgep.gls("x ~ y", frame.assign(time=frame["time"] * size)) for size in (1, unit))
    assert fit.llf == pytest.approx(expected.llf, abs=1e-7)
    assert fit.normalized_resid.to_numpy() == pytest.approx(expected.normalized_resid.to_numpy(), abs=1e-5)
    assert fit.phi == pytest.approx(expected.phi ** (1 / unit), rel=1e-4)


def test_dates_count_in_days(records):
    frame = records()
    dated = frame.assign(time=pd.Timestamp("2020-01-01") + pd.to_timedelta(frame["time"], unit="D"))
    assert samgep.gls("x ~ y", dated).phi == pytest.approx(samgep.gls("x ~ y", frame).phi)


def test_badly_scaled_terms_lose_no_accuracy(records):
    frame = records().eval("year = time + 2000")
    expected, fit = (samgep.gls(f"x ~ {name} + I({name}^2)", frame, method="ML") for name in ("time", "year"))
    assert fit.llf == pytest.approx(expected.llf, abs=1e-7)
    assert fit.bse.iloc[2] == pytest.approx(expected.bse.iloc[2], rel=1e-7)


def test_a_fit_at_the_limit_of_phi_warns(records):
    with pytest.warns(UserWarning, match="at its limit"):
        fit = samgep.gls("patient ~ 1", records())
    assert "at its limit" in fit.summary()


def test_summary_reads_like_nlme(records):
    frame = records()
    fit = samgep.gls("x ~ y * time", frame, variance_power="H", method="ml")
    text = fit.summary()
    for part in "by maximum likelihood", "~time | patient", "y:time", f"{fit.phi:.7g}", f"{fit.power:.7g}":
        assert part in text
    assert f"Degrees of freedom: {len(frame)} total; {len(frame) - 4} residual" in text
