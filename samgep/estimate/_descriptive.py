"""What a paper shows beside its estimates: Table 1, balance, totals, numbers at risk, and the data itself."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from samgep._arrays import Bools, Floats, Ints
from samgep._errors import InputError, listed
from samgep.estimate._covariates import MOST_LEVELS, Group, Names
from samgep.estimate._study import Study
from samgep.estimate._targets import PerPatient
from samgep.estimate.estimators import Histories
from samgep.estimate.follow_up import FollowUp, Outcome, Times, thinned
from samgep.formula import Categories

AT_RISK_TIMES = 6
Row = tuple[str, str, list[str], float]
"""Of Table 1: the variable, its level, a cell for each column, and the standardised mean difference."""


def describe(study: Study) -> str:
    follow_up, design, rules = study.follow_up, study.design, study.follow_up.rules
    design.check_log()
    sentences = [design.describe()]
    has_rows = np.logical_or.reduceat(follow_up.read, study.cohort.offsets[:-1])
    if partly := (has_rows & ~follow_up.fully_read & (design.weights > 0)).sum():
        sentences.append(f"{partly:,} charts were read in part, and count where they were read.")
    if study.source is None and not design.read.all():
        sentences.append("No predictions were given, so the estimates are those of the charts alone.")
    sentences += follow_up.describe()
    if rules.episode_gap is not None:
        sentences.append(f"Events less than {rules.episode_gap} apart are one episode.")
    if rules.exclude_episode_time:
        sentences.append("Time within an episode is not at risk.")
    if study.weighting.kinds:
        sentences.append(f"Estimates are weighted for {' and '.join(study.weighting.kinds)}.")
    return " ".join(sentences)


def landmarks(study: Study, curves: pd.DataFrame) -> pd.DataFrame:
    keys = [name for name in curves if name not in ("time", "estimate", "se", "low", "high")]
    wanted = np.quantile(study.follow_up.last, (0.25, 0.5, 0.75), method="lower") + study.follow_up.grace
    parts = [part for _, part in curves.groupby(keys, sort=False, observed=True)] if keys else [curves]
    rows = [part.iloc[np.unique(part["time"].searchsorted(wanted, "right").clip(1) - 1)] for part in parts]
    return pd.concat(rows, ignore_index=True)


def baseline_table(study: Study, by: Names) -> pd.DataFrame:
    follow_up, everyone = study.follow_up, np.ones(study.cohort.n_patients, dtype=bool)
    groups = [group for group in study.covariates.groups(by) if group.values]
    masks = [everyone, *(group.members for group in groups)]
    baseline = follow_up.covariates.iloc[follow_up.first_span].drop(
        columns=list(groups[0].values if groups else ())
    )
    records = follow_up.expected("episodes", everyone, None, np.empty(0))
    length = (
        np.diff(study.cohort.offsets)
        if study.cohort.timeline is None
        else records.per_patient(records.person_time)
    )
    rows: list[Row] = [("Patients", "", [f"{mask.sum():,}" for mask in masks], np.nan)]
    for name, values in baseline.items():
        rows += _variable(str(name), values, masks)
    rows += list(_numbers("Follow-up, periods", length.astype(float), masks))
    if follow_up.died.any():
        rows.append(_share("Deaths", "", follow_up.died, masks))
    rows.append(_share("Reviewed charts", "", study.design.read, masks))
    titles = ["All", *(group.name.removeprefix("the group ") for group in groups)]
    table = pd.DataFrame(
        [(name, level, *cells, smd) for name, level, cells, smd in rows],
        columns=["variable", "level", *titles, "smd"],
    )
    return table if len(groups) > 1 else table.drop(columns="smd")


def balance(study: Study, by: str | None, terms: Names) -> pd.DataFrame:
    table, weighting = study.covariates, study.weighting
    by = by or weighting.treatment
    if by is None or len(groups := table.groups(by)) < 2:
        raise InputError(
            "A balance table needs treatment_weights, or `by`: a covariate with at least two values."
        )
    others = [
        str(name) for name in study.follow_up.covariates if name not in (*groups[0].values, weighting.given)
    ]
    design = table.terms(
        table.formula(terms or weighting.confounders or others), table.groups(None)[0], True
    ).design
    masks = [group.members for group in groups]
    return pd.DataFrame(
        {
            "term": design.names,
            "before": [_largest_smd(column, masks) for column in design.matrix.T],
            "after": [_largest_smd(column, masks, weighting.at_baseline) for column in design.matrix.T],
        }
    )


def totals(study: Study, by: Names) -> pd.DataFrame:
    study, follow_up, rows = study.unweighted(), study.follow_up, []
    groups = study.covariates.groups(by, current=True)
    last_span = np.append(follow_up.first_span[1:], len(follow_up.span_patient)) - 1
    for group, result in zip(
        groups, study.results("rate", lambda _: PerPatient("count"), groups, False), strict=True
    ):
        records, observed = _records(follow_up, "rate", group), result.sample.observed
        (estimate,) = result.methods.values()
        counts = {
            "patients": group.members.sum(),
            "person_time": records.person_time.sum(),
            "deaths": (follow_up.died & group.spans[last_span]).sum(),
            "events": max(estimate.value[0] * group.members.sum(), (observed.events > 0).sum()),
            "charts": len(result.sample.weights),
            "reviewed_person_time": (observed.stop - observed.start).sum(),
            "reviewed_events": (observed.events > 0).sum(),
        }
        rows.append(_beside(group, counts))
    return pd.DataFrame(rows)


def at_risk(study: Study, by: Names, times: Times | None) -> pd.DataFrame:
    follow_up, parts = study.follow_up, []
    usual = thinned(follow_up.curve_times(np.ones(study.cohort.n_patients, dtype=bool)), AT_RISK_TIMES)
    wanted = usual if times is None else follow_up.times(times)
    for group in study.covariates.groups(by):
        sample = study.unweighted().sample("first_event", group)
        study.design.check()
        charts = follow_up.expected("first_event", sample.reviewed, None, np.empty(0))

        def count(histories: Histories, weights: Floats | None = None) -> tuple[Floats, Floats]:
            return _life_table(histories, weights, wanted, follow_up.grace)

        followed = count(_records(follow_up, "first_event", group))[0]
        free, ended = count(sample.observed)
        with np.errstate(invalid="ignore"):
            share = count(sample.observed, sample.weights)[0] / count(charts, sample.weights)[0]
        counts = {
            "time": wanted,
            "followed": followed.astype(int),
            "at_risk": np.where(followed > 0, followed * share, 0.0).round(),
            "charts_at_risk": free.astype(int),
            "charts_with_event": ended.astype(int),
        }
        parts.append(pd.DataFrame(_beside(group, counts)))
    return pd.concat(parts, ignore_index=True)


def patient_weights(study: Study) -> pd.DataFrame:
    follow_up, weighting = study.follow_up, study.weighting
    span, start, stop = follow_up.cut_spans(weighting.cuts)
    return pd.DataFrame(
        {
            "patient": study.cohort.patients[follow_up.span_patient[span]],
            "start": follow_up.plain_starts(start),
            "stop": stop,
            "weight": weighting.at(span, stop),
        }
    )


def counting_process(study: Study, outcome: Outcome) -> pd.DataFrame:
    follow_up = study.follow_up
    study.design.check_log()
    rows = study.observed(outcome, study.covariates.groups(None)[0], study.design.weights > 0)
    table = pd.DataFrame(
        {
            "start": follow_up.plain_starts(rows.start),
            "stop": rows.stop,
            "event": rows.events.astype(int),
            "death": np.asarray(rows.deaths).astype(int),
            "person_time": 1.0 if study.cohort.timeline is None else (rows.stop - rows.start).round(12),
            "weight": rows.weight,
        }
    )
    return with_covariates(table, rows.span, follow_up, leaving_out=study.weighting.given)


def with_covariates(
    table: pd.DataFrame, span: Ints, follow_up: FollowUp, leaving_out: str | None = None
) -> pd.DataFrame:
    """A table of rows within spans, between their patients' ids and their covariates."""
    covariates = follow_up.covariates.drop(columns=leaving_out or [], errors="ignore")
    if taken := [name for name in covariates if name in ["patient", *table]]:
        raise InputError(f"This table has a column {listed(taken)} of its own: rename that covariate.")
    table.insert(0, "patient", follow_up.cohort.patients[follow_up.span_patient[span]])
    return table.join(covariates.iloc[span].reset_index(drop=True))


def _records(follow_up: FollowUp, outcome: Outcome, group: Group) -> Histories:
    records = follow_up.expected(outcome, group.members, None, np.empty(0))
    return records.rows(group.spans[records.span])


def _beside(group: Group, columns: dict[str, object]) -> dict[str, object]:
    if taken := [name for name in group.values if name in columns]:
        raise InputError(f"This table has a column {listed(taken)} of its own: rename that covariate.")
    return group.values | columns


def _life_table(
    rows: Histories, weights: Floats | None, times: Floats, grace: float
) -> tuple[Floats, Floats]:
    """The number at risk at each time, and the events up to it."""
    from lifelines.utils import survival_table_from_events

    # lifelines counts a patient at the moment of entry, which (start, stop] leaves out.
    entry = np.maximum(np.nextafter(rows.start, np.inf), min(times[0], rows.stop.min()) - 1)
    own = None if weights is None else weights[rows.patient]
    table = survival_table_from_events(rows.stop, rows.events > 0, birth_times=entry, weights=own)

    def so_far(column: str, times: Floats, side: str = "right") -> Floats:
        return np.r_[0.0, table[column].cumsum()][table.index.searchsorted(times, side)]  # type: ignore[call-overload]

    moment = np.where(times > rows.stop.max(), times - grace, times)
    return (so_far("entrance", moment) - so_far("removed", moment, "left")).round(9), so_far(
        "observed", times
    )


def _variable(name: str, values: pd.Series, masks: list[Bools]) -> Iterator[Row]:
    missing = values.isna().to_numpy()
    if values.dtype.kind in "iuf" and values.nunique() > 2:
        yield from _numbers(name, values.to_numpy(dtype=float, na_value=np.nan), masks)
    elif values.nunique() <= MOST_LEVELS:
        categories = Categories.fit(values)
        codes = categories.codes(values)
        for code, level in enumerate(categories.levels):
            yield _share(name, level, codes == code, masks)
    if missing.any():
        yield _share(name, "missing", missing, masks)


def _numbers(name: str, values: Floats, masks: list[Bools]) -> Iterator[Row]:
    known = [mask & ~np.isnan(values) for mask in masks]
    parts = [pd.Series(values[mask]) for mask in known]
    # Two significant digits of the spread say enough.
    spread = parts[0].std()
    digits = max(1 - int(np.floor(np.log10(spread))), 1) if spread > 0 else 1
    means = [f"{part.mean():,.{digits}f} ({part.std():,.{digits}f})" for part in parts]
    quartiles = [[f"{value:,.{digits}f}" for value in part.quantile([0.5, 0.25, 0.75])] for part in parts]
    yield name, "mean (SD)", means, _largest_smd(values, known[1:])
    yield name, "median [IQR]", ["{} [{}, {}]".format(*three) for three in quartiles], np.nan


def _share(name: str, level: str, marked: Bools, masks: list[Bools]) -> Row:
    cells = [f"{marked[mask].sum():,} ({marked[mask].mean():.1%})" for mask in masks]
    return name, level, cells, _largest_smd(marked.astype(float), masks[1:])


def _largest_smd(values: Floats, masks: list[Bools], weights: Floats | None = None) -> float:
    """The unweighted spread is the yardstick, so that a change after weighting is one of the means."""
    if len(masks) < 2 or not all(mask.any() for mask in masks):
        return np.nan
    means = np.array(
        [np.average(values[mask], weights=None if weights is None else weights[mask]) for mask in masks]
    )
    indicator = np.isin(values, (0, 1)).all()
    variances = np.array([pd.Series(values[mask]).var(ddof=0 if indicator else 1) for mask in masks])
    with np.errstate(divide="ignore", invalid="ignore"):
        differences = (means[1:] - means[0]) / np.sqrt((variances[1:] + variances[0]) / 2)
    return float(differences[np.nan_to_num(np.abs(differences)).argmax()])
