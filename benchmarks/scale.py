"""How time and memory grow.

python benchmarks/scale.py            CPU time with ten times the patients, the record length or the charts
python benchmarks/scale.py --million  fit, predict and estimate on a million patients, as whole commands
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from scipy import sparse

import samgep

USUAL = {"patients": 2_000, "length": 20, "charts": 100, "features": 150}
MILLION = {"patients": 1_000_000, "length": 4, "charts": 200, "features": 1_000}
PART_PATIENTS = 50_000
NOISE_PER_ROW, INFORMATIVE = 15, 10
BEGINS, STAYS = 0.1, 0.6
RATES = np.array([0.05, 0.4])


def draw(
    first: int, patients: int, length: int, charts: int, features: int
) -> tuple[pd.DataFrame, sparse.csr_array]:
    """A Markov phenotype that raises a few codes, among many that carry no signal."""
    rng, rows = np.random.default_rng(first), patients * length
    state = np.zeros((patients, length), dtype=int)
    for step in range(length):
        state[:, step] = rng.random(patients) < np.where(state[:, step - 1], STAYS, BEGINS)
    signal = sparse.csr_array(rng.poisson(RATES[state.ravel(), None], (rows, INFORMATIVE)))
    codes = rng.integers(features - INFORMATIVE, size=rows * NOISE_PER_ROW)
    noise = sparse.csr_array((np.ones(len(codes), int), codes, np.arange(rows + 1) * NOISE_PER_ROW))
    patient = np.repeat(np.arange(first, first + patients), length)
    label = np.where(patient < charts, state.ravel(), np.nan)
    frame = pd.DataFrame({"patient": patient, "time": np.tile(np.arange(length), patients), "label": label})
    return frame, sparse.hstack([signal, noise], format="csr")


def cpu_seconds(size: dict[str, int]) -> dict[str, float]:
    cohort = samgep.Cohort.from_sparse(*draw(0, **size), range(size["features"]))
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
    table = table.join(table / table.iloc[0], rsuffix=" ratio")
    print(f"CPU seconds. Usual: {USUAL}\n{table.round(2).to_string()}")


def write_parts(folder: Path) -> None:
    folder.mkdir()
    for first in range(0, MILLION["patients"], PART_PATIENTS):
        frame, counts = draw(first, **MILLION | {"patients": PART_PATIENTS})
        dense = counts.astype(np.uint8).toarray(order="F")
        columns = dict(frame.items()) | {f"code{number}": column for number, column in enumerate(dense.T)}
        pq.write_table(pa.table(columns), folder / f"part-{first:07}.parquet")


def million() -> None:
    print(MILLION)
    with tempfile.TemporaryDirectory() as folder:
        write_parts(Path(folder, "cohort"))
        for command in (
            "fit cohort --out fit",
            "predict fit/model.samgep cohort --out predictions.parquet",
            "estimate fit/model.samgep cohort",
        ):
            started = time.perf_counter()
            arguments = [sys.executable, "-m", "samgep", *command.split()]
            process = subprocess.Popen(arguments, cwd=folder, stdout=subprocess.DEVNULL)
            _, process.returncode, used = os.wait4(process.pid, 0)
            if process.returncode:
                sys.exit(f"samgep {command} failed")
            print(
                f"samgep {command}: {time.perf_counter() - started:.0f} s, "
                f"{used.ru_utime + used.ru_stime:.0f} CPU s, peak {used.ru_maxrss * 1024 / 1e9:.1f} GB",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--million", action="store_true")
    million() if parser.parse_args().million else tenfold()
