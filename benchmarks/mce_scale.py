"""Memory and time of every method at the paper's scale and at a quarter of it, on generated data.

Usage: python benchmarks/mce_scale.py [SHARE [METHOD...]]    (SHARE of the paper's scale; default 1)

Each method runs for one epoch, in a process of its own that also reads the input and writes the vectors.
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import mce_generate
import numpy as np
import pandas as pd

from samgep import mce
from samgep.mce import GRAPH_METHODS, METHODS, default_settings

NODES, VISITS, CONCEPTS = 312_000, 9_000_000, 17_000


def write(folder: Path, share: float) -> None:
    rng = np.random.default_rng(0)
    mce_generate.edges(int(NODES * share), rng).to_parquet(folder / "edges.parquet")
    mce_generate.events(int(VISITS * share), CONCEPTS, rng).to_parquet(folder / "events.parquet")


def measure(method: str, folder: Path) -> dict:
    def load(edges: object, events: object) -> mce.Graph | mce.Records:
        if method in GRAPH_METHODS:
            return mce.Graph.from_edges(edges)
        records = mce.Records.from_events(events, visit="visit")
        if method != "skip-gram":
            assert records.cooccurrence.nnz
        return records

    settings = {"epochs": 1} if "epochs" in default_settings(method) else {}
    rng = np.random.default_rng(0)
    METHODS[method](load(mce_generate.edges(100, rng), mce_generate.events(100, 100, rng)), **settings)
    started = time.perf_counter()
    data = load(folder / "edges.parquet", folder / "events.parquet")
    loaded = time.perf_counter()
    embedding = METHODS[method](data, **settings)
    trained = time.perf_counter()
    embedding.write(folder / "vectors.csv")
    return {
        "input": repr(data),
        "load s": loaded - started,
        "train s": trained - loaded,
        "file to file s": time.perf_counter() - started,
        "peak GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        / (2**30 if sys.platform == "darwin" else 2**20),
    }


if __name__ == "__main__":
    largest = float(sys.argv[1]) if len(sys.argv) > 1 else 1.0
    rows = []
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for share in (largest / 4, largest):
            with tempfile.TemporaryDirectory() as folder:
                pool.submit(write, Path(folder), share).result()
                for method in sys.argv[2:] or METHODS:
                    rows.append(
                        {
                            "method": method,
                            "share": share,
                            **pool.submit(measure, method, Path(folder)).result(),
                        }
                    )
                    print(rows[-1], file=sys.stderr, flush=True)
    table = pd.DataFrame(rows)
    for part in ("train", "file to file"):
        table[f"{part} growth"] = table[f"{part} s"] / table.groupby("method")[f"{part} s"].shift()
    print("Wall seconds; growth is for four times the input.")
    print(table.round(2).to_string(index=False))
