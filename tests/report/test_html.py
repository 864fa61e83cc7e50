"""The report, opened in a real browser."""

import base64
import os
import re
import shutil

import numpy as np
import pandas as pd
import pytest

import samgep
from samgep.estimate import Analysis
from samgep.report import write_analysis_report, write_report

HOSTILE = "<img src=x onerror=alert(1)> $\\frac$"
ARMS = ["placebo", HOSTILE]
PATIENTS, CHARTS = 240, 100


@pytest.fixture(scope="module")
def census():
    """Dated relapses, each with a code four times in five, and one rare code that never misleads."""
    rng, ids = np.random.default_rng(0), np.array([f"MRN-{number}" for number in range(PATIENTS)])
    start, days = pd.Timestamp("2020-01-01"), rng.integers(400, 800, PATIENTS)
    arm = pd.Categorical.from_codes(rng.integers(2, size=PATIENTS), ARMS)

    def rows(per_patient, code):
        who = np.repeat(np.arange(PATIENTS), rng.poisson(per_patient, PATIENTS))
        dates = start + pd.to_timedelta(rng.integers(days[who]), "D")
        return pd.DataFrame({"patient": ids[who], "date": dates, "code": code})

    relapses = rows(np.where(arm == "placebo", 2, 1), "G35")
    events = [
        relapses.sample(frac=0.8, random_state=0),
        relapses[::25].assign(code="rare"),
        rows(1, "G35"),
        rows(5, HOSTILE),
    ]
    spans = pd.DataFrame(
        {"patient": ids, "start": start, "end": start + pd.to_timedelta(days, "D"), "arm": arm}
    )
    return samgep.cohort_from_events(
        pd.concat(events),
        follow_up=spans.assign(age=rng.normal(40, 9, PATIENTS), exit=np.where(days % 7, "", "death")),
        review=pd.concat([relapses[["patient", "date"]], spans[["patient"]]]),
        covariates=["arm", "age"],
        names={"G35": "Multiple sclerosis"},
    )


@pytest.fixture(scope="module")
def fitted(census):
    cohort = census.keep_labels(census.patients[:CHARTS])
    return samgep.SAMGEP(random_state=4711).fit(cohort), cohort


@pytest.fixture
def page():
    if (chromium := shutil.which("chromium")) is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        yield browser.new_page(viewport={"width": 390, "height": 800})
        browser.close()


def text_of(path):
    return re.sub(r'(src|href)="data:[^"]*"', "", path.read_text(encoding="utf-8"))


def test_the_page_stands_alone_and_shows_the_librarys_figures(fitted, page, tmp_path):
    analysis = Analysis(*fitted)
    write_report(*fitted, tmp_path / "report.html", times=[12], effects="arm + age")
    requested, messages = [], []
    page.on("request", lambda request: requested.append(request.url))
    page.on("console", lambda message: messages.append(message.text))
    page.goto((tmp_path / "report.html").as_uri())
    assert requested == [page.url] and not messages and "MRN-" not in text_of(tmp_path / "report.html")

    def shown(table, scale=1, decimals=2, sign=""):
        estimate, low, high = (
            f"{scale * table[name].iloc[0]:.{decimals}f}" for name in ("estimate", "low", "high")
        )
        return f"{estimate}{sign} ({low} to {high})"

    risk = shown(analysis.cumulative_incidence(times=[12]), 100, 1, "%")
    summary = page.inner_text("#summary")
    assert "240 patients" in summary and "100 of their charts" in summary
    assert f"{risk} of patients had the phenotype by 12 months" in summary
    assert f"{shown(analysis.episode_rate(), 12)} episodes per person-year" in summary
    scores = samgep.evaluate(fitted[1], fitted[0].held_out(fitted[1]), random_state=4711)
    assert f"AUC of {shown(scores, decimals=3)}" in summary
    effect = shown(analysis.hazard_ratio("arm + age"))
    assert f"arm: {HOSTILE} vs placebo" in page.inner_text("#effects") and effect in page.inner_text(
        "#effects"
    )
    address = page.locator("#effects a[download$='.tex']").last.get_attribute("href")
    assert f"& {effect} &" in base64.b64decode(address.partition(",")[2]).decode()
    assert page.locator("#patients thead th").all_inner_texts()[2:4] == [f"arm = {arm}" for arm in ARMS]
    assert page.locator("#features tbody th").first.inner_text() == "Multiple sclerosis G35"
    methods = page.inner_text("#methods")
    assert all(words in methods for words in ("Aalen-Johansen", "4711", f"numpy {np.__version__}"))

    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 680, "height": 800})  # A4 within its margins
    assert page.evaluate(
        "[...document.querySelectorAll('table, text')].every(e => e.getBoundingClientRect().right <= 681)"
    )


def test_patients_are_drawn_only_on_request(fitted, tmp_path):
    write_report(*fitted, tmp_path / "named.html", show_ids=True, by=[])
    assert "single patients" in text_of(tmp_path / "named.html")
    assert "names patients" in text_of(tmp_path / "named.html")


def test_a_model_without_labels_says_that_it_only_ranks(census, tmp_path):
    cohort = census.keep_labels([])
    write_report(samgep.SAMGEP(surrogate="G35").fit(cohort), cohort, tmp_path / "report.html", effects="arm")
    text = text_of(tmp_path / "report.html")
    assert "only ranks, and is not validated" in text and "in advance: G35 (Multiple sclerosis)" in text
    assert "AUC" not in text and "incidence" not in text


def test_a_classifiers_table_and_a_weighted_review(census, tmp_path):
    rng = np.random.default_rng(1)
    table = census.table(probability=0.05 + 0.5 * census.labels * (rng.random(census.n_rows) < 0.7))
    chances = pd.Series(np.tile([0.25, 0.75], PATIENTS // 2), census.patients)
    log = chances[rng.random(PATIENTS) < chances].rename_axis("patient").reset_index(name="probability")
    analysis = Analysis(
        table, census.keep_labels(log["patient"]), log, confidence=0.9, treatment_weights="arm ~ age"
    )
    write_analysis_report(analysis, tmp_path / "report.html", by=[])
    text = text_of(tmp_path / "report.html")
    assert "weighted to stand for the whole cohort" in text and "90% confidence intervals" in text
    assert "Balance between the arms" in text and "What the model looks at" not in text


def test_too_few_events_leave_a_page_with_the_reasons(census, tmp_path):
    events = np.bincount(census.row_patient, census.labels)
    cohort = census.keep_labels([census.patients[events.argmax()], *census.patients[events == 0]])
    write_report(samgep.SAMGEP().fit(cohort), cohort, tmp_path / "report.html")
    text = text_of(tmp_path / "report.html")
    assert "Not measured. " in text and "Not estimated. " in text and "Versions" in text


def test_a_plain_tables_reasons_name_no_patient(fitted, tmp_path):
    frame = fitted[1].to_frame().filter(regex="^(?!samgep_)")
    later = frame.groupby("patient")["label"].cumsum() > frame["label"]
    cohort = samgep.Cohort(frame.assign(label=frame["label"].mask(later)), covariates=["arm", "age"])
    write_report(fitted[0], cohort, tmp_path / "report.html", by=[])
    text = text_of(tmp_path / "report.html")
    assert "Cumulative incidence at time" in text and "just after an event" in text and "MRN-" not in text
