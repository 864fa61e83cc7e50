"""A study's true values, by numerical integration over its population. No estimator of samgep is used.

A regression that does not hold exactly, such as Cox's under a frailty, has as its truth the value that it
would reach in an endless cohort with every chart read.
"""

from dataclasses import dataclass
from functools import lru_cache
from itertools import product

import numpy as np
from scipy.special import gammaln, roots_hermitenorm, xlogy

from samgep._arrays import Floats
from samgep.simulations.generators._study_settings import SHORTEST_SHARE_OF_YEARS, Hazards, StudySettings

AGES, STEPS, NEWTON_STEPS = 12, 120, 8
# The negative binomial likelihood is summed over counts up to this many times the mean, and a few more.
COUNT_REACH, FEWEST_COUNTS, MOST_COUNTS = 15, 25, 400
NO_FRAILTY = 1e-6


@dataclass(frozen=True)
class _Population:
    """Kinds of patient (rows), by age, sex and history of treatment, over short steps of time (columns).

    Attributes:
        edges: The steps' bounds, in years.
        share: Each kind's share of the patients.
        randomised: The same, if arms were assigned by a coin.
        arm: 1 for the treated arm.
        baseline: Age and sex.
        treated: Whether the kind is on treatment in the step.
        expected: The mean number of relapses up to each edge, had the patient lived.
        quiet: The chance of no relapse up to each edge, likewise.
        alive: The chance of being alive at each edge.
        followed: The chance of not being censored by each edge.
    """

    edges: Floats
    share: Floats
    randomised: Floats
    arm: Floats
    baseline: Floats
    treated: Floats
    expected: Floats
    quiet: Floats
    alive: Floats
    followed: Floats


def _population(settings: StudySettings) -> _Population:
    edges = np.linspace(0, settings.years, STEPS + 1)
    ages, age_weights = roots_hermitenorm(AGES)
    # A control patient switches at the nearest edge, or never.
    unswitched = np.exp(-settings.switching * np.r_[0, _middles(edges)])
    switches = [(0, edge, chance) for edge, chance in enumerate(-np.diff(unswitched, append=0)) if chance > 0]
    kinds = product(zip(ages, age_weights / age_weights.sum(), strict=True), (0, 1), [(1, 0, 1.0), *switches])
    age, age_share, male, arm, first_treated, switch_share = np.array([[*a, m, *s] for a, m, s in kinds]).T
    hazards, treated = Hazards(settings, age, male), np.arange(STEPS) >= first_treated[:, None]
    randomised = age_share * switch_share / 4
    rates = hazards.relapse[:, None] * np.where(treated, settings.rate_ratio, 1.0)
    expected = np.c_[np.zeros(len(age)), np.cumsum(rates * np.diff(edges), axis=1)]
    frailty = max(settings.frailty, NO_FRAILTY)
    uniform = np.clip((1 - edges / settings.years) / (1 - SHORTEST_SHARE_OF_YEARS), 0, 1)
    return _Population(
        edges,
        2 * randomised * np.where(arm, hazards.chance_treated, 1 - hazards.chance_treated),
        randomised,
        arm,
        np.c_[age, male],
        treated * 1.0,
        settings.susceptible * expected,
        1 - settings.susceptible * (1 - (1 + frailty * expected) ** (-1 / frailty)),
        np.exp(-np.outer(hazards.death, edges)),
        uniform ** hazards.censoring_power[:, None],
    )


@lru_cache(maxsize=1024)
def true_values(settings: StudySettings) -> dict[str, float]:
    """Every estimand of the built-in study. Times are in years, and ratios are logs."""
    people = _population(settings)
    share, randomised, arm = people.share, people.randomised, people.arm[:, None]
    alive, followed, step = _middles(people.alive), _middles(people.followed), np.diff(people.edges)
    firsts, relapses = -np.diff(people.quiet) * alive, np.diff(people.expected) * alive
    free, time = _middles(people.quiet) * alive * step, alive * step
    # Fine and Gray keep those who died without a relapse at risk.
    not_relapsed = (1 - np.cumsum(firsts, axis=1) + firsts / 2) * step

    def by_horizon(increments: Floats, weights: Floats) -> float:
        curve = np.r_[0, np.cumsum(weights @ increments)] / weights.sum()
        return np.interp(settings.horizon, people.edges, curve)

    def arms(increments: Floats, weights: Floats) -> tuple[float, float]:
        return by_horizon(increments, weights * (1 - people.arm)), by_horizon(
            increments, weights * people.arm
        )

    def rate(weights: Floats) -> float:
        return weights @ (relapses * followed).sum(axis=1) / (weights @ (time * followed).sum(axis=1))

    def log_hr(at_risk: Floats, weights: Floats, terms: list[Floats], steps: Floats | float = 1.0) -> float:
        seen = weights[:, None] * followed
        return _cox(
            np.stack(np.broadcast_arrays(firsts, *terms)[1:], axis=-1), seen * firsts * steps, seen * at_risk
        )

    age_and_sex = list(people.baseline.T[:, :, None])
    adjusted, seen_firsts = [people.treated, *age_and_sex], share @ (firsts * followed)
    # The part of each step that comes after the median first relapse.
    late = np.clip((np.cumsum(seen_firsts) - seen_firsts.sum() / 2) / seen_firsts, 0, 1)

    truth = {
        "risk": by_horizon(firsts, share),
        "mean_episodes": by_horizon(relapses, share),
        "restricted_mean": by_horizon(free, share),
        "share_with_event": seen_firsts.sum(),
        "episode_rate": rate(share),
        "annual_rate": _negative_binomial_rate(people, settings),
        "log_hr": log_hr(free, share, adjusted),
        "log_hr_late_over_early": log_hr(free, share, adjusted, late)
        - log_hr(free, share, adjusted, 1 - late),
        "log_hr_fine_gray": log_hr(not_relapsed, share, [arm, *age_and_sex]),
        "weighted_log_hr": log_hr(free, randomised, [arm]),
    }
    truth["censoring_weighted_risk"] = truth["risk"]
    truth["risk_control"], truth["risk_treated"] = arms(firsts, share)
    # These models of the mean hold exactly.
    truth |= dict.fromkeys(("log_rate_ratio", "log_rate_ratio_nb", "log_hr_all"), np.log(settings.rate_ratio))
    truth["annual_rate_treated"] = settings.susceptible * settings.relapse_rate * settings.rate_ratio
    for prefix, weights in (("crude_", share), ("weighted_", randomised)):
        (control, treated), (control_time, treated_time) = arms(firsts, weights), arms(free, weights)
        truth[f"{prefix}risk_difference"] = treated - control
        truth[f"{prefix}log_risk_ratio"] = np.log(treated / control)
        truth[f"{prefix}restricted_mean_difference"] = treated_time - control_time
        truth[f"{prefix}log_rate_ratio"] = np.log(
            rate(weights * people.arm) / rate(weights * (1 - people.arm))
        )
    return {name: float(value) for name, value in truth.items()}


def _middles(at_edges: Floats) -> Floats:
    return (at_edges[..., 1:] + at_edges[..., :-1]) / 2


def _cox(terms: Floats, events: Floats, at_risk: Floats) -> float:
    """The first coefficient, from the expected events and time at risk of each kind in each step."""
    coefficients, in_step = np.zeros(terms.shape[-1]), events.sum(axis=0)
    for _ in range(NEWTON_STEPS):
        risk = at_risk * np.exp(terms @ coefficients)
        risk /= risk.sum(axis=0)
        centred = (terms - np.einsum("ks,kst->st", risk, terms)).reshape(-1, len(coefficients))
        information = centred.T @ (centred * (risk * in_step).reshape(-1, 1))
        coefficients += np.clip(np.linalg.solve(information, events.ravel() @ centred), -1, 1)
    return coefficients[0]


def _negative_binomial_rate(people: _Population, settings: StudySettings) -> float:
    """The rate that maximises the expected likelihood of the counts, with log follow-up as the offset."""
    from scipy.optimize import minimize

    exits = people.share[:, None] * -np.diff(people.alive * people.followed)
    years, means = _middles(people.edges)[:, None], _middles(people.expected) / settings.susceptible
    usual = (exits * means).sum()
    counts = np.arange(min(FEWEST_COUNTS + int(COUNT_REACH * usual * (1 + settings.frailty)), MOST_COUNTS))
    size = 1 / max(settings.frailty, NO_FRAILTY)
    chance, joint = exits * (1 + means / size) ** -size, []
    for count in counts:
        joint.append(chance.sum(axis=0))
        chance = chance * (count + size) / (count + 1) * means / (means + size)
    shares = settings.susceptible * np.array(joint).T
    shares[:, 0] += (1 - settings.susceptible) * exits.sum(axis=0)

    def loss(logs: Floats) -> float:
        mean, size = np.exp(logs[0]) * years, np.exp(logs[1])
        terms = gammaln(counts + size) - gammaln(size) - size * np.log1p(mean / size)
        return -(shares * (terms + xlogy(counts, mean / (mean + size)))).sum()

    start = [np.log(usual * settings.susceptible / settings.years), 0.0]
    best = minimize(loss, start, method="Nelder-Mead", bounds=[(None, None), (-10, 10)], tol=1e-7)
    return np.exp(best.x[0])
