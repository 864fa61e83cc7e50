"""The rounds of a review log, and how many patients each chart stands for."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from samgep._arrays import Bools, Floats, Ints
from samgep.data import Cohort
from samgep.sampling._frame import has_outsiders, id_hashes
from samgep.sampling._log import id_texts


@dataclass(frozen=True)
class Round:
    """One draw. Its arrays have the drawn patients who are in the cohort, in the order to read them."""

    number: int
    positions: Ints
    probability: Floats
    read: Bools
    pool: int
    """The patients that it drew from: its frame, less those of earlier rounds."""
    frame_size: int
    sketched: bool
    """The log records which patients its frame had, as `next_charts` does."""
    covers: bool
    """Every patient of the cohort was in its frame."""
    hand_picked: bool

    @property
    def stands_for_others(self) -> bool:
        return self.covers and not self.hand_picked and bool(self.read.any())

    @property
    def skipped(self) -> int:
        """The unread charts above the last one read. Stopping early skips none."""
        return int((~self.read[: np.flatnonzero(self.read).max(initial=0)]).sum())


def rounds_of(log: pd.DataFrame, cohort: Cohort, read: Bools) -> list[Round]:
    hashes = id_hashes(id_texts(cohort.patients)) if "frame_sketch" in log else np.zeros(0, dtype=np.int64)
    rounds, earlier = [], 0
    for _, rows in log.reindex(columns=["round", "probability", "frame_size", "frame_sketch"]).groupby(
        "round"
    ):
        size, sketches = int(rows["frame_size"].iloc[0]), rows["frame_sketch"].dropna()
        outsiders = len(sketches) > 0 and has_outsiders(hashes, size, sketches.iloc[0])
        here, pool = rows[rows.index >= 0], max(size - earlier, len(rows))
        rounds.append(
            Round(
                number=int(rows["round"].iloc[0]),
                positions=here.index.to_numpy(),
                probability=here["probability"].to_numpy(),
                read=read[here.index],
                pool=pool,
                frame_size=size,
                sketched=len(sketches) > 0,
                covers=size >= cohort.n_patients and not outsiders,
                hand_picked=bool(rows["probability"].min() == 1) and len(rows) < pool,
            )
        )
        earlier += len(rows)
    return rounds


def chart_weights(rounds: list[Round], patients: int) -> Floats:
    """How many patients each chart stands for; 0 for a chart that was not drawn or not read.

    Each round gives its own unbiased total: earlier charts count once, and its own by their inverse
    probabilities. That holds even when earlier labels chose the round (Des Raj's estimator). The rounds
    are averaged with shares under which random rounds give equal weights.
    """
    done, pool = np.array([(each.read.sum(), each.pool) for each in rounds], dtype=float).T
    shares = done / pool / np.maximum(pool - done, 1e-9) * [each.stands_for_others for each in rounds]
    shares /= shares.sum()
    weights = np.zeros(patients)
    for each, share, later in zip(rounds, shares, (1 - shares.cumsum()).round(12), strict=True):
        for_unread = len(each.read) / max(each.read.sum(), 1)
        weights[each.positions] = (share / each.probability + later) * for_unread * each.read
    return weights
