"""How CPU time grows with ten times the patients, the record length or the charts.

python benchmarks/scale.py
"""

import time

import numpy as np
import pandas as pd
from scipy import sparse

import samgep

USUAL = {"patients": 2_000, "length": 20, "charts": 100, "features": 150}
NOISE_PER_ROW, INFORMATIVE = 15, 10
BEGINS, STAYS = 0.1, 0.6
RATES = np.array([0.05, 0.4])


def draw(patients: int, length: int, charts: int, features: int) -> tuple[pd.DataFrame, sparse.csr_array]:
    """A Markov phenotype that raises a few codes, among many that carry no signal."""
    rng, rows = np.random.default_rng(0), patients * length
    state = np.zeros((patients, length), dtype=int)
    for step in range(length):
        state[:, step] = rng.random(patients) < np.where(state[:, step - 1], STAYS, BEGINS)
    signal = sparse.csr_array(rng.poisson(RATES[state.ravel(), None], (rows, INFORMATIVE)))
    codes = rng.integers(features - INFORMATIVE, size=rows * NOISE_PER_ROW)
    noise = sparse.csr_array((np.ones(len(codes), int), codes, np.arange(rows + 1) * NOISE_PER_ROW))
    patient = np.repeat(np.arange(patients), length)
    label = np.where(patient < charts, state.ravel(), np.nan)
    frame = pd.DataFrame({"patient": patient, "time": np.tile(np.arange(length), patients), "label": label})
    return frame, sparse.hstack([signal, noise], format="csr")


def cpu_seconds(size: dict[str, int]) -> dict[str, float]:
    cohort = samgep.Cohort.from_sparse(*draw(**size), range(size["features"]))
    model = samgep.SAMGEP()
    steps = {
        "fit": lambda: model.fit(cohort).summary(),
        "predict": lambda: model.predict(cohort),
        "estimate": lambda: samgep.estimate.cumulative_incidence(model, cohort),
    }
    seconds = {}
    for name, step in steps.items():
        started = time.process_time()
        step()
        seconds[name] = time.process_time() - started
    return seconds


def tenfold() -> None:
    cpu_seconds(USUAL)
    sizes = {"usual": USUAL} | {
        f"ten times the {name}": USUAL | {name: 10 * USUAL[name]} for name in ("patients", "length", "charts")
    }
    table = pd.DataFrame({name: cpu_seconds(size) for name, size in sizes.items()}).T
    table["all"] = table.sum(axis=1)
    table = table.join((table / table.iloc[0]).add_suffix(" ratio"))
    print(f"CPU seconds. Usual: {USUAL}\n{table.round(2).to_string()}")


if __name__ == "__main__":
    tenfold()
