"""Predictions beside the truth, matched by patient and time."""

import numpy as np
import pandas as pd

from samgep._arrays import Bools, Floats, Ints
from samgep._columns import find_columns
from samgep._errors import InputError
from samgep.data import Cohort

ROUNDING = 1e-6
LARGEST = {"probability": 1, "cumulative_probability": 1, "expected_episodes": np.inf}
HELD_OUT = "held_out_"


def beside_truth(cohort: Cohort, table: pd.DataFrame) -> pd.DataFrame:
    """The cohort's rows, sorted by patient and time, with their predictions and their true curves.

    The columns are `patient`, `time` (numeric), `label`, `probability`, `cumulative_probability`,
    `expected_episodes`, and the truth for the last two: `had_event` and `episodes`. The truth is
    missing from a patient's first unlabelled row onwards. Curves that `table` lacks are derived from
    `probability`, with the rows taken as independent. Where the `held_out_` columns of `samgep fit` are
    filled, they replace the plain ones, which have seen those patients' labels.
    """
    labelled, patient = ~np.isnan(cohort.labels), cohort.row_patient
    position = cohort.align(table)
    keys = table[find_columns(table, ["patient", "time", "probability"])[:2]]

    def describe(row: int) -> str:
        return f"patient {keys.iloc[row, 0]} at time {keys.iloc[row, 1]}"

    if (absent := labelled & (position < 0)).any():
        example = f", and the first prediction is for {describe(0)}" if len(table) else ""
        raise InputError(
            f"The predictions lack {absent.sum():,} of the {labelled.sum():,} labelled rows, starting with "
            f"{cohort.describe_row(int(np.argmax(absent)))}. Rows are matched by patient and time{example}."
        )
    columns: dict[str, Floats] = {}
    for name, most in LARGEST.items():
        for spelling in find_columns(table, [name], required=False):
            cells = table[spelling]
            for held_out in find_columns(table, [HELD_OUT + name], required=False):
                cells = cells.where(table[held_out].isna(), table[held_out].to_numpy())
            values = pd.to_numeric(cells, errors="coerce").to_numpy(float, na_value=np.nan)
            columns[name] = values = np.append(values, np.nan)[position]
            possible = np.isfinite(values) & (values >= -ROUNDING) & (values <= most + ROUNDING)
            if (bad := labelled & ~possible).any():
                row = position[np.argmax(bad)]
                raise InputError(
                    f"Column {name!r} has {cells.iloc[row]} for {describe(row)}: "
                    f"it needs a number {'from 0 to 1' if most == 1 else '0 or more'}."
                )
    cumulative, expected = _independent_curves(columns["probability"], patient, cohort.is_first)
    had_event, episodes = _independent_curves(cohort.labels, patient, cohort.is_first)
    return pd.DataFrame(
        {
            "patient": cohort.patients[patient],
            "time": cohort.time,
            "label": cohort.labels,
            "probability": columns["probability"],
            "cumulative_probability": columns.get("cumulative_probability", cumulative),
            "expected_episodes": columns.get("expected_episodes", expected),
            "had_event": had_event,
            "episodes": episodes,
        }
    )


def _independent_curves(probability: Floats, patient: Ints, is_first: Bools) -> tuple[Floats, Floats]:
    """P(an event so far) and the expected episodes so far. For labels, these are the true curves."""
    previous = np.where(is_first, 0.0, np.roll(probability, 1))
    never = pd.Series(1 - probability).groupby(patient).cumprod(skipna=False)
    episodes = pd.Series(probability * (1 - previous)).groupby(patient).cumsum(skipna=False)
    return 1 - never.to_numpy(), episodes.to_numpy()
