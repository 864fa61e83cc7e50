import numpy as np
import pandas as pd
import pytest

GROUPS, SIZE = 6, 20


def code(number):
    return f"{number:03}.0"


@pytest.fixture(scope="session")
def planted_sets():
    """Members are interleaved, so that neither the order of rows nor of codes gives the sets away."""
    return {f"group {g}": [code(n) for n in range(g, GROUPS * SIZE, GROUPS)] for g in range(GROUPS)}


@pytest.fixture(scope="session")
def planted_edges():
    numbers = np.arange(GROUPS * SIZE)
    chance = np.where(numbers[:, None] % GROUPS == numbers % GROUPS, 0.5, 0.005)
    ends = np.argwhere(np.triu(np.random.default_rng(0).random(chance.shape) < chance, 1))
    return pd.DataFrame(ends, columns=["source", "target"]).map(code)


@pytest.fixture(scope="session")
def planted_events():
    rng = np.random.default_rng(0)
    visit = np.repeat(np.arange(3000), 4)
    own = visit % GROUPS + GROUPS * rng.integers(SIZE, size=len(visit))
    numbers = np.where(rng.random(len(visit)) < 0.1, rng.integers(GROUPS * SIZE, size=len(visit)), own)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(visit // 600 * 30, unit="D")
    return pd.DataFrame({"patient": visit % 600, "time": days, "code": list(map(code, numbers))})
