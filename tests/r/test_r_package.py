import os
import sys
from pathlib import Path


def test_the_r_package_passes_r_cmd_check(run_r, tmp_path):
    """Building runs the vignette, and checking runs the testthat tests."""
    environment = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", "CI": "true"}
    # The check would otherwise ask CRAN for its list of packages.
    (tmp_path / "profile").write_text("options(repos = character())\n")
    environment["R_PROFILE_USER"] = str(tmp_path / "profile")
    run_r("R", "CMD", "build", Path(__file__).parents[2] / "R", cwd=tmp_path, **environment)
    [archive] = tmp_path.glob("samgepr_*.tar.gz")
    printed = run_r(
        "R", "CMD", "check", "--no-manual", "--no-vignettes", archive, cwd=tmp_path, **environment
    )
    assert "Status: OK" in printed
    assert "FAIL 0 | WARN 0 | SKIP 0" in (tmp_path / "samgepr.Rcheck/tests/testthat.Rout").read_text()
