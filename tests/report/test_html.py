"""The report, opened in a real browser."""

import os
import re
import shutil

import numpy as np
import pytest

import samgep
from samgep.report import plot_curves, write_report

HOSTILE = "<img src=x onerror=alert(1)> $\\frac$"


@pytest.fixture(scope="module")
def frame():
    frame = samgep.simulate(patients=200, labels=80, test_patients=1, features=12, informative=6, effect=1.5)
    frame = frame.train.to_frame().rename(columns={"f001": HOSTILE})
    return frame.assign(
        arm=np.where(frame["patient"] % 2, "a", HOSTILE), patient="MRN-" + frame["patient"].astype(str)
    )


@pytest.fixture(scope="module")
def fitted(frame):
    cohort = samgep.Cohort(frame, covariates=["arm"])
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
    return re.sub(r'src="data:[^"]*"', "", path.read_text(encoding="utf-8"))


def test_the_page_stands_alone_and_shows_the_librarys_figures(fitted, page, tmp_path):
    model, cohort = fitted
    write_report(model, cohort, tmp_path / "report.html")
    requested, messages = [], []
    page.on("request", lambda request: requested.append(request.url))
    page.on("console", lambda message: messages.append(message.text))
    page.goto((tmp_path / "report.html").as_uri())
    assert [url for url in requested if not url.startswith("data:")] == [page.url] and not messages
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 500)") == [True] * 3
    assert page.evaluate("document.documentElement.scrollWidth") <= 390

    auc = model.summary().performance.query("member == 'blend' and metric == 'auc'")["estimate"].item()
    assert f"AUC\t{auc:.3f} (" in page.inner_text("#metrics")
    rate = samgep.estimate.episode_rate(model, cohort).iloc[0]
    assert "Episodes per period\t{estimate:.3f} ({low:.3f} to {high:.3f})".format(**rate) in page.inner_text(
        "body"
    )
    assert HOSTILE in page.inner_text("#features") and f"arm = {HOSTILE}" in page.inner_text("body")
    assert "4711" in page.inner_text("#methods") and f"numpy {np.__version__}" in page.inner_text("#methods")
    assert "MRN-" not in text_of(tmp_path / "report.html")


def test_patients_are_drawn_only_on_request(fitted, tmp_path):
    write_report(*fitted, tmp_path / "named.html", show_ids=True)
    assert "single patients" in text_of(tmp_path / "named.html")
    assert "names patients" in text_of(tmp_path / "named.html")


def test_too_few_events_leave_a_page_with_the_reasons(fitted, frame, tmp_path):
    case = frame["patient"] == frame["patient"][frame["label"] == 1].iloc[0]
    control = frame.groupby("patient")["label"].transform("max") == 0
    cohort = samgep.Cohort(frame.assign(label=frame["label"].where(case | control)), covariates=["arm"])
    write_report(samgep.SAMGEP().fit(cohort), cohort, tmp_path / "report.html")
    text = text_of(tmp_path / "report.html")
    assert "Not measured. Too few reviewed" in text and "Not estimated. Too few reviewed" in text
    assert "f002" in text and "Versions" in text


def test_a_reason_names_no_patient(fitted, frame, tmp_path):
    later = frame.groupby("patient")["label"].cumsum() > frame["label"]
    cohort = samgep.Cohort(frame.assign(label=frame["label"].mask(later)), covariates=["arm"])
    write_report(fitted[0], cohort, tmp_path / "report.html")
    text = text_of(tmp_path / "report.html")
    assert "Cumulative incidence at time" in text and "just after an event" in text and "MRN-" not in text


def test_curves_are_drawn_from_the_table(fitted):
    table = samgep.estimate.cumulative_incidence(*fitted, by="arm", compare=True)
    (ax,) = plot_curves(table).axes
    curves = [curve["estimate"].tolist() for _, curve in table.groupby(["arm", "method"], sort=False)]
    assert [line.get_ydata().tolist() for line in ax.lines] == curves
    assert len(ax.get_legend().get_texts()) == 5
    with pytest.raises(samgep.InputError, match="no column 'time'"):
        plot_curves(samgep.estimate.episode_rate(*fitted))
