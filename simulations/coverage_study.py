"""Do the 95% intervals cover? Two-arm cohorts of 1,000 patients, 100 of them reviewed.

python simulations/coverage_study.py --out simulations/results/coverage
"""

import argparse
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import samgep
from samgep._progress import track
from samgep.estimate import Analysis
from samgep.simulations import Scenario, draw_counts, feature_names
from samgep.stats._scores import auc

PATIENTS, CHARTS = 1000, 100
SHORTEST, LONGEST, LANDMARK = 4, 14, 8
TRUTH_PATIENTS = 400_000
TARGETS = {"incidence": "Cumulative incidence", "rate": "Episode rate", "hazard_ratio": "Hazard ratio"}
METHODS = {"corrected": "Label-corrected", "reviewed": "Reviewed charts alone", "plug_in": "Plug-in"}


@dataclass(frozen=True)
class Setting:
    counts: Scenario
    frailty: float = 0.0
    """The standard deviation of a patient's log odds of an episode, which the model knows nothing of."""
    coded: tuple[float, float] = (1.0, 1.0)
    """In each arm, the share of patients whose episodes show in their codes."""
    false_codes: tuple[float, float] = (0.0, 0.0)
    """In each arm, the share of quiet periods that are coded as if they were episodes."""
    review: str = "random"


CLEAR = Scenario(features=20, informative=10, effect=1.2)
SETTINGS = {
    "reference": Setting(CLEAR),
    "misspecified": Setting(
        replace(CLEAR, counts="log-t", autocorrelation=0.8, effect=0.7), frailty=1.0, coded=(0.7, 0.7)
    ),
    "differential": Setting(CLEAR, coded=(0.75, 1.0), false_codes=(0.0, 0.03)),
    "non-uniform": Setting(CLEAR, review="by_code"),
    # The same cohorts and first 50 charts as the reference, so that the two can be paired.
    "informed": Setting(CLEAR, review="informed"),
}
# Widths alone need few replicates: how the gain depends on the AUC.
SWEEP = {f"effect-{effect}": Setting(replace(CLEAR, effect=effect)) for effect in (0.0, 0.6, 0.8, 1.0, 1.6)}


def draw_states(setting: Setting, patients: int, rng: np.random.Generator) -> pd.DataFrame:
    """An episode begins with chance 0.08 a period, halved in arm 1, and goes on with chance 0.4."""
    arm = rng.integers(2, size=patients)
    odds = 0.08 / 0.92 * np.exp(setting.frailty * rng.standard_normal(patients))
    begins = odds / (1 + odds) * 0.5**arm
    states = np.zeros((patients, LONGEST + 1), dtype=bool)
    for time in range(1, LONGEST + 1):
        states[:, time] = rng.random(patients) < np.where(states[:, time - 1], 0.4, begins)
    patient, row = np.nonzero(np.arange(LONGEST) < rng.integers(SHORTEST, LONGEST + 1, (patients, 1)))
    return pd.DataFrame(
        {"patient": patient, "time": row + 1, "label": states[patient, row + 1] * 1.0, "arm": arm[patient]}
    )


def draw_cohort(setting: Setting, rng: np.random.Generator) -> samgep.Cohort:
    frame = draw_states(setting, PATIENTS, rng)
    visible = rng.random(PATIENTS)[frame["patient"]] < np.take(setting.coded, frame["arm"])
    false = rng.random(len(frame)) < np.take(setting.false_codes, frame["arm"])
    offsets = np.searchsorted(frame["patient"], np.arange(PATIENTS + 1))
    counts = draw_counts(setting.counts, offsets, np.where(frame["label"] == 1, visible, false), rng)
    return samgep.Cohort.from_sparse(frame, counts, feature_names(setting.counts), covariates=["arm"])


def review(
    setting: Setting, truth: samgep.Cohort, model: samgep.SAMGEP, rng: np.random.Generator
) -> Analysis:
    """Patients are exchangeable, so the first ones are a random sample."""
    if setting.review == "random":
        return Analysis(model, truth.keep_labels(range(CHARTS)))
    if setting.review == "informed":
        first = Analysis(model, truth.keep_labels(range(CHARTS // 2)))
        log = first.next_charts(CHARTS // 2, "informed", random_state=int(rng.integers(2**31)))
    else:
        # Half of the charts come from the quarter of patients with the most of one informative code.
        order = np.argsort(
            np.bincount(truth.row_patient, truth.counts[:, [0]].toarray()[:, 0]), kind="stable"
        )
        log = pd.concat(
            pd.DataFrame(
                {
                    "patient": rng.choice(part, CHARTS // 2, replace=False),
                    "probability": CHARTS / 2 / len(part),
                }
            )
            for part in np.split(order, [PATIENTS * 3 // 4])
        )
    return Analysis(model, truth.keep_labels(log["patient"]), log)


def estimates(analysis: Analysis, compare: bool) -> pd.DataFrame:
    tables = {
        "incidence": analysis.cumulative_incidence(compare=compare).query(f"time == {LANDMARK}"),
        "rate": analysis.episode_rate(compare=compare),
        "hazard_ratio": analysis.hazard_ratio("arm", compare=compare),
    }
    table = pd.concat(tables, names=["target"]).reset_index("target")
    return table.drop(columns=["time", "term"])


def true_values(setting: Setting) -> pd.Series:
    """The textbook estimates on a vast cohort with every label."""
    frame = draw_states(setting, TRUTH_PATIENTS, np.random.default_rng(2**31)).assign(unused=0)
    analysis = Analysis(samgep.SAMGEP(), samgep.Cohort(frame, covariates=["arm"]))
    return estimates(analysis, False).set_index("target")["estimate"]


def replicate(setting: Setting, number: int) -> pd.DataFrame:
    rng = np.random.default_rng(number)
    truth = draw_cohort(setting, rng)
    try:
        analysis = review(setting, truth, samgep.SAMGEP(), rng)
        table = estimates(analysis, True).assign(auc=auc(truth.labels, analysis.posterior.probability))
    except samgep.InputError as error:
        table = pd.DataFrame(
            [{"target": t, "method": m, "error": str(error)} for t in TARGETS for m in METHODS]
        )
    return table.assign(replicate=number)


def summarise(runs: pd.DataFrame) -> pd.DataFrame:
    """A refused replicate counts as one that did not cover. Widths of hazard ratios are of their logs."""
    values = runs[["estimate", "low", "high", "truth"]].copy()
    values.loc[runs["target"] == "hazard_ratio"] = np.log(values[runs["target"] == "hazard_ratio"])
    error = values["estimate"] - values["truth"]
    grouped = runs.assign(
        coverage=values["truth"].between(values["low"], values["high"]),
        width=values["high"] - values["low"],
        bias=error,
        square=error**2,
    ).groupby(["scenario", "target", "method"], sort=False)
    table = grouped[["auc", "truth", "coverage", "width", "bias"]].mean()
    table["rmse"] = np.sqrt(grouped["square"].mean())
    table["replicates"] = grouped.size()
    table["refused"] = table["replicates"] - grouped["estimate"].count()
    table["coverage_error"] = np.sqrt(table["coverage"] * (1 - table["coverage"]) / table["replicates"])
    table["width_error"] = grouped["width"].sem()
    alone = table["width"].xs("reviewed", level="method")
    return table.assign(
        width_ratio=table["width"] / alone.reindex(table.index.droplevel("method")).to_numpy()
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--replicates", type=int, default=500, help="the sweep gets one in twenty")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--only", nargs="+", choices=[*SETTINGS, *SWEEP], help="rerun these, keep the rest")
    options = parser.parse_args()
    scenarios = SETTINGS | SWEEP
    files = {name: options.out / "replicates" / f"{name}.csv.gz" for name in scenarios}
    for name in options.only or scenarios:
        count = options.replicates if name in SETTINGS else max(options.replicates // 20, 2)
        jobs = (delayed(replicate)(scenarios[name], number) for number in range(count))
        runs = pd.concat(track(Parallel(options.jobs, return_as="generator")(jobs), name, count))
        runs["truth"] = runs["target"].map(true_values(scenarios[name]))
        files[name].parent.mkdir(parents=True, exist_ok=True)
        runs.to_csv(files[name], index=False, float_format="%.5g")
    done = {name: pd.read_csv(file) for name, file in files.items() if file.exists()}
    summary = summarise(pd.concat(done, names=["scenario"]).reset_index("scenario").reset_index(drop=True))
    summary.to_csv(options.out / "summary.csv", float_format="%.4g")
    print(summary.round(3).to_string())


if __name__ == "__main__":
    main()
