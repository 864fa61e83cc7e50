"""On a real cohort, do intervals from 100 random charts cover the value from all charts?

python benchmarks/real_coverage.py DATA opioid
python benchmarks/real_coverage.py DATA ventilation --classifier logistic
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import samgep
from samgep._progress import quiet, track
from samgep.estimate import Analysis

FOLDS = 5
LIMITS = ["estimate", "low", "high"]
Targets = dict[str, Callable[..., pd.DataFrame]]


def opioid(data: Path) -> samgep.Cohort:
    """Trial 27, which randomised patients to methadone or buprenorphine."""
    folder = data / "cohorts" / "ctn_opioid"
    people = pd.read_csv(folder / "covariates.csv").query("trial == 27").drop(columns="trial")
    people["arm"] = pd.Categorical(people["arm"], ["Outpatient BUP", "Methadone"])
    frame = pd.read_parquet(folder / "cohort.parquet").merge(people)
    return samgep.Cohort(frame, covariates=["arm", "age", "is_male"])


def opioid_targets(analysis: Analysis) -> Targets:
    terms = "arm + age + is_male"
    return {
        "hazard ratio, first": partial(analysis.hazard_ratio, terms),
        "hazard ratio, all": partial(analysis.hazard_ratio, terms, events="all"),
        "rate ratio, Poisson": partial(analysis.rate_ratio, terms),
        "rate ratio, negative binomial": partial(analysis.rate_ratio, terms, family="negative-binomial"),
    }


def ventilation(data: Path) -> samgep.Cohort:
    """The cohort has no arms, so stays are compared by whether their first period was busier than most."""
    frame = pd.read_parquet(data / "cohorts" / "eicu_ventilation" / "cohort.parquet")
    opening = frame.sort_values("time").groupby("patient")["utilization"].first()
    busy = frame["patient"].map(opening > opening.median()).rename("busy")
    return samgep.Cohort(pd.concat([frame, busy], axis=1), covariates=["busy"])


def ventilation_targets(analysis: Analysis) -> Targets:
    """Periods are six hours long, and numbered from 0."""
    return {
        "incidence by 24 hours": partial(analysis.cumulative_incidence, times=3),
        "incidence by 72 hours": partial(analysis.cumulative_incidence, times=11),
        "episode rate": analysis.episode_rate,
        "hazard ratio": partial(analysis.hazard_ratio, "busy"),
    }


COHORTS = {"opioid": (opioid, opioid_targets), "ventilation": (ventilation, ventilation_targets)}


def logistic(cohort: samgep.Cohort, rng: np.random.Generator) -> pd.DataFrame:
    """Held-out probabilities from a ridge logistic regression that sees one row at a time."""
    x, read = cohort.counts.log1p(), ~np.isnan(cohort.labels)
    fold, probability = rng.integers(FOLDS, size=cohort.n_patients)[cohort.row_patient], np.zeros(len(read))
    for own in (fold == number for number in range(FOLDS)):
        fit = LogisticRegression(C=0.1, solver="liblinear").fit(x[read & ~own], cohort.labels[read & ~own])
        probability[own] = fit.predict_proba(x[own])[:, 1]
    return cohort.table(probability=probability)


def estimates(targets: Targets, compare: bool) -> pd.DataFrame:
    """The first row of each target by each method, with ratios on the log scale. A refusal leaves a gap."""
    tables = {}
    for name, target in targets.items():
        try:
            table = target(compare=compare)
        except samgep.InputError as error:
            print(f"Refused, and counted as not covering: {name}. {error}")
            continue
        table = table.groupby("method").head(1) if compare else table.head(1)
        tables[name] = table.assign(**np.log(table[LIMITS])) if "ratio" in name else table
    return pd.concat(tables, names=["target"]).reset_index("target") if tables else pd.DataFrame()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("cohort", choices=COHORTS)
    parser.add_argument("--classifier", choices=["samgep", "logistic"], default="samgep")
    parser.add_argument("--draws", type=int, default=100)
    parser.add_argument("--charts", type=int, default=100)
    options = parser.parse_args()
    read, targets = COHORTS[options.cohort]
    cohort, rng = read(options.data), np.random.default_rng(0)
    truth = estimates(targets(Analysis(None, cohort)), False).set_index("target")["estimate"]
    runs, aucs = [], []
    for _ in track(range(options.draws), "Draws"):
        drawn = cohort.keep_labels(rng.choice(cohort.patients, options.charts, replace=False))
        with quiet():
            source = samgep.SAMGEP() if options.classifier == "samgep" else logistic(drawn, rng)
            analysis = Analysis(source, drawn)
            runs.append(estimates(targets(analysis), True))
            aucs.append(roc_auc_score(cohort.labels, analysis.posterior.probability))
    table = pd.concat(runs, ignore_index=True).assign(truth=lambda rows: rows["target"].map(truth))
    table = table.assign(covers=table.eval("low <= truth <= high"), width=table.eval("high - low"))
    grouped = table.groupby(["target", "method"], sort=False)
    summary = grouped[["truth", "estimate", "width"]].mean()
    summary["coverage"] = grouped["covers"].sum() / options.draws
    summary["coverage_error"] = np.sqrt(summary.eval("coverage * (1 - coverage)") / options.draws)
    summary["width_ratio"] = summary["width"].div(summary["width"].xs("reviewed", level=1), level=0)
    print(f"{cohort}: {options.draws} draws of {options.charts} charts, mean AUC {np.mean(aucs):.3f}")
    print(summary.round(3).to_string())


if __name__ == "__main__":
    main()
