"""The facts that hold for a whole cohort, and their form in a table's `samgep_study` column."""

import json
import zlib
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from samgep._errors import InputError
from samgep.data.tables import fold

STUDY = "samgep_study"
FORMAT = 1
MOST_LEVELS = 50  # as many as there may be groups


@dataclass(frozen=True)
class Study:
    """What every row of a stored cohort repeats, so that any subset of the rows still has it.

    Attributes:
        period: As `Period.parse` reads it, or None for a plain table.
        phenotype: "relapsing" or "onset", if the labels came from a review sheet.
        covariates: Each covariate's name, and what `describe_covariate` says of it.
        columns: The other columns of facts that were written, so that the loss of one is noticed.
        features: A checksum of the features' names, if they are known to be counts.
        agreement: How well the reviewers agreed, if some charts had two.
    """

    period: str | None = None
    phenotype: str | None = None
    covariates: dict[str, dict[str, list[Any]]] = field(default_factory=dict)
    columns: list[str] = field(default_factory=list)
    features: int | None = None
    agreement: dict[str, float] | None = None

    def __str__(self) -> str:
        stated = {name: value for name, value in asdict(self).items() if value}
        return compact_json({"format": FORMAT, **stated})

    def describes(self, covariate: Hashable) -> dict[str, list[Any]]:
        """A covariate's description, in whatever letter case it is asked for."""
        return {fold(name): known for name, known in self.covariates.items()}.get(fold(str(covariate)), {})

    @classmethod
    def parse(cls, texts: Iterable[Any]) -> Self:
        """From the distinct cells of the column. There are several if cohorts were stacked."""
        studies = [cls._parse_one(text) for text in texts]
        whole = studies[0] if studies else cls()
        for study in studies[1:]:
            whole = whole._joined(study)
        return whole

    @classmethod
    def _parse_one(cls, text: Any) -> Self:
        try:
            stated = json.loads(text)
            if stated.pop("format") == FORMAT:
                return cls(**stated)
        except (TypeError, ValueError, KeyError, AttributeError):
            raise InputError(
                f"Column {STUDY!r} has {str(text)[:40]!r}, which is not what samgep wrote there. Build the "
                "cohort again: rows cannot be added to it by hand."
            ) from None
        raise InputError(f"Column {STUDY!r} was written by a later samgep. Upgrade to read this table.")

    def _joined(self, other: Self) -> Self:
        for fact in ("period", "phenotype"):
            ours, theirs = getattr(self, fact), getattr(other, fact)
            if ours != theirs and (fact == "period" or (ours and theirs)):
                raise InputError(
                    f"The table stacks cohorts that differ in their {fact}: {ours} and {theirs}."
                )
        covariates = self.covariates | other.covariates
        for name, description in self.covariates.items():
            for kind, levels in description.items():
                covariates[name] = {kind: list(dict.fromkeys(levels + covariates[name].get(kind, [])))}
        return replace(
            self,
            phenotype=self.phenotype or other.phenotype,
            covariates=covariates,
            columns=sorted({*self.columns, *other.columns}),
            features=self.features if self.features == other.features else None,
            agreement=None,
        )


def compact_json(value: Any) -> str:
    def plain(cell: Any) -> Any:
        return cell.item() if isinstance(cell, np.number | np.bool_) else str(cell)

    return json.dumps(value, separators=(",", ":"), default=plain)


def checksum(features: Sequence[str]) -> int:
    return zlib.crc32("\n".join(features).encode())


def describe_covariate(values: pd.Series) -> dict[str, list[Any]]:
    """What a text file would lose: the order of categories, and that levels such as "01" are text."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        kind, levels = "ordered" if values.dtype.ordered else "categories", values.dtype.categories
    elif pd.api.types.infer_dtype(values) == "string":
        kind, levels = "text", pd.Index(values.unique()).sort_values()
    else:
        return {}
    return {kind: levels.tolist()} if len(levels) <= MOST_LEVELS else {}


def restore_covariate(values: pd.Series, description: dict[str, list[Any]]) -> pd.Series:
    """The covariate as it was described. New levels come last, and an order that the user set is kept."""
    if not description or isinstance(values.dtype, pd.CategoricalDtype):
        return values
    ((kind, levels),) = description.items()
    known = {_as_read(level): level for level in levels} | {str(level): level for level in levels}
    found = {value: known.get(str(value), known.get(_as_read(value))) for value in values.dropna().unique()}
    if all(level is None for level in found.values()):
        return values
    new = sorted(str(value) for value, level in found.items() if level is None)
    restored = values.map({value: str(value) if level is None else level for value, level in found.items()})
    if kind == "text":
        return restored
    return restored.astype(pd.CategoricalDtype([*levels, *new], ordered=kind == "ordered"))


def _as_read(value: Any) -> float | str:
    """What a reader of text may have made of a value: "01" becomes 1, and "TRUE" becomes True."""
    text = str(value)
    try:
        return float({"true": "1", "false": "0"}.get(text.lower(), text))
    except ValueError:
        return text
