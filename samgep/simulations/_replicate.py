"""One data set, and each method fitted and scored on it."""

import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from samgep._errors import InputError
from samgep._progress import quiet
from samgep.data import Cohort
from samgep.metrics import score
from samgep.simulations._generator import simulate
from samgep.simulations._methods import METHODS, Method, Task, users_method
from samgep.simulations._plugins import Plugin

METRICS = ("auc", "average_precision", "f1", "brier", "abc_cdf_gain", "abc_count_gain")
Row = dict[str, Any]


@dataclass(frozen=True)
class Replicate:
    """All that a worker needs. `methods` are those still to be run."""

    scenario: str
    number: int
    seed: int
    settings: dict[str, Any]
    generator: Plugin | None
    methods: dict[str, Plugin | None]
    specificity: float

    def run(self) -> list[Row]:
        """One row for each method, whether it succeeds or not."""
        # BLAS sums in an order that depends on its threads; one thread makes every machine's run alike.
        with threadpool_limits(1), quiet():
            try:
                train, test = self._draw()
            except (Exception, SystemExit) as error:
                return self.failed(f"The generator failed. {_describe(error)}")
            blind = test.with_labels(np.full(test.n_rows, np.nan))
            onset = self.settings.get("phenotype") == "onset"
            task = Task(train, blind, "onset" if onset else "relapsing", self.seed)
            prepared: dict[Any, tuple[Any, float]] = {}
            return [
                self._row(name)
                | self._try(users_method(plugin) if plugin else METHODS[name], task, test, prepared)
                for name, plugin in self.methods.items()
            ]

    def failed(self, error: str) -> list[Row]:
        return [self._row(name) | {"status": "failed", "error": error} for name in self.methods]

    def by_method(self) -> list["Replicate"]:
        return [replace(self, methods={name: plugin}) for name, plugin in self.methods.items()]

    def _row(self, method: str) -> Row:
        return {"scenario": self.scenario, "replicate": self.number, "method": method, "seed": self.seed}

    def _draw(self) -> tuple[Cohort, Cohort]:
        generate = self.generator.function() if self.generator else simulate
        drawn = generate(random_state=self.seed, **self.settings)
        train, test = drawn if isinstance(drawn, tuple) else (drawn.train, drawn.test)
        if not (isinstance(train, Cohort) and isinstance(test, Cohort)):
            raise TypeError("A generator returns two Cohorts: (train, test).")
        reviewed = test.patients.isin(train.patients[train.row_patient[~np.isnan(train.labels)]])
        if reviewed.all():
            raise InputError("Every test patient has labels in the training cohort. Give them other ids.")
        return train, test.select(test.patients[~reviewed])

    def _try(self, method: Method, task: Task, test: Cohort, prepared: dict[Any, tuple[Any, float]]) -> Row:
        started = time.thread_time()
        try:
            if method.prepare not in prepared:
                prepared[method.prepare] = method.prepare(task), time.thread_time() - started
            # Each method is charged for the step it shares, as if it had run alone.
            shared, shared_seconds = prepared[method.prepare]
            started = time.thread_time() - shared_seconds
            table = method.predict(shared, task)
            seconds = time.thread_time() - started
            scores = score(test, table, specificity=self.specificity)
        except (Exception, SystemExit) as error:
            seconds = time.thread_time() - started
            return {"seconds": round(seconds, 3), "status": "failed", "error": _describe(error)}
        kept = {name: scores[name] for name in (*METRICS, "f1_cutoff")}
        return kept | {"seconds": round(seconds, 3), "status": "ok"}


def _describe(error: BaseException) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())
