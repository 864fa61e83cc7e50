"""The two halves of a GLS step, compiled. Both update their last arguments in place, for active responses.

With `u` a residual over its row's scale, `v` the same for the previous row and `a` their correlation, the
deviance is, but for a constant, `total * log(squares) + sum(weight * log(1 - a^2))`, where
`squares = sum(weight * (u - a v)^2 / (1 - a^2))`.
"""

import math

import numpy as np

from samgep._arrays import Bools, Floats
from samgep._compile import compiled
from samgep.stats._gls_rows import Rows

# A column is aliased when earlier ones leave less than this share of its sum of squares.
ALIASED = 1e-11
# Deviances a row that differ by less than this cannot be told apart.
DEVIANCE_NOISE = 1e-13
BLOCK_ROWS = 256

kernel = compiled(error_model="numpy", fastmath={"contract", "reassoc"})


@kernel
def _correlation(rho: float, exponent: float, sign: float) -> float:
    if exponent == 0:
        return 0.0
    size = abs(rho) if exponent == 1 else abs(rho) ** exponent
    return size * sign if rho < 0 else size


@kernel
def _add_products(now: Floats, before: Floats, weight: Floats, moments: Floats) -> None:
    uu, uv, vv = moments[0], moments[1], moments[2]
    for t in range(len(weight)):
        uu[t] += weight[t] * now[t] * now[t]
        uv[t] += weight[t] * now[t] * before[t]
        vv[t] += weight[t] * before[t] * before[t]


@kernel
def _sum_by_gap(rows: Rows, moments: Floats, power: float) -> Floats:
    """(gaps, 3, 3): sums of (u u, u v, v v) on the last axis, and their two derivatives in the power."""
    levels, scale_code, gap_code = rows.scale_levels, rows.scale_code[1:], rows.gap_code
    shrink = np.empty(len(levels))
    for level in range(len(levels)):
        shrink[level] = math.exp(-power * levels[level])
    sums = np.zeros((len(rows.gap_exponent), 3, 3))
    before = rows.scale_code[0]
    for t in range(len(gap_code)):
        now, code = scale_code[t], gap_code[t]
        for j, (left, right) in enumerate(((now, now), (now, before), (before, before))):
            product = moments[j, t] * shrink[left] * shrink[right]
            slope = levels[left] + levels[right]
            sums[code, 0, j] += product
            sums[code, 1, j] -= product * slope
            sums[code, 2, j] += product * slope * slope
        before = now
    return sums


@kernel
def _deviance(rows: Rows, sums: Floats, rho: float) -> tuple[float, float]:
    """The deviance, and its part `sum(weight * log(1 - a^2))`."""
    squares = log_innovation = 0.0
    for g in range(len(sums)):
        a = _correlation(rho, rows.gap_exponent[g], rows.gap_sign[g])
        innovation = (1 - a) * (1 + a)
        squares += (sums[g, 0, 0] - 2 * a * sums[g, 0, 1] + a * a * sums[g, 0, 2]) / innovation
        log_innovation += rows.gap_weight[g] * math.log(innovation)
    return rows.total * math.log(max(squares, 1e-300)) + log_innovation, log_innovation


@kernel
def _derivatives(rows: Rows, sums: Floats, rho: float) -> tuple[float, float, float, float, float]:
    """The deviance's gradient (z, p) and Hessian (zz, zp, pp) in z = atanh(rho) and the power p."""
    q = q_r = q_p = q_rr = q_rp = q_pp = log_r = log_rr = 0.0
    for g in range(len(sums)):
        exponent = rows.gap_exponent[g]
        a = _correlation(rho, exponent, rows.gap_sign[g])
        a_r = exponent * a / rho if rho != 0 else 1.0 * (abs(exponent - 1) < 1e-6)
        a_rr = (exponent - 1) * a_r / rho if rho != 0 else 0.0
        c = 1 / ((1 - a) * (1 + a))
        term = c * (sums[g, 0, 0] - 2 * a * sums[g, 0, 1] + a * a * sums[g, 0, 2])
        term_p = c * (sums[g, 1, 0] - 2 * a * sums[g, 1, 1] + a * a * sums[g, 1, 2])
        term_a = 2 * c * (a * term - sums[g, 0, 1] + a * sums[g, 0, 2])
        term_aa = 2 * c * (term + 2 * a * term_a + sums[g, 0, 2])
        q += term
        q_p += term_p
        q_pp += c * (sums[g, 2, 0] - 2 * a * sums[g, 2, 1] + a * a * sums[g, 2, 2])
        q_r += term_a * a_r
        q_rr += term_aa * a_r * a_r + term_a * a_rr
        q_rp += 2 * c * (a * term_p - sums[g, 1, 1] + a * sums[g, 1, 2]) * a_r
        log_r -= 2 * rows.gap_weight[g] * c * a * a_r
        log_rr -= 2 * rows.gap_weight[g] * c * (c * (1 + a * a) * a_r * a_r + a * a_rr)
    n, rho_z = rows.total / q, (1 - rho) * (1 + rho)
    slope = n * q_r + log_r
    curve = n * (q_rr - q_r * q_r / q) + log_rr
    return (
        slope * rho_z,
        n * q_p,
        (curve * rho_z - 2 * rho * slope) * rho_z,
        n * (q_rp - q_r * q_p / q) * rho_z,
        n * (q_pp - q_p * q_p / q),
    )


@kernel
def _newton_move(rows: Rows, sums: Floats, rho: float, power: float) -> tuple[float, float, float]:
    """A descent direction in (atanh rho, power) that respects the limits, and the deviance it should gain."""
    z, p, zz, zp, pp = _derivatives(rows, sums, rho)
    if (rho <= rows.rho_limits[0] and z > 0) or (rho >= rows.rho_limits[1] and z < 0):
        z = zp = 0.0
    if abs(power) >= rows.power_limit and power * p <= 0:
        p = zp = 0.0
    determinant = zz * pp - zp * zp
    if zz > 0 and determinant > 0:
        move_z, move_p = (zp * p - pp * z) / determinant, (zp * z - zz * p) / determinant
    else:
        move_z, move_p = -z / (abs(zz) + 1e-12), -p / (abs(pp) + 1e-12)
    damping = max(1.0, abs(move_z), 4 * abs(move_p) / max(rows.power_limit, 1e-12))
    return move_z / damping, move_p / damping, -(z * move_z + p * move_p) / 2


@kernel
def variance_step(
    rows: Rows,
    residuals: Floats,
    active: Bools,
    floor: Floats,
    rho: Floats,
    power: Floats,
    log_innovation: Floats,
) -> Floats:
    """Move rho and the power downhill, given (responses, sets, states, rows+) residuals. Return the gains."""
    count, sets, states, _ = residuals.shape
    gain = np.zeros(count)
    for k in range(count):
        if not active[k]:
            continue
        moments = np.zeros((3, len(rows.gap_code)))
        for i in range(sets):
            for r in range(states):
                for s in range(states):
                    _add_products(residuals[k, i, s][1:], residuals[k, i, r], rows.weights[r, s], moments)
        sums = _sum_by_gap(rows, moments, power[k])
        current, log_innovation[k] = _deviance(rows, sums, rho[k])
        if current - log_innovation[k] <= rows.total * math.log(floor[k]):
            continue
        noise = DEVIANCE_NOISE * rows.total
        if rho[k] == 0:
            for start in rows.rho_starts:
                trial, part = _deviance(rows, sums, start)
                if trial < current - 100 * noise:
                    gain[k] += current - trial
                    current, rho[k], log_innovation[k] = trial, start, part
        move_z, move_p, expected = _newton_move(rows, sums, rho[k], power[k])
        for _ in range(40):
            trial_rho = math.tanh(math.atanh(rho[k]) + move_z) if move_z != 0 else rho[k]
            trial_rho = min(max(trial_rho, rows.rho_limits[0]), rows.rho_limits[1])
            trial_power = min(max(power[k] + move_p, -rows.power_limit), rows.power_limit)
            trial_sums = _sum_by_gap(rows, moments, trial_power) if move_p != 0 else sums
            trial, part = _deviance(rows, trial_sums, trial_rho)
            if trial <= current + noise:
                rho[k], power[k], log_innovation[k] = trial_rho, trial_power, part
                gain[k] += expected
                break
            move_z, move_p, expected = move_z / 2, move_p / 2, expected / 2
    return gain


@kernel
def _precision(rows: Rows, rho: float, power: float, precision: Floats) -> None:
    """Fill (3, rows) with what multiplies the raw (u u, 2 u v, v v) in a row's term of `squares`."""
    correlation, inverse = np.empty(len(rows.gap_exponent)), np.empty(len(rows.gap_exponent))
    for g in range(len(correlation)):
        correlation[g] = _correlation(rho, rows.gap_exponent[g], rows.gap_sign[g])
        inverse[g] = 1 / ((1 - correlation[g]) * (1 + correlation[g]))
    shrink = np.empty(len(rows.scale_levels))
    for level in range(len(shrink)):
        shrink[level] = math.exp(-power * rows.scale_levels[level])
    scale_code, gap_code = rows.scale_code[1:], rows.gap_code
    before = shrink[rows.scale_code[0]]
    for t in range(len(gap_code)):
        now, carried, c = shrink[scale_code[t]], correlation[gap_code[t]] * before, inverse[gap_code[t]]
        precision[0, t] = c * now * now
        precision[1, t] = -c * now * carried
        precision[2, t] = c * carried * carried
        before = now


@kernel
def _add_pull(weight: Floats, own: Floats, mine: Floats, cross: Floats, other: Floats, pull: Floats) -> float:
    squares = 0.0
    for t in range(len(weight)):
        value = weight[t] * (own[t] * mine[t] + cross[t] * other[t])
        pull[t] += value
        squares += value * mine[t]
    return squares


@kernel
def _grams(rows: Rows, precision: Floats) -> Floats:
    """X' V^-1 X for each response, as its lower triangle. The design's products are shared by all."""
    terms, states, _ = rows.design.shape
    count, _, length = precision.shape
    grams = np.zeros((count, terms * (terms + 1) // 2))
    products = np.empty((3, BLOCK_ROWS))
    for first in range(0, length, BLOCK_ROWS):
        size = min(BLOCK_ROWS, length - first)
        uu, uv, vv = products[0], products[1], products[2]
        for i in range(terms):
            for j in range(i + 1):
                for t in range(size):
                    uu[t] = uv[t] = vv[t] = 0.0
                for r in range(states):
                    for s in range(states):
                        weight = rows.weights[r, s][first:]
                        u_i, u_j = rows.design[i, s][first + 1 :], rows.design[j, s][first + 1 :]
                        v_i, v_j = rows.design[i, r][first:], rows.design[j, r][first:]
                        for t in range(size):
                            uu[t] += weight[t] * u_i[t] * u_j[t]
                            uv[t] += weight[t] * (u_i[t] * v_j[t] + v_i[t] * u_j[t])
                            vv[t] += weight[t] * v_i[t] * v_j[t]
                for k in range(count):
                    on_uu, on_uv = precision[k, 0][first:], precision[k, 1][first:]
                    on_vv = precision[k, 2][first:]
                    entry = 0.0
                    for t in range(size):
                        entry += on_uu[t] * uu[t] + on_uv[t] * uv[t] + on_vv[t] * vv[t]
                    grams[k, i * (i + 1) // 2 + j] += entry
    return grams


@kernel
def _solve(packed: Floats, score: Floats, coefficients: Floats, root: Floats) -> tuple[float, float]:
    """Move the coefficients to the minimum; return the drop in `squares` and the Gram's log determinant.

    Gram-Schmidt makes `root @ root.T` the Gram's inverse, with a zero column for each aliased term.
    """
    terms = len(score)
    log_determinant = drop = 0.0
    for j in range(terms):
        column = packed[j * (j + 1) // 2 :]
        pivot = column[j]
        for i in range(terms):
            root[i, j] = i == j
        for earlier in range(j):
            shared = 0.0
            for i in range(earlier + 1):
                shared += root[i, earlier] * column[i]
            pivot -= shared * shared
            for i in range(earlier + 1):
                root[i, j] -= shared * root[i, earlier]
        if pivot <= ALIASED * column[j]:
            # The column is now a direction that changes no fitted value: follow it to a coefficient of 0.
            move, scale = -coefficients[j], 0.0
        else:
            move = 0.0
            for i in range(j + 1):
                move += root[i, j] * score[i] / pivot
            drop += move * move * pivot
            log_determinant += math.log(pivot)
            scale = 1 / math.sqrt(pivot)
        for i in range(j + 1):
            coefficients[i] += move * root[i, j]
            root[i, j] *= scale
    return drop, log_determinant


@kernel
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
    """Refit the coefficients from their (responses, states, rows+) residuals. Return what squares lost."""
    terms, states, padded = rows.design.shape
    chosen = [k for k in range(len(active)) if active[k]]
    precision = np.empty((len(chosen), 3, padded - 1))
    scores = np.zeros((len(chosen), terms))
    for position, k in enumerate(chosen):
        _precision(rows, rho[k], power[k], precision[position])
        on_uu, on_uv, on_vv = precision[position, 0], precision[position, 1], precision[position, 2]
        pull = np.zeros((states, padded))
        squares[k] = 0.0
        for r in range(states):
            for s in range(states):
                now, before, weight = residuals[k, s][1:], residuals[k, r][:], rows.weights[r, s]
                squares[k] += _add_pull(weight, on_uu, now, on_uv, before, pull[s][1:])
                squares[k] += _add_pull(weight, on_vv, before, on_uv, now, pull[r])
        for j in range(terms):
            score = 0.0
            for s in range(states):
                for t in range(padded):
                    score += rows.design[j, s, t] * pull[s, t]
            scores[position, j] = score
    grams = _grams(rows, precision)
    drop = np.zeros(len(active))
    for position, k in enumerate(chosen):
        drop[k], log_determinant[k] = _solve(grams[position], scores[position], coefficients[k], root[k])
        squares[k] -= drop[k]
    return drop
