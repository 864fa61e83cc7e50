"""What the page's template shows: tables, charts and forest plots, with every place as a percentage."""

import base64
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
import pandas as pd

from samgep._arrays import Floats
from samgep._errors import InputError
from samgep._typeset import latex, markdown
from samgep.report._colours import colour

Part = TypeVar("Part")
Marks = list[tuple[float, str]]
_DASHES = ("none", "7 4", "2 3", "9 3 2 3")  # so that groups differ in black and white too
_NAMES_A_PATIENT = re.compile(r"\(patient |[Pp]atients? ['\d]\S*(?<!,)\b")


@dataclass(frozen=True)
class Problem:
    """Why a part is missing."""

    problem: str


def attempt(make: Callable[[], Part]) -> Part | Problem:
    """The part, or the reason that the labels cannot support it, less anything that names a patient."""
    try:
        return make()
    except InputError as error:
        sentences = re.split(r"(?<=[.:]) ", str(error).partition("\n")[0])
        safe = " ".join(sentence for sentence in sentences if not _NAMES_A_PATIENT.search(sentence))
        return Problem(safe or "The reason names a patient; `samgep estimate` prints it.")


@dataclass(frozen=True)
class Table:
    """Cells of text. The first `names` columns are words, and the rest figures."""

    title: str
    cells: pd.DataFrame
    names: int = 1

    @property
    def downloads(self) -> list[tuple[str, str, str]]:
        """The name, file name and data address of each format."""
        stem = re.sub(r"\W+", "-", self.title.lower()).strip("-")[:50]
        return [
            (
                name,
                stem + ending,
                "data:text/plain;base64,"
                + base64.b64encode(typeset(self.title, self.cells, self.names).encode()).decode(),
            )
            for name, ending, typeset in (("Markdown", ".md", markdown), ("LaTeX", ".tex", latex))
        ]


@dataclass(frozen=True)
class Scale:
    """An axis, from values to percentages."""

    low: float
    high: float
    log: bool = False

    def __call__(self, values: Floats | pd.Series | Sequence[float]) -> Floats:
        points = np.clip([self.low, self.high, *values], self.low, self.high)
        points = np.log(points) if self.log else points
        return np.nan_to_num(100 * (points[2:] - points[0]) / ((points[1] - points[0]) or 1)).round(2)

    def marks(self, values: Floats | Sequence[float], words: Callable[[float], str] = "{:g}".format) -> Marks:
        return list(zip(self(values).tolist(), map(words, values), strict=True))


@dataclass(frozen=True)
class Line:
    """One series of a chart, as SVG paths in a square of side 100."""

    name: str
    colour: str
    dashes: str
    path: str
    band: str = ""
    whiskers: str = ""
    points: list[tuple[float, float]] = field(default_factory=list)


@dataclass
class Chart:
    """Lines on two axes. `at_risk` has a row of counts for each line."""

    title: str
    across: str
    x: Scale
    y: Scale
    x_marks: Marks
    y_marks: Marks
    diagonal: bool = False
    lines: list[Line] = field(default_factory=list)
    at_risk: list[Marks] = field(default_factory=list)

    def add_curve(self, name: str, curve: pd.DataFrame) -> None:
        """Steps, with the band of their interval. A single point gets a whisker."""
        if len(curve) == 1:
            return self.add_points(name, curve["time"], curve["estimate"], curve["low"], curve["high"])
        times = np.repeat(curve["time"].to_numpy(), 2)[1:]
        middle, low, high = (
            np.repeat(curve[name].to_numpy(), 2)[:-1] for name in ("estimate", "low", "high")
        )
        band = self._path(np.append(times, times[::-1]), np.append(high, low[::-1])) + "Z"
        self._add(name, self._path(times, middle), band=band)

    def add_line(self, name: str, x: pd.Series, y: pd.Series) -> None:
        self._add(name, self._path(x, y))

    def add_points(self, name: str, x: pd.Series, y: pd.Series, low: pd.Series, high: pd.Series) -> None:
        whiskers = "".join(self._path([at, at], ends) for at, *ends in zip(x, low, high, strict=True))
        points = list(zip(self.x(x).tolist(), (100 - self.y(y)).round(2).tolist(), strict=True))
        self._add(name, self._path(x, y), whiskers=whiskers, points=points)

    def _add(self, name: str, path: str, **more: object) -> None:
        number = len(self.lines)
        self.lines.append(Line(name, colour(number), _DASHES[number % len(_DASHES)], path, **more))  # type: ignore[arg-type]

    def _path(self, x: Floats | pd.Series | Sequence[float], y: Floats | pd.Series | Sequence[float]) -> str:
        points = np.column_stack([self.x(x), 100 - self.y(y)]).round(1)
        moved = np.append(True, np.diff(points, axis=0).any(axis=1))
        return "M" + "L".join(f"{across:g} {down:g}" for across, down in points[moved])


@dataclass(frozen=True)
class Forest:
    """A table of effects, with the places of each row's estimate and limits, and of no effect.

    `headline` has the name and the figures of the rows that belong in the opening summary.
    """

    table: Table
    places: list[list[float]]
    null: float | None
    marks: Marks
    reading: str
    headline: list[list[str]]
