import json
import os
import shutil
from pathlib import Path

import pytest

PLUGINS = """
import numpy as np
import samgep


def total(train, test, random_state):
    counts = test.counts.sum(axis=1) + np.random.default_rng(random_state).random(test.n_rows)
    return test.table(probability=counts / (counts + 5))


def fragile(train, test, random_state):
    if random_state % 2:
        raise ValueError("odd,\\n'seed'")
    return total(train, test, random_state + 1)


def vandal(train, test, random_state):
    assert np.isnan(test.labels).all() and not test.patients.isin(train.patients).any()
    train.labels[:] = 0
    test.counts.data[:] = 0
    return test.table(probability=np.full(test.n_rows, 0.5))


def draw(random_state, strength, broken=False):
    if broken:
        raise RuntimeError("no data")
    data = samgep.simulate(random_state=random_state, effect=strength, patients=60, labels=30, features=20)
    return data.train, data.truth
"""

SMALL = """
[settings]
patients = 60
test_patients = 40
features = 20
effect = 1.2
"""


@pytest.fixture
def write_config(tmp_path):
    """Write a small grid's TOML file, beside a file of plug-ins."""
    (tmp_path / "own.py").write_text(PLUGINS)

    def write(tables=SMALL + "[factorial]\nlabels = [20, 40]", **keys):
        keys = {"seed": 1, "replicates": 2, "methods": ["own.py:total"]} | keys
        path = tmp_path / "grid.toml"
        path.write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items()) + tables)
        return path

    return write


@pytest.fixture
def normal_mean(tmp_path):
    """Write the TOML file of a study of a normal mean, beside its functions in Python and in R."""
    shutil.copytree(Path(__file__).parent / "normal", tmp_path, dirs_exist_ok=True)

    def write(*methods, tables="[settings]\nn = 5", **keys):
        usual = {"estimands": ["mean"], "generator": "mean.py:draw", "replicates": 3, "methods": methods}
        path = tmp_path / "mean.toml"
        path.write_text(
            "".join(f"{key} = {json.dumps(value)}\n" for key, value in (usual | keys).items()) + tables
        )
        return path

    return write


@pytest.fixture
def rscript():
    if not shutil.which("Rscript"):
        (pytest.fail if os.environ.get("CI", "").lower() == "true" else pytest.skip)(
            "Rscript is not installed."
        )
