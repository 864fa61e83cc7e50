"""Event times and sampled histories for lifelines. They trust the model: nothing here is label-corrected."""

from numbers import Integral
from typing import Literal, get_args

import numpy as np
import pandas as pd

from samgep._arrays import Bools, Floats, Ints
from samgep._errors import InputError, listed
from samgep.data import Cohort
from samgep.estimate._follow_up import Clock, FollowUp, episode_starts
from samgep.model import SAMGEP

Form = Literal["first_event", "episodes"]
MOST_CELLS = 500_000_000


def event_times(model: SAMGEP, cohort: Cohort, *, clock: Clock = "auto") -> pd.DataFrame:
    """One row per patient, with reviewed periods taken as certain, and the covariates.

    `probability` is that of an event during follow-up. `time`, `low` and `high` are the median and 95%
    limits of the first event's time, given that there is one. `entry`, `duration` and `event` are the
    likelier history, for lifelines' fitters: the event at `time`, or censoring at the last row.
    """
    follow_up = FollowUp(cohort, False, clock, False)
    so_far = model.posterior(cohort, given_labels=True).cumulative_probability
    ever = so_far[cohort.offsets[1:] - 1]
    time, low, high = (
        np.where(
            ever > 0, follow_up.stop[_first_rows(so_far >= share * ever[follow_up.patient], cohort)], np.nan
        )
        for share in (0.5, 0.025, 0.975)
    )
    event = ever >= 0.5
    table = pd.DataFrame({"probability": ever, "time": time, "low": low, "high": high}).assign(
        entry=_entries(follow_up),
        duration=np.where(event, time, follow_up.last),
        event=event.astype(int),
    )
    return _with_patients(table, np.arange(cohort.n_patients), cohort)


def sample_histories(
    model: SAMGEP,
    cohort: Cohort,
    draws: int = 20,
    form: Form = "first_event",
    *,
    clock: Clock = "auto",
    random_state: int = 0,
) -> pd.DataFrame:
    """Whole histories drawn from the posterior, numbered by `draw`; reviewed periods keep their labels.

    "first_event" has `entry`, `duration` and `event` for each patient, as `KaplanMeierFitter` and
    `CoxPHFitter` take them. "episodes" has `start`, `stop` and `event` for each stretch up to an
    episode's beginning or the record's end, as `CoxTimeVaryingFitter` takes them.
    """
    if form not in get_args(Form):
        raise InputError(f"form must be one of {listed(get_args(Form))}, not {form!r}.")
    most = max(MOST_CELLS // cohort.n_rows, 1)
    if not isinstance(draws, Integral) or not 1 <= draws <= most:
        raise InputError(f"draws must be from 1 to {most:,} for this cohort, not {draws!r}.")
    follow_up = FollowUp(cohort, False, clock, False)
    paths = model.posterior(cohort, given_labels=True).sample(draws, np.random.default_rng(random_state))
    begins = episode_starts(paths, cohort)
    draw, row = np.nonzero(begins | np.roll(follow_up.first, -1))
    patient = follow_up.patient[row]
    opens = (np.diff(patient, prepend=-1) != 0) | (np.diff(draw, prepend=-1) != 0)
    stop = follow_up.stop[row]
    start = np.where(opens, _entries(follow_up)[patient], np.roll(stop, 1))
    table = pd.DataFrame({"draw": draw, "start": start, "stop": stop, "event": begins[draw, row].astype(int)})
    if form == "first_event":
        table = table[opens].rename(columns={"start": "entry", "stop": "duration"}).reset_index(drop=True)
        patient = patient[opens]
    return _with_patients(table, patient, cohort)


def _first_rows(marked: Bools, cohort: Cohort) -> Ints:
    """Each patient's first marked row; every patient has one."""
    rows = np.flatnonzero(marked)
    return rows[np.searchsorted(rows, cohort.offsets[:-1])]


def _entries(follow_up: FollowUp) -> Floats:
    """The last time before each patient is at risk: lifelines needs every stretch to have a length."""
    times = np.unique(follow_up.stop)
    earlier = np.r_[times[0] - follow_up.cohort.period, times]
    return earlier[np.searchsorted(times, follow_up.start[follow_up.first], side="right")]


def _with_patients(table: pd.DataFrame, patient: Ints, cohort: Cohort) -> pd.DataFrame:
    if taken := [name for name in cohort.baseline if name in ["patient", *table]]:
        raise InputError(f"This table has a column {listed(taken)} of its own: rename that covariate.")
    table.insert(0, "patient", cohort.patients[patient])
    return table.join(cohort.baseline.iloc[patient].reset_index(drop=True))
