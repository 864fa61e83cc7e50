"""The ways in which a simulated study draws its charts."""

import numpy as np
import pandas as pd

from samgep.data import Cohort
from samgep.simulations.generators._study_settings import StudySettings

MAIN_CODE = "relapse_code"


def draw_charts(complete: Cohort, settings: StudySettings, rng: np.random.Generator) -> pd.DataFrame:
    """A review log. A round sees only the labels of the charts drawn before it."""
    from samgep.estimate import next_charts

    unread, seed = complete.keep_labels([]), int(rng.integers(2**31))
    if settings.review == "random":
        return next_charts(unread, settings.charts, random_state=seed)
    if settings.review == "stratified":
        return _stratified(unread, settings.charts, rng)
    from samgep.model import SAMGEP

    log, cohort = None, unread
    for charts in (settings.charts // 2, settings.charts - settings.charts // 2):
        model = SAMGEP(surrogate=MAIN_CODE, random_state=seed).fit(cohort, review_log=log)
        log = next_charts(cohort, charts, "informed", model=model, review_log=log, random_state=seed)
        cohort = complete.keep_labels(log["patient"])
    return log


def _stratified(cohort: Cohort, charts: int, rng: np.random.Generator) -> pd.DataFrame:
    """Half from the patients with the main code, and half from the rest, as far as each has enough."""
    main = cohort.counts @ (np.array(cohort.features) == MAIN_CODE)
    has_code = np.bincount(cohort.row_patient, main) > 0
    coded = max(min(charts // 2, has_code.sum()), charts - (~has_code).sum())
    strata = (cohort.patients[has_code], coded), (cohort.patients[~has_code], charts - coded)
    draws = [
        pd.DataFrame(
            {"patient": rng.choice(patients, count, replace=False), "probability": count / len(patients)}
        )
        for patients, count in strata
        if count
    ]
    return pd.concat(draws, ignore_index=True)
