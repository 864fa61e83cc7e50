"""Simulated cohorts: record lengths, then states, then counts given the states.

The constants are frozen: published results rest on them.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from samgep._arrays import Floats, Ints
from samgep._errors import InputError, listed, seed_of
from samgep.data import Cohort
from samgep.simulations.generators._counts import draw_counts, feature_names
from samgep.simulations.generators._scenario import SCENARIOS, Scenario

LENGTH_QUARTILES = (1, 6, 17, 33, 65)
LOG_UTILIZATION_MEAN, LOG_UTILIZATION_SD = 0.8, 0.9
FIRST_ROW_PREVALENCE = 0.18


@dataclass(frozen=True)
class Simulation:
    """Simulated cohorts with the truth beside them.

    Attributes:
        train: The cohort to fit on, with labels for `scenario.labels` patients.
        test: Other patients, all labelled.
        truth: `train` with every row labelled.
        informative: The names of the features that depend on the state.
        scenario: The settings used.
    """

    train: Cohort
    test: Cohort
    truth: Cohort
    informative: tuple[str, ...]
    scenario: Scenario


def simulate(
    scenario: str | Scenario = "reference", random_state: int | None = 0, **overrides: Any
) -> Simulation:
    """Draw training and test cohorts whose every label is known.

    Args:
        scenario: A `Scenario`, or the name of one of the twelve `SCENARIOS`.
        random_state: The seed.
        **overrides: Any settings of `Scenario`, to change.

    Returns:
        The cohorts `train`, `truth` and `test`.

    Example:
        >>> import samgep
        >>> data = samgep.simulate(patients=200, labels=20, test_patients=50)
        >>> data.train.n_patients, data.test.n_patients
        (200, 50)
    """
    if not isinstance(scenario, Scenario):
        if scenario not in SCENARIOS:
            raise InputError(f"Unknown scenario {scenario!r}. Choose from {listed(SCENARIOS, 12)}.")
        scenario = SCENARIOS[scenario]
    scenario = scenario.changed(overrides)
    train_rng, test_rng = np.random.default_rng(seed_of(random_state)).spawn(2)
    ids = np.arange(1, scenario.patients + scenario.test_patients + 1)
    truth = _draw_cohort(scenario, ids[: scenario.patients], train_rng)
    return Simulation(
        train=truth.keep_labels(ids[: scenario.labels]),
        test=_draw_cohort(scenario, ids[scenario.patients :], test_rng),
        truth=truth,
        informative=tuple(feature_names(scenario)[: scenario.informative]),
        scenario=scenario,
    )


def _draw_cohort(scenario: Scenario, ids: Ints, rng: np.random.Generator) -> Cohort:
    lengths = np.rint(np.interp(rng.random(len(ids)), np.linspace(0, 1, 5), LENGTH_QUARTILES)).astype(int)
    offsets = np.r_[0, np.cumsum(lengths)]
    scale = LOG_UTILIZATION_SD**2 / LOG_UTILIZATION_MEAN
    utilization = np.exp(rng.gamma(LOG_UTILIZATION_MEAN / scale, scale, len(ids)))
    states = _draw_states(scenario, offsets, utilization, rng)
    counts = draw_counts(scenario, offsets, states, rng)
    frame = pd.DataFrame(
        {
            "patient": np.repeat(ids, lengths),
            "time": np.arange(offsets[-1]) - np.repeat(offsets[:-1], lengths),
            "label": states,
            "utilization": np.repeat(utilization, lengths),
        }
    )
    if scenario.skipped:
        kept = np.flatnonzero((frame["time"] == 0) | (rng.random(len(frame)) >= scenario.skipped))
        frame, counts = frame.iloc[kept].reset_index(drop=True), counts[kept]
    return Cohort.from_sparse(frame, counts, feature_names(scenario))


def _state_probability(mechanism: str, previous: Floats, time: int, log_utilization: Floats) -> Floats:
    if mechanism == "independent":
        return expit(-3.15 + 0.53 * log_utilization)
    if time == 0:
        return np.full(len(previous), FIRST_ROW_PREVALENCE)
    log_time = np.log1p(time)
    logit = -4.8 * (1 - previous) - 0.3 * previous + 0.53 * log_utilization - 0.024 * time + 0.30 * log_time
    if mechanism == "complex":
        logit += previous * (0.04 * time - 0.2 * log_time - 0.4 * log_utilization)
        logit += log_utilization * (0.2 * log_time - 0.02 * time)
    return expit(logit)


def _draw_states(scenario: Scenario, offsets: Ints, utilization: Floats, rng: np.random.Generator) -> Floats:
    lengths, log_utilization = np.diff(offsets), np.log1p(utilization)
    states, current = np.empty(offsets[-1]), np.zeros(len(lengths))
    for time in range(lengths.max()):
        drawn = rng.random(len(lengths)) < _state_probability(scenario.states, current, time, log_utilization)
        current = np.maximum(current, drawn) if scenario.phenotype == "onset" else drawn.astype(float)
        present = lengths > time
        states[offsets[:-1][present] + time] = current[present]
    return states
