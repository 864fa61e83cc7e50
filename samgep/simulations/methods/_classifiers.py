"""The classifiers that a grid knows by name. Each gets the training cohort and the unlabelled test one."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd

from samgep.model import SAMGEP
from samgep.simulations.grid import Method, Task
from samgep.simulations.methods import _comparators
from samgep.simulations.methods._comparators import Design
from samgep.simulations.methods._history import HistoryPeers


def _fit(make: Callable[..., SAMGEP], task: Task) -> SAMGEP:
    phenotype = "onset" if task.settings.get("phenotype") == "onset" else "relapsing"
    return make(phenotype=phenotype, random_state=task.random_state).fit(task.inputs[0])


_default, _paper = partial(_fit, SAMGEP), partial(_fit, SAMGEP.paper)


def _member(member: str | None, model: SAMGEP, task: Task) -> pd.DataFrame:
    return model.predict(task.inputs[1], member=member)


def _counts(task: Task) -> Design:
    train, test = task.inputs
    return Design.of(train, test)


def _embeddings(task: Task) -> Design:
    train, test = task.inputs
    return Design.of(train, test, embedded=True)


def _classify(classifier: Callable[[Design, int], Any], design: Design, task: Task) -> pd.DataFrame:
    return task.inputs[1].table(probability=classifier(design, task.random_state))


def _history(task: Task) -> HistoryPeers:
    train, test = task.inputs
    return HistoryPeers(train, test, task.random_state)


def _trees(task: Task) -> HistoryPeers:
    """Grown here, so that `history_both` is charged for the trees that it shares."""
    peers = _history(task)
    _ = peers.trees
    return peers


def _peer(name: str, peers: HistoryPeers, task: Task) -> pd.DataFrame:
    return task.inputs[1].table(probability=getattr(peers, name))


CLASSIFIERS = {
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
    "hmm": Method(lambda task: _comparators.hmm(*task.inputs), lambda table, _: table),
    "history_trees": Method(_trees, partial(_peer, "trees")),
    "history_ridge": Method(_history, partial(_peer, "ridge")),
    "history_both": Method(_trees, partial(_peer, "both")),
}
