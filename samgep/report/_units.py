"""Time in a reader's words: months and person-years, where the cohort knows them."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from samgep._arrays import Floats
from samgep.data import Cohort
from samgep.data.cohort import DAYS_PER_YEAR

MOST_TICKS = 6
# The intervals that people count in, for each unit.
_ROUND_STEPS = {
    "hour": (1, 2, 3, 6, 12, 24, 48, 72, 168),
    "day": (1, 2, 7, 14, 30, 60, 90, 180, 182, 360, 364, 365, 720, 730),
    "week": (1, 2, 4, 8, 13, 26, 52, 104),
    "month": (1, 2, 3, 6, 12, 24, 60, 120),
}


@dataclass(frozen=True)
class Units:
    """How to show the `time` and the rates of a cohort's estimates.

    Attributes:
        word: Such as "month" or "period"; empty for a plain table's own numbers.
        scale: How many of those make one unit of `time`.
        step: One period, in units of `time`.
        period_days: A period's length, if it is known.
    """

    word: str = ""
    scale: float = 1.0
    step: float = 1.0
    period_days: float | None = None

    @classmethod
    def of_period(cls, unit: str | None, period_days: float | None = None) -> Self:
        """From `Timeline.unit`, such as "month" or "30 days"."""
        if not unit:
            return cls()
        count, _, word = unit.replace("quarter", "3 months").rpartition(" ")
        return cls(word.removesuffix("s"), float(count or 1), 1.0, period_days)

    @classmethod
    def of(cls, cohort: Cohort) -> Self:
        if (timeline := cohort.timeline) is not None:
            return cls.of_period(timeline.unit, timeline.period_length) if timeline.dated else cls("period")
        if cohort.dates() is None:
            return cls(step=cohort.period)
        month = DAYS_PER_YEAR / 12
        word, days = ("month", month) if round(cohort.period / month, 6) % 1 == 0 else ("day", 1.0)
        return cls(word, 1 / days, cohort.period, cohort.period)

    @property
    def axis(self) -> str:
        return f"{self.word.capitalize()}s" if self.word else "Time"

    def number(self, time: float) -> str:
        return f"{round(time * self.scale, 4):,.10g}"

    def length(self, time: float) -> str:
        """Such as "12 months", or "time 12" if the unit is not known."""
        number = self.number(time)
        return f"{number} {self.word}{'s' * (number != '1')}" if self.word else f"time {number}"

    @property
    def person_time(self) -> tuple[str, float]:
        """The unit of person-time, and the periods in one."""
        if self.period_days is None:
            return "period", 1.0
        word, days = ("person-day", 1.0) if self.period_days < 1 else ("person-year", DAYS_PER_YEAR)
        return word, days / self.period_days

    def ticks(self, first: float, last: float) -> Floats:
        """Round times between these two, a whole number of periods apart."""
        period = self.step * self.scale
        customary = [step / period for step in _ROUND_STEPS.get(self.word, ())]
        steps = [
            self.step * round(count) for count in customary if count >= 1 and np.isclose(count, round(count))
        ]
        fitting = [step for step in steps if 2 <= (last - first) / step <= MOST_TICKS]
        step = fitting[0] if fitting else self.step * max(round_step((last - first) / self.step, False), 1)
        return step * np.arange(math.ceil(first / step - 1e-9), math.floor(last / step + 1e-9) + 1.0)


def round_step(span: float, fractions: bool = True) -> float:
    """The least of 1, 2 or 5 times a power of ten that cuts `span` into few enough parts."""
    least = max(span / MOST_TICKS, 1e-12 if fractions else 1)
    power = 10.0 ** np.floor(np.log10(least))
    return next(float(power * digit) for digit in (1, 2, 5, 10) if power * digit >= least * (1 - 1e-9))
