"""No result moves unnoticed: seeded fits are pinned, and released model files predict as they did."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import samgep

HERE = Path(__file__).parent
pin = SimpleNamespace(**runpy.run_path(str(HERE / "golden" / "pin.py")))
pytestmark = [
    pytest.mark.parametrize("phenotype", pin.PHENOTYPES),
    pytest.mark.parametrize("kind", pin.ESTIMATORS),
]


def assert_pinned(values, path):
    pinned = pd.read_csv(path, index_col="cell")["value"]
    assert set(values.index) == set(pinned.index)
    assert_allclose(values[pinned.index], pinned, atol=1e-6, rtol=1e-6)


def test_a_seeded_fit_has_not_moved(kind, phenotype):
    assert_pinned(pin.fit(kind, phenotype)[1], HERE / "golden" / f"{kind}-{phenotype}.csv")


def test_a_file_of_format_1_gives_the_numbers_that_it_gave(kind, phenotype, tmp_path):
    path = HERE / "released" / f"v1-{kind}-{phenotype}.samgep"
    samgep.load(path).save(tmp_path / "migrated.samgep")
    for model in samgep.load(path), samgep.load(tmp_path / "migrated.samgep"):
        values = pd.concat([pin.predictions(model, pin.cohorts(phenotype)[1]), pin.summary(model)])
        assert_pinned(values, path.with_suffix(".csv"))
