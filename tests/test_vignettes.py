"""Run the README and each vignette as a reader would: Python and shell blocks in order, in a new folder."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

from samgep._errors import MissingExtraError

FOLDER = Path(__file__).parents[1] / "vignettes"
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
FIGURE = re.compile(r"!\[[^\]]*\]\(figures/([^)]+)\)")


def run_blocks(text, path):
    namespace = {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        language, code = block.groups()
        if language == "sh":
            subprocess.run(["bash", "-euo", "pipefail", "-c", code], check=True)
        else:
            # Blank lines in front make a traceback point at the vignette's own line.
            exec(compile("\n" * text.count("\n", 0, block.start(2)) + code, path, "exec"), namespace)


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("MPLBACKEND", "agg")
    plt.switch_backend("agg")


def test_the_readme_goes_from_the_demo_to_an_estimate(capfd):
    readme = FOLDER.parent / "README.md"
    subprocess.run(["samgep", "demo", "--out", "demo"], check=True)
    run_blocks(readme.read_text(encoding="utf-8"), readme)
    assert Path("demo/fit/report.html").is_file() and Path("demo/new.csv").is_file()
    assert capfd.readouterr().out.splitlines()[-2].split() == ["estimate", "se", "low", "high"]


@pytest.mark.parametrize("vignette", sorted(FOLDER.glob("[0-9]-*.md")), ids=lambda path: path.stem)
def test_vignette_runs_and_draws_its_figures(vignette, tmp_path):
    text = vignette.read_text(encoding="utf-8")
    if ".R:" in text and not shutil.which("Rscript") and os.environ.get("CI") != "true":
        pytest.skip("needs R")
    try:
        run_blocks(text, vignette)
    except MissingExtraError as error:
        if os.environ.get("CI") == "true":
            raise
        pytest.skip(str(error))
    plt.close("all")

    drawn = {path.name for path in tmp_path.rglob("*.png")}
    shown = set(FIGURE.findall(text))
    assert shown and shown <= drawn
    assert all((FOLDER / "figures" / name).is_file() for name in shown)
