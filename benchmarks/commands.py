"""Wall time of every command, its Python call and its R call, beside an earlier release in the same run.

Usage: python benchmarks/commands.py BASELINE [--sizes small large] [--only fit predict] [--repeats 1]

BASELINE is a checkout of the earlier release: `git worktree add ../baseline 222cbc5`. Both sides run in this
interpreter's environment. A command is timed whole. A Python or R call is timed with the data in memory, in
a session that has made the calls before it; R's first call also starts Python.
"""

import argparse
import compileall
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import mce_generate
import numpy as np
import pandas as pd

import samgep

ROOT = Path(__file__).resolve().parents[1]
SIZES = {
    "small": {"patients": 400, "labels": 40, "features": 30, "test_patients": 1000},
    "large": {"patients": 2000, "labels": 200, "features": 150, "test_patients": 30_000},
    "larger": {"patients": 30_000, "labels": 100, "features": 150, "test_patients": 1000},
}
COMMANDS = {
    "help": "--help",
    "cohort": "cohort ../events.parquet --start 2013-01-01 --end 2017-12-31 --out cohort.parquet",
    "embed": "embed ../events.parquet --out embedding.csv",
    "fit": "fit ../train.csv --out fit",
    "summary": "summary fit/model.samgep",
    "estimate": "estimate fit/model.samgep ../train.csv",
    "review": "review ../train.csv --model fit/model.samgep --strategy informed --out log.csv",
    "predict": "predict fit/model.samgep ../test.parquet --out predictions.csv",
    "evaluate": "evaluate ../test.parquet predictions.csv",
    "compare-r": "compare-r fit/model.samgep ../train.csv --script script",
    "grid": "grid ../grid.toml --out grid",
    "mce train": "mce train diffusion --graph ../edges.parquet --out vectors.csv",
    "mce recommend": "mce recommend vectors.csv 7",
    "mce evaluate": "mce evaluate vectors.csv --sets ../sets.csv",
    "demo": "demo --out demo",
}
# What a command would otherwise resume or extend.
LEFT_OVERS = {"fit": "fit", "review": "log*", "grid": "grid"}
PYTHON_SETUP = """
import time, pandas as pd, samgep
train, test = samgep.read_cohort("../train.csv"), samgep.read_cohort("../test.parquet")
events = pd.read_parquet("../events.parquet")
def timed(name, call):
    started = time.perf_counter()
    result = call()
    print(name, time.perf_counter() - started, sep=",")
    return result
"""
PYTHON_CALLS = """
timed("cohort", lambda: samgep.cohort_from_events(events, start="2013-01-01", end="2017-12-31"))
model = timed("fit", lambda: samgep.SAMGEP().fit(train))
timed("summary", model.summary)
timed("estimate", lambda: samgep.estimate.cumulative_incidence(model, train))
timed("review", lambda: samgep.estimate.next_charts(train, 50, "informed", model=model))
predictions = timed("predict", lambda: model.predict(test))
scores = timed("evaluate", lambda: samgep.evaluate(test, predictions))
print("AUC", scores.set_index("metric")["estimate"]["auc"], sep=",")
"""
R_CALLS = """
library(samgepr, lib.loc = "library")
train <- read.csv("../train.csv")
timed <- function(name, call) {
  cat(name, ",", system.time(result <- call)[["elapsed"]], "\\n", sep = "")
  invisible(result)
}
fit <- timed("fit", samgep(train))
predictions <- timed("predict", predict(fit, train))
if (exists("next_charts")) {
  timed("estimate", cumulative_incidence(fit))
  timed("review", next_charts(train, 50, "informed", model = fit))
  timed("evaluate", evaluate(train, fit))
}
"""


def write_inputs(folder: Path, size: dict[str, int]) -> None:
    data, rng = samgep.simulate(**size, random_state=20), np.random.default_rng(20)
    for cohort, name in ((data.train, "train.csv"), (data.test, "test.parquet")):
        whole_numbers = dict.fromkeys(cohort.features, "int32") | {"label": "Int64"}
        samgep.write_table(cohort.to_frame().astype(whole_numbers), folder / name)
    patients = size["patients"]
    mce_generate.events(30 * patients, 200, rng).drop(columns="visit").to_parquet(folder / "events.parquet")
    mce_generate.edges(10 * patients, rng).to_parquet(folder / "edges.parquet")
    pd.DataFrame({"concept": range(patients)}).eval("set = concept // 40").to_csv(
        folder / "sets.csv", index=False
    )
    settings = f"[settings]\npatients = {patients}\nlabels = {size['labels']}\ntest_patients = 200\n"
    (folder / "grid.toml").write_text(f'seed = 1\nreplicates = 4\nmethods = ["samgep"]\n{settings}')


class Side:
    """One checkout, working in its own folder beside the inputs."""

    def __init__(self, checkout: Path, folder: Path) -> None:
        self.checkout, self.folder = checkout, folder
        folder.mkdir()
        # As installing does, whether or not this Python writes bytecode.
        compileall.compile_dir(checkout / "samgep", quiet=1)
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self.environment = os.environ | {"PYTHONPATH": str(checkout), "PATH": path}

    def run(self, *command: object, **environment: str) -> str:
        done = subprocess.run(
            list(map(str, command)),
            cwd=self.folder,
            env=self.environment | environment,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            sys.exit(f"{command} failed in {self.checkout}:\n{done.stderr}")
        return done.stdout

    def command(self, name: str, **environment: str) -> float:
        for path in self.folder.glob(LEFT_OVERS.get(name, "nothing")):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        started = time.perf_counter()
        self.run(sys.executable, "-m", "samgep", *shlex.split(COMMANDS[name]), **environment)
        return time.perf_counter() - started

    def first_fit(self) -> float:
        """`samgep fit` with nothing compiled yet."""
        with tempfile.TemporaryDirectory() as cache:
            return self.command("fit", NUMBA_CACHE_DIR=cache)

    def calls(self, interface: str) -> dict[str, float]:
        if interface == "R":
            (self.folder / "library").mkdir(exist_ok=True)
            (self.folder / "calls.R").write_text(R_CALLS)
            self.run("R", "CMD", "INSTALL", "--library=library", self.checkout / "R")
            printed = self.run("Rscript", "calls.R")
        else:
            printed = self.run(sys.executable, "-c", PYTHON_SETUP + PYTHON_CALLS)
        return {name: float(value) for name, value in (line.split(",") for line in printed.splitlines())}


def measure(side: Side, wanted: list[str]) -> dict[tuple[str, str], float]:
    times = {("command", name): side.command(name) for name in COMMANDS if name in wanted}
    for interface in ("Python", "R"):
        if interface in wanted:
            times |= {(interface, name): value for name, value in side.calls(interface).items()}
    if "first run" in wanted:
        times["command", "first fit"] = side.first_fit()
    return times


if __name__ == "__main__":
    everything = [*COMMANDS, "Python", *(["R"] if shutil.which("Rscript") else []), "first run"]
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("baseline", type=Path)
    parser.add_argument("--sizes", nargs="+", default=["small", "large"], choices=SIZES)
    parser.add_argument("--only", nargs="+", default=everything, choices=everything)
    parser.add_argument("--repeats", type=int, default=2, help="The best counts, so the first may compile.")
    options = parser.parse_args()
    for size in options.sizes:
        with tempfile.TemporaryDirectory() as scratch:
            write_inputs(Path(scratch), SIZES[size])
            checkouts = {"baseline": options.baseline.resolve(), "current": ROOT}
            sides = {name: Side(checkout, Path(scratch, name)) for name, checkout in checkouts.items()}
            runs = [
                pd.DataFrame({name: measure(side, options.only) for name, side in sides.items()})
                for _ in range(options.repeats)
            ]
        table = pd.concat(runs).groupby(level=[0, 1], sort=False).min()
        table["times as fast"] = (table["baseline"] / table["current"]).drop("AUC", level=1, errors="ignore")
        print(f"\n{size}: {SIZES[size]}\n{table.to_string(float_format='%.3f', na_rep='')}", flush=True)
