"""Whatever is written reads back, in each format."""

import pandas as pd
import pytest
from hypothesis import assume, given, settings, strategies as st

from samgep.data import read_table, write_table

# Padding and Unicode forms are evened out on reading, and an empty cell is missing.
TEXTS = st.text("aé7.,;|\t\n\"'=-@ ", min_size=1, max_size=6).filter(lambda text: text == text.strip())
ROWS = st.lists(
    st.tuples(st.integers(-(2**63) + 1, 2**63 - 1), TEXTS, st.floats(allow_nan=False), st.dates()),
    min_size=1,
    max_size=5,
)


@pytest.mark.parametrize("ending", ["csv", "tsv", "parquet"])
@settings(derandomize=True, max_examples=15, deadline=None, database=None)
@given(rows=ROWS)
def test_ids_text_numbers_and_dates_read_back(tmp_path_factory, ending, rows):
    # The guard against formulas comes off in every format, since a CSV file may have been converted.
    assume(ending != "parquet" or not any(code.startswith("'") for _, code, *_ in rows))
    frame = pd.DataFrame(rows, columns=["id", "code", "x", "day"]).astype({"day": "datetime64[us]"})
    path = tmp_path_factory.getbasetemp() / f"round-trip.{ending}"
    write_table(frame, path)
    table = read_table(path, {"id": "id", "code": "text", "x": "number", "day": "time"})
    assert table.to_dict("list") == frame.to_dict("list")
