"""What a paper shows beside its estimates: their basis, totals, numbers at risk, and the data itself."""

import numpy as np
import pandas as pd

from samgep._arrays import Ints
from samgep._errors import InputError, listed
from samgep.estimate._covariates import Group, Names
from samgep.estimate._study import Study
from samgep.estimate._targets import AtRisk, PerPatient
from samgep.estimate.estimators import cut_intervals
from samgep.estimate.follow_up import FollowUp, Outcome, Times, thinned

AT_RISK_TIMES = 6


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


def totals(study: Study, by: Names) -> pd.DataFrame:
    study, follow_up, rows = study.unweighted(), study.follow_up, []
    groups = study.covariates.groups(by, current=True)
    for group, result in zip(
        groups, study.results("rate", lambda _: PerPatient("count"), groups, False), strict=True
    ):
        records, observed = follow_up.records("rate", group.members), result.sample.observed
        (estimate,) = result.methods.values()
        counts = {
            "patients": group.members.sum(),
            "person_time": records.person_time[group.spans[records.span]].sum(),
            "deaths": (follow_up.died & group.spans[follow_up.last_span]).sum(),
            "events": max(estimate.value[0] * group.members.sum(), (observed.events > 0).sum()),
            "charts": len(result.sample.weights),
            "reviewed_person_time": (observed.stop - observed.start).sum(),
            "reviewed_events": (observed.events > 0).sum(),
        }
        rows.append(_beside(group, counts))
    return study.headed(pd.DataFrame(rows), "Patients, person-time and events")


def at_risk(study: Study, by: Names, times: Times | None) -> pd.DataFrame:
    study, follow_up, parts = study.unweighted(), study.follow_up, []
    usual = thinned(follow_up.curve_times(study.covariates.everyone.members), AT_RISK_TIMES)
    wanted = usual if times is None else follow_up.times(times)
    end = follow_up.last.max()
    moments = np.where(wanted <= end + follow_up.grace, np.minimum(wanted, end), wanted)
    for result in study.results("first_event", lambda _: AtRisk(moments), study.covariates.groups(by), False):
        group, observed, (share,) = result.sample.group, result.sample.observed, result.methods.values()
        followed = follow_up.records("first_event", group.members).present_at(moments)
        charts = observed.present_at(moments)
        counts = {
            "time": wanted,
            "followed": followed,
            "at_risk": np.clip(share.value * group.members.sum(), charts, followed).round().astype(int),
            "charts_at_risk": charts,
            "charts_with_event": np.sort(observed.stop[observed.events > 0]).searchsorted(wanted, "right"),
        }
        parts.append(pd.DataFrame(_beside(group, counts)))
    return study.headed(pd.concat(parts, ignore_index=True), "Numbers at risk")


def patient_weights(study: Study) -> pd.DataFrame:
    follow_up, weighting = study.follow_up, study.weighting
    span, start, stop = cut_intervals(follow_up.span_start, follow_up.span_stop, weighting.cuts)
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
    rows = study.observed(outcome, study.covariates.everyone, study.design.weights > 0)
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


def _beside(group: Group, columns: dict[str, object]) -> dict[str, object]:
    if taken := [name for name in group.values if name in columns]:
        raise InputError(f"This table has a column {listed(taken)} of its own: rename that covariate.")
    return group.values | columns
