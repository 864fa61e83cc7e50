"""Drawing charts over several rounds, and what each then stands for."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from samgep import InputError, estimate
from samgep.estimate import Analysis, next_charts


def test_reviewing_everyone_in_informed_rounds_gives_the_textbook(model, trial, cohort_of):
    frame = trial(100)
    log = next_charts(cohort_of(frame, 30), 70, "informed", model=model)
    cohort = cohort_of(frame)
    assert_frame_equal(*(estimate.mean_episodes(model, cohort, review_log=kept) for kept in (log, None)))


def test_informed_rounds_favour_doubtful_charts_and_follow_the_seed(model, trial, cohort_of):
    cohort = cohort_of(trial(2000), 50)
    log = next_charts(cohort, 300, "informed", model=model)
    assert_frame_equal(log, next_charts(cohort, 300, "informed", model=model))
    assert not log.equals(next_charts(cohort, 300, "informed", model=model, random_state=1))
    ever = model.posterior(cohort).cumulative_probability[cohort.offsets[1:] - 1]
    doubt, new = ever * (1 - ever), log[log["round"] == 1]
    assert doubt[new["patient"]].mean() > 1.25 * doubt.mean()
    assert new["probability"].min() >= 0.45 * 300 / 1950


def test_a_ranking_at_any_level_finds_the_carriers_of_a_rare_code(trial, cohort_of):
    frame = trial(2000)
    carrier = frame["patient"] % 10 == 0
    shares = []
    for usual, raised in ((0.001, 0.05), (0.5, 0.95)):
        table = frame[["patient", "time"]].assign(probability=np.where(carrier, raised, usual))
        log = next_charts(cohort_of(frame, 0), 100, "informed", model=table)
        shares.append((log["patient"] % 10 == 0).mean())
    assert shares[0] == shares[1] == pytest.approx(0.55, abs=0.02)


def test_a_round_is_aimed_at_its_target(model, trial, cohort_of):
    frame = trial(3000)
    frame["arm"] = (frame["patient"] % 8 == 0) * 1
    cohort = cohort_of(frame, 100)

    def drawn(**aim):
        return next_charts(cohort, 300, "informed", model=model, **aim)["patient"][100:]

    in_small_arm = [(ids % 8 == 0).mean() for ids in (drawn(), drawn(target="rate_ratio", terms="arm"))]
    assert in_small_arm[1] > 1.8 * in_small_arm[0]
    early = frame.query("time == 1").set_index("patient")["marker"].between(1.5, 3.5)
    assert early[drawn(target="cumulative_incidence", time=1)].mean() > 1.5 * early[drawn()].mean()


def test_known_probabilities_undo_a_selected_sample(model, trial, cohort_of):
    frame = trial(8000, separation=1.5)
    chance = np.where(frame.groupby("patient")["label"].max() == 1, 0.4, 0.1)
    chosen = np.flatnonzero(np.random.default_rng(0).random(8000) < chance)
    truth = estimate.episode_rate(model, cohort_of(frame))["estimate"][0]
    cohort = cohort_of(frame, chosen)
    drawn = pd.DataFrame({"Patient": chosen.astype(str), "Probability": chance[chosen]})
    rate = estimate.episode_rate(model, cohort, review_log=drawn)
    assert rate["low"][0] < truth < rate["high"][0] < 1.2 * truth
    everyone = pd.DataFrame({"patient": range(8000), "probability": chance})
    assert_frame_equal(rate, estimate.episode_rate(model, cohort, review_log=everyone))
    with pytest.raises(InputError, match="not a random sample"):
        estimate.episode_rate(model, cohort)


def test_projected_widths_come_true(model, trial, cohort_of):
    projected, realised = [], []
    for seed in range(12):
        frame = trial(1000, seed)
        now = Analysis(model, cohort_of(frame, 100))
        table = now.projected_widths([0, 200, 5000], "arm").set_index(["further", "target"])
        assert table.at[(0, "episode rate"), "high"] == now.episode_rate()["high"][0]
        assert (table.loc[900, "width"] < table.loc[200, "width"]).all()
        then = Analysis(model, cohort_of(frame, 300)).projected_widths([0], "arm")
        projected.append(np.log(table.loc[200].eval("high / low")))
        realised.append(np.log(then.eval("high / low")))
    assert_allclose(np.mean(projected, axis=0), np.mean(realised, axis=0), rtol=0.1)


def test_weights_that_are_too_uneven_are_refused(model, trial, cohort_of):
    log = pd.DataFrame({"patient": range(1, 50), "probability": [1 / 350] + [0.9] * 48})
    with pytest.raises(InputError, match=r"worth 1\.3 "):
        estimate.episode_rate(model, cohort_of(trial(), 100), review_log=log)


def test_rounds_that_cannot_be_drawn(model, trial, cohort_of):
    cohort = cohort_of(trial(), 100)
    with pytest.raises(InputError, match="from 1 to 300"):
        next_charts(cohort, 301)
    with pytest.raises(InputError, match="round 1 has a label yet"):
        next_charts(cohort, 10, review_log=next_charts(cohort, 10))
    with pytest.raises(InputError, match="first round at random"):
        next_charts(cohort, 10, "informed")
    for aim, message in (
        ({"target": "odds"}, "target must be one of"),
        ({"target": "rate_ratio"}, "terms|covariate"),
        ({"terms": "arm"}, "terms go with"),
    ):
        with pytest.raises(InputError, match=message):
            next_charts(cohort, 10, "informed", model=model, **aim)
    with pytest.raises(InputError, match="strategy must be"):
        next_charts(cohort, 10, "best")
    with pytest.raises(InputError, match="Every chart"):
        next_charts(cohort_of(trial()), 10)
