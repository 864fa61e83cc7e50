"""A cohort as a table: in memory, or in a file that is written a part at a time."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from samgep._arrays import Ints
from samgep._files import StrPath
from samgep._progress import track
from samgep.data.cohort import _fact_columns as facts
from samgep.data.cohort._study import STUDY, Study, checksum, describe_covariate
from samgep.data.tables import to_arrow, write_parts

if TYPE_CHECKING:
    from samgep.data.cohort._cohort import Cohort

PART_CELLS = 32_000_000


def _leading_columns(cohort: "Cohort") -> dict[str, Any]:
    """Labels, utilization and covariates, in the cohort's row order."""
    columns: dict[str, Any] = {"label": cohort.labels}
    if cohort.chart_labels is not None:
        columns[facts.CHART_LABEL] = cohort.chart_labels
    if cohort.utilization is not None:
        columns["utilization"] = cohort.utilization
    columns |= {str(name): values.array[cohort.row_patient] for name, values in cohort.baseline.items()}
    if (observation := cohort.observation) is not None:
        first = observation.first_pieces
        columns |= {str(name): values.array[first] for name, values in observation.varying.items()}
    return columns


def _fact_columns(cohort: "Cohort") -> dict[str, Any]:
    """The `samgep_` columns, in the cohort's row order. A table with nothing more to say has none."""
    columns: dict[str, Any] = {}
    covariates = dict(cohort.baseline.items())
    observation, log = cohort.observation, cohort.review_log
    if observation is not None:
        columns |= facts.observation_columns(observation, cohort.row_patient, cohort.labels)
        covariates |= dict(observation.varying.items())
    if log is not None:
        positions = cohort.patients.get_indexer(log["patient"])
        columns[facts.REVIEW] = facts.review_column(log, positions, cohort.row_patient)
    if cohort.names:
        columns[facts.NAMES] = facts.names_column(cohort.names, cohort.n_rows)
    columns = {name: _filled(cells) for name, cells in columns.items() if pd.notna(cells).any()}
    if columns or covariates or cohort.phenotype:
        study = Study(
            period=None if observation is None else str(observation.period),
            phenotype=cohort.phenotype,
            covariates={str(name): describe_covariate(values) for name, values in covariates.items()},
            columns=[name.removeprefix("samgep_") for name in columns],
            features=checksum(cohort.features) if cohort.features_vouched else None,
            agreement=cohort.agreement,
        )
        columns[STUDY] = pd.Categorical.from_codes(np.zeros(cohort.n_rows, np.int8), [str(study)])
    return columns


def _filled(cells: Any) -> Any:
    if not isinstance(cells, pd.Categorical):
        return cells
    return cells.add_categories(facts.NOTHING).fillna(facts.NOTHING)


def as_frame(cohort: "Cohort", keys: pd.DataFrame, rows: Ints) -> pd.DataFrame:
    """`keys` has the patient and time of each row of the input, and `rows` its place in the cohort."""
    index = keys.index
    leading = {name: cells[rows] for name, cells in _leading_columns(cohort).items()}
    # As objects, the rows share each long text; a column of strings would copy it.
    trailing = {
        name: pd.Series(cells[rows], index, float if cells.dtype == float else object)
        for name, cells in _fact_columns(cohort).items()
    }
    counts = pd.DataFrame(cohort.counts[rows].toarray(), index, list(cohort.features))
    return pd.concat([keys, pd.DataFrame(leading, index), counts, pd.DataFrame(trailing, index)], axis=1)


def write_cohort(cohort: "Cohort", keys: pd.DataFrame, path: StrPath) -> None:
    """`keys` has each sorted row's patient and time."""
    leading = pd.DataFrame({**{name: keys[name].array for name in keys}, **_leading_columns(cohort)})
    trailing = pd.DataFrame(_fact_columns(cohort), index=leading.index)
    before, after = ([to_arrow(values) for _, values in part.items()] for part in (leading, trailing))
    values = cohort.counts.data
    whole = np.abs(values).max(initial=0) < 2**31 and (values == values.astype(np.int32)).all()
    dtype = np.dtype(np.int32 if whole else np.float64)
    names = [*leading, *cohort.features, *trailing]
    # The facts are long texts, each worth many cells.
    step = max(1, PART_CELLS // (len(names) + 50 * len(after)))

    def part(start: int) -> pa.Table:
        counts = cohort.counts[start : start + step].astype(dtype).toarray(order="F")
        first = [cells.slice(start, step) for cells in before]
        last = [_plain(cells.slice(start, step)) for cells in after]
        return pa.table([*first, *counts.T, *last], names=names)

    def parts() -> Iterator[pa.Table]:
        yield from map(part, track(range(0, cohort.n_rows, step), "Writing the cohort, part"))

    write_parts(parts(), part(cohort.n_rows).schema, path)


def _plain(cells: pa.Array) -> pa.Array:
    """Facts are stored as text: pandas and R would read a dictionary as categories, which resist editing."""
    cells = cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
    return cells.cast(pa.string()) if pa.types.is_large_string(cells.type) else cells
