"""A fitted model as tables."""

from dataclasses import astuple, dataclass
from itertools import chain

import numpy as np
import pandas as pd

from samgep._arrays import Floats
from samgep.model._blend import Blend
from samgep.model._cross_fit import CrossFit
from samgep.model._emission import emission_terms
from samgep.model._encoding import Encoding
from samgep.model._mgp import MGP
from samgep.stats import TAILS, Ranking, ratio, times_drawn

SHOWN_FEATURES = 10


@dataclass(frozen=True)
class Size:
    patients: int
    rows: int
    reviewed_patients: int
    labelled_rows: int
    case_rows: int


@dataclass(frozen=True)
class Score:
    member: str
    metric: str
    estimate: float
    low: float
    high: float


@dataclass(frozen=True)
class Summary:
    """What a model was fitted on, what it found and how good it is. `print` shows the main tables.

    Attributes:
        description: The method, phenotype and cohort, in words.
        performance: `member, metric, estimate, low, high`: cross-validated over reviewed patients,
            tuning included, with 95% bootstrap intervals.
        members: `member, weight`: the shares of the blend.
        feature_weights: `feature, weight, transform`, largest in size first.
        coefficients: `member, block, term, estimate`. Time is in periods.
        tuning: `setting, value, source`.
        convergence: `part, converged, detail`.
    """

    description: str
    performance: pd.DataFrame
    members: pd.DataFrame
    feature_weights: pd.DataFrame
    coefficients: pd.DataFrame
    tuning: pd.DataFrame
    convergence: pd.DataFrame

    def __repr__(self) -> str:
        scores, coefficients = self.performance, self.coefficients
        aucs = scores[scores["metric"] == "auc"].set_index("member")["estimate"]
        states = coefficients["block"].isin(["initial", "transition"]) & (
            coefficients["member"] == "supervised"
        )
        tables = {
            "Cross-validated performance, with 95% intervals": scores[scores["member"] == "blend"].iloc[
                :, 1:
            ],
            "Members": self.members.assign(auc=self.members["member"].map(aucs)),
            "Largest feature weights": self.feature_weights.head(SHOWN_FEATURES),
            "State coefficients (log odds)": coefficients[states].iloc[:, 1:],
            "Tuning": self.tuning,
            "Convergence": self.convergence,
        }
        sections = [
            f"{title}\n"
            + (table.to_string(index=False, float_format="{:.3f}".format) if len(table) else "too few labels")
            for title, table in tables.items()
        ]
        return "\n\n".join([self.description, *sections])


def summarise(title: str, encoding: Encoding, blend: Blend, size: Size, scores: tuple[Score, ...]) -> Summary:
    description = (
        f"{title}: {size.patients:,} patients, {size.rows:,} rows, {len(encoding.features):,} features.\n"
        f"Labels: {size.reviewed_patients:,} patients, {size.labelled_rows:,} rows, "
        f"{size.case_rows:,} of them 1."
    )
    if encoding.derives_utilization:
        description += "\nUtilization is each patient's mean total count per period."
    logged = "log(1 + count)" if encoding.ceilings is None else "log(1 + count), bounded"
    weights = pd.DataFrame(
        {
            "feature": encoding.features,
            "weight": blend.feature_weights,
            "transform": np.where(encoding.logged, logged, "none"),
        }
    )
    mgps = {name: member for name, member in blend.members.items() if isinstance(member, MGP)}
    coefficients = [
        (name, *row)
        for name, member in mgps.items()
        for row in _coefficients(member, encoding.covariate_terms)
    ]
    settings = [("period", encoding.clock.period, "commonest step in time"), *map(astuple, blend.settings)]
    return Summary(
        description,
        pd.DataFrame(map(astuple, scores), columns=["member", "metric", "estimate", "low", "high"]),
        pd.DataFrame(blend.shares.items(), columns=["member", "weight"]),
        weights.sort_values("weight", key=abs, ascending=False, kind="stable", ignore_index=True),
        pd.DataFrame(coefficients, columns=["member", "block", "term", "estimate"]),
        pd.DataFrame(settings, columns=["setting", "value", "source"]),
        pd.DataFrame(
            _convergence(blend, mgps["supervised"], encoding), columns=["part", "converged", "detail"]
        ),
    )


def _coefficients(member: MGP, covariates: list[str]) -> list[tuple[str, str, float]]:
    states, emission = member.states, member.emission
    blocks = {
        "initial": (states.form.initial_terms(covariates), states.initial.coefficients),
        "transition": (states.form.transition_terms(covariates), states.transition.coefficients),
        "calibration": (["scale", "shift"], np.array([member.scale, member.shift])),
    }
    gls = emission.gls
    for number, values in enumerate(
        np.c_[gls.coefficients, gls.sigma, gls.power, emission.autocorrelation], 1
    ):
        blocks[f"emission_{number}"] = (
            [*emission_terms(covariates), "sigma", "power", "autocorrelation"],
            values,
        )
    return [(block, *pair) for block, columns in blocks.items() for pair in zip(*columns, strict=True)]


def _convergence(blend: Blend, supervised: MGP, encoding: Encoding) -> list[tuple[str, bool, str]]:
    rows = []
    if weights := blend.l1_weights:
        detail = f"{weights.steps} steps; the surrogate is {encoding.features[weights.surrogate]}"
        rows.append(("feature weights", weights.converged, detail))
    for name, fit in (("initial", supervised.states.initial), ("transition", supervised.states.transition)):
        rows.append(
            (name, fit.converged, f"separated; smoothed by {fit.smoothing:.3f}" if fit.smoothing else "")
        )
    gls, em = supervised.emission.gls, blend.em
    rows.append(("emission", bool(gls.converged.all()), "at a bound" if gls.at_bound.any() else ""))
    detail = f"stopped after {em.steps} steps; the last moved a probability by up to {em.change:.2g}"
    return [*rows, ("EM", em.converged, detail if em.steps else "no step was taken")]


def cross_validated_scores(cross_fit: CrossFit) -> tuple[Score, ...]:
    """Empty where the labels are too few to hold any out."""
    patients = cross_fit.records.reviewed
    if not cross_fit.covered[patients].all():
        return ()
    records = cross_fit.records.of_patients(patients)
    known, count = records.is_labelled, records.n_patients
    labels, patient = records.labels[known], records.row_patient[known]
    rows = np.bincount(patient, minlength=count)
    scores = []
    for member in (None, *cross_fit.refits[0][1].members):
        probability = cross_fit.posterior(patients, member).probability[known]
        ranking = Ranking(labels, probability, patient, count)
        errors = np.bincount(patient, (probability - labels) ** 2, count)
        weightings = chain([np.ones((count, 1))], times_drawn(count, int(labels.sum()), cross_fit.seed))
        table = np.hstack([(*ranking.areas(w), ratio(errors @ w, rows @ w)) for w in weightings])
        for metric, values in zip(("auc", "average_precision", "brier"), table, strict=True):
            scores.append(Score(member or "blend", metric, *_with_interval(values)))
    return tuple(scores)


def _with_interval(values: Floats) -> tuple[float, float, float]:
    low, high = np.nanquantile(values[1:], TAILS)
    return float(values[0]), float(low), float(high)
