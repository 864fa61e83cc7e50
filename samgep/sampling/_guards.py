"""The ways in which reviewed charts fail to stand for the rest, each with its message."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import special

from samgep._arrays import Bools, Floats
from samgep._errors import InputError
from samgep.data import Cohort
from samgep.sampling._rounds import Round
from samgep.sampling._selection import Columns as Columns, differing_trait, scaled

if TYPE_CHECKING:
    from samgep.sampling._design import RowPredictions

# The chance that one test refuses an honest study. Together they stay well under 1 in 200.
FALSE_ALARM = 2e-4
# Selection shows most plainly in the predictions, so their tests get more of that allowance.
FALSE_ALARM_OF_PREDICTIONS = 5e-4
# Predictions by folds differ a little from one fit's, which does no harm. Smaller shifts are let pass.
HARMLESS_SHIFT, HARMLESS_SHARPENING = 0.05, 0.1
FEWEST_SKIPPED, SKIPPED_SHARE = 3, 0.1
# A feature this close to the labels is suspect on less evidence than one of a thousand others.
COPY_CORRELATION, FALSE_ALARM_OF_COPY = 0.9, 0.02
PREDICTS_LABELS = 0.5
EVER = "predicted chance of an event"

LIST_EVERY_CHART = "Label the charts without an event too: in a review sheet, give each a row without a date."


def recorded_traits(cohort: Cohort) -> pd.DataFrame:
    """What is known of every patient without a model."""
    periods = np.diff(cohort.offsets)
    use = cohort.counts.sum(axis=1) if cohort.utilization is None else cohort.utilization
    traits = cohort.baseline.rename(columns=lambda name: f"covariate {name!r}").reset_index(drop=True)
    traits["length of record"] = periods
    traits["healthcare utilization"] = np.add.reduceat(use, cohort.offsets[:-1]) / periods
    if (timeline := getattr(cohort, "timeline", None)) is not None:
        traits["reason for exit"] = np.asarray(timeline.exit)
    return traits


def predicted_traits(cohort: Cohort, predictions: "RowPredictions") -> pd.DataFrame:
    highest = np.maximum.reduceat(predictions.probability, cohort.offsets[:-1])
    ever = predictions.cumulative_probability[cohort.offsets[1:] - 1]
    return pd.DataFrame({EVER: ever, "highest predicted probability": highest})


def feature_columns(cohort: Cohort, weights: Floats) -> Columns:
    return Columns.of_features(cohort, weights > 0)


def refuse_faulty_rounds(rounds: list[Round], had_event: Bools) -> None:
    begun = [each for each in rounds if each.read.any()]
    for each in rounds:
        if len(each.read) and not each.read.any() and begun and each.number < begun[-1].number:
            raise InputError(
                f"No chart of review round {each.number} has a label, though later rounds do. "
                "Add that round's labels."
            )
    if rounds and not any(each.stands_for_others for each in rounds):
        for each in begun:
            if not each.covers and not each.hand_picked:
                raise InputError(
                    f"Round {each.number} of the review log was drawn from another set of "
                    f"{each.frame_size:,} patients than this table's {len(had_event):,}, so some of these "
                    "had no chance of review. Use the table that it was drawn from, or draw a further round "
                    "from this one with `samgep review`. For a design of your own, give the number of "
                    "patients that it drew from in a column frame_size."
                )
        raise InputError(
            "No chart that was drawn at random has a label yet. Add the labels of the charts in the "
            "review log, or draw some with `samgep review`."
        )
    for each in begun:
        many = each.skipped >= max(FEWEST_SKIPPED, SKIPPED_SHARE * len(each.read))
        if many and each.read.sum() >= FEWEST_SKIPPED and had_event[each.positions[each.read]].all():
            raise InputError(
                f"All {each.read.sum()} labelled charts of review round {each.number} have an event, and "
                f"its other {(~each.read).sum():,} have no labels, so the charts that were read are not a "
                f"random sample. {LIST_EVERY_CHART}"
            )


def refuse_label_copies(cohort: Cohort, features: Columns, weights: Floats) -> None:
    """A feature that follows the labels, and has one value for every patient whose chart was not read."""
    labelled = ~np.isnan(cohort.labels)
    counts, labels = cohort.counts[labelled], cohort.labels[labelled]
    covariance = (labels - labels.mean()) @ counts / len(labels)
    spread = np.sqrt(np.maximum((counts**2).mean(axis=0) - counts.mean(axis=0) ** 2, 0) * labels.var())
    closeness = np.abs(covariance) / np.where(spread > 0, spread, np.inf)
    suspects = np.flatnonzero(closeness >= PREDICTS_LABELS)
    if not len(suspects):
        return
    chances = features.chance(scaled(weights))
    unread = ~np.logical_or.reduceat(labelled, cohort.offsets[:-1])
    for column in suspects:
        values = cohort.counts[:, [column]].toarray()[unread[cohort.row_patient]]
        limit = FALSE_ALARM_OF_COPY if closeness[column] >= COPY_CORRELATION else FALSE_ALARM
        if np.ptp(values) == 0 and chances[column] < limit:
            raise InputError(
                f"Feature {cohort.features[column]!r} follows the labels, and is {values[0, 0]:g} for every "
                "patient whose chart was not reviewed. It is a copy of the labels, or came from the review "
                "itself, and says nothing of the other patients. Drop that column."
            )


def refuse_wrong_total(rounds: list[Round], weights: Floats) -> None:
    """Inverse probabilities add up to about the number of patients, if the log is this table's."""
    if not rounds:
        return
    patients = len(weights)
    # A log may list every patient's probability, and a round may have lost rows that were never read.
    listed_all = len(rounds) == 1 and len(rounds[0].read) == patients and not rounds[0].read.all()
    if listed_all or all(each.frame_size == patients and each.sketched for each in rounds):
        return
    variance = weights @ np.maximum(weights - 1, 0) * max(patients / weights.sum(), 1)
    if (weights.sum() - patients) ** 2 > special.ndtri(FALSE_ALARM / 2) ** 2 * variance + 1:
        raise InputError(
            f"By their probabilities, the charts in the review log stand for about {weights.sum():,.0f} "
            f"patients, but this table has {patients:,}. Use the table that they were drawn from, with its "
            "unreviewed patients, or correct the probabilities."
        )


def selected_in(cohort: Cohort, traits: pd.DataFrame, features: Columns, weights: Floats) -> str | None:
    """The trait or feature in which the weighted charts differ from the cohort beyond chance."""
    if len(cohort.features) and not weights.all():
        chances = features.chance(scaled(weights))
        worst = f"feature {cohort.features[np.argmin(chances)]!r}"
        feature = worst if chances.min() * len(chances) < FALSE_ALARM else None
    else:
        feature = None
    return differing_trait(traits, weights, FALSE_ALARM) or feature


def refuse_selection(
    cohort: Cohort, traits: pd.DataFrame, features: Columns, weights: Floats, rounds: list[Round]
) -> None:
    if trait := selected_in(cohort, traits, features, weights):
        raise _not_random("the cohort", trait, rounds)


def refuse_selected_group(traits: pd.DataFrame, weights: Floats, rounds: list[Round], name: str) -> None:
    if trait := differing_trait(traits, weights, FALSE_ALARM / 4):
        raise _not_random(name, trait, rounds)


def refuse_predicted_selection(
    predicted: pd.DataFrame, had_event: Bools, weights: Floats, rounds: list[Round]
) -> None:
    reviewed, expected = weights > 0, predicted[EVER].mean()
    read_to_order = rounds and not any(each.skipped or each.number == 0 for each in rounds)
    if (
        had_event[reviewed].all()
        and not read_to_order
        and expected ** reviewed.sum() < FALSE_ALARM_OF_PREDICTIONS
    ):
        raise InputError(
            f"All {reviewed.sum():,} reviewed charts have an event, though the predictions expect one in "
            f"{expected:.0%} of patients, so they are not a random sample. {LIST_EVERY_CHART}"
        )
    means = predicted.mean()
    shifted = (weights @ predicted / weights.sum() - means).abs() > HARMLESS_SHIFT * np.minimum(
        means, 1 - means
    )
    if shifted.any() and (trait := differing_trait(predicted, weights, FALSE_ALARM_OF_PREDICTIONS)):
        raise _not_random("the cohort", trait, rounds)


def refuse_in_sample(cohort: Cohort, probability: Floats, weights: Floats) -> None:
    """A classifier is surer of the patients that it was trained on than of any others."""
    doubt = np.add.reduceat(probability * (1 - probability), cohort.offsets[:-1]) / np.diff(cohort.offsets)
    unread = weights == 0
    if not unread.any() or unread.all() or np.isnan(doubt).any():
        return
    surer = np.average(doubt, weights=weights) < (1 - HARMLESS_SHARPENING) * doubt[unread].mean()
    if surer and differing_trait(pd.DataFrame({"doubt": doubt}), weights, FALSE_ALARM):
        raise InputError(
            "The predictions are far surer for the reviewed patients than for the others. Either they are "
            "in-sample, made with those patients' own labels, or the charts are not a random sample. Give "
            "held-out predictions: each patient's from a fit without that patient, as by cross-validation."
        )


def events_differ(had_event: Bools, weights: Floats, other_weights: Floats) -> bool:
    """Whether two weighted samples differ beyond chance in their share of patients with an event."""
    shares = [np.average(had_event, weights=each) for each in (weights, other_weights)]
    sizes = [each.sum() ** 2 / (each @ each) for each in (weights, other_weights)]
    # On the arcsine scale a share's variance is 1 / (4 n), however rare the event.
    gap = np.ptp(np.arcsin(np.sqrt(np.clip(shares, 0, 1))))
    return bool(2 * special.ndtr(-2 * gap / np.sqrt(1 / sizes[0] + 1 / sizes[1])) < FALSE_ALARM)


def _not_random(name: str, trait: str, rounds: list[Round]) -> InputError:
    unread = sum((~each.read).sum() for each in rounds if each.read.any())
    if not rounds:
        remedy = (
            "Give each chart's probability of review in a review log, or draw a fresh sample with "
            "`samgep review`."
        )
    elif unread:
        remedy = (
            f"{unread:,} charts in the review log have no labels: read them too, and label those without "
            "an event."
        )
    else:
        remedy = (
            "They were weighted by the review log: check that it was drawn from this table, and that "
            "its probabilities are right. Give round 0 a probability of 1 if it was picked by hand."
        )
    if trait.startswith("feature"):
        remedy += " If that column came from the review itself, drop it."
    return InputError(
        f"In {name}, the reviewed patients differ from the others in {trait}, so they are not a random "
        f"sample. {remedy}"
    )
