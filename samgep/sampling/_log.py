"""Reading a review log, and matching its patients to a cohort's."""

from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from samgep._arrays import Bools, Floats, Ints
from samgep._errors import InputError, listed
from samgep._files import StrPath
from samgep.data import Cohort, read_table
from samgep.sampling._frame import FRAME_COLUMNS, SKETCH

LogSource: TypeAlias = pd.DataFrame | StrPath
OPTIONAL: dict[str, Any] = {
    "round": "number",
    "frame_drawn": "number",
    "frame_size": "number",
    "frame_sketch": "text",
}
# Probabilities that passed through a spreadsheet may have kept only three digits.
ROUNDING = 0.01


def has_labels(cohort: Cohort) -> Bools:
    """Whether each patient has a label, for any row or for the chart as a whole."""
    return np.logical_or.reduceat(~np.isnan(answers(cohort)), cohort.offsets[:-1])


def has_event(cohort: Cohort) -> Bools:
    """Whether each patient's labels show the phenotype."""
    return np.logical_or.reduceat(answers(cohort) == 1, cohort.offsets[:-1])


def answers(cohort: Cohort) -> Floats:
    """Each row's label, or the one label of the chart that covers it."""
    return cohort.labels if cohort.chart_labels is None else np.fmax(cohort.labels, cohort.chart_labels)


def id_texts(cohort: Cohort) -> pd.Series:
    """Ids spelt by one rule, so that 7, 7.0 and "7" compare equal."""
    return read_table(pd.DataFrame({"patient": cohort.patients}), {"patient": "id"})["patient"].astype(str)


def log_of(cohort: Cohort, review_log: LogSource | None) -> pd.DataFrame | None:
    """The log that is given, or else the cohort's own, as `read_log` returns it."""
    if not isinstance(cohort, Cohort):
        raise InputError(
            f"Expected a Cohort, not {type(cohort).__name__}. Make one with samgep.Cohort(frame)."
        )
    source = cohort.review_log if review_log is None else review_log
    return None if source is None else read_log(source, cohort)


def read_log(source: LogSource, cohort: Cohort) -> pd.DataFrame:
    """The checked log, with any notes beside it, indexed by position in the cohort.

    The position is -1 for a patient who was left out of the cohort after the draw. `round`, `frame_drawn` and
    `frame_size` are supplied where the log has none.
    """
    log = read_table(source, {"patient": "id", "probability": "number"}, optional=OPTIONAL, others="text")
    name = "the review log" if isinstance(source, pd.DataFrame) else f"the review log {source}"
    own_design = "round" not in log
    log = log.assign(round=log.get("round", 1))
    drawn, size, sketch = (values for _, values in log.reindex(columns=FRAME_COLUMNS).items())
    for bad, rule in (
        (log["patient"].isna(), "names no patient"),
        (log["patient"].duplicated(), "repeats a patient"),
        (~log["probability"].between(0, 1, "right"), "needs a probability above 0 and at most 1"),
        (~(log["round"] % 1 == 0), "needs a whole number as its round"),
        (size.notna() & ~((size % 1 == 0) & (size >= 1)), "needs a number of patients as its frame_size"),
        (drawn.notna() & ~((drawn % 1 == 0) & (drawn >= 1)), "needs a number of charts as its frame_drawn"),
        (sketch.notna() & ~sketch.astype(str).str.fullmatch(SKETCH), "has a damaged frame_sketch"),
        (
            sketch.notna() & (sketch != sketch.groupby(log["round"]).transform("first")),
            "was drawn from another table than the rest of its round. Use only this table's sheets",
        ),
        (
            sketch.notna() & (log.groupby("round").cumcount() >= drawn),
            "is one more than its round drew. A chart that was added by hand has no round or probability",
        ),
    ):
        if bad.any():
            row = int(np.argmax(bad))
            raise InputError(f"Row {row + 1} of {name} (patient {log['patient'][row]}) {rule}.")
    positions = cohort.positions(log["patient"])
    absent = positions < 0
    # A cohort that is smaller than the frame may have lost drawn patients too. Any other id is a mistake.
    if absent.any() and not (size[absent] >= cohort.n_patients + absent.sum()).all():
        raise InputError(f"Patient {listed(log['patient'][absent])} is in {name}, but not in the cohort.")
    if not absent.any():
        log["patient"] = cohort.patients[positions]
    log = log.astype({"round": int}).set_axis(positions)
    sizes = np.where(size.isna(), _presumed_frame_sizes(log, cohort, own_design), size)
    counts = drawn.fillna(log.groupby("round")["round"].transform("size").set_axis(drawn.index))
    return log.assign(frame_drawn=counts.to_numpy(int), frame_size=sizes.astype(int))


def _presumed_frame_sizes(log: pd.DataFrame, cohort: Cohort, own_design: bool) -> Ints:
    """For each row, the cohort's size, unless the probabilities of its round show another."""
    rounds, patients = log["probability"].groupby(log["round"]), cohort.n_patients
    earlier = rounds.size().cumsum() - rounds.size()
    implied = earlier + (1 / log["probability"]).groupby(log["round"]).sum().round()
    # Equal probabilities in a round of `next_charts` give the size of its frame exactly.
    exact = (rounds.min() == rounds.max()) & (rounds.min() < 1) & (not own_design)
    smaller = exact & (implied < (1 - ROUNDING) * patients)
    # A table of the reviewed patients alone, as for scoring, says nothing of the frame's size.
    larger = (implied > patients) & (len(log) >= patients and has_labels(cohort).all())
    return implied.where(smaller | larger, patients)[log["round"]].to_numpy()
