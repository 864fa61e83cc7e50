"""Methods by name, for commands and benchmark configs."""

import inspect
import re
from collections.abc import Callable
from typing import Any

from samgep._errors import InputError, listed
from samgep.embeddings import Embedding
from samgep.mce._diffusion import diffusion
from samgep.mce._graph_methods import line, node2vec, svd
from samgep.mce._record_methods import glove, pmi_svd, skip_gram

Method = Callable[..., Embedding]

GRAPH_METHODS: dict[str, Method] = {"diffusion": diffusion, "node2vec": node2vec, "line": line, "svd": svd}
RECORD_METHODS: dict[str, Method] = {"glove": glove, "skip-gram": skip_gram, "pmi-svd": pmi_svd}
METHODS = GRAPH_METHODS | RECORD_METHODS


def method_name(name: str) -> str:
    """The usual spelling: SkipGram and skip_gram are skip-gram."""
    for known in METHODS:
        if known.replace("-", "") == re.sub(r"[-_ ]", "", name.lower()):
            return known
    raise InputError(f"There is no method {name!r}. Choose from {listed(METHODS, 7)}.")


def default_settings(method: str) -> dict[str, Any]:
    _, *parameters = inspect.signature(METHODS[method]).parameters.values()
    return {parameter.name: parameter.default for parameter in parameters}
