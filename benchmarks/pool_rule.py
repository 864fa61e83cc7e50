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
from samgep.model.members import Training, _rule
from samgep.model.members._fit_link import prior_weights
from samgep.model.members._link import SHARED_TERMS
from samgep.model.recipes._default import MEMBERS

PATIENTS, ROWS, PAIRS, SHARPNESS, PENALTY = 500, 6_000, 1_500, 7.0, 3e-4
NAMES, OWN = [*MEMBERS, *SHARED_TERMS], len(MEMBERS)
MAIN = NAMES.index("main_codes")
# Each kind of cohort's part in the objective. Relapses come first, so MS counts most of any one cohort.
PARTS = {"random": 0.25, "proxy": 0.1, "supplement": 0.07, "shape": 0.13, SIMULATED: 0.17} | dict.fromkeys(
    REAL, 0.07
)
CODED, REAL_CODES = ("ctn_opioid", "eicu_ventilation", "eicu_vasopressor"), 10
STEPS = np.arange(-0.5, 1.6, 0.25)


def cohorts(data: Path, rng: np.random.Generator) -> Iterator[tuple[str, pd.DataFrame, dict, list[int]]]:
    """Kind, table, settings, and the numbers of charts to fit with."""
    real = {name: Benchmark.read(data, name) for name in (*REAL, SIMULATED)}
    for name, one in real.items():
        yield name, one.train, one.settings | {"surrogate": one.surrogates}, [20, 50] * 14 + [10, 100] * 2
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


def guessed_main_code(frame: pd.DataFrame, rng: np.random.Generator) -> str:
    """Mostly the best one, sometimes a lesser one, and sometimes any."""
    features = frame.drop(columns=["patient", "time", "label", "utilization"], errors="ignore")
    ranked = features.loc[:, features.std() > 0].corrwith(frame["label"]).sort_values(ascending=False).index
    return rng.choice(ranked[: rng.choice([1, 3, len(ranked)], p=[0.5, 0.3, 0.2])])


def cases(frame: pd.DataFrame, settings: dict, charts: list[int], rng: np.random.Generator) -> Iterator[dict]:
    """Each fit gives two: with the main codes named, and without."""
    order = frame["patient"].map(pd.Series(rng.random(frame["patient"].nunique()), frame["patient"].unique()))
    frame = frame[order <= order.quantile(min(max(ROWS, 200 * len(frame) / order.nunique()) / len(frame), 1))]
    settings = settings | {"surrogate": settings.get("surrogate") or guessed_main_code(frame, rng)}
    whole = TrainingSet.of(samgep.SAMGEP(**settings), samgep.Cohort(frame))
    recipe, truth = whole.recipe, whole.records
    reference = replace(recipe.reference, records=truth.without_labels_of(truth.reviewed))
    for count in charts:
        unread = rng.permutation(truth.n_patients) >= count
        training = Training(whole.problem, recipe.background, reference, truth.without_labels_of(unread), rng)
        if not training.folds:
            continue
        scores = {name: fit(training).scores for name, fit in MEMBERS.items()}
        case, control = (
            rng.choice(np.flatnonzero(unread[truth.row_patient] & (truth.labels == y)), PAIRS) for y in (1, 0)
        )
        for members in scores, {name: scores[name] for name in scores if name != "main_codes"}:
            prior, pooling = prior_weights(training, members)
            matrix, offset = pooling.scoring_step(prior)
            place = np.eye(len(NAMES))[[NAMES.index(name) for name in (*members, *SHARED_TERMS)]]
            yield {
                "charts": count,
                "present": place.any(axis=0)[:OWN],
                "cohort": pooling.descriptors.cohort,
                "merits": pooling.descriptors.merits @ place[: len(members), :OWN],
                "differences": ((pooling.columns[0][case] - pooling.columns[0][control]) @ place).astype("f"),
                "matrix": place.T @ matrix @ place,
                "offset": offset @ place,
            }


class Objective:
    """The mean smoothed AUC. Parameters are the rule's coefficients, in units of their prior spread."""

    def __init__(self, table: pd.DataFrame) -> None:
        self.case = {name: np.stack(table[name]) for name in table}
        self.case["merits"] *= [_rule.MERIT_MULTIPLE.get(name, 1) for name in MEMBERS]
        self.weights = table["kind"].map(PARTS) / table.groupby("kind")["kind"].transform("size")
        self.weights = self.weights.to_numpy() * np.where(self.case["present"][:, MAIN], 0.6, 2)
        by_row = np.array([*[1] * OWN, 0.6, 0.3, 0.1, 0.1, 0.6])
        self.real_codes = self.case["present"][:, -1] & table["kind"].isin(CODED).to_numpy()
        self.units = np.r_[np.outer(by_row, [2, 3, 3, 4, 1, 1]).ravel(), 12]

    def coefficients(self, parameters: np.ndarray) -> tuple[np.ndarray, float]:
        values = parameters * self.units
        return values[:-1].reshape(len(NAMES), -1), values[-1]

    def pooled(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The prior shares, which weights are not clipped, and the cases' less the controls' scores."""
        case, (by_cohort, by_merit) = self.case, self.coefficients(parameters)
        prior = case["cohort"] @ by_cohort.T
        prior[:, :OWN] = softmax(
            np.where(case["present"], prior[:, :OWN] + case["merits"] * by_merit, -np.inf), axis=1
        )
        prior[:, OWN:] += prior[:, [MAIN]] * (_rule.OF_MAIN_CODES - prior[:, OWN:])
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
        gradient = np.append(slope.T @ case["cohort"], np.sum(slope[:, :OWN] * case["merits"]))
        loss = PENALTY * parameters @ parameters - weights @ ranked.mean(axis=1, dtype=float)
        return 100 * loss, 100 * (2 * PENALTY * parameters - gradient * self.units)

    def fit(self, used: np.ndarray | bool = True) -> np.ndarray:
        """First without main codes. Their constant and their slope in log charts then come from a grid."""
        start, weights = np.zeros(len(self.units)), self.weights * used
        unnamed = weights * ~self.case["present"][:, MAIN]
        found = minimize(self, start, (unnamed,), "L-BFGS-B", jac=True, options={"maxiter": 40}).x
        # Guessed main codes are poorer than real ones, so the real ones count for more.
        weights, moves = weights * np.where(self.real_codes, REAL_CODES, 1), np.eye(len(found)) / self.units
        constant, by_charts = moves[:-1].reshape(len(NAMES), -1, len(found))[MAIN, [0, -2]]
        grid = (found + up * constant - down * by_charts for up in STEPS for down in STEPS)
        return max(grid, key=lambda parameters: weights @ self.auc(parameters))

    def auc(self, parameters: np.ndarray) -> np.ndarray:
        return (self.pooled(parameters)[2] > 0).mean(axis=1)


def gather(data: Path) -> pd.DataFrame:
    rng, rows = np.random.default_rng(28), []
    for number, (kind, *cohort) in track(enumerate(cohorts(data, rng)), "Cohorts", 136):
        with quiet():
            rows += [case | {"kind": kind, "fold": number % 5} for case in cases(*cohort, rng)]
    return pd.DataFrame(rows)


def report(table: pd.DataFrame) -> None:
    objective = Objective(table)
    parameters = objective.fit()
    by_cohort, by_merit = objective.coefficients(parameters)
    for name, row in zip(NAMES, by_cohort.round(2).tolist(), strict=True):
        print(f'    "{name}": {tuple(row)},')
    print(f"BY_MERIT = {by_merit:.2f}")
    aucs = pd.DataFrame({"equal shares": objective.auc(0 * parameters), "rule": objective.auc(parameters)})
    for fold in range(5):
        left_out = (table["fold"] == fold).to_numpy()
        aucs.loc[left_out, "cohort left out"] = objective.auc(objective.fit(~left_out))[left_out]
    named = pd.Series(objective.case["present"][:, -1], name="main codes")
    print(aucs.groupby([named, table["kind"]]).mean().round(3))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    report(gather(parser.parse_args().data))
