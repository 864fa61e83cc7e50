"""Baseline covariates as groups of patients, and as the columns of a regression."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from samgep._arrays import Bools
from samgep._columns import find_columns
from samgep._errors import InputError, listed
from samgep.data import Cohort

Names = str | Sequence[str] | None
MOST_LEVELS = 50
RESULT_COLUMNS = ("method", "term", "time", "estimate", "low", "high")


def covariates(cohort: Cohort, names: Names) -> pd.DataFrame:
    """The named covariates, in any letter case. A feature serves if it is constant within patients."""
    wanted = [names] if isinstance(names, str) else [] if names is None else list(names)
    header = pd.DataFrame(columns=[*cohort.baseline, *cohort.features])
    columns = {}
    for name in wanted:
        if not (found := find_columns(header, [name], required=False)):
            have = f"It has {listed(cohort.baseline)}. " if len(cohort.baseline.columns) else ""
            raise InputError(
                f"The cohort has no covariate {name!r}. {have}Make the cohort with covariates=[{name!r}]."
            )
        name = str(found[0])
        columns[name] = cohort.baseline[name] if name in cohort.baseline else _steady_feature(cohort, name)
    return pd.DataFrame(columns, index=cohort.patients)


def _steady_feature(cohort: Cohort, name: str) -> pd.Series:
    values = cohort.counts[:, [cohort.features.index(name)]].toarray()[:, 0]
    first = values[cohort.offsets[:-1]]
    if (changed := values != first[cohort.row_patient]).any():
        raise InputError(
            f"Column {name!r} changes in {cohort.describe_row(int(np.argmax(changed)))}: "
            "groups and covariates are constant within a patient."
        )
    return pd.Series(first if (first % 1).any() else first.astype(int), cohort.patients)


def groups(cohort: Cohort, by: Names) -> list[tuple[dict[str, object], Bools]]:
    """Each group's values and members, in the order of the levels; one group of all if `by` is empty."""
    frame = covariates(cohort, by).reset_index(drop=True)
    if frame.columns.empty:
        return [({}, np.ones(cohort.n_patients, dtype=bool))]
    if taken := [name for name in frame if name in RESULT_COLUMNS]:
        raise InputError(f"Results have a column {listed(taken)} of their own: rename that covariate.")
    grouped = frame.groupby(list(frame), observed=True)
    _refuse_many_levels(list(frame), grouped.ngroups)
    number = grouped.ngroup().to_numpy()
    return [
        (dict(zip(frame, values, strict=True)), number == position)
        for position, (values, _) in enumerate(grouped)
    ]


def describe(group: dict[str, object]) -> str:
    """A group's name within a sentence."""
    values = ", ".join(f"{name} = {value}" for name, value in group.items())
    return f"the group {values}" if group else "the cohort"


def design(frame: pd.DataFrame) -> pd.DataFrame:
    """Numbers as they are; each level of a category, named `column[level]`, against its first."""
    columns = {}
    for name, values in frame.items():
        if values.nunique() < 2:
            raise InputError(f"Covariate {name!r} is the same for every patient, so it has no ratio.")
        if values.dtype.kind in "biuf":
            columns[name] = values.to_numpy(dtype=float)
            continue
        levels = values.astype("category").cat.remove_unused_categories().cat.categories
        _refuse_many_levels([str(name)], len(levels))
        columns |= {f"{name}[{level}]": (values == level).to_numpy(dtype=float) for level in levels[1:]}
    return pd.DataFrame(columns)


def _refuse_many_levels(names: list[str], levels: int) -> None:
    if levels > MOST_LEVELS:
        raise InputError(f"{listed(names)} makes {levels:,} groups; at most {MOST_LEVELS} can be compared.")
