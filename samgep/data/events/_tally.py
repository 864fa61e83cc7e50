"""Events added up by period, a batch at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from samgep._arrays import Floats, Ints
from samgep._errors import InputError
from samgep._progress import track
from samgep.data.events._database import BATCH_ROWS, batches
from samgep.data.events._dropped import Dropped
from samgep.data.events._follow_up import FollowUp
from samgep.data.tables import by_distinct

if TYPE_CHECKING:
    from duckdb import DuckDBPyRelation


@dataclass(frozen=True)
class Tally:
    """Rows in the form of `load_events`, and how their codes make columns.

    `columns` has one row for each of `codes`; without `codes`, every row counts towards one column.
    """

    what: str
    rows: "DuckDBPyRelation"
    follow_up: FollowUp
    codes: pd.Index | None
    columns: sparse.csr_array

    def keys(self) -> Ints:
        """The periods in which something counts."""
        found = [np.unique(keys) for keys, _, _ in self._batches(Dropped())]
        return np.unique(np.concatenate([np.empty(0, np.int64), *found]))

    def counts(self, keys: Ints, dropped: Dropped) -> sparse.csr_array:
        """One row for each of `keys`, which hold every period that `keys()` gives."""
        unbroken = not len(keys) or keys[-1] == len(keys) - 1
        sums = [sparse.csr_array((len(keys), self.columns.shape[1]))]
        for found, codes, counts in self._batches(dropped):
            rows = found if unbroken else np.searchsorted(keys, found)
            cells = rows.astype(np.int32), codes
            sums.append(
                sparse.csr_array((counts, cells), shape=(len(keys), self.columns.shape[0])) @ self.columns
            )
            # Adding sums of like size, as in a merge sort, copies each cell only a few times.
            while len(sums) > 1 and 2 * sums[-1].nnz >= sums[-2].nnz:
                sums.append(sums.pop() + sums.pop())
        while len(sums) > 1:
            sums.append(sums.pop() + sums.pop())
        return sums[0]

    def _batches(self, dropped: Dropped) -> Iterator[tuple[Ints, Ints, Floats]]:
        """The key, code position and count of the rows that count."""
        follow_up = self.follow_up
        followed = pa.array(list(follow_up.patients), pa.string())
        vocabulary = None if self.codes is None else pa.array(list(self.codes), pa.string())
        wanted = np.diff(self.columns.indptr) > 0
        total = -(-len(self.rows) // BATCH_ROWS)
        for batch in track(batches(self.rows), f"Counting {self.what}, millions", total):
            patients = _positions(batch["patient"], followed)
            moments = batch["time"].to_numpy(zero_copy_only=False)
            counts = batch["count"].to_numpy(zero_copy_only=False)
            if (bad := (counts < 0) | np.isinf(counts)).any():
                row = batch.slice(int(np.argmax(bad)), 1).to_pylist()[0]
                raise InputError(
                    "Patient {patient} has a count of {count} for {code!r} at {time}.".format(**row)
                )
            codes = (
                np.zeros(len(batch), np.int32)
                if vocabulary is None
                else _positions(batch["code"], vocabulary)
            )
            faults = {
                "no patient": batch["patient"].is_null().to_numpy(zero_copy_only=False),
                "no time": ~np.isfinite(moments),
                "no count": np.isnan(counts),
                "patient not followed": patients < 0,
                "before the index date": moments < follow_up.index_date[patients],
                "after the end of follow-up": moments > follow_up.last_moment[patients],
                "in a gap of follow-up": ~follow_up.covers(patients, moments),
                "no code, or concept 0": codes < 0,
                "code not listed": ~wanted[codes],
            }
            kept = np.ones(len(batch), bool)
            for reason, fault in faults.items():
                dropped.add(self.what, reason, np.count_nonzero(fault & kept))
                kept &= ~fault
            yield follow_up.key(patients[kept], moments[kept]), codes[kept], counts[kept]


def _positions(cells: pa.Array, names: pa.Array) -> Ints:
    """Each cell's position among the names, or -1."""
    found = by_distinct(cells, lambda distinct: pc.index_in(distinct.cast(pa.string()), names))
    return found.fill_null(-1).to_numpy()
