"""Plans against textbook sample sizes, and against the intervals that the charts then give."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from samgep import Cohort, InputError
from samgep.cli import main
from samgep.estimate import Analysis, next_charts, plan_review


@pytest.fixture(scope="module")
def unread():
    rows = pd.DataFrame({"patient": np.repeat(np.arange(3000), 6), "time": np.tile(np.arange(1, 7), 3000)})
    return Cohort(rows.assign(code=1, arm=rows["patient"] % 2), covariates=["arm"])


def test_a_width_without_a_model_needs_the_textbook_number(unread):
    plan = plan_review(unread, target="share_with_event", risk=0.3, width=0.1)
    assert plan.attrs["needed"] == pytest.approx(4 * 1.96**2 * 0.3 * 0.7 / 0.1**2, rel=0.02)
    assert plan.loc[plan["enough"], "further"].min() == plan.attrs["needed"]
    assert plan["width"].is_monotonic_decreasing


def test_power_without_a_model_needs_schoenfelds_number_of_events(unread):
    plan = plan_review(unread, target="hazard_ratio: arm", risk=0.3, effect=0.6, power=0.9)
    events = 4 * (stats.norm.ppf(0.975) + stats.norm.ppf(0.9)) ** 2 / np.log(0.6) ** 2
    assert plan.attrs["needed"] == pytest.approx(events / 0.3, rel=0.06)


def test_a_crude_rate_ratio_is_planned_as_a_contrast(unread):
    plan = plan_review(unread, target="rate_ratio: arm", risk=0.3, further=400)
    events = 400 * 6 * plan_review(unread, target="episode_rate", risk=0.3, further=400)["estimate"][0]
    assert np.log(plan["width"][0]) == pytest.approx(2 * 1.96 * np.sqrt(4 / events), rel=0.1)


def test_a_goal_beyond_the_cohort_is_said_to_be_so(unread):
    plan = plan_review(unread, target="risk_difference: arm", risk=0.3, effect=0.01)
    assert plan.attrs["needed"] is None and "Even every chart" in plan.attrs["description"]
    assert plan["charts"].max() == 3000 and not plan["enough"].any()


def test_a_plan_comes_true_and_then_says_to_stop(model, trial, cohort_of):
    truth, aim = cohort_of(trial(3000)), {"target": "episode_rate"}
    cohort = truth.keep_labels(truth.patients[:120])
    plan = plan_review(cohort, model, further=[0, 200], **aim).set_index("further")
    assert plan.at[0, "high"] == pytest.approx(Analysis(model, cohort).episode_rate()["high"][0])
    at_random = plan_review(cohort, model, further=200, strategy="random", **aim)
    assert plan.at[200, "width"] < at_random["width"][0]
    log = next_charts(cohort, 200, "informed", model=model, **aim)
    cohort = truth.keep_labels(log["patient"]).with_review_log(log)
    then = plan_review(cohort, model, width=1.2 * plan.at[200, "width"], **aim)
    assert then["width"][0] == pytest.approx(plan.at[200, "width"], rel=0.2)
    assert then.attrs["needed"] == 0 and then.attrs["description"].startswith("Stop")


def test_too_few_charts_for_an_estimate_still_give_a_plan(model, trial, cohort_of):
    plan = plan_review(cohort_of(trial(), 8), model, further=[100, 1000])
    assert "do not yet support an estimate" in plan.attrs["description"]
    assert plan["target"].nunique() == 4 and set(plan["charts"]) == {108, 400}
    assert np.isfinite(plan["width"]).all()


@pytest.mark.parametrize(
    ("goal", "message"),
    [
        ({"risk": None}, "needs `risk`"),
        ({"risk": 20}, "risk must lie between 0 and 1"),
        ({"width": 0.1}, "A width needs a target"),
        ({"target": "hazard_ratio: arm", "width": 0.5}, "high / low"),
        ({"target": "episode_rate", "effect": 0.5}, "An effect needs targets"),
        ({"effect": 1}, "other than 1"),
        ({"effect": 2, "power": 80}, "power must lie"),
        ({"further": [-1]}, "further must hold"),
    ],
)
def test_goals_that_make_no_sense(unread, goal, message):
    with pytest.raises(InputError, match=message):
        plan_review(unread, **{"risk": 0.2} | goal)


def test_the_command_gives_the_same_plan(unread, tmp_path, capsys):
    unread.write(table := tmp_path / "cohort.parquet")
    options = ["--target", "risk_ratio", "--terms", "arm", "--at", "3", "--risk", "0.4", "--effect", "2"]
    with pytest.raises(SystemExit, match="0"):
        main(["plan", str(table), *options, "--out", str(tmp_path / "plan.csv")])
    plan = plan_review(unread, target="risk_ratio: arm", time=3, risk=0.4, effect=2)
    assert f"needs about {plan.attrs['needed']} charts" in capsys.readouterr().out
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "plan.csv"), plan, check_dtype=False)


def test_a_plan_from_a_ranking_does_not_take_each_return_of_a_code_for_an_episode(unread):
    rows = unread.records.keys
    flickering = rows.assign(probability=0.01 + 0.9 * ((rows["patient"] < 600) & (rows["time"] % 2 == 0)))
    with_codes, without = (
        plan_review(unread, guide, target="episode_rate", risk=0.2, further=100)["estimate"][0]
        for guide in (flickering, None)
    )
    assert with_codes == pytest.approx(without, rel=0.02)


def test_a_draw_follows_the_order_of_low_risks_and_leaves_equal_ones_equal(unread):
    """A few patients are plain cases. The others' risks are all low, and differ by a fifth or not at all."""
    rows = unread.records.keys
    patient = rows["patient"]

    def ratio(slope):
        table = rows.assign(probability=np.where(patient < 90, 0.5, 0.002 * (1 + slope * patient / 3000)))
        chance = next_charts(unread, 300, "informed", model=table, target="share_with_event")
        chance = chance.set_index("patient")["probability"].sort_index()
        return chance.loc[2500:].mean() / chance.loc[90:1000].mean()

    assert ratio(0) == pytest.approx(1, abs=0.02) and ratio(0.2) > 2
