"""Event times and sampled histories, taken up by lifelines."""

import numpy as np
import pytest
from lifelines import CoxPHFitter, CoxTimeVaryingFitter, KaplanMeierFitter
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

from samgep import InputError, estimate


def test_reviewed_charts_keep_their_own_times(model, trial, cohort_of, first_events):
    frame = trial()
    cohort, truth = cohort_of(frame, 100), first_events(frame).iloc[:100]
    times = estimate.event_times(model, cohort).iloc[:100]
    drawn = estimate.sample_histories(model, cohort, 3).query("draw == 2").iloc[:100]
    for table in (times, drawn):
        assert_array_equal(table[["duration", "event", "site"]], truth[["duration", "event", "site"]])
    for column in ("time", "low", "high"):
        assert_array_equal(times[column], truth["duration"].where(truth["event"] == 1))


def test_draws_agree_with_the_posterior_and_the_quantiles(model, trial, cohort_of):
    model.separation = 1.5
    cohort = cohort_of(trial(30, separation=1.5), 0)
    times = estimate.event_times(model, cohort).set_index("patient")
    drawn = estimate.sample_histories(model, cohort, 3000)
    assert_frame_equal(drawn, estimate.sample_histories(model, cohort, 3000))
    assert_allclose(drawn.groupby("patient")["event"].mean(), times["probability"], atol=0.035)
    events = drawn[drawn["event"] == 1].join(times[["time", "low", "high"]], on="patient")
    assert events.eval("low <= duration <= high").mean() > 0.95
    assert events.eval("duration < time").mean() < 0.5 < events.eval("duration <= time").mean()
    episodes = estimate.sample_histories(model, cohort, 3000, "episodes").groupby("patient")["event"].sum()
    assert_allclose(
        episodes / 3000, model.posterior(cohort).expected_episodes[cohort.offsets[1:] - 1], atol=0.06
    )


@pytest.mark.parametrize("clock", ["first_row", "delayed_entry"])
def test_lifelines_takes_the_tables_as_they_are(model, trial, cohort_of, clock):
    frame = trial()
    cohort = cohort_of(frame.assign(time=frame["time"] + frame["patient"] % 3))
    analysis = estimate.Analysis(model, cohort, clock=clock)
    curve, ratio = analysis.cumulative_incidence(), analysis.hazard_ratio("arm")["estimate"][0]
    first = estimate.sample_histories(model, cohort, 1, clock=clock)
    fitted = KaplanMeierFitter().fit(first["duration"], first["event"], entry=first["entry"])
    assert_allclose(1 - fitted.predict(curve["time"]), curve["estimate"])
    cox = CoxPHFitter().fit(first, "duration", "event", entry_col="entry", formula="arm")
    assert cox.hazard_ratios_["arm"] == pytest.approx(ratio, rel=0.1)  # lifelines breaks ties by Efron's rule

    episodes = estimate.sample_histories(model, cohort, 1, "episodes", clock=clock)
    assert (episodes["stop"] > episodes["start"]).all()
    assert_array_equal(
        np.diff(episodes["patient"]) == 0, episodes["start"][1:].array == episodes["stop"][:-1].array
    )
    repeated = CoxTimeVaryingFitter().fit(episodes, "event", "start", "stop", id_col="patient", formula="arm")
    assert repeated.hazard_ratios_["arm"] == pytest.approx(analysis.rate_ratio("arm")["estimate"][0], rel=0.1)


@pytest.mark.parametrize("settings", [{"draws": 0}, {"draws": 10**9}, {"form": "long"}])
def test_impossible_settings(model, trial, cohort_of, settings):
    with pytest.raises(InputError, match=f"{next(iter(settings))} must"):
        estimate.sample_histories(model, cohort_of(trial()), **settings)
