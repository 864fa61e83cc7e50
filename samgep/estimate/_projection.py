"""The intervals to expect after reviewing further charts."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from samgep._errors import InputError, listed
from samgep.estimate._covariates import Names
from samgep.estimate._regressions import HazardRatios
from samgep.estimate._sample import Sample
from samgep.estimate._study import Study
from samgep.estimate._targets import Curve, Rate


def projected_widths(study: Study, further: Sequence[int], terms: Names) -> pd.DataFrame:
    if min(further, default=-1) < 0:
        raise InputError(f"further must hold numbers of charts, 0 or more, not {listed(further)}.")
    table, follow_up, patients = study.covariates, study.follow_up, study.cohort.n_patients
    groups = [table.everyone]

    def at_the_median(sample: Sample) -> Curve:
        times = Curve(sample, follow_up, None).times
        return Curve(sample, follow_up, times[[np.abs(times - np.median(follow_up.last)).argmin()]])

    (curve,) = study.results("first_event", at_the_median, groups, False)
    (rate,) = study.results("rate", Rate, groups, False)
    wanted = [([f"cumulative incidence at {curve.target.cuts[0]:g}"], curve), (["episode rate"], rate)]
    if terms:
        columns = table.terms(table.formula(terms), groups[0])
        (ratios,) = study.results("first_event", lambda sample: HazardRatios(sample, columns), groups, False)
        wanted.append(([f"hazard ratio {term}" for term in columns.design.names], ratios))
    parts = []
    for names, result in wanted:
        (estimate,), charts = result.methods.values(), len(result.sample.weights)
        for more in np.minimum(further, patients - charts):
            value, _, low, high = estimate.with_charts(charts, charts + more, patients).interval(study.tail)
            parts.append(
                pd.DataFrame({"target": names, "further": more, "estimate": value, "low": low, "high": high})
            )
    widths = pd.concat(parts).drop_duplicates(["target", "further"]).sort_values("target", kind="stable")
    return widths.assign(width=widths["high"] - widths["low"]).reset_index(drop=True)
