"""CPU time of fit plus predict beside the R package SAMGEP, if installed.

python benchmarks/speed.py DATA
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median

import _r_package
from _cohorts import VIGNETTE_SETTINGS, Benchmark
from sklearn.metrics import roc_auc_score

import samgep

# Each estimator, and the setting of the R package that it is set against.
ESTIMATORS = {
    "published, fixed": (partial(samgep.SAMGEP.paper, **VIGNETTE_SETTINGS), "fixed"),
    "published, tuned": (samgep.SAMGEP.paper, "tuned"),
    "default": (samgep.SAMGEP, "tuned"),
}


def ours(benchmark: Benchmark, name: str) -> tuple[float, float]:
    """CPU seconds from the two tables to the predictions, and their AUC."""
    started = time.process_time()
    train = samgep.Cohort(benchmark.train).keep_labels(benchmark.review_orders[0][:50])
    table = ESTIMATORS[name][0](**benchmark.settings).fit(train).predict(samgep.Cohort(benchmark.test))
    return time.process_time() - started, roc_auc_score(benchmark.test["label"], table["probability"])


def theirs(benchmark: Benchmark, setting: str) -> tuple[float, float]:
    seconds, probability = _r_package.fit_and_predict(benchmark, benchmark.review_orders[0][:50], setting)
    return seconds, roc_auc_score(benchmark.test["label"], probability)


def new_process(data: Path, cache: str) -> float:
    """CPU seconds of a whole process that imports, reads the data, fits the default and predicts."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command = [sys.executable, __file__, data, "--once"]
    subprocess.run(command, env=_r_package.ONE_THREAD | {"NUMBA_CACHE_DIR": cache}, check=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--once", action="store_true", help="only fit the default, once")
    arguments = parser.parse_args()
    benchmark = Benchmark.read(arguments.data, "ms_relapse_sim")
    if arguments.once:
        ours(benchmark, "default")
        return
    installed = _r_package.is_installed()
    peer = {setting: theirs(benchmark, setting) for setting in ("fixed", "tuned") if installed}
    for name, (_, setting) in ESTIMATORS.items():
        runs = [ours(benchmark, name) for _ in range(8)][1:]
        seconds = median(run[0] for run in runs)
        line = f"{name}: {seconds:.3f} s, AUC {runs[0][1]:.3f}"
        if peer:
            r_seconds, r_auc = peer[setting]
            line += f"; R, {setting}: {r_seconds:.1f} s, AUC {r_auc:.3f}"
            line += f"; {r_seconds / seconds:.0f} times faster"
        print(line if peer else f"{line}; the R package SAMGEP is not installed")
    with tempfile.TemporaryDirectory() as cache:
        print(f"First process, compiling: {new_process(arguments.data, cache):.1f} s")
        print(f"Later processes: {new_process(arguments.data, cache):.1f} s")


if __name__ == "__main__":
    main()
