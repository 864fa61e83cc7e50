"""The methods that a grid knows by name: classifiers, and estimators for the built-in study."""

from collections.abc import Mapping

from samgep.simulations.grid import BuiltInMethod
from samgep.simulations.methods._estimators import (
    STUDY_ESTIMANDS as STUDY_ESTIMANDS,
    estimators as estimators,
)


def classifiers() -> Mapping[str, BuiltInMethod]:
    """Loaded on first use, since the model takes half a second to import."""
    from samgep.simulations.methods._classifiers import CLASSIFIERS

    return CLASSIFIERS
