"""Drawing charts over several rounds, and what each then stands for."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from samgep import InputError, estimate
from samgep.estimate import Analysis, next_charts
from samgep.estimate._review import _draw
from samgep.estimate._sampling import chart_weights


def test_recorded_probabilities_are_the_true_ones():
    scores, rng = np.array([30.0, 9, 3, 2, 1, 1, 0.5]), np.random.default_rng(0)
    drawn, recorded = np.zeros(7), np.zeros(7)
    for _ in range(4000):
        chosen, recorded[chosen] = _draw(scores, 3, rng)
        assert len(set(chosen)) == 3
        drawn[chosen] += 1
    assert_allclose(recorded, [1, 1, *(scores[2:] / 7.5)])
    assert_allclose(drawn / 4000, recorded, atol=0.025)


def test_weights_are_unbiased_when_earlier_charts_steer_the_next_round():
    """Enumerate every two-round sample of five patients; the second round favours the first's neighbours."""
    expected = np.zeros(5)
    for first in range(5):
        pool = np.delete(np.arange(5), first)
        chances = 1 / np.abs(pool - first) / (1 / np.abs(pool - first)).sum()
        for second, chance in zip(pool, chances, strict=True):
            log = pd.DataFrame({"round": [1, 2], "probability": [0.2, chance]}, index=[first, second])
            expected += 0.2 * chance * chart_weights(log, np.isin(np.arange(5), log.index))
    assert_allclose(expected, 1)


def test_random_rounds_amount_to_one_random_sample_even_if_the_last_is_cut_short(model, trial, cohort_of):
    frame = trial()
    log = next_charts(cohort_of(frame, 30), 50)
    log = next_charts(cohort_of(frame, log["patient"]), 40, review_log=log)
    assert log.groupby("round").size().to_dict() == {0: 30, 1: 50, 2: 40}
    assert log["patient"].is_unique
    assert_allclose(log.groupby("round")["probability"].mean(), [30 / 400, 50 / 370, 40 / 320])
    for read in (120, 95, 80):
        cohort = cohort_of(frame, log["patient"][:read])
        assert_frame_equal(*(estimate.episode_rate(model, cohort, review_log=kept) for kept in (log, None)))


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


@pytest.mark.parametrize("declared", [True, False])
def test_hand_picked_charts_stand_only_for_themselves(model, trial, cohort_of, declared):
    frame = trial(3000)
    picked = frame.query("marker > 3")["patient"].unique()[:200]
    log = next_charts(cohort_of(frame, picked), 200, hand_picked=declared)
    with pytest.raises(InputError, match="No chart that was drawn at random has a label"):
        estimate.episode_rate(model, cohort_of(frame, picked), review_log=log)
    rates = estimate.episode_rate(model, cohort_of(frame, log["patient"]), review_log=log, compare=True)
    episodes = (frame["label"] > frame.groupby("patient")["label"].shift(fill_value=0)).groupby(
        frame["patient"]
    )
    totals = episodes.agg(["sum", "size"]).loc[log["patient"]].T @ np.where(log["round"] == 0, 1, 2800 / 200)
    assert rates.set_index("method").at["reviewed", "estimate"] == pytest.approx(
        totals["sum"] / totals["size"]
    )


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


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([(1, 1, 0.1), (1, 1, 0.1)], r"Row 2 of the review log \(patient 1\) repeats"),
        ([(1, 1, 0.0)], "probability above 0"),
        ([(1, 1, 10)], "at most 1"),
        ([(1, 1, None)], "probability above 0"),
        ([(1, None, 0.1)], "whole number"),
        ([(1, 1, 0.1), (None, 1, 0.1)], "names no patient"),
        ([(999, 1, 0.1)], "Patient '999' is in the review log, but"),
        ([(300, 1, 0.1), (1, 2, 0.1)], "No chart of review round 1 has a label"),
        ([(1, 1, 0.001), *((i, 1, 0.9) for i in range(2, 50))], "worth 1.1 random ones"),
    ],
)
def test_faulty_logs(model, trial, cohort_of, rows, message):
    log = pd.DataFrame(rows, columns=["patient", "round", "probability"])
    with pytest.raises(InputError, match=message):
        estimate.episode_rate(model, cohort_of(trial(), 100), review_log=log)


def test_rounds_that_cannot_be_drawn(model, trial, cohort_of):
    cohort = cohort_of(trial(), 100)
    with pytest.raises(InputError, match="from 1 to 300"):
        next_charts(cohort, 301)
    with pytest.raises(InputError, match="round 1 has a label yet"):
        next_charts(cohort, 10, review_log=next_charts(cohort, 10))
    with pytest.raises(InputError, match="first round at random"):
        next_charts(cohort, 10, "informed")
    with pytest.raises(InputError, match="strategy must be"):
        next_charts(cohort, 10, "best")
    with pytest.raises(InputError, match="Every chart"):
        next_charts(cohort_of(trial()), 10)
