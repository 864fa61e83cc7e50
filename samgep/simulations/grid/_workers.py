"""Worker processes that fit replicates, and are replaced when they die or overrun the time limit.

A worker that dies may have been killed from outside, so its fit is tried again. Only a fit that ends its
worker twice is recorded as failed.
"""

import math
import os
import pickle
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import cloudpickle

from samgep._cluster import on_cluster
from samgep._errors import InputError
from samgep.simulations.grid._child import Child
from samgep.simulations.grid._config import Config
from samgep.simulations.grid._kind import Row
from samgep.simulations.grid._replicate import GENERATOR_FAILED, Fitter, Replicate

DIED = "The worker process died twice in this fit: it crashed or ran out of memory."
# A task costs Dask's scheduler about a millisecond, so a larger grid has several replicates in each.
MOST_TASKS = 2000
# The modules that the parent can import, the worker can too.
_SERVE = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"


class _Stopped(Exception):
    """A worker ended before it replied."""


class Workers:
    """One worker process for each thread that calls `run`. A copy sent to another machine starts its own."""

    def __init__(self, config: Config) -> None:
        self._config, self._closed = config, False
        self._children: dict[int, Child] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Workers, (self._config,)

    def run(self, replicate: Replicate) -> list[Row]:
        """The rows of all the replicate's methods, whatever becomes of the worker."""
        rows: list[Row] = []
        waiting, died_in = list(replicate.methods), set()
        while waiting:
            child, step, overran = self._child(), None, threading.Event()
            try:
                self._reply(child, overran, replace(replicate, methods=tuple(waiting)))
                while waiting:
                    step = waiting[0]
                    rows += self._reply(child, overran)
                    del waiting[0]
            except _Stopped:
                self._children.pop(threading.get_ident()).close()
                if overran.is_set() or step in died_in:
                    limit = f"TimeoutError: Stopped at the time limit of {self._config.time_limit} seconds."
                    error = limit if overran.is_set() else DIED
                    for method in [step] if step else list(waiting):
                        message = error if step else f"{GENERATOR_FAILED} {error}"
                        rows += replicate.failed(self._config.kind, method, message)
                        waiting.remove(method)
                died_in.add(step)
        return rows

    def kill(self) -> None:
        """From any thread. Those still in `run` then raise an error."""
        self._closed = True
        for child in list(self._children.values()):
            child.kill()

    def close(self) -> None:
        """Wait for the workers to end, once no thread is in `run`."""
        while self._children:
            self._children.popitem()[1].close()

    def _child(self) -> Child:
        thread = threading.get_ident()
        if thread not in self._children and not self._closed:
            self._children[thread] = child = Child([sys.executable, "-P", "-c", _SERVE, *map(str, sys.path)])
            if self._closed:
                child.kill()
            try:
                problem = _exchange(child, self._config)
            except _Stopped:
                problem = "A worker process died as it started."
            if problem:
                self._children.pop(thread).close()
                raise InputError(problem)
        if self._closed:
            raise InterruptedError("The grid was stopped.")
        return self._children[thread]

    def _reply(self, child: Child, overran: threading.Event, *requests: Replicate) -> list[Row]:
        if self._config.time_limit is None:
            return _exchange(child, *requests)

        def stop() -> None:
            overran.set()
            child.kill()

        timer = threading.Timer(self._config.time_limit, stop)
        timer.start()
        try:
            rows = _exchange(child, *requests)
        finally:
            timer.cancel()
            timer.join()
        if overran.is_set():
            raise _Stopped
        return rows


def _exchange(child: Child, *requests: Any) -> Any:
    messages = b"".join(map(cloudpickle.dumps, requests))
    try:
        child.input.write(messages)
        child.input.flush()
        return pickle.load(child.output)
    except (EOFError, OSError, pickle.UnpicklingError):
        raise _Stopped from None


def serve() -> None:
    """A worker's life: load the config and say what went wrong, if anything; then fit each replicate sent."""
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
        return reply(f"A worker could not start. {error}")
    with fitter:
        reply(None)
        while requests.peek(1):
            for rows in fitter.steps(pickle.load(requests)):
                reply(rows)


@contextmanager
def run_here(config: Config, replicates: Sequence[Replicate]) -> Iterator[Iterator[list[Row]]]:
    """Each replicate's rows, fitted in this process, where a debugger can reach a method."""
    with Fitter(config) as fitter:
        yield ([row for rows in fitter.steps(replicate) for row in rows] for replicate in replicates)


@contextmanager
def run_in_workers(
    config: Config, replicates: Sequence[Replicate], jobs: int
) -> Iterator[Iterator[list[Row]]]:
    """Each replicate's rows as it ends, from local worker processes."""
    from multiprocessing.pool import ThreadPool

    workers, threads = Workers(config), ThreadPool(min(jobs, len(replicates)))
    try:
        yield threads.imap_unordered(workers.run, replicates)
    finally:
        workers.kill()
        threads.terminate()
        threads.join()
        workers.close()


@contextmanager
def run_on_cluster(
    config: Config, replicates: Sequence[Replicate], address: str
) -> Iterator[Iterator[list[Row]]]:
    """Each replicate's rows, from a Dask cluster. Each of its threads drives one worker process."""
    size = math.ceil(len(replicates) / MOST_TASKS)
    batches = [replicates[first : first + size] for first in range(0, len(replicates), size)]
    with on_cluster(address, _run_batch, Workers(config), batches) as finished:
        yield (rows for batch in finished for rows in batch)


def _run_batch(workers: Workers, replicates: Sequence[Replicate]) -> list[list[Row]]:
    return [workers.run(replicate) for replicate in replicates]
