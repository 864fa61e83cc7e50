"""The published fit: L1 weights, a supervised and a semi-supervised MGP, and their blend."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from samgep._arrays import Bools, Floats
from samgep._progress import track
from samgep.model._blend import Blend, Setting
from samgep.model._em import EStep, run_em
from samgep.model._emission import Emission, Series
from samgep.model._mgp import MGP, Projection
from samgep.model._records import Records
from samgep.model._states import StateForm, States
from samgep.model._weights import Contrast, L1Weights, fit_l1_weights
from samgep.stats import auc

FOLDS = 5
EM_STEPS = 10
# Cross-validation runs its EM on this many unlabelled rows; the final fit has them all.
TUNING_ROWS = 10_000
# The first of each wins a tie, and stands when the labels are too few to split.
GRIDS = {
    "l1": (0.05, 0.002, 0.01, 0.25),
    "ar_scale": (0.25, 0.0, 0.5, 0.75, 1.0),
    "blend": (0.5, 0.0, 0.25, 0.75, 1.0),
}


@dataclass(frozen=True)
class Paper:
    """What stays the same whichever labels are known. A setting that is `given` as None is tuned."""

    vectors: Floats
    form: StateForm
    e_step: EStep
    surrogate: int | None
    given: dict[str, float | None]

    def fit(self, records: Records, rng: np.random.Generator) -> Blend:
        given = self.given
        grids = {name: GRIDS[name] if value is None else (value,) for name, value in given.items()}
        reviewed = records.of_patients(records.reviewed)
        folds = reviewed.folds(FOLDS, rng) if None in given.values() else []
        chosen = {name: grid[0] for name, grid in grids.items()}
        if folds:
            pool = records.sample_patients(~records.reviewed, TUNING_ROWS, rng)
            chosen = self._tune(reviewed, records.of_patients(pool) if pool.any() else None, folds, grids)
        supervised, weights = self._supervised(reviewed, chosen["l1"])
        supervised = _with_ar_scale(supervised, chosen["ar_scale"])
        semi_supervised, em = run_em(supervised, records, self.e_step, EM_STEPS, full=True)
        tuned = "cross-validation" if folds else "default"
        settings = [Setting(name, chosen[name], tuned if given[name] is None else "given") for name in given]
        return Blend(
            {"supervised": supervised, "semi_supervised": semi_supervised},
            {"supervised": 1 - chosen["blend"], "semi_supervised": chosen["blend"]},
            weights.values,
            tuple(settings),
            em,
            weights,
        )

    def _supervised(self, records: Records, l1: float) -> tuple[MGP, L1Weights]:
        weights = fit_l1_weights(Contrast.of(records), self.vectors, l1, self.surrogate)
        projection = Projection.plain(weights.values[:, None] * self.vectors)
        series = Series.labelled(records, projection.scores(records), full=True)
        emission = Emission.of(series.fit(), series)
        return MGP(projection, States.fit(self.form, records), emission, self.e_step == "window"), weights

    def _tune(
        self, reviewed: Records, pool: Records | None, folds: list[Bools], grids: dict[str, tuple[float, ...]]
    ) -> dict[str, float]:
        """By held-out AUC: `l1` and `ar_scale` on the supervised MGP, and then `blend`."""
        trainings = [reviewed.of_patients(~fold) for fold in folds]
        tests = [reviewed.without_labels_of(fold).of_patients(fold) for fold in folds]
        labels = np.concatenate([reviewed.labels[reviewed.rows_of(fold)] for fold in folds])
        known = ~np.isnan(labels)

        def held_out(members: list[MGP]) -> Floats:
            pairs = zip(members, tests, strict=True)
            return np.concatenate([member.posterior(test).probability for member, test in pairs])[known]

        def quality(probability: Floats) -> float:
            return float(np.nan_to_num(auc(labels[known], probability)))

        fitted = {
            l1: [self._supervised(training, l1)[0] for training in trainings]
            for l1 in track(grids["l1"], "Tuning the weights")
        }
        candidates = {
            (l1, ar_scale): [_with_ar_scale(member, ar_scale) for member in fitted[l1]]
            for l1, ar_scale in product(grids["l1"], grids["ar_scale"])
        }
        l1, ar_scale = max(candidates, key=lambda pair: quality(held_out(candidates[pair])))
        blend = grids["blend"][0]
        if len(grids["blend"]) > 1:
            members = candidates[l1, ar_scale]
            refitted = [
                run_em(member, training.followed_by(pool) if pool else training, self.e_step, EM_STEPS, True)[
                    0
                ]
                for member, training in zip(track(members, "Tuning the blend"), trainings, strict=True)
            ]
            before, after = held_out(members), held_out(refitted)
            blend = max(grids["blend"], key=lambda share: quality(before + share * (after - before)))
        return {"l1": l1, "ar_scale": ar_scale, "blend": blend}


def _with_ar_scale(member: MGP, ar_scale: float) -> MGP:
    emission = replace(member.emission, autocorrelation=ar_scale * member.emission.autocorrelation)
    return replace(member, emission=emission)
