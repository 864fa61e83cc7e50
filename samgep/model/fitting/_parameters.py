"""scikit-learn's conventions for an estimator's settings.

Its `BaseEstimator` is not used, because importing it takes longer than most predictions do.
"""

import inspect
from typing import Any, Self

from samgep._errors import InputError, listed


class Parameters:
    """Each argument of `__init__` is kept, unchanged, in the attribute of the same name."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The settings by name, as in scikit-learn. None of them is an estimator, so `deep` has no effect."""
        return {name: getattr(self, name) for name in sorted(inspect.signature(type(self)).parameters)}

    def set_params(self, **settings: Any) -> Self:
        """Change settings by name, as in scikit-learn, and return the estimator."""
        if unknown := settings.keys() - self.get_params().keys():
            raise InputError(
                f"There is no setting {listed(unknown)}; choose from {listed(self.get_params(), 9)}."
            )
        vars(self).update(settings)
        return self

    def __repr__(self) -> str:
        changed = [
            f"{name}={getattr(self, name)!r}"
            for name, parameter in inspect.signature(type(self)).parameters.items()
            if repr(getattr(self, name)) != repr(parameter.default)
        ]
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        return Tags(estimator_type=None, target_tags=TargetTags(required=False))
