"""A cohort that remembers its dates, and what was left out of it."""

import textwrap
from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa

from samgep._files import StrPath
from samgep._progress import track
from samgep.data.cohort import Cohort
from samgep.data.events._periods import Period
from samgep.data.tables import write_parts

PART_CELLS = 32_000_000


class EventCohort(Cohort):
    """A `Cohort` made from dated events. Its `time` is the period's number, from 0 at the index date.

    Attributes:
        dropped: What was left out: `what`, `reason`, `count` and `examples`.
        index_dates: When each patient's period 0 opens.
    """

    dropped: pd.DataFrame
    index_dates: pd.Series
    _period: Period

    def calendar(self) -> pd.DataFrame:
        """Each row's `patient` and `time`, and its period: from `start`, up to but not including `end`."""
        origin = self.index_dates.loc[self.patients].to_numpy()[self.row_patient]
        numbers = self.time.astype(np.int64)
        return self.table(
            start=self._period.opening(origin, numbers), end=self._period.opening(origin, numbers + 1)
        )

    def write(self, path: StrPath) -> None:
        """Write the table that `samgep fit` reads, as Parquet, TSV or CSV by the file's ending."""
        described = {
            "patient": self.patients[self.row_patient],
            "time": self.time.astype(np.int64),
            "label": self.labels,
        }
        if self.utilization is not None:
            described["utilization"] = self.utilization
        described |= {name: column.to_numpy()[self.row_patient] for name, column in self.baseline.items()}
        rows = pa.table(
            {name: pa.array(np.asarray(cells), from_pandas=True) for name, cells in described.items()}
        )
        values = self.counts.data
        whole = values.max(initial=0) < 2**31 and (values == values.astype(np.int32)).all()
        dtype = np.dtype(np.int32 if whole else np.float64)
        schema = pa.schema(
            [*rows.schema, *(pa.field(name, pa.from_numpy_dtype(dtype)) for name in self.features)]
        )
        step = max(1, PART_CELLS // len(schema))

        def parts() -> Iterator[pa.Table]:
            for start in track(range(0, self.n_rows, step), "Writing the cohort, part"):
                counts = self.counts[start : start + step].astype(dtype).toarray(order="F")
                yield pa.table([*rows.slice(start, step).columns, *counts.T], schema=schema)

        write_parts(parts(), schema, path)

    def summary(self) -> str:
        """The cohort's size, and one line for each reason that something was left out."""
        lines = [repr(self), "Left out:" if len(self.dropped) else "Nothing was left out."]
        for what, reason, count, examples in self.dropped.to_numpy():
            such_as = f" ({textwrap.shorten(examples, 80)})" if examples else ""
            lines.append(f"{count:>12,} {what}: {reason}{such_as}")
        return "\n".join(lines)
