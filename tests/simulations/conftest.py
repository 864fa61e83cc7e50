import json

import pytest

PLUGINS = '''
import os
import time
from pathlib import Path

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


def crash(train, test, random_state):
    os._exit(1)


def gated(train, test, random_state):
    """Once the folder GATE has four visits, waits there until it has a file named open."""
    if gate := os.environ.get("GATE"):
        (Path(gate) / f"visit-{os.getpid()}-{time.time_ns()}").touch()
        while len(list(Path(gate).glob("visit-*"))) > 4 and not (Path(gate) / "open").exists():
            (Path(gate) / f"waiting-{os.getpid()}").touch()
            time.sleep(0.05)
    return total(train, test, random_state)


def draw(random_state, strength, broken=False):
    if broken:
        raise RuntimeError("no data")
    data = samgep.simulate(random_state=random_state, effect=strength, patients=60, labels=30, features=20)
    return data.train, data.truth
'''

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
