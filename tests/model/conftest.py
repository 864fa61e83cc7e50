from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import samgep

FIXED_PAPER = partial(samgep.SAMGEP.paper, l1=0.05, ar_scale=0.25, blend=0.5)


@pytest.fixture(scope="session", params=[samgep.SAMGEP, FIXED_PAPER], ids=["default", "paper"])
def estimator(request):
    return request.param


@pytest.fixture(scope="session")
def tables():
    """Training and test tables of a small cohort with skipped periods."""
    simulation = samgep.simulate(
        patients=120, labels=40, test_patients=60, features=20, informative=6, effect=1.2, skipped=0.2
    )
    return simulation.train.to_frame(), simulation.test.to_frame()


@pytest.fixture
def train(tables):
    return tables[0].copy()


@pytest.fixture
def test(tables):
    return tables[1].copy()


@pytest.fixture(scope="session")
def model(estimator, tables):
    return estimator().fit(samgep.Cohort(tables[0]))


@pytest.fixture(scope="session")
def saved(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "model.samgep"
    model.save(path)
    return path


@pytest.fixture(scope="session")
def draw_mgp():
    """Draws from the Markov Gaussian process itself, with independent dimensions unless `mixing` is given."""

    def draw(patients, length, seed, effects, phi=0.5, power=0.0, mixing=None, interaction=0.0):
        rng = np.random.default_rng(seed)
        utilization = rng.uniform(1, 8, patients)
        h, rows = np.log1p(utilization), []
        state = rng.random(patients) < expit(-2 + 0.6 * h)
        residual = 0.0
        for time in range(length):
            noise = rng.normal(size=(patients, len(effects)))
            noise = noise if mixing is None else noise @ mixing
            residual = phi * residual + np.sqrt(1 - phi**2) * noise if time else noise
            if time:
                state = rng.random(patients) < expit(np.where(state, 0.5, -3.0) + 0.4 * h)
            values = np.outer(state * (1 + interaction * h), effects) + (0.3 * h + 0.02 * time)[:, None]
            values += utilization[:, None] ** power * residual
            keys = {
                "patient": range(patients),
                "time": time,
                "label": state * 1.0,
                "utilization": utilization,
            }
            rows.append(pd.DataFrame(keys | {f"x{k:02}": column for k, column in enumerate(values.T)}))
        return samgep.Cohort(pd.concat(rows, ignore_index=True))

    return draw
