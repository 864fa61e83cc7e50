"""Time and peak memory of `samgep cohort` on 5 and on 50 million generated events.

python benchmarks/events_scale.py SCRATCH [--format csv]

Each patient has 1,000 events over three years, among 1,000 codes whose frequencies follow Zipf's law.
Rows come in random order, the worst case for grouping. The cohort is monthly and is written as Parquet.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

CODES = 1000
MILLION = 1_000_000


def generate(path, millions):
    rng = np.random.default_rng(0)
    names = pa.array([f"C{code:04d}" for code in range(CODES)])
    weights = 1 / np.arange(1, CODES + 1)
    schema = pa.schema({"patient": pa.int64(), "date": pa.date32(), "code": pa.string()})
    open_writer = pyarrow.csv.CSVWriter if path.suffix == ".csv" else pyarrow.parquet.ParquetWriter
    with open_writer(path, schema) as writer:
        for _ in range(millions):
            patients = rng.integers(millions * 1000, size=MILLION)
            days = 17000 + patients % 1000 + rng.integers(3 * 365, size=MILLION)
            codes = names.take(rng.choice(CODES, MILLION, p=weights / weights.sum()))
            writer.write_table(
                pa.table([patients, pa.array(days.astype(np.int32), pa.date32()), codes], schema=schema)
            )


def measure(events, out):
    """Wall seconds, CPU seconds and peak gigabytes of the whole command."""
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "samgep", "cohort", events, "--out", out])
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("samgep cohort failed")
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--format", choices=["parquet", "csv"], default="parquet")
    options = parser.parse_args()
    options.scratch.mkdir(parents=True, exist_ok=True)
    results = {}
    for millions in (5, 50):
        events = options.scratch / f"events_{millions}m.{options.format}"
        if not events.exists():
            generate(events, millions)
        results[millions] = measure(events, options.scratch / "cohort.parquet")
    for millions, (wall, cpu, memory) in results.items():
        print(f"{millions:>2} million events: {wall:.1f} s, {cpu:.1f} s of CPU, {memory:.2f} GB")
    wall, cpu, _ = np.divide(results[50], results[5])
    print(f"50 against 5 million: {wall:.1f} times the time, {cpu:.1f} times the CPU")


if __name__ == "__main__":
    main()
