"""Simulated cohorts of shapes that the open real cohorts lack. Every row is labelled.

Each generator takes a random generator and a number of patients, and returns a table of `patient`,
`time`, `label` and the features. None of them follows SAMGEP's own model.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit


@dataclass(frozen=True)
class Rows:
    """Stacked records of consecutive periods."""

    patient: np.ndarray
    time: np.ndarray
    rng: np.random.Generator

    @classmethod
    def draw(cls, rng: np.random.Generator, patients: int, shortest: int, longest: int) -> "Rows":
        lengths = rng.integers(shortest, longest + 1, patients)
        patient = np.repeat(np.arange(patients), lengths)
        return cls(patient, np.arange(len(patient)) - (np.cumsum(lengths) - lengths)[patient], rng)

    def per_patient(self, columns: int = 1) -> np.ndarray:
        """Standard normal values that are constant within a patient."""
        return self.rng.standard_normal((self.patient[-1] + 1, columns))[self.patient]

    def drifting(self, columns: int, memory: float, between: float) -> np.ndarray:
        """Standard normal series: AR(1) about a patient's own level, which has `between` of the variance."""
        series = self.rng.standard_normal((len(self.time), columns))
        for time in range(1, self.time.max() + 1):
            rows = np.flatnonzero(self.time == time)
            series[rows] = memory * series[rows - 1] + np.sqrt(1 - memory**2) * series[rows]
        return np.sqrt(between) * self.per_patient(columns) + np.sqrt(1 - between) * series

    def table(self, label: np.ndarray, features: np.ndarray) -> pd.DataFrame:
        columns = {f"x{number}": column for number, column in enumerate(features.T)}
        return pd.DataFrame({"patient": self.patient, "time": self.time, "label": label * 1.0} | columns)


def laboratory(rng: np.random.Generator, patients: int) -> pd.DataFrame:
    """2 to 10 visits. Eight measures in their own units, some skewed, follow a slowly worsening disease."""
    rows = Rows.draw(rng, patients, 2, 10)
    severity = rows.drifting(1, 0.8, 0.6) + 0.08 * rows.time[:, None]
    loadings = np.array([0.8, -0.6, 0.5, 0.4, -0.3, 0.0, 0.0, 0.0])
    levels = loadings * severity + 0.8 * rows.drifting(8, 0.3, 0.5) + 0.4 * rows.drifting(1, 0.5, 0.5)
    levels[:, ::2] = np.exp(0.8 * levels[:, ::2])
    measures = np.array([0, 3.5, 0, 140, 0, 37, 0, 250]) + levels * [1.5, 0.4, 90, 4, 0.02, 0.5, 900, 60]
    measures[:, [3, 7]] = measures[:, [3, 7]].round().clip(0)
    return rows.table(severity[:, 0] + 0.4 * rng.standard_normal(len(severity)) > 1, measures)


def vital_signs(rng: np.random.Generator, patients: int) -> pd.DataFrame:
    """The state needs two abnormal signs of four, and two of them are abnormal when either high or low."""
    rows = Rows.draw(rng, patients, 4, 16)
    true = rows.drifting(10, 0.7, 0.3)
    abnormal = (np.abs(true[:, :2]) > 1.1).sum(axis=1) + (true[:, 2] > 0.7) + (true[:, 3] < -0.7)
    return rows.table(abnormal >= 2, 80 + 12 * (true + 0.35 * rng.standard_normal(true.shape)))


def needle(rng: np.random.Generator, patients: int) -> pd.DataFrame:
    """The level of one measure decides the state. Sixty others are noise that persists within a patient."""
    rows = Rows.draw(rng, patients, 3, 10)
    measures = rows.drifting(61, 0.5, 0.5)
    return rows.table(rng.random(len(measures)) < expit(2.5 * measures[:, 0] - 2), measures)


def rare_codes(rng: np.random.Generator, patients: int) -> pd.DataFrame:
    """2 to 8 admissions with about ten of 500 codes, in 25 conditions. The state is a chronic condition."""
    rows = Rows.draw(rng, patients, 2, 8)
    conditions = rows.drifting(25, 0.8, 0.7) + 0.5 * rows.drifting(1, 0.5, 0.8)
    conditions[:, 1:3] = 0.6 * conditions[:, :1] + 0.8 * conditions[:, 1:3]
    present = conditions > 0.8
    popularity = 0.2 / (1 + np.arange(500) // 25)
    chance = popularity * (0.15 + 1.6 * present[:, np.arange(500) % 25])
    return rows.table(present[:, 0], (rng.random(chance.shape) < chance) * 1)


def persistent(rng: np.random.Generator, patients: int) -> pd.DataFrame:
    """The state seldom changes within a patient. Ten of 40 overdispersed counts are somewhat higher in it."""
    rows = Rows.draw(rng, patients, 2, 12)
    state = rows.drifting(1, 0.9, 0.85) > 0.5
    effects = np.r_[np.linspace(1.0, 0.2, 10), np.zeros(30)]
    log_rates = rng.normal(-1.3, 0.8, 40) + 0.7 * rows.drifting(40, 0.3, 0.5) + 0.5 * rows.per_patient()
    return rows.table(state[:, 0], rng.poisson(np.exp(log_rates + effects * state)))


def diagnosis(rng: np.random.Generator, patients: int, ever: float = 0.4) -> pd.DataFrame:
    """Onset in 10 to 40 periods. A work-up marks it, and then the main code and drugs recur now and then."""
    rows = Rows.draw(rng, patients, 10, 40)
    risk = rows.per_patient()[:, 0]
    onset = np.where(rng.random(patients) < ever, rng.integers(-5, 25, patients), 10**6)[rows.patient]
    state, work_up = rows.time >= onset, np.abs(rows.time - onset) <= 1
    rates = np.exp(rng.normal(-3, 0.8, 80) + 0.7 * rows.per_patient(80) + 0.5 * risk[:, None])
    rates[:, :4] *= 1 + state[:, None] * np.array([6, 3, 2, 1])
    rates[:, 4:8] *= 1 + 8 * work_up[:, None]
    return rows.table(state, rng.poisson(rates))


# Each generator with its phenotype.
SHAPES: dict[str, tuple[Callable[[np.random.Generator, int], pd.DataFrame], str]] = {
    "laboratory": (laboratory, "relapsing"),
    "vital signs": (vital_signs, "relapsing"),
    "needle": (needle, "relapsing"),
    "rare codes": (rare_codes, "relapsing"),
    "persistent": (persistent, "relapsing"),
    "diagnosis": (diagnosis, "onset"),
}


def _random_states(rows: Rows, onset: bool) -> tuple[np.ndarray, np.ndarray]:
    """The state, and a severity that goes with it."""
    rng = rows.rng
    severity = rows.drifting(1, rng.uniform(0.3, 0.95), rng.uniform(0.05, 0.8))[:, 0]
    severity += rng.uniform(0 if onset else -0.5, 0.5) * np.log1p(rows.time)
    if onset:
        severity = pd.Series(severity).groupby(rows.patient).cummax().to_numpy()
    state = severity > np.quantile(severity, 1 - rng.uniform(0.08, 0.4))
    return state, (severity - severity.mean()) / severity.std()


def _random_noise(rows: Rows, columns: int) -> np.ndarray:
    """Series that persist within a patient, and share a few factors."""
    rng = rows.rng
    memory, between, shared = rng.uniform(0, 0.8), rng.uniform(0.05, 0.6), rng.uniform(0.1, 0.6)
    loadings = rng.standard_normal((6, columns)) * (rng.random((6, columns)) < 0.4)
    loadings[0] = rng.uniform(0.3, 1, columns)
    factors = rows.drifting(6, memory, between) @ (loadings / np.linalg.norm(loadings, axis=0))
    return np.sqrt(shared) * factors + np.sqrt(1 - shared) * rows.drifting(columns, memory, between)


def _random_codes(rows: Rows, state: np.ndarray, driver: np.ndarray) -> np.ndarray:
    """Codes that follow the state or its severity, mark an episode's start, or linger after it."""
    rng = rows.rng
    columns = int(np.exp(rng.uniform(np.log(12), np.log(300))))
    telling = min(int(np.exp(rng.uniform(np.log(2), np.log(30)))), columns // 2)
    before = np.roll(state, 1) & (rows.time > 0)
    causes = np.column_stack([driver, 1.5 * (state & ~before), (state * 1.0 + before) / 2])
    kinds = rng.choice(3, telling, p=rng.dirichlet([3, 1, 1]))
    effects = rng.uniform(2, 4.5) / telling**0.45 * rng.uniform(0.3, 1, telling)
    log_rates = rng.normal(rng.uniform(-3.5, -0.8), 0.9, columns)
    log_rates = log_rates + rng.uniform(0.4, 1.1) * _random_noise(rows, columns)
    log_rates[:, :telling] += causes[:, kinds] * effects * rng.choice([1, -1], telling, p=[0.85, 0.15])
    return rng.poisson(np.exp(log_rates.clip(max=3)))


def _random_measures(rows: Rows, driver: np.ndarray) -> np.ndarray:
    """Measures that shift with the state, some of them up in one patient and down in another."""
    rng = rows.rng
    columns = int(np.exp(rng.uniform(np.log(4), np.log(60))))
    telling = min(rng.integers(1, 10), columns)
    values = _random_noise(rows, columns)
    effects = rng.uniform(1.2, 2.6) / telling**0.5 * rng.uniform(0.5, 1, telling)
    either_way = rng.random(telling) < rng.choice([0, 0, 0.5, 1])
    signs = np.where(either_way, 1.7 * np.sign(rows.per_patient(telling)), rng.choice([1, -1], telling))
    values[:, :telling] += (driver - np.quantile(driver, 0.3))[:, None] * effects * signs
    return np.where(rng.random(columns) < 0.3, np.exp(0.7 * values), 50 + 8 * values)


def _random_rule(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """The state is defined by thresholds on a few measures, which are read with error."""
    rng = rows.rng
    true, used = _random_noise(rows, rng.integers(5, 25)), rng.integers(2, 6)
    signs = np.where(rng.random(used) < 0.4, np.abs(true[:, :used]) - 0.45, true[:, :used])
    state = (signs > rng.uniform(0.3, 0.9, used)).sum(axis=1) >= (used + 1) // 2
    return state, 50 + 8 * (true + rng.uniform(0.2, 0.7) * rng.standard_normal(true.shape))


def random_shape(rng: np.random.Generator, patients: int) -> tuple[pd.DataFrame, str]:
    """A cohort whose records, states, noise and signal are of a kind drawn at random, and its phenotype."""
    shortest, longest = [(2, 8), (4, 20), (10, 30)][rng.integers(3)]
    rows, kind = Rows.draw(rng, patients, shortest, longest), rng.random()
    if kind < 0.1:
        return rows.table(*_random_rule(rows)), "relapsing"
    onset = rng.random() < 0.2
    state, severity = _random_states(rows, onset)
    graded = rng.choice([0, 0.5, 1])
    driver = (1 - graded) * state + graded * severity / 2
    features = [_random_codes(rows, state, driver)] if kind < 0.75 else []
    features += [_random_measures(rows, driver)] if kind > 0.6 else []
    return rows.table(state, np.hstack(features)), "onset" if onset else "relapsing"


def proxy_task(frame: pd.DataFrame, rng: np.random.Generator) -> tuple[pd.DataFrame, str]:
    """Real records with a made-up phenotype: one of their codes, which is taken out of the features.

    The state begins with the code, and lasts for some rows after it or for good.
    """
    frame = frame[frame["patient"].isin(rng.permutation(frame["patient"].unique())[:600])]
    frame = frame.groupby("patient").head(rng.choice([6, 15, 40]))
    codes = frame.drop(columns=["patient", "time", "label", "utilization"]) > 0
    since = codes.mul(np.arange(len(frame)), axis=0).where(codes).groupby(frame["patient"]).ffill()
    lasts = rng.choice([0, 1, 3, np.inf])
    states = since.rsub(np.arange(len(frame)), axis=0) <= lasts
    code = rng.choice((states.mean() - 0.25).abs().nsmallest(codes.shape[1] // 8 + 2).index)
    task = frame.assign(label=states[code] * 1.0).drop(columns=code)
    return task, "onset" if np.isinf(lasts) else "relapsing"


def flares(rng: np.random.Generator, patients: int) -> pd.DataFrame:
    """Flares of one or two periods in frail patients. Drugs follow a flare, and tests lead it."""
    rows = Rows.draw(rng, patients, 12, 36)
    begins = rng.random(len(rows.time)) < 0.06 * np.exp(0.8 * rows.per_patient()[:, 0])
    state = begins | np.roll(begins, 1) & (rows.time > 0) & (rng.random(len(begins)) < 0.4)
    log_rates = rng.normal(-2.2, 0.7, 60) + 0.7 * rows.drifting(60, 0.6, 0.4) + 0.4 * rows.per_patient()
    log_rates[:, :9] += (
        np.repeat(np.column_stack([np.roll(state, lag) for lag in (0, 1, -1)]), 3, axis=1) * 1.3
    )
    return rows.table(state, rng.poisson(np.exp(log_rates)))


def ratio(rng: np.random.Generator, patients: int) -> pd.DataFrame:
    """2 to 6 visits. The state is a high ratio of two of six correlated measures."""
    rows = Rows.draw(rng, patients, 2, 6)
    logs = 0.8 * rows.drifting(1, 0.6, 0.6) + 0.6 * rows.drifting(6, 0.7, 0.6)
    return rows.table(logs[:, 0] - logs[:, 1] > 0.55, np.exp(logs + 0.25 * rng.standard_normal(logs.shape)))


def subtypes(rng: np.random.Generator, patients: int) -> pd.DataFrame:
    """A lasting state with three subtypes, each with its own ten of 200 rare codes."""
    rows = Rows.draw(rng, patients, 3, 10)
    state, subtype = rows.drifting(1, 0.9, 0.7)[:, 0] > 0.6, rng.integers(3, size=patients)[rows.patient]
    own = state[:, None] & (np.arange(200) // 10 == subtype[:, None])
    return rows.table(
        state, rng.poisson(np.exp(rng.normal(-3.8, 0.6, 200) + 0.6 * rows.per_patient() + 2 * own))
    )


def treated(rng: np.random.Generator, patients: int) -> pd.DataFrame:
    """Half of the cases take a drug, which brings their marker back to normal. Others take it too."""
    rows = Rows.draw(rng, patients, 4, 14)
    state = rows.drifting(1, 0.85, 0.5)[:, 0] > 0.7
    on_drug = rows.per_patient()[:, 0] > np.where(state, 0, 1.6)
    measures = rows.drifting(6, 0.5, 0.4)
    measures[:, 0] += 1.8 * (state & ~on_drug)
    rates = np.exp(rng.normal(-1.8, 0.6, 30) + 0.6 * rows.drifting(30, 0.4, 0.5))
    rates[:, 0] = 0.05 + 0.9 * on_drug
    return rows.table(state, np.hstack([100 + 15 * measures, rng.poisson(rates)]))


def admissions(rng: np.random.Generator, patients: int) -> pd.DataFrame:
    """Any admission multiplies all 120 codes. Two in five are for the phenotype, and bring eight more."""
    rows = Rows.draw(rng, patients, 10, 30)
    admitted = rows.drifting(1, 0.3, 0.3)[:, 0] > 0.9
    state = admitted & (rows.drifting(1, 0.5, 0.5)[:, 0] > 0.25)
    log_rates = rng.normal(-3.3, 0.8, 120) + 0.5 * rows.per_patient(120) + 1.7 * admitted[:, None]
    log_rates[:, :8] += 1.1 * state[:, None]
    return rows.table(state, rng.poisson(np.exp(log_rates)))


def decline(rng: np.random.Generator, patients: int) -> pd.DataFrame:
    """Onset is when one of ten noisy measures has fallen far below the patient's own first level."""
    rows = Rows.draw(rng, patients, 4, 15)
    fall = 0.15 * np.exp(0.8 * rows.per_patient()[:, 0]) * rows.time
    measures = rows.drifting(10, 0.2, 0.75)
    measures[:, :3] -= fall[:, None] * [0.8, 0.3, 0.2]
    return rows.table(fall > 1.3, 60 + 14 * measures)


# None of these had a part in learning the pool's rule. The last three were written after the members were.
UNSEEN_SHAPES = {
    generator.__name__: (generator, "onset" if generator is decline else "relapsing")
    for generator in (flares, ratio, subtypes, treated, admissions, decline)
}
