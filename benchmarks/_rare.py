"""Simulated studies of a phenotype that a main code finds imperfectly."""

import numpy as np
import pandas as pd
from scipy.special import expit, logit

import samgep

SHORTEST, LONGEST = 8, 16
# The main code finds 70% of cases, and 30% of those who have it are cases.
FOUND, FALSE_CARRIERS = 0.7, 0.068
SUPPORTING, UNRELATED, BACKGROUND = 6, 8, 0.25
FURTHER_EPISODES, STAYS = 0.7, 0.4


def draw_study(patients: int, prevalence: float, signal: float, rng: np.random.Generator) -> pd.DataFrame:
    """Every row labelled. In an episode, the supporting codes' rates rise by `signal` in all."""
    lengths = rng.integers(SHORTEST, LONGEST + 1, patients)
    followed = np.arange(LONGEST) < lengths[:, None]

    def spells(chosen: np.ndarray) -> np.ndarray:
        begins = rng.random(followed.shape) < FURTHER_EPISODES / lengths[:, None]
        begins[np.arange(patients), rng.integers(lengths)] = True
        for period in range(1, LONGEST):
            begins[:, period] |= begins[:, period - 1] & (rng.random(patients) < STAYS)
        return (begins & chosen[:, None])[followed]

    case = rng.random(patients) < prevalence
    label, mimic = spells(case), spells(~case & (rng.random(patients) < FALSE_CARRIERS))
    patient, time = np.nonzero(followed)
    coded = label & (rng.random(patients) < FOUND)[patient] | mimic
    use = rng.gamma(4, 1 / 4, patients)[patient, None]
    rates = BACKGROUND * use + np.outer(label, np.repeat([signal / SUPPORTING, 0], [SUPPORTING, UNRELATED]))
    codes = pd.DataFrame(rng.poisson(rates)).add_prefix("code_")
    columns = {
        "patient": patient,
        "time": time,
        "label": label * 1.0,
        "main": coded * (1 + rng.poisson(1, len(time))),
    }
    return pd.DataFrame(columns).join(codes).assign(arm=rng.integers(2, size=patients)[patient])


def cohort_of(frame: pd.DataFrame) -> samgep.Cohort:
    return samgep.Cohort(frame, covariates=["arm"])


def simple_predictions(frame: pd.DataFrame, signal: float) -> pd.DataFrame:
    """A fixed classifier that knows the codes' rates, and looks at one row at a time."""
    supporting = frame.filter(like="code_").iloc[:, :SUPPORTING].sum(axis=1)
    evidence = supporting * np.log1p(signal / (SUPPORTING * BACKGROUND)) - signal
    prior = np.where(frame["main"] > 0, logit(0.3), logit(frame["label"].mean() * (1 - FOUND) + 1e-4))
    return frame[["patient", "time"]].assign(probability=expit(prior + 0.7 * evidence))


def episodes_and_periods(frame: pd.DataFrame) -> np.ndarray:
    """One row for each patient, counted without samgep."""
    begins = frame["label"] > frame.groupby("patient")["label"].shift(fill_value=0)
    return begins.groupby(frame["patient"]).agg(["sum", "size"]).to_numpy(float)
