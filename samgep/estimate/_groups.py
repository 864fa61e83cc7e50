"""Baseline covariates as groups of patients, and as the columns of a regression."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from samgep._arrays import Bools
from samgep._errors import InputError, listed
from samgep.data import Cohort

Names = str | Sequence[str] | None
MOST_LEVELS = 50
RESULT_COLUMNS = ("method", "term", "time", "estimate", "low", "high")


def covariates(cohort: Cohort, names: Names) -> pd.DataFrame:
    """The named baseline columns, whatever their letter case."""
    spelled = {str(name).strip().casefold(): name for name in cohort.baseline}
    found = []
    for name in [names] if isinstance(names, str) else [] if names is None else names:
        match = name if name in cohort.baseline else spelled.get(str(name).strip().casefold())
        if match is None:
            have = f"It has {listed(cohort.baseline)}. " if spelled else ""
            raise InputError(
                f"The cohort has no covariate {name!r}. {have}Make the cohort with covariates=[{name!r}]."
            )
        found.append(match)
    return cohort.baseline[list(dict.fromkeys(found))]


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
