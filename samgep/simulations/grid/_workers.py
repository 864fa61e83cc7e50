"""Batches dealt to workers: in this process, in local processes, or on a Dask cluster.

A batch that fails is run again one fit at a time. A worker that dies may have been killed from outside, so
only a fit that ends it twice is recorded as failed.
"""

import heapq
import math
import os
import pickle
import queue
import sys
import threading
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from typing import Annotated, Any

import cloudpickle
from pydantic import Field

from samgep._errors import InputError
from samgep.simulations._validation import check_fields
from samgep.simulations.grid._config import GridConfig
from samgep.simulations.grid._fitting import Batch, Fitter, Rows, failed_rows
from samgep.simulations.grid._processes import BatchFailed, Child, ProcessDied

# A batch is long enough to hide the cost of a request, and short enough that a kill loses little.
BATCH_SECONDS, LONGEST_BATCH = 0.25, 5000
# A task costs Dask's scheduler about a millisecond, so a larger grid has several replicates in each.
MOST_TASKS = 2000
# The modules that the parent can import, the worker can too.
_SERVE = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"
# The number of data sets in a batch, and their rows.
Finished = tuple[int, list[Rows]]


@dataclass(frozen=True)
class _Resources:
    jobs: Annotated[int, Field(ge=1)] | None
    scheduler: str | None

    def __post_init__(self) -> None:
        check_fields(self)
        if self.jobs is not None and self.scheduler is not None:
            raise InputError("Give jobs for local workers or a scheduler for a cluster, not both.")


class Workers:
    """Whatever fits a grid's batches. Local processes start at once, and load while the caller does."""

    def __init__(self, config: GridConfig, jobs: int | None, scheduler: str | None) -> None:
        from joblib import cpu_count

        self._config, self._scheduler = config, _Resources(jobs, scheduler).scheduler
        # In this process, a debugger can reach a method.
        here = scheduler is None and (jobs or cpu_count()) == 1 and config.time_limit is None
        self._fitter = Fitter(config) if here else None
        # More processes than cores would only take turns.
        count = min(jobs or cpu_count(), cpu_count(), len(config.scenarios) * config.replicates)
        self._processes = [] if here or scheduler is not None else [_Worker(config) for _ in range(count)]

    def wait_until_ready(self) -> None:
        """Or say what a worker lacks. On a cluster, each checks that before its first fit."""
        for process in self._processes:
            process.wait_until_ready()

    def fit(self, pending: Sequence[Batch]) -> Generator[Finished, None, None]:
        """Batches as they end. Close this to stop those that are running."""
        if self._scheduler is not None:
            yield from _on_dask(self._config, self._scheduler, pending)
        elif self._fitter:
            yield from _work_through(_BatchQueue(pending), self._config, self._fitter)
        else:
            yield from _in_threads(self._config, self._processes, pending)

    def close(self) -> None:
        for worker in [self._fitter] if self._fitter else self._processes:
            worker.close()


class _BatchQueue:
    """Cuts what is pending into batches, each as long as the earlier ones of its scenario suggest.

    Scenarios take turns, so that a stopped run is balanced and the time left is well estimated.
    """

    def __init__(self, pending: Sequence[Batch]) -> None:
        self._pending, self._lock = pending, threading.Lock()
        self._next = [(0, index) for index in range(len(pending))]
        self._done, self._sizes = [0] * len(pending), [1] * len(pending)

    def __iter__(self) -> Iterator[Batch]:
        """Each thread has an iterator of its own, which times a batch until the next is asked for."""
        while True:
            with self._lock:
                if not self._next:
                    return
                start, index = heapq.heappop(self._next)
                whole, stop = self._pending[index], start + self._sizes[index]
                if stop < len(whole.numbers):
                    heapq.heappush(self._next, (stop, index))
            started = time.perf_counter()
            yield (batch := replace(whole, numbers=whole.numbers[start:stop]))
            affordable = len(batch.numbers) * BATCH_SECONDS / max(time.perf_counter() - started, 1e-6)
            self._done[index] += len(batch.numbers)
            self._sizes[index] = max(1, min(int(affordable), self._done[index], LONGEST_BATCH))


def _work_through(batches: _BatchQueue, config: GridConfig, worker: "Fitter | _Worker") -> Iterator[Finished]:
    for batch in batches:
        # A time limit is for one fit, so those are sent one by one.
        if config.time_limit is None and len(batch.numbers) * len(batch.methods) > 1:
            with suppress(BatchFailed):
                yield len(batch.numbers), worker.fit(batch)
                continue
        for number in batch.numbers:
            yield 1, list(_fit_by_fit(replace(batch, numbers=[number]), config, worker))


def _fit_by_fit(replicate: Batch, config: GridConfig, worker: "Fitter | _Worker") -> Iterator[Rows]:
    waiting, died = replicate.methods, False
    while waiting:
        at_fault, blame = waiting, "The generator failed. "
        try:
            worker.fit(replace(replicate, methods=()))
            at_fault, blame = waiting[:1], ""
            yield from worker.fit(replace(replicate, methods=at_fault))
        except BatchFailed as error:
            if isinstance(error, ProcessDied) and not died:
                died = True
                continue
            yield from failed_rows(config, replace(replicate, methods=at_fault), f"{blame}{error}")
        waiting, died = waiting[len(at_fault) :], False


class _Worker:
    """A `Fitter` in a process of its own, which is replaced if it dies or overruns the time limit."""

    def __init__(self, config: GridConfig) -> None:
        self._config, self._stopped = config, False
        self._start()

    def _start(self) -> None:
        self._child, self._ready = Child([sys.executable, "-P", "-c", _SERVE, *map(str, sys.path)]), False
        # It loads what the config names while this process goes on, as to start the next worker.
        self._send(self._config)

    def wait_until_ready(self) -> None:
        if not self._ready and not self._stopped:
            try:
                self._reply()
            except ProcessDied:
                raise InputError("A worker process died as it started.") from None
            self._ready = True

    def fit(self, batch: Batch) -> list[Rows]:
        self.wait_until_ready()
        if (limit := self._config.time_limit) is None:
            return self._ask(batch)
        timer, started = threading.Timer(limit, self._child.kill), time.monotonic()
        timer.start()
        try:
            return self._ask(batch)
        except ProcessDied:
            if time.monotonic() - started < limit:
                raise
            raise BatchFailed(f"TimeoutError: Stopped at the time limit of {limit} seconds.") from None
        finally:
            timer.cancel()
            timer.join()

    def stop(self) -> None:
        """From any thread. One that is in `fit` then raises an error."""
        self._stopped = True
        self._child.kill()

    def close(self) -> None:
        self._child.close()

    def _ask(self, batch: Batch) -> list[Rows]:
        self._send(batch)
        return self._reply()

    def _send(self, request: Any) -> None:
        message = cloudpickle.dumps(request)
        with suppress(OSError):  # A worker that has died gives no reply.
            self._child.input.write(message)
            self._child.input.flush()

    def _reply(self) -> Any:
        try:
            if self._stopped:
                raise EOFError
            reply = pickle.load(self._child.output)
        except (EOFError, OSError, pickle.UnpicklingError):
            if self._stopped:
                raise InterruptedError("The grid was stopped.") from None
            self._child.close()
            self._start()
            raise ProcessDied(
                "The worker process died twice in this fit: it crashed or ran out of memory."
            ) from None
        if isinstance(reply, Exception):
            raise reply
        return reply


def serve() -> None:
    """A worker's life: load the config and say what went wrong, if anything; then fit each batch sent."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # A method finds nothing to read, and what it prints goes to standard error.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr

    def reply(message: Any) -> None:
        pickle.dump(message, replies)
        replies.flush()

    try:
        fitter = Fitter(pickle.load(requests))
    except Exception as error:
        return reply(
            error if isinstance(error, InputError) else InputError(f"A worker could not start. {error}")
        )
    with closing(fitter):
        reply(None)
        while requests.peek(1):
            try:
                reply(fitter.fit(pickle.load(requests)))
            except BatchFailed as error:
                reply(error)


def _in_threads(config: GridConfig, workers: list[_Worker], pending: Sequence[Batch]) -> Iterator[Finished]:
    """Batches as they end. Each thread only waits for its worker."""
    batches = _BatchQueue(pending)
    results: queue.Queue[Finished | BaseException | None] = queue.Queue()

    def drive(worker: _Worker) -> None:
        try:
            for finished in _work_through(batches, config, worker):
                results.put(finished)
            results.put(None)
        except BaseException as error:
            results.put(error)

    threads = [threading.Thread(target=drive, args=(worker,)) for worker in workers]
    for thread in threads:
        thread.start()
    try:
        for _ in threads:
            while result := results.get():
                if isinstance(result, BaseException):
                    raise result
                yield result
    finally:
        for worker, thread in zip(workers, threads, strict=True):
            worker.stop()
            thread.join()


def _on_dask(config: GridConfig, address: str, pending: Sequence[Batch]) -> Iterator[Finished]:
    from samgep._cluster import on_cluster

    size = math.ceil(sum(len(batch.numbers) for batch in pending) / MOST_TASKS)
    tasks = [
        replace(batch, numbers=batch.numbers[first : first + size])
        for batch in pending
        for first in range(0, len(batch.numbers), size)
    ]
    tasks.sort(key=lambda batch: batch.numbers[0])
    with on_cluster(address, _DaskThreads.run, _DaskThreads(config), tasks) as results:
        for result in results:
            yield from result


class _DaskThreads:
    """One worker process for each thread that calls `run`. A copy sent to another machine starts its own."""

    def __init__(self, config: GridConfig) -> None:
        self._config = config
        self._workers: dict[int, _Worker] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _DaskThreads, (self._config,)

    def run(self, batch: Batch) -> list[Finished]:
        if (thread := threading.get_ident()) not in self._workers:
            self._workers[thread] = _Worker(self._config)
        return list(_work_through(_BatchQueue([batch]), self._config, self._workers[thread]))
