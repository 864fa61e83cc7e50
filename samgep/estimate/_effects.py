"""Comparisons of groups and regressions, from the user's words to a table that says what it holds."""

import warnings
from typing import Literal, get_args

import numpy as np
import pandas as pd

from samgep._errors import InputError, listed
from samgep.estimate._covariates import Names, Terms, as_list
from samgep.estimate._regressions import AnnualRates, HazardRatioChanges, HazardRatios, RateRatios
from samgep.estimate._sample import Sample
from samgep.estimate._study import Study
from samgep.estimate._targets import Curve, Rate
from samgep.estimate.follow_up import Outcome, Times
from samgep.formula import Formula, name_text

Events = Literal["first", "all"]
Competing = Literal["cause-specific", "fine-gray"]
Family = Literal["poisson", "negative-binomial"]

# A lone covariate with no more values than this makes groups for a rate ratio, even if they are numbers.
FEW_VALUES = 10


def outcome_of(events: Events) -> Outcome:
    _require_choice("events", events, Events)
    return "first_event" if events == "first" else "recurrences"


def between_curves(
    study: Study, name: str, kind: type[Curve], by: str, times: Times, compare: bool, ratio: bool = False
) -> pd.DataFrame:
    _require_two_groups(study, by, f"A {name.lower()}")
    results = study.curves("first_event", kind, by, [] if times is None else times, compare)
    return study.contrasts(results, compare, f"{name}{study.at_index(by)}, {_crude(study)}", ratio)


def rate_ratio(study: Study, terms: Names, by: Names, family: Family, compare: bool) -> pd.DataFrame:
    _require_choice("family", family, Family)
    table, grouping, negative_binomial = study.covariates, terms is None, family == "negative-binomial"
    if negative_binomial:
        _require_relapses(study)
    if grouping:
        terms, by = by, None
        _require_two_groups(study, terms, "A rate ratio", current=True)
    formula = _formula(study, terms, "A rate ratio")
    name = str(formula.columns[0])
    lone = formula.term_labels == [name_text(name)] and not formula.strata and not as_list(by)
    if lone and (grouping or table.frame(name)[name].nunique() <= FEW_VALUES):
        if not negative_binomial and not table.varies(name):
            _require_two_groups(study, name, "A rate ratio")
            results = study.results("rate", Rate, table.groups(name), compare)
            # In a plain table the limits always come from the two rates' own.
            wald = study.cohort.timeline is not None
            return study.contrasts(results, compare, f"Rate ratio, {_crude(study)}", ratio=True, wald=wald)
        if table.frame(name)[name].dtype.kind in "iuf":
            formula = table.formula(f"factor({name_text(name)})")
    results = study.results(
        "rate",
        lambda sample: RateRatios(sample, table.terms(formula, sample.group), negative_binomial),
        table.groups(by),
        compare,
    )
    model = "negative binomial" if negative_binomial else "Poisson"
    return study.table(results, compare, f"Rate ratio ({model}), {_adjustment(study, formula)}")


def annual_rate(
    study: Study, by: Names, adjust: Names, periods_per_year: float | None, compare: bool
) -> pd.DataFrame:
    table, in_a_year = study.covariates, periods_per_year or study.follow_up.periods_per_year
    if in_a_year is None or not 0 < in_a_year < np.inf:
        raise InputError(
            "An annual rate needs the number of periods in a year, which a cohort without dates does not "
            "know. Give periods_per_year: 12 for months."
        )
    _require_relapses(study)
    groups = table.groups(by, current=True)
    varied = [name for name, values in table.frame(by).items() if values.nunique() > 1]
    others = table.formula(adjust)
    if others.strata:
        raise InputError("An annual rate takes no strata(): give that covariate as an ordinary term.")
    factors = " * ".join(f"factor({name_text(str(name))})" for name in varied) or "1"
    formula = table.formula(f"{factors} + {others.text.strip().removeprefix('~')}")
    results = study.results(
        "rate",
        lambda sample: AnnualRates(sample, table.terms(formula, sample.group), groups, in_a_year),
        [table.everyone],
        compare,
    )
    adjusted = f", adjusted for {others.text}" if others.terms else ""
    return study.table(results, compare, f"Annualised rate (negative binomial){adjusted}")


def hazard_ratio(
    study: Study, terms: Names, by: Names, events: Events, competing: Competing, compare: bool
) -> pd.DataFrame:
    _require_choice("competing", competing, Competing)
    outcome, fine_gray = outcome_of(events), competing == "fine-gray"
    if fine_gray and (events == "all" or not study.follow_up.rules.competing_exits):
        raise InputError("Fine-Gray regression is for the first event, with death competing.")
    table, formula = study.covariates, _formula(study, terms, "A hazard ratio")
    results = study.results(
        outcome,
        lambda sample: HazardRatios(sample, table.terms(formula, sample.group), fine_gray),
        table.groups(by),
        compare,
    )
    name = "Subdistribution hazard ratio (Fine-Gray)" if fine_gray else "Hazard ratio"
    counted = "the first event" if events == "first" else "all episodes"
    return study.table(results, compare, f"{name} of {counted}, {_adjustment(study, formula)}")


def proportional_hazards(study: Study, terms: Names, events: Events, compare: bool) -> pd.DataFrame:
    everyone = study.covariates.everyone
    columns = study.covariates.terms(_formula(study, terms, "A check of proportional hazards"), everyone)
    results = study.results(
        outcome_of(events), lambda sample: HazardRatioChanges(sample, columns), [everyone], compare
    )
    table = study.table(results, compare, "Check of proportional hazards: the late ratio over the early one")
    table["schoenfeld_p"] = table["term"].map(_schoenfeld_test(results[0].sample, columns)).astype(float)
    return table


def _schoenfeld_test(sample: Sample, terms: Terms) -> dict[str, float]:
    """Grambsch and Therneau's test by term, if lifelines can make it: from one plain row for each chart."""
    rows = sample.observed
    opens = np.diff(rows.patient, prepend=-1) != 0
    unbroken = (rows.start == np.where(opens, rows.start[0], np.roll(rows.stop, 1))).all()
    uneven = np.ptp(sample.weights) > 1e-6 * sample.weights.max() or np.ptp(rows.weight) > 0
    if sample.outcome != "first_event" or terms.vary_in_time or uneven or not unbroken:
        return {}
    from lifelines import CoxPHFitter
    from lifelines.exceptions import ConvergenceError
    from lifelines.statistics import proportional_hazard_test

    last = rows.rows(np.roll(opens, -1))
    unit = terms.covariates.unit_of_span[last.span]
    x = terms.covariates.matrix[unit]
    names = {f"x{position}": name for position, name in enumerate(terms.design.names)}
    frame = pd.DataFrame((x - x.mean(axis=0)) / x.std(axis=0), columns=list(names))
    frame = frame.assign(time=last.stop, event=last.events, stratum=terms.covariates.stratum[unit])
    with warnings.catch_warnings(action="ignore"):
        try:
            fit = CoxPHFitter().fit(frame, "time", "event", strata=["stratum"])
        except ConvergenceError:
            return {}
        return dict(proportional_hazard_test(fit, frame, time_transform="km").summary["p"].rename(names))


def _formula(study: Study, terms: Names, purpose: str) -> Formula:
    formula = study.covariates.formula(terms)
    if not formula.terms:
        raise InputError(f"{purpose} needs at least one covariate.")
    return formula


def _require_two_groups(study: Study, by: Names, purpose: str, current: bool = False) -> None:
    frame = study.covariates.frame(by) if current else study.covariates.at_baseline(by)
    if frame.shape[1] != 1 or frame.iloc[:, 0].nunique() < 2:
        when = "" if current else " at the index"
        raise InputError(f"{purpose} needs one covariate that takes at least two values{when}.")


def _require_relapses(study: Study) -> None:
    if study.follow_up.rules.onset:
        raise InputError(
            "A negative binomial model is for counts of relapses, and an onset happens once. "
            "Use the episode rate, and a Poisson or Cox model."
        )


def _crude(study: Study) -> str:
    return "not otherwise adjusted" if study.weighting.kinds else "crude"


def _adjustment(study: Study, formula: Formula) -> str:
    return _crude(study) if len(formula.columns) == 1 else f"adjusted: {formula.text}"


def _require_choice(name: str, value: str, choices: object) -> None:
    if value not in get_args(choices):
        raise InputError(f"{name} must be one of {listed(get_args(choices))}, not {value!r}.")
