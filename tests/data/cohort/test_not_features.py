"""Ids, dates and copies of the label never become features, and honest columns always may."""

import numpy as np
import pandas as pd
import pytest

from samgep import Cohort, InputError, read_cohort

PATIENTS, PERIODS = 200, 6
PATIENT, TIME = np.divmod(np.arange(PATIENTS * PERIODS), PERIODS)


def study(rng, reviewed=40):
    truth = rng.random(len(TIME)) < 0.2
    labels = np.where(np.less(PATIENT, reviewed), truth, np.nan)
    return pd.DataFrame(
        {"patient": PATIENT, "time": TIME, "label": labels, "G35": rng.poisson(0.2 + 2 * truth)}
    ), truth


RNG = np.random.default_rng(0)
FRAME, TRUTH = study(RNG)
DAYS = RNG.integers(18_000, 19_000, PATIENTS)[PATIENT] + 30 * TIME


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("MRN", RNG.integers(10**6, 10**7, PATIENTS)[PATIENT], "an id"),
        ("x", RNG.choice(10**8, PATIENTS, replace=False)[PATIENT], "a record number"),
        ("x", RNG.permutation(PATIENTS)[PATIENT], "a record number"),
        ("x", np.arange(len(TIME)), "a record number"),
        ("x", 1000 + 7 * PATIENT, "a record number"),
        ("x", RNG.choice(10**8, PATIENTS // 2)[PATIENT // 2], "a record number"),
        ("enrolled", DAYS[::PERIODS][PATIENT], "a record number or a date"),
        ("x", 1970 + DAYS / 365.25, "a date"),
        ("siteID", PATIENT % 4, "an id"),
        ("encounter.id", RNG.integers(10**4, 10**5, len(TIME)) * (TIME % 2), "an id"),
        ("visit_date", DAYS, "a date"),
        ("x", DAYS + 25_569, "a date"),
        ("x", DAYS * 86_400.0, "a date"),
        ("x", pd.to_datetime(DAYS[::PERIODS], unit="D").strftime("%Y%m%d").astype(int)[PATIENT], "a date"),
        ("year", 2015 + PATIENT % 5, "a date"),
        ("relapse", FRAME["label"].fillna(0), "a copy of the label"),
        ("relapse", TRUTH, "a copy of the label"),
        ("first_round", FRAME["label"].where(PATIENT < 25).fillna(0), "a copy of the label"),
        ("label_y", RNG.random(len(TIME)) < 0.1, "a copy of the label"),
    ],
)
def test_it_is_refused_by_name_unless_the_features_are_listed(name, values, kind):
    frame = FRAME.assign(**{name: np.asarray(values)})
    for read in Cohort, read_cohort:
        with pytest.raises(InputError, match=f"'{name}' looks like {kind}"):
            read(frame)
    assert name in Cohort(frame, features=["G35", name]).features


def test_counts_and_measurements_raise_no_alarm():
    rng, rows = np.random.default_rng(1), len(TIME)
    for reviewed in rng.choice([10, 20, 50, 200], 40):
        frame, truth = study(rng, reviewed)
        columns = {
            "specific_code": rng.binomial(1, 0.5 * truth),
            "rare_code": rng.binomial(1, 0.02 * truth),
            "opioid": rng.poisson(1, rows),
            "vaccines_up_to_date": rng.binomial(1, 0.7, rows),
            "id_consult": rng.poisson(0.1, rows),
            "visit_number": TIME + 1,
            "platelets": rng.integers(150, 400, rows) * 1000,
            "cost": rng.lognormal(9, 1, rows).round(2),
            "age": rng.integers(20, 90, PATIENTS)[PATIENT] + TIME,
            "bmi": rng.normal(27, 4, PATIENTS)[PATIENT],
            "income": rng.integers(20, 200, PATIENTS)[PATIENT] * 1000,
            "year_to_date_visits": TIME * 2,
        }
        assert len(Cohort(frame.assign(**columns)).features) == len(columns) + 1


def test_a_saved_index_is_no_feature():
    assert Cohort(FRAME[:30].reset_index().reset_index(names="Unnamed: 0")).features == ("G35",)


def test_times_that_differ_by_rounding_are_tied():
    frame = FRAME.assign(time=np.where(PATIENT % 2, TIME / 10, TIME * 0.1))
    assert frame["time"].nunique() > PERIODS and len(np.unique(Cohort(frame).time)) == PERIODS
    seconds = Cohort(FRAME.assign(time=1.6e9 + TIME / 2))
    assert len(np.unique(seconds.time)) == PERIODS


def test_a_placeholder_is_no_time():
    dates = np.where(np.arange(len(TIME)) == 3, np.datetime64("1900-01-01"), DAYS.astype("M8[D]"))
    with pytest.raises(InputError, match=r"row 4 .*placeholder"):
        Cohort(FRAME.assign(time=dates))
