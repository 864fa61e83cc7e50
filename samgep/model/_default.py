"""The default fit: cross-fitted and calibrated members, and a blend that guards them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from samgep.model._blend import Blend, Setting
from samgep.model.members import (
    Background,
    Candidate,
    Forest,
    GaussianProcess,
    Problem,
    Records,
    Training,
    blend_share,
    fit_embedded,
    fit_semi_supervised,
    fit_supervised,
)


@dataclass(frozen=True)
class Entry:
    """How a member is fitted. Before the labels speak, it takes about `share` of the blend of the members
    before it, give or take `spread`.
    """

    fit: Callable[[Training], Candidate]
    share: float
    spread: float


# Members are fitted, and join the blend, in this order.
MEMBERS = {
    "supervised": Entry(fit_supervised, share=1.0, spread=0.0),
    "semi_supervised": Entry(fit_semi_supervised, share=0.4, spread=1.0),
    "embedded": Entry(fit_embedded, share=0.0, spread=0.2),
    "forest": Entry(Forest.fit, share=0.5, spread=0.5),
}


@dataclass(frozen=True)
class Default:
    """What stays the same whichever labels are known."""

    problem: Problem
    background: Background

    @classmethod
    def of(cls, problem: Problem, records: Records) -> "Default":
        return cls(problem, Background.of(records))

    def fit(self, records: Records, rng: np.random.Generator) -> Blend:
        training = Training(self.problem, self.background, records, rng)
        candidates = {name: entry.fit(training) for name, entry in MEMBERS.items()}
        supervised = candidates["supervised"].member
        assert isinstance(supervised, GaussianProcess)
        return Blend(
            members={name: candidate.member for name, candidate in candidates.items()},
            shares=_shares(training, candidates),
            feature_weights=supervised.projection.loadings[:, 0],
            settings=(Setting("feature_autocorrelation", self.background.autocorrelation, "all patients"),),
            em=candidates["semi_supervised"].em,
        )

    def own_generator(self, records: Records, rng: np.random.Generator) -> np.random.Generator:
        return rng.spawn(1)[0]


def _shares(training: Training, candidates: dict[str, Candidate]) -> dict[str, float]:
    nobody = np.zeros(training.reviewed.n_patients, dtype=bool)
    held_out = training.reviewed.without_labels_of(~np.any([nobody, *training.folds], axis=0))
    first, *others = candidates
    shares, blended = {first: 1.0}, candidates[first].held_out
    for name in others:
        entry, probability = MEMBERS[name], candidates[name].held_out
        share = blend_share(held_out, blended, probability, entry.share, entry.spread)
        shares = {other: (1 - share) * weight for other, weight in shares.items()} | {name: share}
        blended = blended + share * (probability - blended)
    return shares
