"""Predictions for every patient by a refit that did not see that patient's labels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from samgep._arrays import Bools
from samgep._errors import InputError
from samgep._progress import quiet, track
from samgep.chain import Posterior
from samgep.model._blend import Blend
from samgep.model._default import Default
from samgep.model._paper import Paper
from samgep.model._records import Records
from samgep.model._threads import one_thread

FOLDS = 5


@dataclass(frozen=True)
class CrossFit:
    method: Default | Paper
    records: Records
    seed: int

    @cached_property
    def refits(self) -> list[tuple[Bools, Blend]]:
        """Each fold with its model. A fold is left out if the other labels are all of one class."""
        records, rng = self.records, np.random.default_rng([self.seed, 1])
        # Folds are blind to the labels' values, so that reviewed and unreviewed patients are treated alike.
        order = rng.permutation(records.n_patients)
        fold = np.argsort(order[np.argsort(~records.reviewed[order], kind="stable")]) % FOLDS
        refits = []
        for number in track(range(fold.max() + 1), "Cross-validation"):
            training = records.without_labels_of(fold == number)
            if training.has_both_classes:
                with quiet(), one_thread():
                    refits.append((fold == number, self.method.fit(training, rng)))
        return refits

    @property
    def covered(self) -> Bools:
        """The patients who have a refit."""
        return np.any([np.zeros(self.records.n_patients, bool), *(fold for fold, _ in self.refits)], axis=0)

    def posterior(self, patients: Bools, member: str | None = None) -> Posterior:
        if not self.covered[patients].all():
            raise InputError(
                "Too few reviewed patients have the event, or lack it, to predict each patient "
                "from the other charts. Review more charts."
            )
        blind = self.records.without_labels_of(patients).of_patients(patients)
        members = 1 if member else len(self.refits[0][1].members)
        steps, weights = np.zeros((members, blind.n_rows, 2)), np.zeros((members, blind.n_patients))
        for fold, blend in self.refits:
            if (own := fold[patients]).any():
                with one_thread():
                    part = blend.posterior(blind.of_patients(own), member)
                steps[: len(part.steps), blind.rows_of(own)] = part.steps
                weights[: len(part.steps), own] = part.weights
        return Posterior(blind.offsets, steps, weights)
