"""With every chart read, estimates and standard errors are R's, on real data and at any period."""

import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from samgep.estimate import Analysis


@pytest.fixture(scope="module")
def folder(rscript, tmp_path_factory):
    path = tmp_path_factory.mktemp("survival")
    subprocess.run([rscript, Path(__file__).with_name("oracles.R"), path], check=True)
    return path


@pytest.fixture(scope="module")
def same_as_r(folder):
    results = pd.read_csv(folder / "results.csv").set_index("name")

    def check(table, name, per=1, columns=("estimate", "se")):
        theirs = results.loc[[name], ["estimate", "se"]].dropna(axis=1)
        assert_allclose(table[list(columns)[: theirs.shape[1]]] / per, theirs, rtol=1e-6)

    return check


@pytest.fixture(scope="module")
def cgd(folder, cohort_from):
    """Day 1 is the day of randomisation, since a dated event lies at the end of its day."""
    rows = pd.read_csv(folder / "cgd.csv", parse_dates=["random"]).rename(columns={"id": "patient"})

    def build(period=30, dated=False, lasting=0, switching=False):
        def when(frame, day):
            return frame["random"] + pd.to_timedelta(day - 1, "D") if dated else day

        people = rows.groupby("patient").last().reset_index()
        people = people.assign(first=0, last=people["tstop"])
        if switching:
            moves = (people["patient"] % 2 == 1) & (people["last"] > 150)
            other = people["treat"].map({"placebo": "rIFN-g", "rIFN-g": "placebo"})
            later = people.assign(first=150, treat=other)[moves]
            people = pd.concat([people.assign(last=people["last"].mask(moves, 150)), later])
        spans = people[["patient", "treat", "age", "hos"]].assign(
            sex=pd.Categorical(people["sex"], ["male", "female"]),
            start=when(people, people["first"] + dated),
            end=when(people, people["last"]),
        )
        infections = rows[rows["status"] == 1]
        days = infections["tstop"]
        events = infections[["patient"]].assign(
            start=when(infections, days), end=when(infections, days + lasting)
        )
        return cohort_from(spans, events, period, ["treat", "age", "sex", "hos"])

    return build


@pytest.fixture(scope="module")
def colon(folder, cohort_from):
    rows = pd.read_csv(folder / "colon.csv").rename(columns={"id": "patient"})
    covariates = ["rx", "node4", "age", "sex", "obstruct"]
    rows["rx"] = pd.Categorical(rows["rx"], ["Obs", "Lev", "Lev+5FU"])
    spans = rows[["patient", *covariates]].assign(start=0, end=rows["time"])
    events = rows.loc[rows["status"] == 1, ["patient", "time"]].rename(columns={"time": "start"})
    return cohort_from(spans, events, 365.25, covariates, phenotype="onset")


@pytest.fixture(scope="module")
def mgus2(folder, cohort_from):
    rows = pd.read_csv(folder / "mgus2.csv").rename(columns={"id": "patient"})
    spans = rows[["patient", "sex", "age"]].assign(
        start=0, end=rows["futime"], exit=np.where(rows["death"], "death", "censored")
    )
    events = rows.loc[rows["pstat"] == 1, ["patient", "ptime"]].rename(columns={"ptime": "start"})
    return cohort_from(spans, events, 12, ["sex", "age"])


@pytest.mark.parametrize(("days", "dated"), [(30, False), (91, False), (30, True), (91, True)])
def test_recurrent_events_at_any_period(cgd, same_as_r, days, dated):
    analysis = Analysis(None, cgd(days, dated))
    assert analysis.totals()[["events", "reviewed_events"]].to_numpy().tolist() == [[pytest.approx(76), 76]]
    same_as_r(analysis.episode_rate("treat"), "rate", per=days)
    same_as_r(analysis.rate_ratio("treat"), "crude ratio")
    same_as_r(analysis.mean_episodes("treat", times=np.array([90, 200, 300]) / days), "mean episodes")
    same_as_r(analysis.hazard_ratio("treat + age + strata(hos)", events="all"), "all episodes")


def test_regressions_by_formula(cgd, same_as_r):
    analysis = Analysis(None, cgd("month", dated=True))
    same_as_r(analysis.rate_ratio("treat * sex + ns(age, 2)"), "adjusted ratio")
    same_as_r(analysis.rate_ratio("treat + age + strata(hos)"), "stratified ratio")
    same_as_r(analysis.rate_ratio("treat + age", family="negative-binomial"), "negative binomial")
    same_as_r(analysis.annual_rate("treat", adjust="age"), "annual rate")
    ratios = analysis.hazard_ratio("treat * sex + age")
    same_as_r(ratios, "first episode")
    assert ratios["term"].tolist() == ["treat[rIFN-g]", "sex[female]", "age", "treat[rIFN-g]:sex[female]"]
    assert_allclose(np.diag(ratios.attrs["covariance"]), ratios["se"] ** 2)
    same_as_r(analysis.proportional_hazards("treat"), "late over early")
    for table in (ratios, analysis.rate_ratio("treat")):
        assert_allclose(
            table["p"], 2 * stats.norm.sf(np.abs(np.log(table["estimate"])) / table["se"]), rtol=1e-6
        )
        assert_allclose(np.log(table["high"] / table["estimate"]), stats.norm.isf(0.025) * table["se"])


def test_delayed_entry_by_dates(cgd, same_as_r):
    analysis = Analysis(None, cgd("month", dated=True), clock="delayed_entry")
    same_as_r(analysis.hazard_ratio("treat + age", events="all"), "delayed entry")


@pytest.mark.parametrize("dated", [False, True])
def test_switching_treatment(cgd, same_as_r, dated):
    analysis = Analysis(None, cgd(91, dated, switching=True))
    same_as_r(analysis.hazard_ratio("treat + age", events="all"), "switching hazard")
    same_as_r(analysis.rate_ratio("treat + age"), "switching rate")
    rates = analysis.episode_rate("treat")["estimate"]
    assert analysis.rate_ratio("treat")["estimate"][0] == pytest.approx(rates[1] / rates[0])


def test_what_counts_as_one_relapse(cgd, same_as_r):
    merged = Analysis(None, cgd("month", dated=True), episode_gap="30 days")
    same_as_r(merged.rate_ratio("treat + age"), "30 days apart")
    outside = Analysis(None, cgd(lasting=10), exclude_episode_time=True)
    same_as_r(outside.hazard_ratio("treat + age", events="all"), "hazard outside episodes")
    same_as_r(outside.rate_ratio("treat + age"), "rate outside episodes")


@pytest.mark.parametrize("cells", [100, 10**6])
def test_curves_and_their_contrasts(colon, same_as_r, monkeypatch, cells):
    monkeypatch.setattr("samgep.estimate._descriptive.MOST_CELLS", cells)
    analysis = Analysis(None, colon)
    same_as_r(analysis.cumulative_incidence("rx").query("time <= 5"), "kaplan-meier")
    same_as_r(analysis.risk_difference("rx", times=3), "risk difference")
    same_as_r(analysis.risk_ratio("rx", times=3), "risk ratio")
    same_as_r(analysis.restricted_mean("rx", times=5), "restricted mean")
    same_as_r(analysis.restricted_mean_difference("rx", times=5), "restricted mean difference")
    table = analysis.at_risk("rx", times=range(1, 6))
    for column in ("at_risk", "charts_at_risk"):
        same_as_r(table, "at risk", columns=(column, "charts_with_event"))


def test_treatment_weights_fitted_and_given(colon, same_as_r):
    fitted = Analysis(None, colon, treatment_weights="node4 ~ age + sex + obstruct")
    given = Analysis(None, colon, weights=fitted.patient_weights().set_index("patient")["weight"])
    for analysis in (fitted, given):
        same_as_r(analysis.hazard_ratio("node4"), "weighted hazard")
        same_as_r(analysis.rate_ratio("node4"), "weighted rate")
        same_as_r(analysis.cumulative_incidence("node4", times=range(1, 6)), "weighted curve")


def test_death_competes(mgus2, same_as_r):
    analysis, years = Analysis(None, mgus2), [5, 10, 25]
    same_as_r(analysis.cumulative_incidence("sex", times=years), "aalen-johansen")
    same_as_r(analysis.mean_episodes(times=years), "ghosh-lin")
    same_as_r(analysis.restricted_mean("sex", times=10), "alive and free")
    same_as_r(analysis.hazard_ratio("sex + age"), "cause-specific")
    same_as_r(analysis.hazard_ratio("sex + age", competing="fine-gray"), "fine-gray")
    same_as_r(analysis.hazard_ratio("age + strata(sex)", competing="fine-gray"), "stratified fine-gray")
    censoring = Analysis(None, mgus2, competing_exits=False)
    same_as_r(censoring.cumulative_incidence("sex", times=years), "deaths censored")


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_through_files_and_the_command_line(cgd, colon, mgus2, same_as_r, run_cli, tmp_path, ending):
    def written(cohort, *options):
        table, out = tmp_path / f"cohort.{ending}", tmp_path / "estimates.csv"
        cohort.write(table)
        status, _, error = run_cli("estimate", table, *options, "--out", out)
        assert status == 0, error
        return pd.read_csv(out).set_index("target")

    for days, dated in ((30, True), (91, False)):
        table = written(cgd(days, dated), "--by", "treat")
        same_as_r(table.loc[["episode_rate"]], "rate", per=days)
        same_as_r(table.loc[["rate_ratio"]], "crude ratio")
    table = written(colon, "--by", "rx", "--times", "1,2,3,4,5")
    same_as_r(table.loc["cumulative_incidence"], "kaplan-meier")
    table = written(
        mgus2, "--by", "sex", "--times", "5,10,25", "--hazard-ratio", "sex + age", "--competing", "fine-gray"
    )
    same_as_r(table.loc["cumulative_incidence"], "aalen-johansen")
    same_as_r(table.loc["hazard_ratio"], "fine-gray")
