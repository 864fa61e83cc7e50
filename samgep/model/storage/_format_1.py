"""Model files of format 1, rewritten as format 2.

Format 1 wrapped every value in the name of its class, and left out constants that predictions depend on.
They are given here as they were when it was written, and must never change.
"""

from typing import Any

_FOREST = {"past_trees": 60, "vote_share": 0.97, "prevalence_share": 0.029, "vote_floor": 0.0005}
_ADDED: dict[str, dict[str, Any]] = {
    "MGP": {"kind": "gaussian_process"},
    "ForestChain": {"kind": "forest", **_FOREST},
    "Context": {"past_decay": 0.7, "future_decay": 0.6},
    "StateForm": {"skipped_from": 1.5},
    "Clock": {"tolerance": 0.02},
}


def migrate(value: Any) -> Any:
    """The `model` of a format 1 document, or any part of it."""
    if isinstance(value, list):
        return [migrate(item) for item in value]
    if not isinstance(value, dict):
        return value
    ((wrapper, content),) = value.items()
    if wrapper == "array":
        return f"{content}.npy"
    named = {name: migrate(item) for name, item in dict(content).items()}
    if wrapper == "ForestChain":
        named["trees"] = named.pop("forest")
    return named | _ADDED.get(wrapper, {})
