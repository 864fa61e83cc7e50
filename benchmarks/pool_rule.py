"""Learn the default's rule for the pool's prior weights, and print it as in samgep/model/members/_rule.py.

python benchmarks/pool_rule.py DATA

The rule maximises a smoothed AUC over many fits: to simulated cohorts, to made-up phenotypes on real records,
and to the benchmark cohorts' training patients. No test patient is read. The charts' own adjustment of the
weights is linearised about the present rule, so a second run refines the first.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from _cohorts import REAL, SIMULATED, Benchmark
from _shapes import SHAPES, proxy_task, random_shape
from scipy.optimize import minimize
from scipy.special import expit, softmax

import samgep
from samgep._progress import quiet, track
from samgep.model.fitting import TrainingSet
from samgep.model.members import Training
from samgep.model.members._fit_link import prior_weights
from samgep.model.members._link import SHARED_TERMS
from samgep.model.members._rule import BY_MERIT
from samgep.model.recipes._default import MEMBERS

PATIENTS, ROWS, PAIRS, SHARPNESS, PENALTY = 500, 6_000, 1_500, 7.0, 3e-4
FITS = {name: fit for name, fit in MEMBERS.items() if name != "main_codes"}
NAMES, OWN = [*FITS, *SHARED_TERMS], len(FITS)
# Each kind of cohort's part in the objective. Relapses come first, so MS counts most of any one cohort.
PARTS = {"random": 0.25, "proxy": 0.1, "supplement": 0.07, "shape": 0.13, SIMULATED: 0.17} | dict.fromkeys(
    REAL, 0.07
)


def cohorts(data: Path, rng: np.random.Generator) -> Iterator[tuple[str, pd.DataFrame, dict, list[int]]]:
    """Kind, table, settings, and the numbers of charts to fit with."""
    real = {name: Benchmark.read(data, name) for name in (*REAL, SIMULATED)}
    for name, one in real.items():
        yield name, one.train, one.settings, [20, 50] * 14 + [10, 100] * 2
    for generator, phenotype in SHAPES.values():
        yield "shape", generator(rng, PATIENTS), {"phenotype": phenotype}, [20, 20, 50, 50, 100]
    for name in "reference", "complex", "log-t", "autocorrelation-0.8", "informative-5":
        truth = samgep.simulate(name, int(rng.integers(2**31)), patients=300, test_patients=1).truth
        yield "supplement", truth.to_frame(), {}, [20, 50, 100]
    for number in range(120):
        kind = "random" if number % 4 else "proxy"
        frame, phenotype = (
            random_shape(rng, PATIENTS) if number % 4 else proxy_task(real[REAL[number // 4 % 4]].train, rng)
        )
        yield kind, frame, {"phenotype": phenotype}, [rng.choice([10, 20, 20]), rng.choice([50, 50, 100])]


def cases(frame: pd.DataFrame, settings: dict, charts: list[int], rng: np.random.Generator) -> Iterator[dict]:
    order = frame["patient"].map(pd.Series(rng.random(frame["patient"].nunique()), frame["patient"].unique()))
    frame = frame[order <= order.quantile(min(max(ROWS, 200 * len(frame) / order.nunique()) / len(frame), 1))]
    whole = TrainingSet.of(samgep.SAMGEP(**settings), samgep.Cohort(frame))
    recipe, truth = whole.recipe, whole.records
    reference = replace(recipe.reference, records=truth.without_labels_of(truth.reviewed))
    for count in charts:
        unread = rng.permutation(truth.n_patients) >= count
        training = Training(whole.problem, recipe.background, reference, truth.without_labels_of(unread), rng)
        if not training.folds:
            continue
        scores = {name: fit(training).scores for name, fit in FITS.items()}
        case, control = (
            rng.choice(np.flatnonzero(unread[truth.row_patient] & (truth.labels == y)), PAIRS) for y in (1, 0)
        )
        prior, pooling = prior_weights(training, scores)
        matrix, offset = pooling.scoring_step(prior)
        yield vars(pooling.descriptors) | {
            "differences": (pooling.columns[0][case] - pooling.columns[0][control]).astype("f"),
            "matrix": matrix,
            "offset": offset,
        }


class Objective:
    """The mean smoothed AUC. Parameters are the rule's coefficients, in units of their prior spread."""

    def __init__(self, table: pd.DataFrame) -> None:
        self.case = {name: np.stack(table[name]) for name in table}
        self.weights = np.array(
            2 * table["kind"].map(PARTS) / table.groupby("kind")["kind"].transform("size")
        )
        by_row = np.array([*[1] * OWN, 0.6, 0.3, 0.1, 0.1, 0.6])
        self.units = np.outer(by_row, [2, 3, 3, 4, 1, 1]).ravel()

    def coefficients(self, parameters: np.ndarray) -> np.ndarray:
        return (parameters * self.units).reshape(len(NAMES), -1)

    def pooled(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The prior shares, which weights are not clipped, and the cases' less the controls' scores."""
        case = self.case
        prior = case["cohort"] @ self.coefficients(parameters).T
        prior[:, :OWN] = softmax(prior[:, :OWN] + case["merits"] * BY_MERIT, axis=1)
        weights = np.einsum("cij,cj->ci", case["matrix"], prior) + case["offset"]
        free = (weights > 0) | (np.arange(len(NAMES)) >= OWN)
        return prior[:, :OWN], free, (case["differences"] @ (weights * free).astype("f")[:, :, None])[:, :, 0]

    def __call__(self, parameters: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
        case, (shares, free, differences) = self.case, self.pooled(parameters)
        size = np.sqrt((differences**2).mean(axis=1, keepdims=True)) + 1e-9
        scaled = differences / size
        ranked = expit(SHARPNESS * scaled)
        slope = SHARPNESS * ranked * (1 - ranked)
        slope = (slope - scaled * (slope * scaled).mean(axis=1, keepdims=True)) / size / PAIRS
        slope = np.einsum("ci,cij->cj", (slope[:, None] @ case["differences"])[:, 0] * free, case["matrix"])
        slope[:, :OWN] = shares * (slope[:, :OWN] - (slope[:, :OWN] * shares).sum(axis=1, keepdims=True))
        slope *= weights[:, None]
        gradient = (slope.T @ case["cohort"]).ravel()
        loss = PENALTY * parameters @ parameters - weights @ ranked.mean(axis=1, dtype=float)
        return 100 * loss, 100 * (2 * PENALTY * parameters - gradient * self.units)

    def fit(self, used: np.ndarray | bool = True) -> np.ndarray:
        start, weights = np.zeros(len(self.units)), self.weights * used
        return minimize(self, start, (weights,), "L-BFGS-B", jac=True, options={"maxiter": 40}).x

    def auc(self, parameters: np.ndarray) -> np.ndarray:
        return (self.pooled(parameters)[2] > 0).mean(axis=1)


def gather(data: Path) -> pd.DataFrame:
    rng, rows = np.random.default_rng(28), []
    for number, (kind, *cohort) in track(enumerate(cohorts(data, rng)), "Cohorts", 136):
        own = np.random.default_rng([28, number])
        with quiet():
            rows += [case | {"kind": kind, "fold": number % 5} for case in cases(*cohort, own)]
    return pd.DataFrame(rows)


def report(table: pd.DataFrame) -> None:
    objective = Objective(table)
    parameters = objective.fit()
    for name, row in zip(NAMES, objective.coefficients(parameters).round(2).tolist(), strict=True):
        print(f'    "{name}": {tuple(row)},')
    aucs = pd.DataFrame({"merit alone": objective.auc(0 * parameters), "rule": objective.auc(parameters)})
    for fold in range(5):
        left_out = (table["fold"] == fold).to_numpy()
        aucs.loc[left_out, "cohort left out"] = objective.auc(objective.fit(~left_out))[left_out]
    print(aucs.groupby(table["kind"]).mean().round(3))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    report(gather(parser.parse_args().data))
