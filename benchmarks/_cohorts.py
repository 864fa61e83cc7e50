"""The benchmark cohorts and their protocol, from a data folder (see docs/benchmarks.md)."""

import json
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

import samgep

REAL = ("ctn_opioid", "nafld_diabetes", "eicu_ventilation", "eicu_vasopressor")
SIMULATED = "ms_relapse_sim"
# Its positive records end soon after onset, so it tests whether a method reads the end, and not accuracy.
LEAKY = "eicu_kidney_injury"
VIGNETTE_SETTINGS = {"l1": 0.05, "ar_scale": 0.25, "blend": 0.5}


@dataclass(frozen=True)
class Benchmark:
    train: pd.DataFrame
    test: pd.DataFrame
    review_orders: list[list[int]]
    settings: dict
    surrogates: list[str]

    @classmethod
    def read(cls, data: Path, name: str) -> "Benchmark":
        folder = data / "cohorts" / name
        frame = pd.read_parquet(folder / "cohort.parquet")
        splits = json.loads((folder / "splits.json").read_text())
        vectors = folder / "embeddings.csv"
        settings = {
            "phenotype": splits["phenotype"],
            "embeddings": samgep.Embedding.read(vectors) if vectors.exists() else None,
        }
        tested = frame["patient"].isin(splits["test"])
        return cls(frame[~tested], frame[tested], splits["review_orders"], settings, splits["surrogates"])
