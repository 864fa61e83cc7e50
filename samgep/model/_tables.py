"""A table read for a fitted model, which knows its columns' names and roles."""

from collections.abc import Sequence
from typing import Any

from samgep._columns import Header, fold
from samgep._errors import InputError
from samgep.data import Cohort, read_cohort
from samgep.data.cohort import FACT_COLUMNS
from samgep.data.tables import Reader, Source
from samgep.model._estimator import SAMGEP

ROLES = ("patient", "time", "label", "utilization")


def cohort_for(
    model: SAMGEP,
    source: Source,
    patient: str = "patient",
    time: str = "time",
    label: str | None = "label",
    utilization: str = "utilization",
    covariates: Sequence[str] = (),
    allow_absent_codes: bool = False,
) -> Cohort:
    """Read the columns that a model needs, and ignore the others.

    Args:
        model: A fitted model.
        source: A table with one row per patient and period.
        patient: The column of ids. Left at its default, it is the training table's if this table has that.
        time: The column of times, likewise.
        label: The column of labels, likewise, or None to read none.
        utilization: The column of utilization, likewise.
        covariates: Columns to read as covariates, besides the model's own.
        allow_absent_codes: Read the table even if it lacks features that the model relies on.

    Returns:
        The cohort.
    """
    fitted = model.fitted_
    present = _column_names(model, source)
    codes = fitted.codes
    roles = _roles(model, present, patient=patient, time=time, label=label, utilization=utilization)
    if not allow_absent_codes:
        codes.refuse_absent(present, from_events=bool(set(present) & set(FACT_COLUMNS)))
    # A column that may be a respelt feature is read too, so that a refusal can name it.
    found = [
        name for name, position in zip(codes.names, codes.positions(present), strict=True) if position >= 0
    ]
    features = [*found, *(codes.respelt(present).values() if len(found) < len(codes.names) else ())]
    if not features:
        raise InputError(
            f"{source} has none of the model's features, such as {codes.names[0]!r}. "
            "Check that the codes were extracted, and spelt as in the training table."
        )
    # Names match in any letter case, and no column may be asked for twice.
    wanted = {fold(name): name for name in [*covariates, *(one.name for one in fitted.encoding.covariates)]}
    others = [wanted[name] for name in wanted if name not in set(map(fold, features))]
    return read_cohort(source, **roles, covariates=others, features=list(dict.fromkeys(features)))


def column_roles(model: SAMGEP, source: Source, **given: Any) -> dict[str, Any]:
    """The name of the column for each of the four roles."""
    return _roles(model, _column_names(model, source), **given)


def _roles(model: SAMGEP, present: list[str], **given: Any) -> dict[str, Any]:
    roles, header = {role: given.get(role, role) for role in ROLES}, Header(present)
    stored = model.fitted_.columns.items()
    return roles | {role: name for role, name in stored if roles.get(role) == role and header.find(name)}


def _column_names(model: SAMGEP, source: Source) -> list[str]:
    """The header. The names that are expected in it tell it from any title above it."""
    fitted = model.fitted_
    expected = dict.fromkeys([*fitted.columns.values(), "patient", "time", *fitted.encoding.features], "text")
    reader = Reader(source, {}, expected)  # type: ignore[arg-type]
    return [*reader.kinds, *reader.unused]
