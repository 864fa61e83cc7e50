"""Predictions for every patient by a refit that did not see that patient's labels."""

from dataclasses import dataclass

import numpy as np

from samgep._arrays import Ints
from samgep._errors import InputError
from samgep._threads import in_parallel
from samgep.chain import Posterior
from samgep.model.fitted._blend import Blend
from samgep.model.members import Records

FOLDS = 5


@dataclass(frozen=True)
class Refits:
    """One blend for each fold, and the `key` of what they were fitted to.

    There is no blend at all if the labels outside some fold are all of one class.
    """

    key: str
    blends: tuple[Blend, ...]

    def has(self, member: str) -> bool:
        return all(member in blend.named for blend in self.blends)

    def posterior(self, records: Records, fold: Ints, member: str | None = None) -> Posterior:
        """Each patient's, from the blend of their `fold`. Labels are not looked at."""
        if not (blends := self.blends):
            raise InputError(
                "Too few reviewed patients have the event, or lack it, to predict each patient "
                "from the other charts. Review more charts."
            )
        blind = records.without_labels_of(records.reviewed)
        members = max(len(blend.chosen(member)) for blend in blends)
        steps, weights = np.zeros((members, blind.n_rows, 2)), np.zeros((members, blind.n_patients))

        def predict(number: int) -> None:
            own = fold == number
            part = blends[number].posterior(blind.of_patients(own), member)
            steps[: len(part.steps), blind.rows_of(own)] = part.steps
            weights[: len(part.steps), own] = part.weights

        in_parallel(predict, np.unique(fold).tolist(), "Predicting by folds")
        return Posterior(blind.offsets, steps, weights)
