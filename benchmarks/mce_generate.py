"""Graphs and visit records shaped like those of the concept-embedding paper, with known topics."""

import numpy as np
import pandas as pd

TOPIC_SIZE = 50
VISITS_A_PATIENT = 6.9


def edges(nodes: int, rng: np.random.Generator) -> pd.DataFrame:
    """A hierarchy with 1.9 parents a concept, and 0.25 cross-references."""
    child = np.arange(1, nodes)
    twice = child[rng.random(len(child)) < 0.93]
    parents = [child // 4, np.maximum(twice // 4 - rng.geometric(0.05, len(twice)), 0)]
    cited = rng.integers(nodes, size=(2, nodes // 4))
    relation = np.repeat(["is_a", "see"], [len(child) + len(twice), nodes // 4])
    source, target = np.concatenate([child, twice, cited[0]]), np.concatenate([*parents, cited[1]])
    return pd.DataFrame({"source": source, "target": target, "relation": relation})


def events(visits: int, concepts: int, rng: np.random.Generator, noise: float = 0.3) -> pd.DataFrame:
    """Visits of 4.3 concepts on average. Each draws on one of its patient's two topics, or on noise."""
    topics = concepts // TOPIC_SIZE
    patient = rng.integers(int(visits / VISITS_A_PATIENT), size=visits, dtype=np.int32)
    topic = _skewed(topics, (patient.max() + 1, 2), rng)[patient, rng.integers(2, size=visits)]
    day = np.datetime64("2013-01-01", "s") + rng.integers(1826, size=visits) * 86400
    visit = np.repeat(np.arange(visits, dtype=np.int32), 1 + rng.geometric(1 / 3.4, visits))
    own = topic[visit] + topics * _skewed(TOPIC_SIZE, len(visit), rng)
    code = np.where(rng.random(len(visit)) < noise, _skewed(concepts, len(visit), rng), own)
    return pd.DataFrame({"patient": patient[visit], "time": day[visit], "code": code, "visit": visit})


def topic_sets(concepts: int) -> dict[str, range]:
    topics = concepts // TOPIC_SIZE
    return {f"topic {topic}": range(topic, concepts, topics) for topic in range(topics)}


def _skewed(n: int, size: int | tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """Ranks below n, with probability about proportional to 1 / (rank + 10)."""
    return (10 * (1 + n / 10) ** rng.random(size) - 10).astype(np.int32)
