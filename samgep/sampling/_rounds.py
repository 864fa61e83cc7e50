"""The rounds of a review log, and how many patients each chart stands for."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from samgep._arrays import Bools, Floats, Ints
from samgep.data import Cohort
from samgep.sampling._frame import FRAME_COLUMNS, has_outsiders, id_hashes
from samgep.sampling._log import id_texts


@dataclass(frozen=True)
class Round:
    """One draw. Its arrays have the drawn patients who are in the cohort, in the order to read them."""

    number: int
    positions: Ints
    probability: Floats
    read: Bools
    drawn: int
    """The charts drawn from this cohort, with any whose rows were deleted from the log or the sheet."""
    drawn_in_frame: int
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
    def unread(self) -> int:
        return self.drawn - int(self.read.sum())

    @property
    def passed_over(self) -> int:
        """The unread charts above the last one read. Stopping early passes over none."""
        return int((~self.read[: np.flatnonzero(self.read).max(initial=0)]).sum())

    @property
    def read_in_id_order(self) -> bool:
        """As when the sheet was sorted by patient, and the reader stopped early."""
        return bool(
            self.positions[self.read].max(initial=-1)
            < self.positions[~self.read].min(initial=self.frame_size)
        )

    @property
    def skipped(self) -> int:
        """Those, and the charts whose rows were deleted, since their place in the order is lost."""
        return self.passed_over + self.drawn - len(self.read)


def rounds_of(log: pd.DataFrame, cohort: Cohort, read: Bools) -> list[Round]:
    hashes = id_hashes(id_texts(cohort)) if "frame_sketch" in log else np.zeros(0, dtype=np.int64)
    rounds, earlier = [], 0
    for _, rows in log.reindex(columns=["round", "probability", *FRAME_COLUMNS]).groupby("round"):
        size, sketches = int(rows["frame_size"].iloc[0]), rows["frame_sketch"].dropna()
        outsiders = len(sketches) > 0 and has_outsiders(hashes, size, sketches.iloc[0])
        drawn = max(int(rows["frame_drawn"].iloc[0]), len(rows))
        here, pool = rows[rows.index >= 0], max(size - earlier, drawn)
        rounds.append(
            Round(
                number=int(rows["round"].iloc[0]),
                positions=here.index.to_numpy(),
                probability=here["probability"].to_numpy(),
                read=read[here.index],
                # In a part of the frame, the missing rows are those of the patients who were left out.
                drawn=drawn if size <= cohort.n_patients else len(here),
                drawn_in_frame=drawn,
                pool=pool,
                frame_size=size,
                sketched=len(sketches) > 0,
                covers=size >= cohort.n_patients and not outsiders,
                hand_picked=bool(rows["probability"].min() == 1) and drawn < pool,
            )
        )
        earlier += drawn
    return rounds


def chart_weights(rounds: list[Round], patients: int) -> Floats:
    """How many patients each chart stands for; 0 for a chart that was not drawn or not read.

    Each round gives its own unbiased total: earlier charts count once, and its own by their inverse
    probabilities. That holds even when earlier labels chose the round (Des Raj's estimator). The rounds
    are averaged with shares under which random rounds give equal weights.
    """
    done = np.array([each.drawn_in_frame * each.read.sum() / max(each.drawn, 1) for each in rounds])
    pool = np.array([each.pool for each in rounds])
    shares = done / pool / np.maximum(pool - done, 1e-9) * [each.stands_for_others for each in rounds]
    shares /= shares.sum()
    weights = np.zeros(patients)
    for each, share, later in zip(rounds, shares, (1 - shares.cumsum()).round(12), strict=True):
        for_unread = each.drawn / max(each.read.sum(), 1)
        weights[each.positions] = (share / each.probability + later) * for_unread * each.read
    return weights
