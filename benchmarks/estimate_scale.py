"""CPU time and peak memory of the estimates as the cohort grows, given a table of predictions.

python benchmarks/estimate_scale.py 100000 1000000
"""

import argparse
import time
import tracemalloc

import numpy as np
import pandas as pd

import samgep
from samgep.estimate import Analysis

PERIODS, CHARTS = 12, 500


def study(patients: int) -> tuple[samgep.Cohort, pd.DataFrame]:
    """Exact times, deaths and partial periods. The predictions know nothing, which costs no less."""
    rng, ids = np.random.default_rng(0), np.arange(patients)
    spans = pd.DataFrame({"patient": ids, "start": 0.0, "end": rng.uniform(6, PERIODS, patients).round(2)})
    spans = spans.assign(
        exit=np.where(rng.random(patients) < 0.1, "death", "censored"),
        arm=rng.choice(["control", "treated"], patients),
        age=rng.normal(50, 10, patients),
    )
    relapsed = np.repeat(ids[:CHARTS], rng.poisson(0.8, CHARTS))
    relapses = pd.DataFrame(
        {"patient": relapsed, "start": rng.random(len(relapsed)) * spans["end"].to_numpy()[relapsed]}
    )
    cohort = samgep.cohort_from_events(
        spans[["patient"]].assign(time=0.0, code="visit"),
        1,
        follow_up=spans,
        review=spans[["patient"]][:CHARTS].merge(relapses, how="left"),
        covariates=["arm", "age"],
    )
    return cohort, cohort.table(probability=rng.beta(1, 10, cohort.n_rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("patients", type=int, nargs="+")
    seconds = {}
    for patients in parser.parse_args().patients:
        cohort, predictions = study(patients)
        tracemalloc.start()
        started, column = time.process_time(), {}
        analysis = Analysis(predictions, cohort)
        for name, step in {
            "reading the predictions, and the guards": lambda each: each.design.check(each.posterior),
            "incidence by arm": lambda each: each.cumulative_incidence("arm"),
            "mean episodes by arm": lambda each: each.mean_episodes("arm"),
            "adjusted rate ratio": lambda each: each.rate_ratio("arm + age"),
            "adjusted hazard ratio": lambda each: each.hazard_ratio("arm + age"),
        }.items():
            step(analysis)
            column[name], started = time.process_time() - started, time.process_time()
        column["all"] = sum(column.values())
        column["peak GB, beyond the inputs"] = tracemalloc.get_traced_memory()[1] / 1e9
        tracemalloc.stop()
        seconds[f"{patients:,} patients, {cohort.n_rows:,} rows"] = column
    print(pd.DataFrame(seconds).round(2).to_string())


if __name__ == "__main__":
    main()
