"""The methods that a grid knows by name."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from samgep.data import Cohort
from samgep.model import SAMGEP
from samgep.simulations import _comparators
from samgep.simulations._comparators import Design
from samgep.simulations._history import HistoryPeers
from samgep.simulations._plugins import Plugin


@dataclass(frozen=True)
class Task:
    """What a method is given. `test` has no labels."""

    train: Cohort
    test: Cohort
    phenotype: str
    random_state: int


@dataclass(frozen=True)
class Method:
    """Two steps, so that methods with the same `prepare` share its result within a replicate."""

    prepare: Callable[[Task], Any]
    predict: Callable[[Any, Task], pd.DataFrame]


def _default(task: Task) -> SAMGEP:
    return SAMGEP(phenotype=task.phenotype, random_state=task.random_state).fit(task.train)


def _paper(task: Task) -> SAMGEP:
    return SAMGEP.paper(phenotype=task.phenotype, random_state=task.random_state).fit(task.train)


def _member(member: str | None, model: SAMGEP, task: Task) -> pd.DataFrame:
    return model.predict(task.test, member=member)


def _counts(task: Task) -> Design:
    return Design.of(task.train, task.test)


def _embeddings(task: Task) -> Design:
    return Design.of(task.train, task.test, embedded=True)


def _classify(classifier: Callable[[Design, int], Any], design: Design, task: Task) -> pd.DataFrame:
    return task.test.table(probability=classifier(design, task.random_state))


def _history(task: Task) -> HistoryPeers:
    return HistoryPeers(task.train, task.test, task.random_state)


def _peer(name: str, peers: HistoryPeers, task: Task) -> pd.DataFrame:
    return task.test.table(probability=getattr(peers, name))


def _nothing(task: Task) -> None:
    return None


METHODS = {
    "samgep": Method(_default, partial(_member, None)),
    "paper": Method(_paper, partial(_member, None)),
    "paper_supervised": Method(_paper, partial(_member, "supervised")),
    "paper_semi_supervised": Method(_paper, partial(_member, "semi_supervised")),
    "lasso_counts": Method(_counts, partial(_classify, _comparators.lasso)),
    "lasso_embeddings": Method(_embeddings, partial(_classify, _comparators.lasso)),
    "forest_counts": Method(_counts, partial(_classify, _comparators.forest)),
    "forest_embeddings": Method(_embeddings, partial(_classify, _comparators.forest)),
    "lda_counts": Method(_counts, partial(_classify, _comparators.lda)),
    "lda_embeddings": Method(_embeddings, partial(_classify, _comparators.lda)),
    "hmm": Method(_nothing, lambda _, task: _comparators.hmm(task.train, task.test)),
    **{f"history_{name}": Method(_history, partial(_peer, name)) for name in ("trees", "ridge", "both")},
}


def users_method(plugin: Plugin) -> Method:
    def predict(_: None, task: Task) -> pd.DataFrame:
        # Copies, so that a method which changes its input cannot change what the others see.
        train, test = copy.deepcopy((task.train, task.test))
        table = plugin.function()(train, test, random_state=task.random_state)
        if not isinstance(table, pd.DataFrame):
            raise TypeError(
                f"{plugin.name} returned {type(table).__name__}, not a table with patient, time and "
                "probability, such as test.table(probability=...)."
            )
        return table

    return Method(_nothing, predict)
