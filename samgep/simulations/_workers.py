"""Run replicates on local cores or a Dask cluster, yielding their rows as they end.

A worker that dies may have been killed from outside, or by a method. The replicates it may have held are
run again one method at a time, so that only a method which kills its worker again is recorded as failed.
"""

import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from itertools import islice
from typing import Any

from joblib import Parallel, delayed, parallel_config
from joblib.externals.loky.process_executor import TerminatedWorkerError
from threadpoolctl import threadpool_limits

import samgep
from samgep._errors import InputError, import_extra
from samgep.simulations._replicate import Replicate, Row

DIED = "The worker process died twice in this fit: it crashed or ran out of memory."


def run_locally(replicates: Sequence[Replicate], jobs: int) -> Iterator[list[Row]]:
    def start(batch: Sequence[Replicate]) -> Iterator[list[Row]]:
        with parallel_config("loky", inner_max_num_threads=1):
            pool = Parallel(jobs, return_as="generator_unordered", batch_size=1)
        return pool(delayed(replicate.run)() for replicate in batch)

    def alone(replicate: Replicate) -> list[Row]:
        try:
            (rows,) = start([replicate])
        except TerminatedWorkerError:
            return replicate.failed(DIED)
        return rows

    pending = {(replicate.scenario, replicate.number): replicate for replicate in replicates}
    while pending:
        try:
            for rows in start(list(pending.values())):
                del pending[rows[0]["scenario"], rows[0]["replicate"]]
                yield rows
        except TerminatedWorkerError:
            # Replicates start in order, so the oldest unfinished ones were running.
            for key in list(islice(pending, jobs)):
                yield [row for part in pending.pop(key).by_method() for row in alone(part)]


def run_on_cluster(replicates: Sequence[Replicate], address: str) -> Iterator[list[Row]]:
    distributed = import_extra("distributed", "dask")
    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}") from None

    def submit(replicate: Replicate) -> Any:
        return client.submit(_run_remotely, replicate, samgep.__version__, pure=False)

    def alone(replicate: Replicate) -> list[Row]:
        try:
            return submit(replicate).result()
        except distributed.KilledWorker:
            return replicate.failed(DIED)

    with client:
        try:
            if not client.nthreads():
                print(f"Waiting for workers to join {address}.", file=sys.stderr)
            running = {submit(replicate): replicate for replicate in replicates}
            suspects = []
            for future in distributed.as_completed(list(running), loop=client.loop):
                replicate = running.pop(future)
                try:
                    yield future.result()
                except distributed.KilledWorker:
                    suspects.append(replicate)
                # A result still held by a worker that dies would be computed again.
                future.release()
            for replicate in suspects:
                yield [row for part in replicate.by_method() for row in alone(part)]
        except (CancelledError, ConnectionError) as error:
            raise ConnectionError(
                f"Lost the Dask scheduler at {address}. Finished replicates are stored: run again to resume."
            ) from error


def _run_remotely(replicate: Replicate, version: str) -> list[Row]:
    if version != samgep.__version__:
        raise InputError(f"A Dask worker has samgep {samgep.__version__}, and this machine has {version}.")
    # Never restored: the limit is the whole process's, and other threads may still be in a replicate.
    threadpool_limits(1)
    return replicate.run()
