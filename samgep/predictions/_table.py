"""A table of predictions, checked and matched to a cohort's rows by patient and time."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from samgep._arrays import Bools, Floats, Ints
from samgep._columns import find_columns
from samgep._errors import InputError
from samgep._files import StrPath
from samgep.data import Cohort, read_table
from samgep.sampling import answers

ROUNDING = 1e-6
LARGEST = {"probability": 1, "cumulative_probability": 1, "expected_episodes": np.inf}
OUTPUTS = tuple(LARGEST)
HELD_OUT = "held_out_"


@dataclass(frozen=True)
class Predictions:
    """Predictions as arrays, with rows sorted as the cohort's are: by patient, then time.

    Attributes:
        probability: Of the phenotype in each row.
        cumulative_probability: Of the phenotype in that row or an earlier one.
        expected_episodes: The expected number of episodes begun by then.
        in_sample: Whether the row was predicted with its own patient's labels, as far as the table says.
    """

    probability: Floats
    cumulative_probability: Floats
    expected_episodes: Floats
    in_sample: Bools


def read_predictions(path: StrPath, patient: str = "patient", time: str = "time") -> pd.DataFrame:
    """A file of predictions, whose key columns may also have these names."""
    optional = [*(prefix + name for prefix in ("", HELD_OUT) for name in OUTPUTS), "in_sample"]
    return read_table(
        path,
        {("patient", patient): "id", ("time", time): "time", "probability": "number"},
        optional=dict.fromkeys(optional, "number"),
        others=None,
    )


def match_predictions(
    table: pd.DataFrame, cohort: Cohort, labelled_only: bool = False, onset: bool = False
) -> Predictions:
    """The table's values for the cohort's rows. With `labelled_only`, the other rows may be missing.

    Where `held_out_` columns are filled, they replace the plain ones. Curves that the table lacks are
    derived from `probability`.
    """
    if not isinstance(table, pd.DataFrame):
        raise InputError(
            f"Predictions are a table of patient, time and probability, not {type(table).__name__}."
        )
    keys = table[find_columns(table, ["patient", "time", "probability"])[:2]]
    needed = ~np.isnan(answers(cohort)) if labelled_only else np.ones(cohort.n_rows, dtype=bool)
    position = _positions(keys.set_axis(["patient", "time"], axis=1), cohort)

    def describe(row: int) -> str:
        return f"patient {keys.iloc[row, 0]} at time {keys.iloc[row, 1]}"

    def numbers(name: str) -> Floats:
        found = find_columns(table, [name], required=False)
        cells = table[found[0]] if found else pd.Series(np.nan, table.index)
        return np.append(pd.to_numeric(cells, errors="coerce").to_numpy(float, na_value=np.nan), np.nan)[
            position
        ]

    if (absent := needed & (position < 0)).any():
        example = f", and the first prediction is for {describe(0)}" if len(table) else ""
        rows = "labelled rows" if labelled_only else "rows (unreviewed patients need predictions too)"
        raise InputError(
            f"The predictions lack {absent.sum():,} of the {needed.sum():,} {rows}, starting with "
            f"{cohort.describe_row(int(np.argmax(absent)))}. Rows are matched by patient and time{example}."
        )
    replaced = ~np.isnan(numbers(HELD_OUT + "probability"))
    columns: dict[str, Floats] = {}
    for name, most in LARGEST.items():
        # A curve that saw the labels must not stay beside a probability that did not.
        has_held_out = find_columns(table, [HELD_OUT + name], required=False) or not replaced.any()
        for spelling in find_columns(table, [name], required=False) if has_held_out else ():
            values = (
                np.where(replaced, numbers(HELD_OUT + name), numbers(name))
                if replaced.any()
                else numbers(name)
            )
            possible = np.isfinite(values) & (values >= -ROUNDING) & (values <= most + ROUNDING)
            if (bad := needed & ~possible).any():
                row = int(np.argmax(bad))
                shown = values[row] if replaced[row] else table[spelling].iloc[position[row]]
                raise InputError(
                    f"Column {name!r} has {shown} for {describe(position[row])}: "
                    f"it needs a number {'from 0 to 1' if most == 1 else '0 or more'}."
                )
            columns[name] = values.clip(0, most)
    if len(columns) < len(OUTPUTS):
        curves = (_onset_curves if onset else independent_curves)(columns["probability"], cohort)
        columns = dict(zip(OUTPUTS[1:], curves, strict=True)) | columns
    return Predictions(**columns, in_sample=_in_sample(table, position) & ~replaced)


def independent_curves(probability: Floats, cohort: Cohort) -> tuple[Floats, Floats]:
    """P(an event so far) and the expected episodes so far. For labels, these are the true curves."""
    previous, patient = np.where(cohort.is_first, 0.0, np.roll(probability, 1)), cohort.row_patient
    never = pd.Series(1 - probability).groupby(patient).cumprod(skipna=False)
    episodes = pd.Series(probability * (1 - previous)).groupby(patient).cumsum(skipna=False)
    return 1 - never.to_numpy(), episodes.to_numpy()


def _onset_curves(probability: Floats, cohort: Cohort) -> tuple[Floats, Floats]:
    """A phenotype that stays has begun by a row exactly if it is present there."""
    begun = pd.Series(probability).groupby(cohort.row_patient).cummax(skipna=False).to_numpy()
    return begun, begun


def _in_sample(table: pd.DataFrame, position: Ints) -> Bools:
    for name in find_columns(table, ["in_sample"], required=False):
        cells = pd.DataFrame({"in_sample": table[name].to_numpy(), "kept": 1})
        marks = (
            table[name]
            if table[name].dtype == bool
            else read_table(cells, {"in_sample": "number"})["in_sample"]
        )
        return np.append(marks.to_numpy(float) > 0, False)[position]
    return np.zeros(len(position), dtype=bool)


def _positions(keys: pd.DataFrame, cohort: Cohort) -> Ints:
    """For each of the cohort's rows, its position among `keys`, or -1."""
    own = cohort.table(row=np.arange(cohort.n_rows))
    # A model's own table is in the cohort's order, which saves matching millions of rows.
    if len(keys) == len(own) and all(np.array_equal(keys[name], own[name]) for name in keys):
        position = np.empty(len(own), dtype=np.int64)
        position[own["row"].to_numpy()] = np.arange(len(own))
        return position
    codes, ids = pd.factorize(keys["patient"])
    patients = np.append(cohort.positions(ids) if len(ids) else [], -1).astype(int)[codes]
    known = np.flatnonzero(patients >= 0)
    keys = keys.iloc[known].assign(patient=cohort.patients[patients[known]])
    if keys["time"].dtype.kind == "O" and own["time"].dtype.kind != "O":
        keys = keys.assign(time=read_table(keys, {"time": "time"})["time"].to_numpy())
    if keys["time"].dtype.kind == own["time"].dtype.kind == "f":
        keys = keys.assign(time=_snapped(keys["time"].to_numpy(), np.unique(own["time"])))
    return np.append(known, -1)[cohort.align(keys)]


def _snapped(times: Floats, known: Floats) -> Floats:
    """Times that a file has rounded, as R does to 15 digits, become the cohort's own again."""
    nearest = known[np.searchsorted((known[1:] + known[:-1]) / 2, times)]
    return np.where(np.isclose(times, nearest, rtol=1e-12, atol=1e-12), nearest, times)
