"""Run the R package SAMGEP, where it is installed, on a cohort that has its own embeddings."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from _cohorts import Benchmark

ONE_THREAD = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
COLUMNS = {"patient": "ID", "time": "T", "label": "Y", "utilization": "H"}


def is_installed() -> bool:
    probe = ["Rscript", "-e", "library(SAMGEP)"]
    return bool(shutil.which("Rscript")) and subprocess.run(probe, capture_output=True).returncode == 0


def fit_and_predict(benchmark: Benchmark, reviewed: list[int], setting: str) -> tuple[float, np.ndarray]:
    """CPU seconds, and a probability for each row of `benchmark.test`. `setting` is fixed or tuned."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        benchmark.train.rename(columns=COLUMNS).to_csv(folder / "train.csv", index=False)
        benchmark.test.rename(columns=COLUMNS).to_csv(folder / "test.csv", index=False)
        vectors = benchmark.settings["embeddings"].to_frame().loc[benchmark.train.columns[len(COLUMNS) :]]
        vectors.to_csv(folder / "embeddings.csv", index=False)
        pd.DataFrame({"ID": reviewed}).to_csv(folder / "observed.csv", index=False)
        command = ["Rscript", Path(__file__).with_name("r_package.R"), folder, setting]
        output = subprocess.run(command, env=ONE_THREAD, check=True, capture_output=True, text=True).stdout
        return float(output.split()[-1]), pd.read_csv(folder / "predictions.csv")["probability"].to_numpy()
