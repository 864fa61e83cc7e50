"""The default fit: shrunk weights, cross-fitted and calibrated members, and a blend that guards them."""

from dataclasses import dataclass, replace

import numpy as np

from samgep._arrays import Bools, Floats
from samgep._progress import track
from samgep.chain import Chain
from samgep.model._blend import Blend, Member, Setting
from samgep.model._calibration import blend_share, calibrate
from samgep.model._discriminant import Background, Prior, Signal
from samgep.model._em import Convergence, EStep, run_em
from samgep.model._emission import Emission, Series
from samgep.model._forest_chain import ForestChain
from samgep.model._mgp import MGP, Projection
from samgep.model._records import Records
from samgep.model._states import StateForm, States

FOLDS = 5
STATE_RIDGE = 50.0
EMBEDDED_DIMENSIONS = 3
# EM is stopped early and tempered: run on, it follows the skew of the counts rather than the phenotype.
EM_STEPS = 3
EM_ROWS = 20_000
UNLABELLED_WORTH = 10.0
# The scale and the shift of an MGP's evidence.
CALIBRATION_CENTRE = np.array([1.0, 0.0])
CALIBRATION_PRECISION = np.array([20.0, 5.0])
# Members join the blend in this order. Before the labels speak, a share is about this, give or take that.
SHARE_PRIORS = {"semi_supervised": (0.4, 1.0), "embedded": (0.0, 0.2), "forest": (0.5, 0.5)}


@dataclass(frozen=True)
class _Split:
    """The discriminant of the reviewed patients who are not `held_out`."""

    held_out: Bools
    training: Records
    states: States
    signal: Signal
    prior: Prior
    weights: Floats


@dataclass(frozen=True)
class Default:
    """What stays the same whichever labels are known."""

    vectors: Floats
    form: StateForm
    e_step: EStep
    background: Background

    def fit(self, records: Records, rng: np.random.Generator) -> Blend:
        reviewed = records.of_patients(records.reviewed)
        # The last split holds nobody out: its members are the ones that are kept.
        groups = [*reviewed.folds(FOLDS, rng), np.zeros(reviewed.n_patients, dtype=bool)]
        splits = [self._split(reviewed, group) for group in track(groups, "Feature weights")]
        embedded = self.vectors[:, :EMBEDDED_DIMENSIONS]
        fitted = {
            name: _fit_mgps(
                reviewed, splits, [self.background.projection(s.weights, extra) for s in splits], full
            )
            for name, extra, full in [("supervised", None, False), ("embedded", embedded, True)]
        }
        fitted["semi_supervised"], em = fitted["supervised"], Convergence.after(0, 0.0)
        pool = records.sample_patients(~records.reviewed, EM_ROWS, rng)
        if pool.any():
            fitted["semi_supervised"], em = self._em(
                reviewed, splits, fitted["supervised"], records.of_patients(pool)
            )

        members: dict[str, Member] = {name: mgps[-1] for name, mgps in fitted.items()}
        held_out = {name: _held_out(reviewed, splits, mgps) for name, mgps in fitted.items()}
        members["forest"], held_out["forest"] = ForestChain.fit(reviewed, self.vectors, self.form.onset, rng)
        shares = _shares(reviewed.without_labels_of(~np.any(groups, axis=0)), held_out)
        return Blend(
            {name: members[name] for name in shares},
            shares,
            fitted["supervised"][-1].projection.loadings[:, 0],
            (Setting("feature_memory", self.background.memory, "all patients"),),
            em,
            None,
        )

    def _split(self, reviewed: Records, held_out: Bools) -> _Split:
        training = reviewed.of_patients(~held_out)
        signal = self.background.signal(training.labelled_rows())
        prior = Prior.fit(self.background, signal, self.vectors)
        weights = prior.weights(self.background, signal.difference, signal.information)
        return _Split(held_out, training, States.fit(self.form, training), signal, prior, weights)

    def _em(
        self, reviewed: Records, splits: list[_Split], supervised: list[MGP], unlabelled: Records
    ) -> tuple[list[MGP], Convergence]:
        runs = [
            self._em_weights(part, member, unlabelled)
            for part, member in zip(track(splits, "EM"), supervised, strict=True)
        ]
        members = _fit_mgps(reviewed, splits, [projection for projection, _ in runs], False)
        if self.e_step == "window":
            return members, runs[-1][1]
        refits = [
            _em_parameters(part, member, unlabelled) for part, member in zip(splits, members, strict=True)
        ]
        return [member for member, _ in refits], refits[-1][1]

    def _em_weights(self, part: _Split, member: MGP, unlabelled: Records) -> tuple[Projection, Convergence]:
        """Estimate the difference between the states again, with probabilities for the missing labels."""
        member, signal = replace(member, windowed=self.e_step == "window"), part.signal
        # What the unlabelled rows would be worth, had they been reviewed.
        complete = signal.information * unlabelled.n_rows / part.training.is_labelled.sum()
        worth = min(UNLABELLED_WORTH * signal.information, complete)
        probability, change = member.posterior(unlabelled).probability, 0.0
        for _ in range(EM_STEPS):
            expected = self.background.signal(replace(unlabelled, labels=probability))
            total = signal.information * signal.difference
            total += worth / complete * expected.information * expected.difference
            information = signal.information + worth
            weights = part.prior.weights(self.background, total / information, information)
            member = replace(member, projection=self.background.projection(weights))
            previous, probability = probability, member.posterior(unlabelled).probability
            change = float(np.abs(probability - previous).max())
        return member.projection, Convergence.after(EM_STEPS, change)


def _fit_mgps(
    reviewed: Records, splits: list[_Split], projections: list[Projection], full: bool
) -> list[MGP]:
    """One calibrated MGP for each split, on scores whose weights never saw the patient's labels."""
    scores = _cross_fitted(reviewed, splits, projections)
    members = []
    for part, projection in zip(splits, projections, strict=True):
        own = scores[reviewed.rows_of(~part.held_out)]
        series = Series.labelled(part.training, own, full)
        member = MGP(projection, part.states, Emission.of(series.fit(), series), windowed=False)
        members.append(_calibrated(member, part.training, own))
    return members


def _cross_fitted(reviewed: Records, splits: list[_Split], projections: list[Projection]) -> Floats:
    scores = projections[-1].scores(reviewed)
    for part, projection in zip(splits[:-1], projections, strict=False):
        scores[reviewed.rows_of(part.held_out)] = projection.scores(reviewed.of_patients(part.held_out))
    return scores


def _calibrated(member: MGP, records: Records, scores: Floats) -> MGP:
    steps = member.states.log_potentials(records)
    densities = member.emission.log_densities(records, scores)[:, :2]

    def probability(numbers: Floats) -> Floats:
        return Chain(records.offsets, steps + numbers[0] * densities + [0, numbers[1]]).exact().probability

    scale, shift = calibrate(records, probability, CALIBRATION_CENTRE, CALIBRATION_PRECISION)
    return replace(member, scale=float(scale), shift=float(shift))


def _em_parameters(part: _Split, member: MGP, unlabelled: Records) -> tuple[MGP, Convergence]:
    """Exact EM for the states and the emission, with labelled and unlabelled rows worth half each."""
    records = part.training.followed_by(unlabelled)
    weights = np.where(records.reviewed, 1.0, min(part.training.n_rows / unlabelled.n_rows, 1.0))
    return run_em(member, records, "exact", EM_STEPS, full=False, patient_weights=weights)


def _held_out(reviewed: Records, splits: list[_Split], members: list[MGP]) -> Floats:
    probability, blind = np.zeros(reviewed.n_rows), reviewed.without_labels_of(reviewed.reviewed)
    for part, member in zip(splits[:-1], members, strict=False):
        probability[reviewed.rows_of(part.held_out)] = member.posterior(
            blind.of_patients(part.held_out)
        ).probability
    return probability


def _shares(reviewed: Records, held_out: dict[str, Floats]) -> dict[str, float]:
    shares, blended = {"supervised": 1.0}, held_out["supervised"]
    for name, prior in SHARE_PRIORS.items():
        share = blend_share(reviewed, blended, held_out[name], *prior)
        shares = {other: (1 - share) * weight for other, weight in shares.items()} | {name: share}
        blended = blended + share * (held_out[name] - blended)
    return shares
