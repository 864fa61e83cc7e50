"""A fitted model's predictions, with what must be known before they are trusted."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from samgep._arrays import Bools, Ints
from samgep.data import Cohort
from samgep.model.fitted._codes import Tally
from samgep.model.fitted._fitted import Fitted, check_cohort, parts_of, prediction_table
from samgep.model.fitted._seen import CHART_SUMS, Seen, chart_sum
from samgep.sampling import has_labels


@dataclass(frozen=True)
class Request:
    """The options of `SAMGEP.predict`."""

    given_labels: bool = False
    past_only: bool = False
    member: str | None = None
    allow_absent_codes: bool = False


@dataclass(frozen=True)
class Findings:
    """What a block of patients adds to the checks, which are made once on all the blocks.

    `matches` has a row for each of `seen_by(fitted)`, and a column for each patient.
    """

    tally: Tally
    matches: Ints
    labelled: Bools
    chart_sum: int
    columns: tuple[str, ...]

    @classmethod
    def of(cls, fitted: Fitted, aligned: Cohort, columns: tuple[str, ...]) -> "Findings":
        labelled = has_labels(aligned)
        matches = [seen.matches(aligned, labelled) for seen in seen_by(fitted)]
        return cls(
            Tally.of(aligned),
            np.array(matches, np.uint8).reshape(-1, len(labelled)),
            labelled,
            chart_sum(aligned),
            columns,
        )

    @classmethod
    def joined(cls, blocks: list["Findings"]) -> "Findings":
        first, *others = blocks
        return cls(
            sum((block.tally for block in others), first.tally),
            np.hstack([block.matches for block in blocks]),
            np.concatenate([block.labelled for block in blocks]),
            sum(block.chart_sum for block in blocks) % CHART_SUMS,
            first.columns,
        )

    def recognised(self, fitted: Fitted) -> Bools:
        """Marks of the patients whose labels went into the fit, and then into any recalibration."""
        pairs = zip(seen_by(fitted), self.matches, strict=True)
        found = [
            (matches & seen.convincing(matches) > 0) | (self.labelled & (seen.charts == self.chart_sum))
            for seen, matches in pairs
        ]
        if fitted.seen is None:
            # Format 1 has only the size of its training table to go by.
            size, ours = fitted.size, (self.tally.patients, self.tally.rows, self.labelled.sum())
            found.insert(0, self.labelled & (ours == (size.patients, size.rows, size.reviewed_patients)))
        return np.array(found)

    def check(self, fitted: Fitted, request: Request) -> Bools:
        """Refuse a cohort whose codes are missing, and say which patients are in-sample."""
        if not request.allow_absent_codes:
            fitted.codes.refuse_vanished(self.tally, self.columns)
        return self.recognised(fitted).any(axis=0) | (self.labelled & request.given_labels)


def seen_by(fitted: Fitted) -> list[Seen]:
    """The training charts, and then any that recalibrated the model."""
    return [seen for seen in (fitted.seen, fitted.site and fitted.site.seen) if seen]


def examine(fitted: Fitted, cohort: Cohort, allow_absent_codes: bool = False) -> Findings:
    check_cohort(cohort)
    parts = (fitted.codes.aligned(part, allow_absent_codes) for part, _ in parts_of(cohort))
    return Findings.joined([Findings.of(fitted, part, cohort.features) for part in parts])


def score(fitted: Fitted, cohort: Cohort, request: Request) -> tuple[pd.DataFrame, Findings]:
    """The predictions for one block of patients, not yet checked."""
    check_cohort(cohort)
    outputs, findings = [], []
    for part, _ in parts_of(cohort):
        aligned = fitted.codes.aligned(part, request.allow_absent_codes)
        records = fitted.records(aligned, request.given_labels, request.past_only)
        outputs.append(fitted.blend.outputs(records, request.past_only, request.member))
        findings.append(Findings.of(fitted, aligned, cohort.features))
    return prediction_table(cohort, np.concatenate(outputs)), Findings.joined(findings)


def predict(fitted: Fitted, cohort: Cohort, request: Request) -> pd.DataFrame:
    table, findings = score(fitted, cohort, request)
    in_sample = findings.check(fitted, request)
    return table.assign(**flags(fitted, in_sample.any(), in_sample[row_patients(cohort)]))


def flags(fitted: Fitted, any_in_sample: bool | np.bool_, in_sample: Bools) -> dict[str, Bools]:
    """The columns that a table has only when there is something to warn of."""
    columns = {"in_sample": in_sample} if any_in_sample else {}
    return columns if fitted.validated else columns | {"validated": np.zeros(len(in_sample), dtype=bool)}


def row_patients(cohort: Cohort) -> Ints:
    """Each row's position in `cohort.patients`, in the input's order."""
    return cohort.table(position=cohort.row_patient)["position"].to_numpy()
