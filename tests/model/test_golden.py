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


def assert_pinned(values, path):
    pinned = pd.read_csv(path, index_col="cell")["value"]
    assert set(values.index) == set(pinned.index)
    assert_allclose(values[pinned.index], pinned, atol=1e-6, rtol=1e-6)


@pytest.mark.parametrize("phenotype", pin.PHENOTYPES)
@pytest.mark.parametrize("kind", pin.ESTIMATORS)
def test_a_seeded_fit_has_not_moved(kind, phenotype):
    assert_pinned(pin.fit(kind, phenotype)[1], HERE / "golden" / f"{kind}-{phenotype}.csv")


@pytest.mark.parametrize("path", sorted(HERE.glob("released/v*-*-*.samgep")), ids=lambda path: path.stem)
def test_a_released_file_gives_the_numbers_that_it_gave(path, tmp_path):
    training, new = pin.cohorts(path.stem.rpartition("-")[2])
    samgep.load(path).save(tmp_path / "again.samgep")
    for model in samgep.load(path), samgep.load(tmp_path / "again.samgep"):
        assert_pinned(pd.concat([pin.predictions(model, new), pin.summary(model)]), path.with_suffix(".csv"))
    assert model.predict(training).groupby("patient")["in_sample"].any().sum() == 70
