"""When did each patient relapse? Semi-supervised phenotyping of longitudinal health records."""

from importlib import import_module
from typing import Any

# Names load on first use, so that `samgep --help` waits for neither pandas nor numba.
_HOMES = {
    "Cohort": "data",
    "Embedding": "embeddings",
    "InputError": "_errors",
    "SAMGEP": "model",
    "cohort_from_events": "data",
    "cohort_from_omop": "data",
    "embed": "embeddings",
    "evaluate": "metrics",
    "glm": "model",
    "gls": "model",
    "load": "model",
    "read_cohort": "data",
    "read_table": "data",
    "simulate": "simulations",
    "write_table": "data",
}
_SUBMODULES = (
    "data",
    "estimate",
    "mce",
    "metrics",
    "model",
    "predictions",
    "r",
    "report",
    "sampling",
    "simulations",
)
__all__ = [*_HOMES]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("samgep")
    if name in _SUBMODULES:
        return import_module(f"samgep.{name}")
    if name in _HOMES:
        return getattr(import_module(f"samgep.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'samgep' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*_HOMES, *_SUBMODULES]
