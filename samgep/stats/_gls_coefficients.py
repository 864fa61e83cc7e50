"""The half of a GLS step that refits the coefficients. _gls_kernel.py has the notation.

`squares` is quadratic in the coefficients, so its slope and its Gram matrix X' V^-1 X give their best values.
"""

import math

import numpy as np

from samgep._arrays import Bools, Floats, Ints
from samgep.stats._gls_kernel import fill_inverse_scales, gap_correlation, inner_kernel, kernel
from samgep.stats._gls_rows import Rows

# A column is aliased when earlier ones leave less than this share of its sum of squares.
ALIASED = 1e-11
# The design's products are made for this many rows at a time, which fit in the processor's fastest cache.
BLOCK_ROWS = 256


def least_squares_step(
    rows: Rows,
    residuals: Floats,
    active: Bools,
    rho: Floats,
    power: Floats,
    coefficients: Floats,
    root: Floats,
    log_determinant: Floats,
    squares: Floats,
) -> Floats:
    """Refit each active response's coefficients, and return how much `squares` falls.

    `residuals` are (responses, states, rows+). The last four arguments are updated in place: `root @ root.T`
    is the inverse of the Gram matrix, and `log_determinant` is the Gram matrix's.
    """
    terms, states, padded = rows.design.shape
    chosen, drop = np.flatnonzero(active), np.zeros(len(active))
    precision, slopes = np.empty((len(chosen), 3, padded - 1)), np.empty((len(chosen), terms))
    work = np.empty((2, len(rows.gap_exponent))), np.empty(len(rows.scale_levels)), np.empty((states, padded))
    _fill_slopes(rows, residuals, chosen, rho, power, precision, slopes, squares, *work)
    grams = np.zeros((len(chosen), terms * (terms + 1) // 2))
    _add_grams(rows.design, rows.weights, precision, grams, np.empty((3, BLOCK_ROWS)))
    _solve(chosen, grams, slopes, coefficients, root, log_determinant, drop)
    squares -= drop
    return drop


@kernel
def _fill_slopes(
    rows: Rows,
    residuals: Floats,
    chosen: Ints,
    rho: Floats,
    power: Floats,
    precision: Floats,
    slopes: Floats,
    squares: Floats,
    by_gap: Floats,
    inverse_scales: Floats,
    pull: Floats,
) -> None:
    """Fill each chosen response's precision, its `squares`, and X' V^-1 residuals, the way down."""
    terms, states, padded = rows.design.shape
    for position in range(len(chosen)):
        k = chosen[position]
        fill_inverse_scales(rows.scale_levels, power[k], inverse_scales)
        _fill_precision(rows, rho[k], inverse_scales, by_gap, precision[position])
        on_now, on_both, on_before = precision[position, 0], precision[position, 1], precision[position, 2]
        # `pull` is V^-1 residuals. A residual enters its own row's term, and the next row's as `before`.
        for state in range(states):
            for t in range(padded):
                pull[state, t] = 0.0
        squares[k] = 0.0
        for earlier in range(states):
            for state in range(states):
                now, before = residuals[k, state][1:], residuals[k, earlier][:]
                weight = rows.weights[earlier, state]
                squares[k] += _add_pull(weight, on_now, now, on_both, before, pull[state][1:])
                squares[k] += _add_pull(weight, on_before, before, on_both, now, pull[earlier])
        for term in range(terms):
            slope = 0.0
            for state in range(states):
                for t in range(padded):
                    slope += rows.design[term, state, t] * pull[state, t]
            slopes[position, term] = slope


@inner_kernel
def _fill_precision(
    rows: Rows, rho: float, inverse_scales: Floats, by_gap: Floats, precision: Floats
) -> None:
    """Fill (3, rows) with what multiplies a row's unscaled products in `squares`, the middle one twice."""
    correlation, inverse_innovation = by_gap[0], by_gap[1]
    for gap in range(len(correlation)):
        correlation[gap] = gap_correlation(rho, rows.gap_exponent[gap], rows.gap_sign[gap])
        inverse_innovation[gap] = 1 / ((1 - correlation[gap]) * (1 + correlation[gap]))
    scale_code, gap_code = rows.scale_code[1:], rows.gap_code
    before = inverse_scales[rows.scale_code[0]]
    for t in range(len(gap_code)):
        now, carried = inverse_scales[scale_code[t]], correlation[gap_code[t]] * before
        inverse = inverse_innovation[gap_code[t]]
        precision[0, t] = inverse * now * now
        precision[1, t] = -inverse * now * carried
        precision[2, t] = inverse * carried * carried
        before = now


@inner_kernel
def _add_pull(
    weight: Floats, on_own: Floats, own: Floats, on_both: Floats, other: Floats, pull: Floats
) -> float:
    """Add one side of each pair of rows to `pull`, and return that side's share of `squares`."""
    squares = 0.0
    for t in range(len(weight)):
        value = weight[t] * (on_own[t] * own[t] + on_both[t] * other[t])
        pull[t] += value
        squares += value * own[t]
    return squares


@kernel
def _add_grams(design: Floats, weights: Floats, precision: Floats, grams: Floats, products: Floats) -> None:
    """Add up the lower triangle of each response's Gram matrix. All share the design's products."""
    terms, states, _ = design.shape
    count, _, length = precision.shape
    now_now, now_before, before_before = products[0], products[1], products[2]
    for first in range(0, length, BLOCK_ROWS):
        size = BLOCK_ROWS if first + BLOCK_ROWS <= length else length - first
        for i in range(terms):
            for j in range(i + 1):
                for t in range(size):
                    now_now[t] = now_before[t] = before_before[t] = 0.0
                for earlier in range(states):
                    for state in range(states):
                        weight = weights[earlier, state][first:]
                        now_i, now_j = design[i, state][first + 1 :], design[j, state][first + 1 :]
                        before_i, before_j = design[i, earlier][first:], design[j, earlier][first:]
                        for t in range(size):
                            now_now[t] += weight[t] * now_i[t] * now_j[t]
                            now_before[t] += weight[t] * (now_i[t] * before_j[t] + before_i[t] * now_j[t])
                            before_before[t] += weight[t] * before_i[t] * before_j[t]
                for k in range(count):
                    on_now, on_both = precision[k, 0][first:], precision[k, 1][first:]
                    on_before = precision[k, 2][first:]
                    entry = 0.0
                    for t in range(size):
                        entry += (
                            on_now[t] * now_now[t]
                            + on_both[t] * now_before[t]
                            + on_before[t] * before_before[t]
                        )
                    grams[k, i * (i + 1) // 2 + j] += entry


@kernel
def _solve(
    chosen: Ints,
    grams: Floats,
    slopes: Floats,
    coefficients: Floats,
    root: Floats,
    log_determinant: Floats,
    drop: Floats,
) -> None:
    """Move the coefficients to the minimum, one term at a time.

    Column j of `root` is term j less what the earlier terms explain (Gram-Schmidt). These directions are
    independent, so the best move along each can be made alone. An aliased term gets a column of zeros.
    """
    terms = slopes.shape[1]
    for position in range(len(chosen)):
        k = chosen[position]
        log_determinant[k] = 0.0
        for j in range(terms):
            gram_row = grams[position][j * (j + 1) // 2 :]
            unexplained = gram_row[j]
            for i in range(terms):
                root[k, i, j] = i == j
            for earlier in range(j):
                shared = 0.0
                for i in range(earlier + 1):
                    shared += root[k, i, earlier] * gram_row[i]
                unexplained -= shared * shared
                for i in range(earlier + 1):
                    root[k, i, j] -= shared * root[k, i, earlier]
            if unexplained <= ALIASED * gram_row[j]:
                # This direction changes no fitted value: follow it to a coefficient of 0.
                move, scale = -coefficients[k, j], 0.0
            else:
                move = 0.0
                for i in range(j + 1):
                    move += root[k, i, j] * slopes[position, i] / unexplained
                drop[k] += move * move * unexplained
                log_determinant[k] += math.log(unexplained)
                scale = 1 / math.sqrt(unexplained)
            for i in range(j + 1):
                coefficients[k, i] += move * root[k, i, j]
                root[k, i, j] *= scale
