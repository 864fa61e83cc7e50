"""The difference or ratio of two groups' estimates, which rest on different patients."""

from collections.abc import Callable

import numpy as np
from scipy import special

from samgep._arrays import Floats
from samgep.estimate._correction import Limits

Interval = Callable[[float], Limits]
"""A group's limits, given the chance that each leaves out."""
# Beyond this many standard errors a p-value is given as 0.
FURTHEST_Z = 30.0


def contrast(group: Interval, base: Interval, tail: float, ratio: bool, wald: bool) -> dict[str, Floats]:
    """`estimate`, `se`, `low`, `high` and `p`. A ratio's `se` is on the log scale.

    Each limit joins the two groups' own margins on that side (Newcombe's rule), which keeps the skew that
    few events give them. With `wald`, the limits are a multiple of `se` instead, as R's would be.
    """

    def margins(tail: float) -> Limits:
        ours, theirs = (_logs(side(tail)) if ratio else side(tail) for side in (group, base))
        se = np.hypot(ours.se, theirs.se)
        below = np.hypot(ours.estimate - ours.low, theirs.high - theirs.estimate)
        above = np.hypot(ours.high - ours.estimate, theirs.estimate - theirs.low)
        if wald:
            below, above = (np.where(se > 0, -special.ndtri(tail) * se, side) for side in (below, above))
        value = ours.estimate - theirs.estimate
        return Limits(value, se, value - below, value + above)

    value, se, low, high = margins(tail)
    p = np.array([_p_value(margins, position) for position in range(len(value))])
    if ratio:
        value, low, high = np.exp([value, low, high])
    return {"estimate": value, "se": se, "low": low, "high": high, "p": p}


def _logs(limits: Limits) -> Limits:
    with np.errstate(divide="ignore"):
        return Limits(
            np.log(limits.estimate), limits.se / limits.estimate, *np.log([limits.low, limits.high])
        )


def _p_value(margins: Interval, position: int) -> float:
    """The level at which the interval just reaches 0, so that the two never disagree."""
    from scipy.optimize import brentq

    def clearance(z: float) -> float:
        value, _, low, high = (column[position] for column in margins(special.ndtr(-z)))
        return max(low if value > 0 else -high, -abs(value) - 1)

    if clearance(0.0) <= 0:
        return 1.0
    z = next((z for z in (3.0, 8.0, FURTHEST_Z) if clearance(z) < 0), None)
    return 0.0 if z is None else float(2 * special.ndtr(-brentq(clearance, 0.0, z, xtol=1e-8)))
