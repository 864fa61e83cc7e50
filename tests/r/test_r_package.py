import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import samgep

PACKAGE = Path(__file__).parents[2] / "R"
STUDY = """
library(samgepr, lib.loc = "samgepr.Rcheck")
source(knitr::purl(commandArgs(TRUE), quiet = TRUE))
for (name in names(study)) write.csv(study[[name]], paste0(name, ".csv"), row.names = FALSE, na = "")
write.csv(effect, "effect.csv", row.names = FALSE)
write.csv(cumulative_incidence(fit, by = "arm", times = c(6, 12)), "risks.csv", row.names = FALSE)
write_model(fit, "model.samgep")
"""


@pytest.fixture(scope="module")
def checked(run_r, tmp_path_factory):
    """The package, installed by R CMD check: its folder, what the check printed, and the environment."""
    folder = tmp_path_factory.mktemp("check")
    environment = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", "CI": "true"}
    # The check would otherwise ask CRAN for its list of packages.
    (folder / "profile").write_text("options(repos = character())\n")
    environment["R_PROFILE_USER"] = str(folder / "profile")
    run_r("R", "CMD", "build", PACKAGE, cwd=folder, **environment)
    [archive] = folder.glob("samgepr_*.tar.gz")
    printed = run_r("R", "CMD", "check", "--no-manual", "--no-vignettes", archive, cwd=folder, **environment)
    return folder, printed, environment


def test_the_r_package_passes_r_cmd_check(checked):
    """Building runs the vignette, and checking runs the testthat tests."""
    folder, printed, _ = checked
    assert "Status: OK" in printed
    assert "FAIL 0 | WARN 0 | SKIP 0" in (folder / "samgepr.Rcheck/tests/testthat.Rout").read_text()


def test_the_vignettes_study_gives_the_same_numbers_in_python(checked, run_r):
    folder, _, environment = checked
    (folder / "study.R").write_text(STUDY)
    run_r("Rscript", "study.R", PACKAGE / "vignettes/samgepr.Rmd", cwd=folder, **environment)

    follow_up = pd.read_csv(folder / "follow_up.csv", dtype={"arm": pd.CategoricalDtype(["standard", "new"])})
    cohort = samgep.cohort_from_events(folder / "events.csv", follow_up=follow_up, covariates=["arm", "age"])
    model = samgep.SAMGEP(surrogate=["steroids", "mri"])
    log = samgep.estimate.next_charts(cohort, 100, "informed", model=model.fit(cohort))
    charts = pd.read_csv(folder / "charts.csv")
    labelled = samgep.data.apply_review(cohort, charts[charts["patient"].isin(log["patient"])])
    for fitted in (model.fit(labelled, review_log=log), samgep.load(folder / "model.samgep")):
        analysis = samgep.estimate.Analysis(fitted, labelled, log)
        for name, ours in (
            ("effect", analysis.hazard_ratio("arm + age", events="all")),
            ("risks", analysis.cumulative_incidence("arm", times=[6, 12])),
        ):
            theirs = pd.read_csv(folder / f"{name}.csv")[["estimate", "std.error", "conf.low", "conf.high"]]
            np.testing.assert_allclose(ours[["estimate", "se", "low", "high"]], theirs, rtol=1e-9)
