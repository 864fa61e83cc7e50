"""A small trial, and a fixed hidden Markov model that stands in for SAMGEP where its fit is not at issue."""

import os
import shutil
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import samgep
from samgep.chain import Chain
from samgep.data import Cohort
from samgep.predictions import OUTPUTS

PERIODS = 10


@dataclass
class FixedModel:
    phenotype: str = "relapsing"
    separation: float = 3.0
    refits: int = 0

    def posterior(self, cohort, given_labels=False):
        marker = cohort.counts.toarray()[:, 0]
        potentials = np.tile(np.log([[0.94, 0.06], [0.6, 0.4]]), (cohort.n_rows, 1, 1))
        potentials[:, :, 1] += (self.separation * (marker - self.separation / 2))[:, None]
        chain = Chain(cohort.offsets, potentials)
        return (chain.clamped(cohort.labels) if given_labels else chain).exact()

    def held_out(self, cohort):
        self.refits += 1
        posterior = self.posterior(cohort)
        return cohort.table(**{name: getattr(posterior, name) for name in OUTPUTS})


@pytest.fixture(scope="session")
def rscript():
    if shutil.which("Rscript") is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("R is not installed")
    return "Rscript"


@pytest.fixture
def model():
    return FixedModel()


@pytest.fixture
def trial():
    """Every row labelled. Episodes begin with chance 0.1 a period, halved in arm 1, and go on with 0.4."""

    def draw(patients=400, seed=0, separation=3.0, false_coding=0.0):
        rng = np.random.default_rng(seed)
        arm = rng.integers(2, size=patients)
        states = np.zeros((patients, PERIODS + 1), dtype=bool)
        for time in range(1, PERIODS + 1):
            states[:, time] = rng.random(patients) < np.where(states[:, time - 1], 0.4, 0.1 * 0.5**arm)
        patient, time = np.nonzero(np.arange(PERIODS) < rng.integers(3, PERIODS + 1, (patients, 1)))
        label = states[patient, time + 1].astype(float)
        return pd.DataFrame(
            {
                "patient": patient,
                "time": time + 1,
                "label": label,
                "arm": arm[patient],
                "age": rng.normal(60, 10, patients)[patient],
                "site": rng.choice(["east", "north", "west"], patients)[patient],
                "marker": rng.normal(separation * label + false_coding * arm[patient]),
            }
        )

    return draw


@pytest.fixture
def cohort_of():
    def make(frame, reviewed=None):
        cohort = Cohort(frame, covariates=["arm", "age", "site"])
        if reviewed is None:
            return cohort
        return cohort.keep_labels(cohort.patients[:reviewed] if isinstance(reviewed, int) else reviewed)

    return make


@pytest.fixture
def first_events():
    """The survival table of fully labelled rows, built without samgep."""

    def build(frame):
        records = frame.sort_values("time").groupby("patient")
        onset = frame[frame["label"] == 1].groupby("patient")["time"].min()
        table = records[["arm", "age", "site"]].first().assign(first=records["time"].min())
        return table.assign(
            event=table.index.isin(onset.index).astype(int),
            duration=onset.reindex(table.index).fillna(records["time"].max()),
        )

    return build


@pytest.fixture(scope="session")
def cohort_from():
    """A cohort from spans and reviewed events. Every patient without an event is read too, and had none."""

    def build(spans, events, period, covariates=(), **settings):
        review = spans[["patient"]].drop_duplicates().merge(events, how="left")
        codes = spans.assign(time=spans["end"], code="visit")[["patient", "time", "code"]]
        return samgep.cohort_from_events(
            codes, period, follow_up=spans, review=review, covariates=covariates, **settings
        )

    return build


@pytest.fixture(scope="session")
def registry(cohort_from):
    """All are read. Age drives treatment, relapse, death and dropout; treatment halves the rate."""
    rng, count = np.random.default_rng(0), 4000
    age = rng.normal(size=count)
    treated = rng.random(count) < 1 / (1 + np.exp(-0.7 * age))
    death = rng.exponential(100 * np.exp(-0.3 * age))
    dropout = np.minimum(rng.exponential(20 * np.exp(-0.7 * age)), 12)
    end = np.minimum(death, dropout)
    patient = np.repeat(np.arange(count), rng.poisson(0.12 * 0.5**treated * np.exp(0.6 * age) * end))
    spans = pd.DataFrame({"patient": range(count), "start": 0.0, "end": end, "age": age}).assign(
        exit=np.where(death < dropout, "death", "censored"),
        arm=np.where(treated, "treated", "control"),
        site=rng.choice(["east", "north", "west"], count),
    )
    events = pd.DataFrame({"patient": patient, "start": rng.random(len(patient)) * end[patient]})
    return cohort_from(spans, events, 1, ["arm", "age", "site"])


@pytest.fixture(scope="session")
def classify():
    """A table of predictions from a noisy marker of the labels, which is too high in the treated arm."""

    def table(cohort, seed=0):
        treated = (cohort.baseline["arm"] == "treated").to_numpy()[cohort.row_patient]
        marker = np.random.default_rng(seed).normal(4 * cohort.labels + 0.7 * treated)
        return cohort.table(probability=1 / (1 + np.exp(2.5 - 4 * (marker - 2))))

    return table
