"""A fitted model as tables."""

from dataclasses import astuple, dataclass

import numpy as np
import pandas as pd

from samgep.model._fitted import Fitted

SHOWN_FEATURES = 10
NOT_VALIDATED = (
    "No chart has been reviewed, so this model only ranks periods by the main codes and what goes with them. "
    "It is not validated, and the level of its probabilities is an assumption."
)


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


def summarise(fitted: Fitted) -> Summary:
    blend, encoding = fitted.blend, fitted.encoding
    coefficients = [
        (name, *row)
        for name, member in blend.members.items()
        for row in member.coefficients(encoding.covariate_terms)
    ]
    settings = [("period", encoding.clock.period, "commonest step in time"), *map(astuple, blend.settings)]
    return Summary(
        _description(fitted),
        pd.DataFrame(
            map(astuple, fitted.scores or ()), columns=["member", "metric", "estimate", "low", "high"]
        ),
        pd.DataFrame(blend.shares.items(), columns=["member", "weight"]),
        _features(fitted),
        pd.DataFrame(coefficients, columns=["member", "block", "term", "estimate"]),
        pd.DataFrame(settings, columns=["setting", "value", "source"]),
        pd.DataFrame(_convergence(fitted), columns=["part", "converged", "detail"]),
    )


def _description(fitted: Fitted) -> str:
    size, title = fitted.size, "SAMGEP as published" if fitted.published else "SAMGEP"
    lines = [
        f"{title}, {fitted.parameters['phenotype']} phenotype: {size.patients:,} patients, "
        f"{size.rows:,} rows, {len(fitted.encoding.features):,} features.",
        f"Labels: {size.reviewed_patients:,} patients, {size.labelled_rows:,} rows, "
        f"{size.case_rows:,} of them 1."
        if size.labelled_rows
        else NOT_VALIDATED,
    ]
    if size.weighted:
        lines.append("Charts are weighted by the review log.")
    if fitted.encoding.derives_utilization:
        lines.append("Utilization is each patient's mean total count per period.")
    return "\n".join(lines)


def _features(fitted: Fitted) -> pd.DataFrame:
    encoding = fitted.encoding
    logged = "log(1 + count)" if encoding.ceilings is None else "log(1 + count), bounded"
    table = pd.DataFrame(
        {
            "feature": encoding.features,
            "weight": fitted.blend.feature_weights,
            "transform": np.where(encoding.logged, logged, "none"),
        }
    )
    return table.sort_values("weight", key=abs, ascending=False, kind="stable", ignore_index=True)


def _convergence(fitted: Fitted) -> list[tuple[str, bool, str]]:
    blend, rows = fitted.blend, []
    if weights := blend.l1_weights:
        detail = f"{weights.steps} steps; the surrogate is {fitted.encoding.features[weights.surrogate]}"
        rows.append(("feature weights", weights.converged, detail))
    rows += next(filter(None, (member.convergence() for member in blend.members.values())), [])
    if em := blend.em:
        detail = f"stopped after {em.steps} steps; the last moved a probability by up to {em.change:.2g}"
        rows.append(("EM", em.converged, detail if em.steps else "no step was taken"))
    return rows
