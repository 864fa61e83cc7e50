"""What a paper shows beside its estimates: Table 1, balance, totals, numbers at risk, and the data itself."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from samgep._arrays import Bools, Floats, Ints
from samgep._errors import InputError, listed
from samgep.estimate import estimators
from samgep.estimate._covariates import MOST_LEVELS, Group, Names, Term
from samgep.estimate._estimand import Population, Question, Target
from samgep.estimate._evidence import Evidence, Result
from samgep.estimate._weights import effective_size
from samgep.estimate.estimators import Fit, Histories, cut_intervals
from samgep.estimate.follow_up import FollowUp, Outcome, Times, thinned
from samgep.formula import Categories

# Numbers at risk hold this many patients times times at once.
MOST_CELLS = 6_000_000
AT_RISK_TIMES = 6


class _Row(NamedTuple):
    variable: str
    level: str
    cells: list[str]
    patients: list[int]
    """How many are behind each cell, whatever their weights."""
    smd: float = np.nan


@dataclass(frozen=True)
class _TableOne:
    """Its columns are everyone, then each group."""

    masks: list[Bools]
    weights: Floats

    def sizes(self, weighted: bool) -> Iterator[_Row]:
        counts = [int(mask.sum()) for mask in self.masks]
        yield _Row("Patients", "", [f"{count:,}" for count in counts], counts)
        for name, size in {"Sum of weights": np.sum, "Effective sample size": effective_size}.items():
            if weighted:
                yield _Row(name, "", [f"{size(self.weights[mask]):,.1f}" for mask in self.masks], counts)  # type: ignore[operator]

    def variable(self, name: str, values: pd.Series) -> Iterator[_Row]:
        missing = values.isna().to_numpy()
        known = replace(self, masks=[mask & ~missing for mask in self.masks])
        if values.dtype.kind in "iuf" and values.nunique() > 2:
            yield from known.numbers(name, values.to_numpy(dtype=float, na_value=np.nan))
        elif values.nunique() <= MOST_LEVELS:
            categories = Categories.fit(values)
            codes = categories.codes(values)
            yield from (
                known.share(name, level, codes == code) for code, level in enumerate(categories.levels)
            )
        if (missing & self.masks[0]).any():
            yield self.share(name, "missing", missing)

    def numbers(self, name: str, values: Floats) -> Iterator[_Row]:
        figures = np.array([_summary(values[mask], self.weights[mask]) for mask in self.masks])
        # Two significant digits of the spread say enough.
        spread, counts = figures[0, 1], [int(mask.sum()) for mask in self.masks]
        digits = max(1 - int(np.floor(np.log10(spread))), 1) if spread > 1e-6 else 1
        texts = [[f"{figure:,.{digits}f}" for figure in column] for column in figures]
        means = ["{} ({})".format(*column[:2]) for column in texts]
        yield _Row(name, "mean (SD)", means, counts, _largest_smd(values, self.masks[1:], self.weights))
        yield _Row(name, "median [IQR]", ["{} [{}, {}]".format(*column[2:]) for column in texts], counts)

    def share(self, name: str, level: str, marked: Bools) -> _Row:
        digits = int((self.weights % 1).any())
        sums = [(self.weights[mask & marked].sum(), self.weights[mask].sum()) for mask in self.masks]
        cells = [f"{part:,.{digits}f} ({part / (whole or np.nan):.1%})" for part, whole in sums]
        counts = [int((mask & marked).sum()) for mask in self.masks]
        return _Row(name, level, cells, counts, _largest_smd(1.0 * marked, self.masks[1:], self.weights))


def baseline_table(population: Population, by: Names) -> tuple[pd.DataFrame, list[list[int]]]:
    """The table, and the number of patients behind each of its cells."""
    follow_up, covariates, weighting = population.follow_up, population.covariates, population.weighting
    spoken_for = [*covariates.frame(by), weighting.given]
    groups = covariates.groups(by) if len(spoken_for) > 1 else []
    summary = _TableOne([group.members for group in (covariates.everyone, *groups)], weighting.at_baseline)
    rows = list(summary.sizes(weighted=bool((summary.weights != 1).any())))
    for name, values in covariates.known.iloc[follow_up.first_span].items():
        if name not in spoken_for:
            rows += summary.variable(str(name), values)
    rows += summary.numbers(*_follow_up_lengths(follow_up))
    if follow_up.died.any():
        rows.append(
            summary.share(f"Follow-up ended by {follow_up.cohort.competing_exit}", "", follow_up.died)
        )
    unweighted = replace(summary, weights=np.ones(len(summary.weights)))
    rows.append(unweighted.share("Reviewed charts", "", follow_up.cohort.design.read))
    table = pd.DataFrame(
        [(row.variable, row.level, *row.cells, row.smd) for row in rows],
        columns=["variable", "level", "All", *(group.title for group in groups), "smd"],
    )
    return table if len(groups) > 1 else table.drop(columns="smd"), [row.patients for row in rows]


def balance(population: Population, by: str | None, terms: Names) -> tuple[pd.DataFrame, dict[str, Term]]:
    weighting = population.weighting
    # Patients whose weight is 0 belong to the picture before weighting.
    table = population.covariates.within(np.ones(len(weighting.by_span), dtype=bool))
    by = by or weighting.treatment
    if by is None or len(groups := table.groups(by)) < 2:
        raise InputError("A balance table needs treatment_weights, or `by`: a covariate that makes groups.")
    others = [
        str(name)
        for name, values in table.known.items()
        if name not in (*groups[0].values, weighting.given)
        and values.notna().all()
        and 1 < values.nunique() <= (np.inf if values.dtype.kind in "iuf" else MOST_LEVELS)
    ]
    columns = table.terms(table.formula(terms or weighting.confounders or others), table.everyone, True)
    masks, weights = [group.members for group in groups], weighting.at_baseline
    differences = {
        moment: [_largest_smd(column, masks, own) for column in columns.design.matrix.T]
        for moment, own in (("before", np.ones(len(weights))), ("after", weights))
    }
    return pd.DataFrame({"term": columns.design.names, **differences}), columns.meanings


def _follow_up_lengths(follow_up: FollowUp) -> tuple[str, Floats]:
    """In a calendar unit where the cohort has one."""
    records, timeline = (
        follow_up.records("rate", np.ones(len(follow_up.last), bool)),
        follow_up.cohort.timeline,
    )
    if timeline is None:
        return "Follow-up, periods", records.per_patient(records.person_time)
    periods = np.add.reduceat(timeline.person_time, follow_up.cohort.offsets[:-1])
    if timeline.unit is None:
        return "Follow-up, periods", periods
    count, _, word = timeline.unit.rpartition(" ")
    return f"Follow-up, {word.removesuffix('s')}s", periods * float(count or 1)


def _summary(values: Floats, weights: Floats) -> list[float]:
    """The mean, standard deviation, median and quartiles. With equal weights they are the usual ones."""
    if len(values) < 2:
        only = values[0] if len(values) else np.nan
        return [only, np.nan, only, only, only]
    order = np.argsort(values)
    middles = np.cumsum(weights[order]) - weights[order] / 2
    quartiles = np.interp([0.5, 0.25, 0.75], (middles - middles[0]) / np.ptp(middles), values[order])
    mean = np.average(values, weights=weights)
    variance = np.average((values - mean) ** 2, weights=weights) * len(values) / (len(values) - 1)
    return [float(mean), np.sqrt(variance), *quartiles]


def _largest_smd(values: Floats, masks: list[Bools], weights: Floats) -> float:
    """The unweighted spread is the yardstick, so that a change after weighting is one of the means."""
    if len(masks) < 2 or not all(weights[mask].any() for mask in masks):
        return np.nan
    means = np.array([np.average(values[mask], weights=weights[mask]) for mask in masks])
    is_indicator = np.isin(values, (0, 1)).all()
    variances = np.array([pd.Series(values[mask]).var(ddof=0 if is_indicator else 1) for mask in masks])
    with np.errstate(divide="ignore", invalid="ignore"):
        differences = (means[1:] - means[0]) / np.sqrt((variances[1:] + variances[0]) / 2)
    return float(differences[np.nan_to_num(np.abs(differences)).argmax()])


class EventCount(Target):
    """The weighted number of events, per patient."""

    def __init__(self, population: Population, group: Group, outcome: Outcome) -> None:
        super().__init__(population, group)
        self.outcome = outcome

    def fit(self, histories: Histories, weights: Floats) -> Fit:
        weighted = replace(histories, events=histories.events * histories.weight, weight=1.0)
        return estimators.mean_per_patient(weighted, weights, "count")


class _AtRisk(Target):
    """The weighted number at risk of a first event, per patient."""

    def __init__(self, population: Population, group: Group, times: Floats) -> None:
        super().__init__(population, group)
        self.cuts = times

    def fit(self, histories: Histories, weights: Floats) -> Fit:
        weighted = replace(histories, at_risk=histories.at_risk * histories.weight)
        return estimators.share_at_risk(weighted, weights, self.cuts)


def _corrected_total(evidence: Evidence, target: Target) -> tuple[Floats, Result]:
    (result,) = evidence.results(Question([target], "", ""))
    assert isinstance(result, Result)
    (estimate,) = result.methods.values()
    return estimate.value * target.group.members.sum() * evidence.population.weighting.mean, result


def _records(population: Population, outcome: Outcome, group: Group) -> Histories:
    """The group's follow-up with its weights as they were given, as if nobody had an event."""
    records = population.follow_up.records(outcome, group.members).split(population.weighting.cuts)
    records = records.rows(group.spans[records.span])
    return replace(records, weight=population.weighting.at(records.span, records.stop))


def totals(evidence: Evidence, by: Names) -> pd.DataFrame:
    population, rows = evidence.population, []
    follow_up, weighting = population.follow_up, population.weighting
    for group in population.covariates.groups(by, current=True):
        (events,), result = _corrected_total(evidence, EventCount(population, group, "rate"))
        records, observed = _records(population, "rate", group), result.sample.observed
        died = follow_up.died & group.spans[follow_up.last_span]
        deaths = weighting.at(follow_up.last_span[died], follow_up.last[died]).sum()
        counts = {
            "patients": group.members.sum(),
            **({"weighted_patients": weighting.at_baseline[group.members].sum()} if weighting.kinds else {}),
            "person_time": records.person_time @ records.weight,
            "deaths": deaths if weighting.kinds else int(deaths),
            "events": max(events, np.sum((observed.events > 0) * observed.weight) * weighting.mean),
            "charts": len(result.sample.weights),
            "reviewed_person_time": (observed.stop - observed.start).sum(),
            "reviewed_events": (observed.events > 0).sum(),
        }
        rows.append(_beside(group, counts))
    return pd.DataFrame(rows)


def at_risk(evidence: Evidence, by: Names, times: Times | None) -> pd.DataFrame:
    population, parts = evidence.population, []
    follow_up, weighting = population.follow_up, population.weighting
    usual = thinned(follow_up.curve_times(population.covariates.everyone.members), AT_RISK_TIMES)
    wanted = usual if times is None else follow_up.times(times)
    end = follow_up.last.max()
    moments = np.where(wanted <= end + follow_up.grace, np.minimum(wanted, end), wanted)

    def weighted_presence(rows: Histories, times: Floats) -> Floats:
        return replace(rows, at_risk=rows.at_risk * rows.weight).presence(times).sum(axis=0)

    for group in population.covariates.groups(by):
        records, numbers = _records(population, "first_event", group), []
        for some in np.array_split(
            moments, min(1 + group.members.sum() * len(moments) // MOST_CELLS, len(moments))
        ):
            corrected, result = _corrected_total(evidence, _AtRisk(population, group, some))
            observed = result.sample.observed
            least, most = weighted_presence(observed, some) * weighting.mean, weighted_presence(records, some)
            numbers.append(np.clip(corrected, least, most))
        number = np.concatenate(numbers)
        counts = {
            "time": wanted,
            "followed": records.present_at(moments),
            "at_risk": number if weighting.kinds else number.round().astype(int),
            "charts_at_risk": observed.present_at(moments),
            "charts_with_event": np.sort(observed.stop[observed.events > 0]).searchsorted(wanted, "right"),
        }
        parts.append(pd.DataFrame(_beside(group, counts)))
    return pd.concat(parts, ignore_index=True)


def patient_weights(population: Population) -> pd.DataFrame:
    follow_up, weighting = population.follow_up, population.weighting
    span, start, stop = cut_intervals(follow_up.span_start, follow_up.span_stop, weighting.cuts)
    return pd.DataFrame(
        {
            "patient": follow_up.cohort.patients[follow_up.span_patient[span]],
            "start": follow_up.plain_starts(start),
            "stop": stop,
            "weight": weighting.at(span, stop),
        }
    )


def counting_process(population: Population, outcome: Outcome) -> pd.DataFrame:
    follow_up, weighting = population.follow_up, population.weighting
    design = follow_up.cohort.design
    design.check_log()
    rows = follow_up.observed(outcome, design.weights > 0, design.weights, weighting.cuts)
    rows = rows.rows(weighting.by_span[rows.span] > 0)
    table = pd.DataFrame(
        {
            "start": follow_up.plain_starts(rows.start),
            "stop": rows.stop,
            "event": rows.events.astype(int),
            "death": np.asarray(rows.deaths).astype(int),
            "person_time": follow_up.person_time(rows).round(12),
            "weight": weighting.at(rows.span, rows.stop),
        }
    )
    known = population.covariates.known.drop(columns=weighting.given or [], errors="ignore")
    return with_covariates(table, rows.span, follow_up, known)


def with_covariates(
    table: pd.DataFrame, span: Ints, follow_up: FollowUp, covariates: pd.DataFrame | None = None
) -> pd.DataFrame:
    """A table of rows within spans, between their patients' ids and their covariates."""
    covariates = follow_up.covariates if covariates is None else covariates
    if taken := [name for name in covariates if name in ["patient", *table]]:
        raise InputError(f"This table has a column {listed(taken)} of its own: rename that covariate.")
    table.insert(0, "patient", follow_up.cohort.patients[follow_up.span_patient[span]])
    return table.join(covariates.iloc[span].reset_index(drop=True))


def _beside(group: Group, columns: dict[str, Any]) -> dict[str, Any]:
    if taken := [name for name in group.values if name in columns]:
        raise InputError(f"This table has a column {listed(taken)} of its own: rename that covariate.")
    return group.values | columns
