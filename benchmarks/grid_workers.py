"""Wall-clock time of `samgep grid` with one local worker and with two, start-up and plots included.

python benchmarks/grid_workers.py [REPLICATES]
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from samgep.simulations import load_grid


def run(config: Path, jobs: int, replicates: int) -> tuple[float, pd.DataFrame]:
    out = config.with_name(f"{jobs}-{replicates}")
    options = ["--out", str(out), "--jobs", str(jobs), "--replicates", str(replicates)]
    started = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "samgep", "grid", config, *options], check=True, capture_output=True
    )
    return time.perf_counter() - started, load_grid(out).replicates.drop(columns="seconds")


def main(replicates: int = 16) -> None:
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder) / "reference.toml"
        config.write_text("seed = 1\n")
        run(config, 1, 1)  # compiles the kernels, if they are not yet cached
        (one, serial), (two, parallel) = (run(config, jobs, replicates) for jobs in (1, 2))
    print(f"Reference scenario, every method, {replicates} replicates")
    print(f"one worker {one:.1f} s, two workers {two:.1f} s: {one / two:.2f} times as fast")
    print(f"same table: {serial.equals(parallel)}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
