"""What the two compiled halves of a GLS step share.

Write `now` for a row's residual over its scale, `before` for the same in the previous row, and `a` for their
correlation. Given `before`, `now` has mean `a * before` and variance `sigma^2 * (1 - a^2)`. With the best
sigma put in, the deviance is, but for a constant,

    total weight * log(squares) + log_innovation, where
    squares        = sum(weight * (now - a * before)^2 / (1 - a^2))
    log_innovation = sum(weight * log(1 - a^2))

So the residuals matter only through three products, which arrays here hold in this order:
now * now, now * before, before * before.
"""

import math

from samgep._arrays import Floats
from samgep._compile import compiled

# Sums may be reordered, to use vector instructions. The kernels work in arrays that Python allocates for
# them, because each numpy function that numba meets takes long to compile.
OPTIONS = {"error_model": "numpy", "fastmath": {"contract", "reassoc"}}
kernel = compiled(**OPTIONS)
# For functions that only other kernels call.
inner_kernel = compiled(**OPTIONS, no_cpython_wrapper=True)


@inner_kernel
def gap_correlation(rho: float, exponent: float, sign: float) -> float:
    """The correlation across `exponent` shortest gaps. `sign` is its sign if rho is negative."""
    if exponent == 0:  # A series starts.
        return 0.0
    size = math.fabs(rho) if exponent == 1 else math.pow(math.fabs(rho), exponent)
    return size * sign if rho < 0 else size


@inner_kernel
def fill_inverse_scales(log_scales: Floats, power: float, inverse_scales: Floats) -> None:
    for level in range(len(log_scales)):
        inverse_scales[level] = math.exp(-power * log_scales[level])
