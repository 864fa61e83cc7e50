"""Reading a wide cohort and writing predictions, beside pandas and bare pyarrow in the same run.

    python benchmarks/tables.py [ROWS]

The peers only load or store the cells. samgep also checks them, and builds the cohort's sparse matrix.
"""

import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

import samgep

FEATURES, PERIODS, REPEATS = 500, 20, 3


def main(n_rows: int) -> None:
    rng = np.random.default_rng(0)
    cohort = pd.DataFrame(rng.poisson(0.04, (n_rows, FEATURES)).astype(np.int32)).add_prefix("code")
    keys = pd.DataFrame({"patient": np.arange(n_rows) // PERIODS, "time": np.arange(n_rows) % PERIODS})
    predictions = pd.concat([keys] * 10, ignore_index=True)
    predictions[["probability", "cumulative_probability", "expected_episodes"]] = rng.random((10 * n_rows, 3))
    with tempfile.TemporaryDirectory() as folder:
        text, binary = Path(folder, "table.csv"), Path(folder, "table.parquet")
        for path in (text, binary):
            samgep.write_table(keys.join(cohort), path)
        tasks = {
            "read CSV": (
                lambda: samgep.read_cohort(text),
                lambda: pd.read_csv(text),
                lambda: pyarrow.csv.read_csv(text),
            ),
            "read Parquet": (
                lambda: samgep.read_cohort(binary),
                lambda: pd.read_parquet(binary),
                lambda: pyarrow.parquet.read_table(binary),
            ),
            "write CSV": (
                lambda: samgep.write_table(predictions, text),
                lambda: predictions.to_csv(text, index=False),
                lambda: pyarrow.csv.write_csv(pa.table(predictions), text),
            ),
            "write Parquet": (
                lambda: samgep.write_table(predictions, binary),
                lambda: predictions.to_parquet(binary),
                lambda: pyarrow.parquet.write_table(pa.table(predictions), binary),
            ),
        }
        print("| CPU seconds | samgep | pandas | pyarrow |\n|---|---|---|---|")
        for name, calls in tasks.items():
            seconds = (
                min(timeit.repeat(call, timer=time.process_time, number=1, repeat=REPEATS)) for call in calls
            )
            print(f"| {name} | {' | '.join(f'{value:.2f}' for value in seconds)} |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 60_000)
