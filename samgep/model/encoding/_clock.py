"""Time in periods, so that no result depends on its unit."""

from dataclasses import dataclass, replace

import numpy as np

from samgep._arrays import Floats
from samgep._errors import InputError
from samgep.data import Cohort

# A step this near a whole number of periods is taken as that number.
GRID_TOLERANCE = 0.02
FEW_STEPS, MANY_STEPS = 3, 8
# Days, weeks, months and years are this far apart, or further.
UNIT_RATIO = 4


@dataclass(frozen=True)
class Clock:
    """Periods count from the earliest training row. `regular` if each step was a whole number of them.

    Time is not extrapolated. A record that starts after `latest_start` is moved back to start then, and time
    stands still at `horizon`. None is no limit.
    """

    origin: float
    period: float
    regular: bool
    longest_gap: float
    tolerance: float
    latest_start: float | None = None
    horizon: float | None = None

    @classmethod
    def fit(cls, cohort: Cohort) -> "Clock":
        period = cohort.period
        gaps = _snapped(cohort.steps / period, GRID_TOLERANCE)
        regular = bool((gaps % 1 == 0).all())
        clock = cls(float(cohort.time.min()), period, regular, float(gaps.max()), GRID_TOLERANCE)
        return replace(clock, latest_start=float(clock.times(cohort)[cohort.offsets[:-1]].max()))

    def from_first_rows(self, cohort: Cohort) -> "Clock":
        """The clock that starts at each patient's first row, and so knows nothing of the calendar."""
        clock = replace(self, latest_start=0.0)
        return replace(clock, horizon=float(clock.times(cohort).max()))

    @property
    def has_gaps(self) -> bool:
        return self.longest_gap > 1

    def times(self, cohort: Cohort) -> Floats:
        origin: Floats | float = self.origin
        if self.latest_start is not None:
            starts = cohort.time[cohort.offsets[:-1]]
            origin = np.clip(origin, starts - self.latest_start * self.period, starts)[cohort.row_patient]
        return np.clip(np.round((cohort.time - origin) / self.period, 9), 0.0, self.horizon)

    def gaps(self, cohort: Cohort) -> Floats:
        gaps = _snapped(cohort.steps / self.period, self.tolerance)
        if self._in_another_unit(gaps[gaps > 0]):
            raise InputError(
                f"The time column moves in steps of {cohort.period:g}, but the model was fitted on steps of "
                f"{self.period:g}. Give times in the unit and period of the training cohort."
            )
        return gaps

    def _in_another_unit(self, gaps: Floats) -> bool:
        if self.regular and (gaps % 1 != 0).sum() > len(gaps) / 2:
            return True
        if len(gaps) >= FEW_STEPS and gaps.min() > max(self.longest_gap, 1.5):
            return True
        if len(gaps) < MANY_STEPS:
            return False
        if self.regular:
            return bool(gaps.min() >= UNIT_RATIO or np.gcd.reduce(gaps.astype(int)) > 1)
        # The period is the commonest step, which need not be near the median one.
        return bool(np.quantile(gaps, 0.05) > UNIT_RATIO or np.quantile(gaps, 0.95) < 1 / UNIT_RATIO)


def _snapped(gaps: Floats, tolerance: float) -> Floats:
    whole = np.round(gaps)
    return np.where((whole > 0) & (np.abs(gaps - whole) < tolerance), whole, gaps)
