"""Studies of estimates: a generator knows the true values, and a method estimates them."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field

from samgep._errors import InputError, listed
from samgep.simulations._validation import check_fields
from samgep.simulations.grid._kind import Kind, Row
from samgep.simulations.grid._performance import performance

ANSWERED = ("estimate", "se", "low", "high", "p")


@dataclass(frozen=True)
class Estimands(Kind):
    """`confidence` is that of the limits made from a standard error alone, and one minus a test's level.

    `null` has the value that an estimand's test rejects, where that is not 0.
    """

    estimands: Annotated[list[str], Field(min_length=1)]
    confidence: Annotated[float, Field(gt=0, lt=1)] = 0.95
    null: dict[str, float] = field(default_factory=dict)

    told_by = "This grid has the key estimands, so its methods give estimates."
    arguments = ("data",)
    drawn = ("data", "truth")
    keys = ("estimand",)
    numbers = ("truth", *ANSWERED)
    summary_options = ("null",)
    # With one seed, a bootstrap would draw the very random numbers that made the data.
    separate_seeds = True

    def __post_init__(self) -> None:
        check_fields(self)
        if odd := [
            name for name in self.estimands if not (name and name.isprintable()) or name != name.strip()
        ]:
            raise InputError(f"An estimand's name is one line of text without padding, not {listed(odd)}.")
        if repeated := [name for name, count in Counter(self.estimands).items() if count > 1]:
            raise InputError(f"Estimand {listed(repeated)} is listed twice.")
        if unknown := [name for name in self.null if name not in self.estimands]:
            raise InputError(f"null has {listed(unknown)}, which is not among the estimands.")

    def subjects(self) -> list[Row]:
        return [{"estimand": name} for name in self.estimands]

    def split(self, drawn: Any) -> tuple[tuple[Any, ...], dict[str, float]]:
        if not (
            isinstance(drawn, tuple | list) and len(drawn) == 2 and isinstance(drawn[1], Mapping | pd.Series)
        ):
            raise TypeError("A generator returns the data, and the true value of each estimand by name.")
        data, given = drawn
        if absent := [name for name in self.estimands if name not in given]:
            raise ValueError(f"There is no true value of {listed(absent)}, only of {listed(given.keys())}.")
        truth = {name: float(given[name]) for name in self.estimands}
        if unusable := [name for name, value in truth.items() if not math.isfinite(value)]:
            raise ValueError(f"The true value of {listed(unusable)} is not a finite number.")
        return (data,), truth

    def score(self, answer: Any, truth: dict[str, float]) -> list[Row]:
        rows = _records(answer)
        if len(rows) == len(truth) == 1:
            rows = [{"estimand": self.estimands[0], **rows[0]}]
        if not all("estimand" in row and ("estimate" in row or "error" in row) for row in rows):
            raise ValueError(f"The table needs the columns estimand and estimate, and has {listed(rows[0])}.")
        named = {row["estimand"]: row for row in rows}
        if len(named) < len(rows):
            raise ValueError("The table has two rows for one estimand.")
        absent = {"error": f"The table has no row for this estimand, only for {listed(named) or 'none'}."}
        return [
            {"estimand": name, "truth": value} | self._numbers(named.get(name, absent))
            for name, value in truth.items()
        ]

    def _numbers(self, row: Mapping[str, Any]) -> Row:
        if isinstance(error := row.get("error"), str) and error:
            return {"error": error}
        estimate, se, low, high, p = (_number(row.get(name)) for name in ANSWERED)
        if "low" not in row and "high" not in row:
            reach = NormalDist().inv_cdf((1 + self.confidence) / 2) * se
            low, high = estimate - reach, estimate + reach
        if not math.isfinite(estimate):
            return {"error": f"The estimate is {estimate}."}
        if se < 0:
            return {"error": "The standard error is negative."}
        if low > high:
            return {"error": "The lower limit is above the upper one."}
        return dict(zip(ANSWERED, (estimate, se, low, high, p), strict=True))

    def scores(self, replicates: pd.DataFrame) -> pd.DataFrame:
        truth, low, high, p = (replicates[name] for name in ("truth", "low", "high", "p"))
        error, bounded = replicates["estimate"] - truth, low.notna() & high.notna()
        null = replicates["estimand"].map(self.null).astype(float).fillna(0.0)
        excludes_null = ((null < low) | (null > high)).astype(float).where(bounded)
        return pd.DataFrame(
            {
                "bias": error,
                "mse": error**2,
                "coverage": truth.between(low, high).astype(float).where(bounded),
                "width": high - low,
                "power": (p <= 1 - self.confidence).astype(float).where(p.notna(), excludes_null),
            }
        )

    def summary(self, replicates: pd.DataFrame) -> pd.DataFrame:
        return performance(replicates.join(self.scores(replicates)))


def _records(answer: Any) -> list[Mapping[str, Any]]:
    """The rows of a table: a DataFrame, a mapping of columns or of one row's values, or a list of rows."""
    if isinstance(answer, pd.DataFrame):
        table = answer if isinstance(answer.index, pd.RangeIndex) else answer.assign(_row_name=answer.index)
        # Several times as fast as to_dict, which matters when a fit takes microseconds.
        names = table.columns.tolist()
        rows = [dict(zip(names, cells, strict=True)) for cells in table.to_numpy(object).tolist()]
        return [
            {"estimand": row["_row_name"]} | row if isinstance(row.get("_row_name"), str) else row
            for row in rows
        ]
    if isinstance(answer, Mapping | pd.Series):
        columns = {name: np.asarray(cells, object).ravel().tolist() for name, cells in answer.items()}
        length = max(map(len, columns.values()), default=0)
        filled = [cells * length if len(cells) == 1 else cells for cells in columns.values()]
        return [dict(zip(columns, cells, strict=True)) for cells in zip(*filled, strict=True)]
    if isinstance(answer, list) and all(isinstance(row, Mapping) for row in answer):
        return answer
    raise TypeError(
        f"A method returns a table of estimand, estimate, se, low and high, not {type(answer).__name__}."
    )


def _number(cell: Any) -> float:
    return math.nan if cell is None or cell is pd.NA else float(cell)
