"""Health records as bags of concepts: one for each visit, or for each window of time."""

import tempfile
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from samgep._arrays import Ints
from samgep._errors import InputError
from samgep._files import StrPath
from samgep._progress import track
from samgep.data.tables import Reader, Source
from samgep.embeddings import BLOCK_EVENTS, VISIT, Events, count_pairs, is_visit, open_events, open_omop

VISIT_COLUMNS = ("visit", "visit_id", "visit_occurrence_id")


@dataclass(frozen=True, eq=False)
class Records:
    """Windows of two or more different concepts. Window i holds `members[offsets[i]:offsets[i + 1]]`.

    `members` lives in a private temporary file, so the records need not fit in memory.
    """

    concepts: pd.Index
    offsets: Ints
    members: Ints

    @classmethod
    def from_events(
        cls,
        events: Source,
        window: str | float = VISIT,
        *,
        patient: str = "patient",
        time: str = "time",
        code: str = "code",
        visit: str | None = None,
    ) -> "Records":
        """From a table of patient, time and code.

        `window` is "visit", a length such as "5 years", or a number if the times are numbers. Windows
        of a length run from each patient's first event. A column of visit ids is found if it is called
        visit, visit_id or visit_occurrence_id; without one, a visit is a day.
        """
        if visit is None and is_visit(window):
            columns = Reader(events, {}, dict.fromkeys((patient, code, *VISIT_COLUMNS), "id")).kinds
            visit = next((name for name in VISIT_COLUMNS if name in {*columns} - {patient, code}), None)
        with open_events(events, patient=patient, time=time, code=code, visit=visit) as loaded:
            return cls._cut(loaded, window)

    @classmethod
    def from_omop(cls, path: StrPath, window: str | float = VISIT, *, domain: str | None = None) -> "Records":
        """From an OMOP CDM's clinical tables, or from that of one `domain`, such as "Condition"."""
        with open_omop(path, domain, visits=is_visit(window)) as loaded:
            return cls._cut(loaded, window)

    @classmethod
    def _cut(cls, events: Events, window: str | float) -> "Records":
        sizes, used = [np.zeros(1, np.int32)], np.zeros(len(events.concepts), bool)
        with tempfile.TemporaryFile() as file:
            for block in events.windows(window):
                kept = block.present[np.diff(block.present.indptr) > 1]
                sizes.append(np.diff(kept.indptr))
                used[kept.indices] = True
                file.write(kept.indices.astype(np.int32).tobytes())
            if not used.any():
                raise InputError(f"No window ({window}) holds two different concepts. Try a longer one.")
            file.flush()
            members = np.asarray(np.memmap(file, np.int32, "r+"))
        renumbered = np.cumsum(used) - 1
        for part in np.split(members, range(BLOCK_EVENTS, len(members), BLOCK_EVENTS)):
            part[:] = renumbered[part]
        return cls(events.concepts[used], np.cumsum(np.concatenate(sizes), dtype=np.int64), members)

    @cached_property
    def cooccurrence(self) -> sparse.csr_array:
        """The number of windows that hold both of two concepts; on the diagonal, one concept."""

        def present(first: int, last: int) -> sparse.csr_array:
            offsets = self.offsets[first : last + 1]
            members = self.members[offsets[0] : offsets[-1]]
            entries = np.ones(len(members)), members, (offsets - offsets[0]).astype(np.int32)
            return sparse.csr_array(entries, shape=(last - first, len(self.concepts)))

        cuts = np.unique(
            [*np.searchsorted(self.offsets, range(0, len(self.members), BLOCK_EVENTS)), len(self)]
        )
        blocks = track(map(present, cuts[:-1], cuts[1:]), "Counting pairs", len(cuts) - 1)
        return count_pairs(blocks, len(self.concepts)).sorted_indices()

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __repr__(self) -> str:
        return f"Records({len(self)} windows, {len(self.concepts)} concepts)"
