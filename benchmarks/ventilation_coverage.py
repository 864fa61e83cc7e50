"""On the real ventilation cohort, do intervals from 100 random charts cover the value from all charts?

python benchmarks/ventilation_coverage.py DATA
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import samgep
from samgep._progress import quiet, track
from samgep.estimate import Analysis
from samgep.stats._scores import auc

CHARTS = 100
# Periods are six hours long and numbered from 0.
LANDMARKS = {"incidence by 24 hours": 3, "incidence by 72 hours": 11}


def read(data: Path) -> samgep.Cohort:
    """The cohort has no arms, so stays are compared by whether their first period was busier than most."""
    frame = pd.read_parquet(data / "cohorts" / "eicu_ventilation" / "cohort.parquet")
    opening = frame.sort_values("time").groupby("patient")["utilization"].first()
    busy = frame["patient"].map(opening > opening.median()).rename("busy")
    return samgep.Cohort(pd.concat([frame, busy], axis=1), covariates=["busy"])


def estimates(analysis: Analysis, compare: bool) -> pd.DataFrame:
    curve = analysis.cumulative_incidence(compare=compare)
    tables = {name: curve[curve["time"] == time] for name, time in LANDMARKS.items()}
    tables["episode rate"] = analysis.episode_rate(compare=compare)
    ratio = analysis.hazard_ratio("busy", compare=compare)
    tables["log hazard ratio"] = ratio.assign(**np.log(ratio[["estimate", "low", "high"]]))
    return pd.concat(tables, names=["target"]).reset_index("target")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--draws", type=int, default=150)
    options = parser.parse_args()
    cohort = read(options.data)
    rng = np.random.default_rng(0)
    draws = [rng.choice(cohort.patients, CHARTS, replace=False) for _ in range(options.draws)]
    # Each draw refits on its own labels; this fit supplies only the embeddings and the scaling.
    model = samgep.SAMGEP().fit(cohort.keep_labels(draws[0]))
    truth = estimates(Analysis(model, cohort), False).set_index("target")["estimate"]
    runs, aucs = [], []
    for charts in track(draws, "Draws"):
        analysis = Analysis(model, cohort.keep_labels(charts))
        try:
            with quiet():
                runs.append(estimates(analysis, True))
            aucs.append(auc(cohort.labels, analysis.posterior.probability))
        except samgep.InputError as error:
            print(f"Refused, and counted as not covering: {error}")
    table = pd.concat(runs, ignore_index=True).assign(truth=lambda rows: rows["target"].map(truth))
    table = table.assign(covers=table.eval("low <= truth <= high"), width=table.eval("high - low"))
    grouped = table.groupby(["target", "method"], sort=False)
    summary = grouped[["truth", "estimate", "width"]].mean()
    summary["coverage"] = grouped["covers"].sum() / options.draws
    summary["coverage_error"] = np.sqrt(summary.eval("coverage * (1 - coverage)") / options.draws)
    summary["width_ratio"] = summary["width"].div(summary["width"].xs("reviewed", level=1), level=0)
    print(f"{cohort}: {options.draws} draws of {CHARTS} charts, mean AUC {np.mean(aucs):.3f}")
    print(summary.round(3).to_string())


if __name__ == "__main__":
    main()
