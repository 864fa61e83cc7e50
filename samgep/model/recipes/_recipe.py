"""What the two ways of fitting have in common."""

from typing import Protocol

import numpy as np

from samgep.model.fitted import Blend
from samgep.model.members import Records


class Recipe(Protocol):
    """A way to fit a blend, with everything settled that does not depend on which labels are known."""

    def fit(self, records: Records, rng: np.random.Generator) -> Blend: ...

    def own_generator(self, records: Records, rng: np.random.Generator) -> np.random.Generator:
        """A generator from `rng` for one fit to `records`, so that several fits can run at once."""
