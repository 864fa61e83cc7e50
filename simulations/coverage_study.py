"""Do the 95% intervals cover? Two-arm cohorts of 1,000 patients, 100 of them reviewed.

python simulations/coverage_study.py --out simulations/results/coverage
"""

import argparse
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import samgep
from samgep._progress import quiet, track
from samgep.chain import Posterior
from samgep.estimate import Analysis, next_charts
from samgep.simulations import Scenario, draw_counts, feature_names
from samgep.stats._scores import auc

PATIENTS, CHARTS = 1000, 100
SHORTEST, LONGEST, LANDMARK = 3, 9, 6
TRUTH_PATIENTS = 400_000
TARGETS = ("incidence", "rate", "hazard_ratio")
METHODS = ("corrected", "reviewed", "plug_in")


@dataclass(frozen=True)
class Setting:
    counts: Scenario
    frailty: float = 0.0
    """The standard deviation of a patient's log odds of an episode, which the model knows nothing of."""
    coded: tuple[float, float] = (1.0, 1.0)
    """In each arm, the share of patients whose episodes show in their codes."""
    false_codes: tuple[float, float] = (0.0, 0.0)
    """In each arm, the share of quiet periods that are coded as if they were episodes."""
    rounds: tuple[str, str] = ("random", "random")
    """How the first and the second half of the charts are chosen."""


CLEAR = Scenario(features=15, informative=10, effect=1.2)
COVERAGE = {
    "misspecified": Setting(
        replace(CLEAR, counts="log-t", autocorrelation=0.8), frailty=1.0, coded=(0.7, 0.7)
    ),
    "differential": Setting(replace(CLEAR, effect=1.8), coded=(0.85, 1.0), false_codes=(0.0, 0.03)),
    "non-uniform": Setting(CLEAR, rounds=("by_code", "informed")),
}
# Mean widths need far fewer replicates. An informed run shares its random twin's cohorts and first round.
WIDTH = {f"effect-{effect}": Setting(replace(CLEAR, effect=effect)) for effect in (0.0, 0.8, 1.2, 1.4, 1.8)}
WIDTH |= {
    f"{name}-informed": replace(WIDTH[name], rounds=("random", "informed"))
    for name in ("effect-1.2", "effect-1.8")
}


def draw_states(frailty: float, patients: int, rng: np.random.Generator) -> pd.DataFrame:
    """An episode begins with chance 0.1 a period, halved in arm 1, and goes on with chance 0.4."""
    arm = rng.integers(2, size=patients)
    odds = 0.1 / 0.9 * np.exp(frailty * rng.standard_normal(patients))
    begins = odds / (1 + odds) * 0.5**arm
    states = np.zeros((patients, LONGEST + 1), dtype=bool)
    for time in range(1, LONGEST + 1):
        states[:, time] = rng.random(patients) < np.where(states[:, time - 1], 0.4, begins)
    patient, row = np.nonzero(np.arange(LONGEST) < rng.integers(SHORTEST, LONGEST + 1, (patients, 1)))
    return pd.DataFrame(
        {"patient": patient, "time": row + 1, "label": states[patient, row + 1] * 1.0, "arm": arm[patient]}
    )


def draw_cohort(setting: Setting, rng: np.random.Generator) -> samgep.Cohort:
    frame = draw_states(setting.frailty, PATIENTS, rng)
    visible = rng.random(PATIENTS)[frame["patient"]] < np.take(setting.coded, frame["arm"])
    false = rng.random(len(frame)) < np.take(setting.false_codes, frame["arm"])
    offsets = np.searchsorted(frame["patient"], np.arange(PATIENTS + 1))
    counts = draw_counts(setting.counts, offsets, np.where(frame["label"] == 1, visible, false), rng)
    return samgep.Cohort.from_sparse(frame, counts, feature_names(setting.counts), covariates=["arm"])


def review(setting: Setting, truth: samgep.Cohort, rng: np.random.Generator) -> pd.DataFrame:
    """The review log after two rounds."""
    half, seed = CHARTS // 2, int(rng.integers(2**31))
    if setting.rounds[0] == "random":
        log = next_charts(truth.keep_labels([]), half, random_state=seed)
    else:
        # 30 of the 50 come from the quarter of patients with the most of one informative code.
        order = np.argsort(
            np.bincount(truth.row_patient, truth.counts[:, [0]].toarray()[:, 0]), kind="stable"
        )
        log = pd.concat(
            pd.DataFrame({"patient": rng.choice(part, n, replace=False), "probability": n / len(part)})
            for part, n in zip(np.split(order, [PATIENTS * 3 // 4]), (20, 30), strict=True)
        )
    cohort = truth.keep_labels(log["patient"])
    model = samgep.SAMGEP().fit(cohort) if setting.rounds[1] == "informed" else None
    return next_charts(cohort, half, setting.rounds[1], model=model, review_log=log, random_state=seed)


def narrowest(truth: samgep.Cohort, posterior: Posterior) -> float:
    """The width ratio for the rate that these predictions would give if k and the variance were known."""
    rows = np.diff(truth.offsets)
    begins = truth.labels > np.where(truth.is_first, 0, np.roll(truth.labels, 1))
    counts = np.bincount(truth.row_patient, begins), posterior.expected_episodes[truth.offsets[1:] - 1]
    correlation = np.corrcoef([count - rows * count.sum() / rows.sum() for count in counts])[0, 1]
    return np.sqrt(1 - (1 - CHARTS / PATIENTS) * correlation**2)


def estimates(analysis: Analysis, compare: bool) -> pd.DataFrame:
    tables = {
        "incidence": analysis.cumulative_incidence(compare=compare).query(f"time == {LANDMARK}"),
        "rate": analysis.episode_rate(compare=compare),
        "hazard_ratio": analysis.hazard_ratio("arm", compare=compare),
    }
    table = pd.concat(tables, names=["target"]).reset_index("target")
    return table.drop(columns=["time", "term"])


@cache
def true_values(frailty: float) -> pd.Series:
    """The textbook estimates on a vast cohort with every label."""
    frame = draw_states(frailty, TRUTH_PATIENTS, np.random.default_rng(2**31)).assign(unused=0)
    analysis = Analysis(samgep.SAMGEP(), samgep.Cohort(frame, covariates=["arm"]))
    return estimates(analysis, False).set_index("target")["estimate"]


def replicate(setting: Setting, model: samgep.SAMGEP, number: int) -> pd.DataFrame:
    rng = np.random.default_rng(number)
    truth = draw_cohort(setting, rng)
    try:
        with quiet():
            log = review(setting, truth, rng)
            analysis = Analysis(model, truth.keep_labels(log["patient"]), log)
            table = estimates(analysis, True)
        table["auc"] = auc(truth.labels, analysis.posterior.probability)
        table["narrowest"] = (table["target"] == "rate").map({True: narrowest(truth, analysis.posterior)})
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
    table = grouped[["auc", "truth", "coverage", "width", "bias", "narrowest"]].mean()
    table["rmse"] = np.sqrt(grouped["square"].mean())
    table["replicates"] = grouped.size()
    table["refused"] = table["replicates"] - grouped["estimate"].count()
    table["coverage_error"] = np.sqrt(table["coverage"] * (1 - table["coverage"]) / table["replicates"])
    table["width_error"] = grouped["width"].sem()
    alone = table["width"].xs("reviewed", level="method")
    return table.assign(
        width_ratio=table["width"] / alone.reindex(table.index.droplevel("method")).to_numpy()
    )


def informed_gain(runs: pd.DataFrame) -> pd.DataFrame:
    """Each informed interval's width over its random twin's, as a geometric mean with its standard error."""
    rows = runs[runs["method"] == "corrected"]
    width = (rows["high"] - rows["low"]).mask(
        rows["target"] == "hazard_ratio", np.log(rows["high"] / rows["low"])
    )
    logs = np.log(width).groupby([rows["scenario"], rows["target"], rows["replicate"]]).first()
    twins = [name for name in logs.index.unique("scenario") if name.endswith("-informed")]
    paired = {name: logs[name] - logs[name.removesuffix("-informed")] for name in twins}
    grouped = pd.concat(paired, names=["scenario"]).groupby(["scenario", "target"])
    return pd.DataFrame({"width_ratio": np.exp(grouped.mean()), "error": grouped.sem()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--replicates", type=int, default=500, help="the width scenarios get one in five")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--only", nargs="+", choices=[*COVERAGE, *WIDTH], help="rerun these, keep the rest")
    options = parser.parse_args()
    scenarios = COVERAGE | WIDTH
    files = {name: options.out / "replicates" / f"{name}.csv.gz" for name in scenarios}
    for name in options.only or scenarios:
        count = options.replicates if name in COVERAGE else max(options.replicates // 5, 2)
        # Every replicate refits on its own labels; this fit supplies only the embeddings and the scaling.
        model = samgep.SAMGEP().fit(
            draw_cohort(scenarios[name], np.random.default_rng(2**31)).keep_labels(range(CHARTS))
        )
        jobs = (delayed(replicate)(scenarios[name], model, number) for number in range(count))
        runs = pd.concat(track(Parallel(options.jobs, return_as="generator")(jobs), name, count))
        runs["truth"] = runs["target"].map(true_values(scenarios[name].frailty))
        files[name].parent.mkdir(parents=True, exist_ok=True)
        runs.to_csv(files[name], index=False, float_format="%.5g")
    if not all(file.exists() for file in files.values()):
        return
    done = {name: pd.read_csv(file) for name, file in files.items()}
    runs = pd.concat(done, names=["scenario"]).reset_index("scenario").reset_index(drop=True)
    for name, table in (("summary", summarise(runs)), ("informed", informed_gain(runs))):
        table.to_csv(options.out / f"{name}.csv", float_format="%.4g")
        print(table.round(3).to_string())


if __name__ == "__main__":
    main()
