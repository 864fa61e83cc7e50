import numpy as np
import pandas as pd
import pytest

from samgep import Cohort

PERIODS = 8


@pytest.fixture
def study():
    """Every row labelled, with a code that follows the label; and a classifier's probabilities."""

    def draw(patients=1000, seed=0, rate=0.07, signal=2.0):
        rng = np.random.default_rng(seed)
        patient, time = np.nonzero(np.arange(PERIODS) < rng.integers(4, PERIODS + 1, (patients, 1)))
        label = (rng.random(len(time)) < rate) * 1.0
        code = rng.poisson(0.3 + signal * label)
        odds = rate / (1 - rate) * (1 + signal / 0.3) ** code * np.exp(-signal)
        frame = pd.DataFrame({"patient": patient, "time": time, "label": label, "code": code})
        frame = frame.assign(noise=rng.poisson(1, len(time)), arm=rng.integers(2, size=patients)[patient])
        return frame, frame[["patient", "time"]].assign(probability=odds / (1 + odds))

    return draw


@pytest.fixture
def read():
    """The cohort of a frame in which only these patients' charts were read."""

    def cohort_of(frame, patients=()):
        labels = frame["label"].where(frame["patient"].isin(patients))
        features = [name for name in frame if name not in ("patient", "time", "label", "arm")]
        return Cohort(frame.assign(label=labels), features=features, covariates=["arm"])

    return cohort_of
