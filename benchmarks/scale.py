"""Time and peak memory of the default's fit plus predict as cohorts grow: `python benchmarks/scale.py`."""

import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
from scipy import sparse

import samgep

SIZES = ((2_000, 150), (20_000, 150), (200_000, 1_000))
NOISE_PER_ROW = 10


def cohort(patients: int, features: int) -> samgep.Cohort:
    """The reference scenario's 150 features, and beyond them rare codes that carry no signal."""
    simulated = samgep.simulate(patients=patients, test_patients=1).train
    extra, rows = features - len(simulated.features), simulated.n_rows
    if extra == 0:
        return simulated
    codes = np.random.default_rng(0).integers(extra, size=rows * NOISE_PER_ROW, dtype=np.int32)
    starts = np.arange(rows + 1, dtype=np.int32) * NOISE_PER_ROW
    noise = sparse.csr_array((np.ones(len(codes)), codes, starts), shape=(rows, extra))
    frame: pd.DataFrame = simulated.table(label=simulated.labels, utilization=simulated.utilization)
    names = [*simulated.features, *(f"noise{number}" for number in range(extra))]
    return samgep.Cohort.from_sparse(frame, sparse.hstack([simulated.counts, noise], format="csr"), names)


def measure(patients: int, features: int) -> dict[str, float]:
    small, large = cohort(200, features), cohort(patients, features)
    samgep.SAMGEP().fit(small).predict(small)
    started = time.process_time()
    model = samgep.SAMGEP().fit(large)
    fitted = time.process_time()
    model.predict(large)
    return {
        "patients": patients,
        "features": features,
        "rows": large.n_rows,
        "non-zero counts": large.counts.nnz,
        "fit, CPU s": fitted - started,
        "predict, CPU s": time.process_time() - fitted,
        "peak GB, data included": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9,
    }


if __name__ == "__main__":
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        table = pd.DataFrame(pool.map(measure, *zip(*SIZES, strict=True)))
    total = table["fit, CPU s"] + table["predict, CPU s"]
    print(table.assign(ratio=total / total[0]).round(2).to_string(index=False))
